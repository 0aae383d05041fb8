//! The date that each source last sent for a security or an entity. It tells whether sent data is older than the stored
//! record.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;

use crate::records::row::{Columns, Stamp, Version, moment};

/// Records without a source count as one source.
#[derive(Default, PartialEq)]
pub(super) struct SourceDates(BTreeMap<String, NaiveDate>);

impl SourceDates {
    pub fn of(version: &Version<'_>, zone: Tz) -> Self {
        let listed = version.row.source_dates.as_deref().and_then(|json| serde_json::from_str(json).ok());
        listed.map_or_else(|| Self::implied_by(&version.row.columns, version.origin(), zone), Self)
    }

    fn implied_by(columns: &Columns, stored_at: Stamp, zone: Tz) -> Self {
        let mut dates = Self::default();
        dates.update(columns, stored_at, zone);
        dates
    }

    pub fn has_later_than(&self, sent: &Columns) -> bool {
        let last = self.0.get(sent.source_name.as_deref().unwrap_or_default());
        sent.effective_date.zip(last).is_some_and(|(date, last)| date < *last)
    }

    /// A date in the future counts as today. Otherwise one mistyped year would make all later data look old.
    pub fn update(&mut self, sent: &Columns, now: Stamp, zone: Tz) {
        if let Some(date) = sent.effective_date {
            let today = moment(now).with_timezone(&zone).date_naive();
            self.0.insert(sent.source_name.clone().unwrap_or_default(), date.min(today));
        }
    }

    /// Returns the JSON to store, or `None` if the record's own source and date imply these dates.
    pub fn json_unless_implied(self, columns: &Columns, now: Stamp, zone: Tz) -> Option<String> {
        (self != Self::implied_by(columns, now, zone)).then(|| serde_json::json!(self.0).to_string())
    }
}
