//! The table of filters. A row here is all that extracts, deltas, the data service and the list of versions need.

use super::Syntax;

pub const FILTERS: &[Filter] = &[
    Filter {
        id: Filter::ENTITIES,
        names: &["entityselectionvalue", "entityid"],
        syntax: Syntax::List,
        field: Some("entityId"),
        condition: Some("entity_id = ANY ($value)"),
    },
    Filter {
        id: Filter::EFFECTIVE_DATE,
        names: &["effectivedate"],
        syntax: Syntax::Day,
        field: Some("effectiveDate"),
        condition: Some("effective_date = $value"),
    },
    Filter {
        id: Filter::SOURCES,
        names: &["sourcename"],
        syntax: Syntax::List,
        field: Some("sourceName"),
        condition: Some("source_name = ANY ($value)"),
    },
    Filter { id: Filter::FROM, names: &["fromdate"], syntax: Syntax::PeriodStart, field: None, condition: None },
    Filter { id: Filter::TO, names: &["todate"], syntax: Syntax::PeriodEnd, field: None, condition: None },
];

pub struct Filter {
    /// The filter's key in the JSON of stored jobs and delta marks. It must never change.
    pub id: &'static str,
    /// The names of its parameter, in an RTR and in a REST query. They match in any letter case.
    pub names: &'static [&'static str],
    pub syntax: Syntax,
    /// The filter applies only to the feeds that [have this field](crate::records::Feed::has_field). With `None`, it
    /// applies to all feeds.
    pub(super) field: Option<&'static str>,
    /// An SQL condition on the columns of the table `records`. `$value` becomes a bound parameter.
    ///
    /// Only `fromdate` and `todate` have none, because the query combines them with the mark of a delta.
    pub(super) condition: Option<&'static str>,
}

impl Filter {
    // An id needs a constant only if other code refers to the filter.
    pub const ENTITIES: &str = "entities";
    pub const EFFECTIVE_DATE: &str = "effective_date";
    pub const SOURCES: &str = "sources";
    pub(super) const FROM: &str = "from";
    pub(super) const TO: &str = "to";

    /// The fields of a record that have a filter.
    pub(in crate::records) fn fields() -> impl Iterator<Item = &'static str> {
        FILTERS.iter().filter_map(|filter| filter.field)
    }
}
