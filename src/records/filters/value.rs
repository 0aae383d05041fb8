//! The value of a filter: how a request writes it, how a job stores it, and how a statement binds it.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use serde_json::from_value;
use sqlx::{Postgres, QueryBuilder};

use crate::formats::eagleml::value;
use crate::platform::definitions::sorted_items;

/// How the value of a filter is written in a request.
#[derive(Clone, Copy)]
pub enum Syntax {
    /// Texts with commas between them.
    List,
    Day,
    /// A day, a minute or a second, which stands for its first microsecond.
    PeriodStart,
    /// A day, a minute or a second, which stands for its last microsecond.
    PeriodEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    List(Vec<String>),
    Day(NaiveDate),
    Moment(DateTime<Utc>),
}

impl Syntax {
    /// Describes the valid values, for the message that refuses another.
    pub fn forms(self) -> &'static str {
        match self {
            Self::List => "a list with commas",
            Self::Day => "YYYY-MM-DD or YYYYMMDD, or a day such as today or T-1",
            Self::PeriodStart | Self::PeriodEnd => {
                "ISO 8601, YYYYMMDD or YYYY-MM-DD HH-MI-SS, or a day such as today or T-1"
            }
        }
    }

    /// A time without an offset is in `zone`.
    pub fn parse(self, text: &str, zone: Tz) -> Option<Value> {
        Some(match self {
            Self::List => Value::List(sorted_items(text)),
            Self::Day => Value::Day(value::date(text)?),
            Self::PeriodStart => Value::Moment(time_span(text, zone)?.0),
            Self::PeriodEnd => Value::Moment(time_span(text, zone)?.1),
        })
    }

    pub(super) fn read_stored(self, json: serde_json::Value) -> serde_json::Result<Value> {
        match self {
            Self::List => from_value(json).map(Value::List),
            Self::Day => from_value(json).map(Value::Day),
            Self::PeriodStart | Self::PeriodEnd => from_value(json).map(Value::Moment),
        }
    }
}

impl Value {
    pub(super) fn push_bind(&self, sql: &mut QueryBuilder<Postgres>) {
        match self {
            Self::List(items) => sql.push_bind(items),
            Self::Day(day) => sql.push_bind(day),
            Self::Moment(moment) => sql.push_bind(moment),
        };
    }
}

impl From<Vec<String>> for Value {
    fn from(items: Vec<String>) -> Self {
        Self::List(items)
    }
}

impl From<NaiveDate> for Value {
    fn from(day: NaiveDate) -> Self {
        Self::Day(day)
    }
}

/// The first and the last microsecond of a day, a minute or a second, whichever the text gives.
pub fn time_span(text: &str, zone: Tz) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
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
