//! Calendars say which days are business days. Each is a TOML file in `calendars/`.

mod business_day;
pub mod placeholders;

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{Datelike, NaiveDate, Weekday};
use serde::Deserialize;

pub use business_day::{BusinessDay, DateRule, Shift};

use crate::formats::eagleml::value;
use crate::platform::definitions::document::{self, Node};
use crate::platform::definitions::{Problems, suggestion};
use crate::platform::home::Home;

/// The calendar of this name applies wherever none is named.
const DEFAULT: &str = "default";

#[derive(Debug)]
pub struct Calendar {
    pub name: String,
    weekend: Vec<Weekday>,
    holidays: BTreeSet<NaiveDate>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Definition {
    weekend: Option<Vec<String>>,
    holidays: Vec<String>,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { name: DEFAULT.into(), weekend: vec![Weekday::Sat, Weekday::Sun], holidays: BTreeSet::new() }
    }
}

impl Calendar {
    fn read(name: String, file: &Node, problems: &mut Problems) -> Self {
        let Definition { weekend, holidays } = file.interpret(&[], problems);
        let mut calendar = Self { name, ..Self::default() };
        for text in holidays {
            match value::date(&text) {
                Some(day) => _ = calendar.holidays.insert(day),
                None => problems.add(
                    file.place_of("holidays"),
                    format!("holidays: \"{text:.40}\" is not a date such as 2026-12-25"),
                ),
            }
        }
        match weekend.map(|names| names.iter().map(|name| name.parse()).collect::<Result<Vec<Weekday>, _>>()) {
            Some(Ok(days)) if days.iter().collect::<std::collections::HashSet<_>>().len() < 7 => {
                calendar.weekend = days
            }
            Some(_) => {
                problems.add(file.place_of("weekend"), "weekend lists up to six weekdays, such as [\"Fri\", \"Sat\"]")
            }
            None => {}
        }
        calendar
    }

    pub fn is_business_day(&self, day: NaiveDate) -> bool {
        !self.weekend.contains(&day.weekday()) && !self.holidays.contains(&day)
    }

    /// Moves by so many business days. A shift of 0 stays on `day`, even if that is no business day.
    pub fn shift(&self, day: NaiveDate, Shift(count): Shift) -> NaiveDate {
        let step = if count < 0 { NaiveDate::pred_opt } else { NaiveDate::succ_opt };
        let others = std::iter::successors(step(&day), step).filter(|day| self.is_business_day(*day));
        others.take(count.unsigned_abs().into()).last().unwrap_or(day)
    }
}

pub struct Calendars {
    named: Vec<Arc<Calendar>>,
    pub default: Arc<Calendar>,
}

impl Calendars {
    pub fn load(home: &Home, problems: &mut Problems) -> Self {
        let files = document::read_folder(&home.root().join("calendars"), problems);
        let named: Vec<_> =
            files.into_iter().map(|(name, file)| Arc::new(Calendar::read(name, &file, problems))).collect();
        let default = named.iter().find(|calendar| calendar.name.eq_ignore_ascii_case(DEFAULT)).cloned();
        Self { default: default.unwrap_or_default(), named }
    }

    /// The error is about `calendar`.
    pub fn rule(
        &self,
        calendar: Option<&str>,
        zone: Option<chrono_tz::Tz>,
        shift: Option<Shift>,
    ) -> Result<DateRule, String> {
        Ok(DateRule { calendar: calendar.map(|name| self.named(name)).transpose()?, zone, shift })
    }

    fn named(&self, name: &str) -> Result<Arc<Calendar>, String> {
        let found = self.named.iter().chain([&self.default]).find(|calendar| calendar.name.eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| {
            let hint = suggestion(name, self.named.iter().map(|calendar| calendar.name.as_str()));
            format!("calendar: there is no calendars/{name:.100}.toml.{hint}")
        })
    }
}
