//! Reads the parameters that extracts and the data service share. [`FILTERS`] defines the filters among them.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};
use chrono_tz::Tz;

use crate::formats::eagleml::{Code, Reason, value};
use crate::formats::export::Format;
use crate::platform::calendar::BusinessDay;
use crate::platform::definitions::sorted_items;
use crate::records::{FILTERS, Feed, Filter, Filters, Syntax, time_span};
use crate::workflows::request::Parameters;

impl<'a> Parameters<'a> {
    /// Takes the parameters of all [`FILTERS`]. A time without an offset is in `zone`.
    pub fn filters(&mut self, zone: Tz, day: &BusinessDay) -> Filters {
        self.entity_selection_type();
        let mut filters = Filters::default();
        for Filter { id, names, syntax, .. } in FILTERS {
            let parse = |name: &&'static str| {
                let parse = |text: &str| match syntax {
                    Syntax::List => syntax.parse(text, zone),
                    _ => syntax.parse(&as_date(text, day), zone),
                };
                Some((*name, self.parsed(name, syntax.forms(), parse)?))
            };
            let mut given: Vec<_> = names.iter().filter_map(parse).collect();
            if let [(first, _), (second, _), ..] = given[..] {
                self.refuse(Code::BadParameter, format!("Give {second} or {first}, not both."));
            }
            filters = filters.with(id, given.pop().map(|(_, value)| value));
        }
        if filters.changed_from().zip(filters.changed_until()).is_some_and(|(from, until)| from > until) {
            self.refuse(Code::BadParameter, "fromdate is after todate.");
        }
        filters
    }

    /// Checks `entityselectiontype`, which Eagle's clients send beside `entityselectionvalue`. It has only one choice.
    pub fn entity_selection_type(&mut self) {
        if let Some(kind) = self.filter("entityselectiontype") {
            self.choose("entityselectiontype", kind, &[("EntityID", ())]);
            if !self.has("entityselectionvalue") {
                self.refuse(Code::MissingParameter, "entityselectiontype needs entityselectionvalue.");
            }
        }
    }

    pub fn effective_date(&mut self, day: &BusinessDay) -> Option<NaiveDate> {
        self.parsed("effectivedate", Syntax::Day.forms(), |text| value::date(&as_date(text, day)))
    }

    /// Takes `asof`. A date without a time means the end of that day.
    pub fn as_of(&mut self, zone: Tz, day: &BusinessDay) -> Option<DateTime<Utc>> {
        self.parsed("asof", Syntax::PeriodEnd.forms(), |text| {
            value::moment(text, &zone).or_else(|| Some(time_span(&as_date(text, day), zone)?.1))
        })
    }

    pub fn max_rows(&mut self) -> Option<u64> {
        self.parsed("maxrows", "a whole number from 1", |text| text.parse().ok().filter(|&rows| rows > 0))
    }

    pub fn format(&mut self, given: Option<&str>) -> Option<Format> {
        if given?.eq_ignore_ascii_case("TagValue") {
            self.refuse(
                Code::NotOffered,
                "OutputFormat TagValue is not offered, as its layout is not public. Use EagleML, CSV or JSON.",
            );
            return None;
        }
        self.choose(
            "OutputFormat",
            given?,
            &[("EagleML", Format::EagleML), ("CSV", Format::Csv), ("JSON", Format::Json)],
        )
    }

    /// Refuses a filter that applies to none of the feeds. If it applies only to some, an INFO reason names the others.
    pub fn check_fields(&mut self, filters: &Filters, feeds: &[Arc<Feed>]) {
        for field in filters.fields() {
            let mut without: Vec<&str> =
                feeds.iter().filter(|feed| !feed.has_field(field)).map(|feed| feed.feed_type()).collect();
            let none_has_it = without.len() == feeds.len();
            without.dedup();
            match without.join(", ") {
                names if names.is_empty() => {}
                names if none_has_it => self.refuse(
                    Code::BadParameter,
                    format!("{names} cannot be filtered by {field}. Leave that filter out."),
                ),
                names => self
                    .reasons
                    .push(Reason::info(Code::Unfiltered, format!("The filter on {field} does not apply to {names}."))),
            }
        }
    }

    /// Takes a parameter whose name may be in any letter case. An empty value is refused, because ignoring a filter
    /// would send too much.
    pub fn filter(&mut self, name: &'a str) -> Option<&'a str> {
        let given = self.take_in_any_case(name)?;
        if given.trim_matches([',', ' ']).is_empty() {
            self.refuse(Code::BadParameter, format!("{name} is empty. Give it a value, or leave it out."));
            return None;
        }
        Some(given)
    }

    /// Takes a filter whose value is a list with commas.
    pub fn list(&mut self, name: &'a str) -> Option<Vec<String>> {
        self.filter(name).map(sorted_items)
    }

    /// Takes a filter and parses it. `forms` tells the user what is allowed if that fails.
    pub fn parsed<T>(&mut self, name: &'a str, forms: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let given = self.filter(name)?;
        let parsed = parse(given);
        if parsed.is_none() {
            self.refuse(Code::BadParameter, format!("{name} is \"{given:.200}\", but must be {forms}."));
        }
        parsed
    }
}

/// Replaces a text such as `today` or `T-1` with its date.
fn as_date(text: &str, day: &BusinessDay) -> String {
    day.relative(text).map_or_else(|| text.into(), |date| date.to_string())
}
