//! The business date of a request, and the days that `today` and `T-1` stand for in it.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};
use chrono_tz::Tz;
use serde::Deserialize;

use super::Calendar;

/// A number of business days after the day T. It is written as `today`, `T`, `T-1` or `T+2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Shift(pub(super) i16);

impl Shift {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace(' ', "").to_ascii_uppercase();
        match text.strip_prefix("TODAY").or(text.strip_prefix('T'))? {
            "" => Some(Self(0)),
            count if count.starts_with(['+', '-']) && count.len() <= 4 => count.parse().ok().map(Self),
            _ => None,
        }
    }
}

impl TryFrom<String> for Shift {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("write T, or business days from it, such as T-1")
    }
}

/// The keys `calendar`, `time_zone` and `business_date` of a schedule, a workflow or a stream.
#[derive(Clone, Debug, Default)]
pub struct DateRule {
    pub calendar: Option<Arc<Calendar>>,
    pub zone: Option<Tz>,
    pub shift: Option<Shift>,
}

#[derive(Clone, Debug)]
pub struct BusinessDay {
    /// The tick, or the moment of acceptance.
    pub started_at: DateTime<Utc>,
    pub zone: Tz,
    calendar: Arc<Calendar>,
    /// The first rule that sets this has decided the date, so that no date is moved twice.
    shift: Option<Shift>,
    /// The parameter `BusinessDate`.
    given: Option<NaiveDate>,
}

impl BusinessDay {
    pub fn new(started_at: DateTime<Utc>, zone: Tz, calendar: Arc<Calendar>) -> Self {
        Self { started_at, zone, calendar, shift: None, given: None }
    }

    pub fn under(self, rule: &DateRule) -> Self {
        if self.shift.is_some() {
            return self;
        }
        let calendar = rule.calendar.clone().unwrap_or(self.calendar);
        Self { calendar, zone: rule.zone.unwrap_or(self.zone), shift: rule.shift, ..self }
    }

    /// Keeps later rules from changing the date.
    pub fn settled(self) -> Self {
        Self { shift: Some(self.shift.unwrap_or_default()), ..self }
    }

    pub fn for_date(self, date: NaiveDate) -> Self {
        Self { given: Some(date), ..self }
    }

    /// The business date.
    pub fn date(&self) -> NaiveDate {
        self.given.unwrap_or_else(|| self.usual_date())
    }

    /// Whether the business date is another than the one that the clock gives.
    pub fn is_for_another_day(&self) -> bool {
        self.given.is_some_and(|given| given != self.usual_date())
    }

    /// The last business day before the business date.
    pub fn previous_date(&self) -> NaiveDate {
        self.calendar.shift(self.date(), Shift(-1))
    }

    /// The day that a text such as `today` or `T-1` stands for. In a run for another day, T is the day on which that
    /// run was due, so that it selects what it would have selected then.
    pub fn relative(&self, text: &str) -> Option<NaiveDate> {
        let (shift, Shift(own)) = (Shift::parse(text)?, self.shift.unwrap_or_default());
        Some(match self.is_for_another_day() {
            true if shift == Shift(own) => self.date(),
            true => self.calendar.shift(self.calendar.shift(self.date(), Shift(-own)), shift),
            false => self.calendar.shift(self.start_day(), shift),
        })
    }

    fn usual_date(&self) -> NaiveDate {
        self.calendar.shift(self.start_day(), self.shift.unwrap_or_default())
    }

    fn start_day(&self) -> NaiveDate {
        self.started_at.with_timezone(&self.zone).date_naive()
    }
}
