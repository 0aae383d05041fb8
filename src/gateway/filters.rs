//! The parameters that extracts and the data service share.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use crate::formats::eagleml::{Code, Reason, value};
use crate::formats::export::Format;
use crate::platform::definitions::sorted_items;
use crate::records::{Feed, Filters};
use crate::workflows::request::Parameters;

const DAY_FORMS: &str = "YYYY-MM-DD or YYYYMMDD";
const TIME_FORMS: &str = "ISO 8601, YYYYMMDD or YYYY-MM-DD HH-MI-SS";

impl<'a> Parameters<'a> {
    pub fn filters(&mut self, zone: Tz) -> Filters {
        self.entity_selection_type();
        let filters = Filters {
            entities: self.entities(),
            effective_date: self.effective_date(),
            sources: self.list("sourcename"),
            from: self.parsed("fromdate", TIME_FORMS, |text| Some(span(text, zone)?.0)),
            to: self.parsed("todate", TIME_FORMS, |text| Some(span(text, zone)?.1)),
            ..Filters::default()
        };
        if filters.from.zip(filters.to).is_some_and(|(from, to)| from > to) {
            self.refuse(Code::BadParameter, "fromdate is after todate.");
        }
        filters
    }

    fn entities(&mut self) -> Option<Vec<String>> {
        let (selected, short) = (self.list("entityselectionvalue"), self.list("entityid"));
        if selected.is_some() && short.is_some() {
            self.refuse(Code::BadParameter, "Give entityid or entityselectionvalue, not both.");
        }
        selected.or(short)
    }

    pub fn entity_selection_type(&mut self) {
        if let Some(kind) = self.filter("entityselectiontype") {
            self.choose("entityselectiontype", kind, &[("EntityID", ())]);
            if !self.has("entityselectionvalue") {
                self.refuse(Code::MissingParameter, "entityselectiontype needs entityselectionvalue.");
            }
        }
    }

    pub fn effective_date(&mut self) -> Option<NaiveDate> {
        self.parsed("effectivedate", DAY_FORMS, value::date)
    }

    /// A bare date means the end of its day.
    pub fn as_of(&mut self, zone: Tz) -> Option<DateTime<Utc>> {
        self.parsed("asof", TIME_FORMS, |text| value::moment(text, &zone).or_else(|| Some(span(text, zone)?.1)))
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

    /// Refuses a filter that none of the feeds has, and says which feeds go whole.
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

    /// A filter's name may be in any case. Its value must not be empty, since ignoring it would send too much.
    pub fn filter(&mut self, name: &'a str) -> Option<&'a str> {
        let given = self.take_in_any_case(name)?;
        if given.trim_matches([',', ' ']).is_empty() {
            self.refuse(Code::BadParameter, format!("{name} is empty. Give it a value, or leave it out."));
            return None;
        }
        Some(given)
    }

    pub fn list(&mut self, name: &'a str) -> Option<Vec<String>> {
        self.filter(name).map(sorted_items)
    }

    pub fn parsed<T>(&mut self, name: &'a str, forms: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let given = self.filter(name)?;
        let parsed = parse(given);
        if parsed.is_none() {
            self.refuse(Code::BadParameter, format!("{name} is \"{given:.200}\", but must be {forms}."));
        }
        parsed
    }
}

/// The first and the last microsecond of a day, a minute or a second, whichever the text gives.
fn span(text: &str, zone: Tz) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
    let instant = TimeDelta::microseconds(1);
    if let Some(day) = value::date(text).filter(|_| text.len() <= 10 && !text.contains(['T', 'Z', ' ', '+'])) {
        let midnight = |day: NaiveDate| value::in_zone(day.and_time(NaiveTime::MIN), &zone);
        return Some((midnight(day)?, midnight(day.succ_opt()?)? - instant));
    }
    let start = value::date(text).and(value::moment(text, &zone))?;
    let has_only_minutes = text.get(13..14) == Some(":") && text.get(16..17) != Some(":");
    let length = if text.contains('.') { instant } else { TimeDelta::seconds(if has_only_minutes { 60 } else { 1 }) };
    Some((start, start + length - instant))
}
