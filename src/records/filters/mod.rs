//! The filters of one request, which say which records an extract or a query wants.

mod lookups;
mod securities;
mod table;
mod value;

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize, Serializer};
use sqlx::{Postgres, QueryBuilder};

pub use securities::SecurityOptions;
pub use table::{FILTERS, Filter};
pub use value::{Syntax, time_span};

use super::Feed;
use value::Value;

/// These filters are stored as `null` while they are not set. Any other filter is then left out. A delta finds its mark
/// by the JSON of its filters, so a change to this list would make every delta start again.
const ALWAYS_STORED: [&str; 5] = [Filter::ENTITIES, Filter::EFFECTIVE_DATE, Filter::SOURCES, Filter::FROM, Filter::TO];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    #[serde(flatten)]
    values: Values,
    /// Pairs of one of the [`Feed::lookup_fields`] and the value that it must have.
    pub lookups: Vec<(String, String)>,
    #[serde(rename = "spoke", skip_serializing_if = "Option::is_none")]
    pub(super) security_options: Option<SecurityOptions>,
}

/// The values of the filters that are set, by [`Filter::id`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, serde_json::Value>")]
struct Values(BTreeMap<&'static str, Value>);

impl Filters {
    /// Sets the filter with this [id](Filter::id), if there is a value for it.
    pub fn with(mut self, id: &'static str, value: Option<impl Into<Value>>) -> Self {
        self.values.0.extend(value.map(|value| (id, value.into())));
        self
    }

    pub fn with_security_options(self, options: Option<SecurityOptions>) -> Self {
        Self { security_options: options, ..self }
    }

    /// The fields that the filters in use need a feed to have. Look-ups are not among them.
    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.in_use().filter_map(|(filter, _)| filter.field)
    }

    /// The value of `fromdate`. A record must have last changed at this moment or later.
    pub fn changed_from(&self) -> Option<DateTime<Utc>> {
        if let Value::Moment(moment) = self.values.0.get(Filter::FROM)? { Some(*moment) } else { None }
    }

    /// The value of `todate`. A record must have last changed at this moment or earlier.
    pub fn changed_until(&self) -> Option<DateTime<Utc>> {
        if let Value::Moment(moment) = self.values.0.get(Filter::TO)? { Some(*moment) } else { None }
    }

    pub(super) fn entities(&self) -> Option<&[String]> {
        if let Value::List(entities) = self.values.0.get(Filter::ENTITIES)? { Some(entities) } else { None }
    }

    pub(super) fn effective_date(&self) -> Option<NaiveDate> {
        if let Value::Day(day) = self.values.0.get(Filter::EFFECTIVE_DATE)? { Some(*day) } else { None }
    }

    /// Returns these filters without those on a field that the feed does not have.
    pub(super) fn applying_to(&self, feed: &Feed) -> Self {
        let applying = self.in_use().filter(|(filter, _)| filter.field.is_none_or(|field| feed.has_field(field)));
        Self { values: Values(applying.map(|(filter, value)| (filter.id, value.clone())).collect()), ..self.clone() }
    }

    /// Whether a filter tests what a record holds, so that a record can stop matching when it changes.
    pub(super) fn has_conditions(&self) -> bool {
        self.in_use().any(|(filter, _)| filter.condition.is_some())
    }

    /// Appends the condition that a row of `records` must meet. The caller adds `fromdate` and `todate`.
    pub(super) fn push_condition(&self, feed: &Feed, sql: &mut QueryBuilder<Postgres>) {
        sql.push("true");
        for (condition, value) in self.in_use().filter_map(|(filter, value)| Some((filter.condition?, value))) {
            sql.push(" AND (");
            for (index, text) in condition.split("$value").enumerate() {
                if index > 0 {
                    value.push_bind(sql);
                }
                sql.push(text);
            }
            sql.push(")");
        }
        for (column, pattern) in ["key", "security"].into_iter().zip(self.key_patterns(feed)) {
            if let Some(pattern) = pattern {
                sql.push(format_args!(" AND {column} ~ ")).push_bind(pattern);
            }
        }
    }

    /// The filters that are set, in the order of the table.
    fn in_use(&self) -> impl Iterator<Item = (&'static Filter, &Value)> {
        FILTERS.iter().filter_map(|filter| Some((filter, self.values.0.get(filter.id)?)))
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let all = FILTERS.iter().map(|filter| (filter.id, self.0.get(filter.id)));
        serializer.collect_map(all.filter(|(id, value)| value.is_some() || ALWAYS_STORED.contains(id)))
    }
}

impl TryFrom<BTreeMap<String, serde_json::Value>> for Values {
    type Error = serde_json::Error;

    fn try_from(mut stored: BTreeMap<String, serde_json::Value>) -> serde_json::Result<Self> {
        let mut values = BTreeMap::new();
        for filter in FILTERS {
            if let Some(json) = stored.remove(filter.id).filter(|json| !json.is_null()) {
                values.insert(filter.id, filter.syntax.read_stored(json)?);
            }
        }
        Ok(Self(values))
    }
}
