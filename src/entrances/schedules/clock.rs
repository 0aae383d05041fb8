//! A cron expression in a time zone, perhaps only on the business days of a calendar.

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveTime, SubsecRound, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};

use super::cron_text::plain_field;
use crate::formats::eagleml::value;
use crate::platform::calendar::Calendar;

/// After this many days with ticks that are all closed, the search for a business day ends.
const MAX_CLOSED_DAYS: usize = 1_000;

pub struct Clock {
    cron: Cron,
    expression: String,
    zone: Tz,
    calendar: Option<Arc<Calendar>>,
}

impl Clock {
    pub fn new(text: &str, zone: Tz) -> Result<Self, String> {
        let fields: Vec<&str> = text.split_whitespace().collect();
        // Quartz, whose expressions have six fields, counts Sunday as 1 and not as 0. So a number would be ambiguous.
        if let [_, _, _, _, _, weekdays] = fields[..]
            && weekdays.split(',').any(|part| part.starts_with(|first: char| first.is_ascii_digit()))
        {
            return Err(
                "with six fields the first is the second, and the last the weekday by name, such as MON-FRI".into()
            );
        }
        // As in cron itself, `30 1,13 * * *` neither skips nor repeats a tick when the clocks change.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        // `5/15` means every 15 from 5 on.
        let parser = parser.sloppy_ranges(true).build();
        let plain = fields.iter().enumerate().map(|(index, field)| plain_field(field, fields.len() - 1 - index));
        let cron = parser.parse(&plain.collect::<Vec<_>>().join(" ")).map_err(|error| {
            format!("{} Write minute, hour, day, month and weekday, such as \"30 6 * * MON-FRI\"", sentence(&error))
        })?;
        let clock = Self { cron, expression: fields.join(" "), zone, calendar: None };
        if clock.next(Utc::now()).is_none() { Err("no day ever fits it".into()) } else { Ok(clock) }
    }

    pub(super) fn on_business_days(self, calendar: Option<Arc<Calendar>>) -> Result<Self, String> {
        let clock = Self { calendar, ..self };
        if clock.next(Utc::now()).is_none() { Err("no business day of its calendar fits it".into()) } else { Ok(clock) }
    }

    pub fn next(&self, mut after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        for _ in 0..MAX_CLOSED_DAYS {
            let tick = self.cron.find_next_occurrence(&after.trunc_subsecs(0).with_timezone(&self.zone), false).ok()?;
            let Some(day) = self.closed_day(tick) else { return Some(tick.to_utc()) };
            after = self.just_before(day.succ_opt()?)?;
        }
        None
    }

    /// Returns the ticks up to this time, the latest first.
    pub fn ticks_until(&self, until: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        std::iter::successors(self.latest(until), |tick| self.latest(*tick - TimeDelta::seconds(1)))
    }

    fn latest(&self, mut until: DateTime<Utc>) -> Option<DateTime<Utc>> {
        for _ in 0..MAX_CLOSED_DAYS {
            let just_after = until.trunc_subsecs(0) + TimeDelta::seconds(1);
            let tick = self.cron.iter_before(just_after.with_timezone(&self.zone)).next()?;
            let Some(day) = self.closed_day(tick) else { return Some(tick.to_utc()) };
            until = self.just_before(day)?;
        }
        None
    }

    /// The day of a tick, if that is no business day.
    fn closed_day(&self, tick: DateTime<Tz>) -> Option<NaiveDate> {
        Some(tick.date_naive())
            .filter(|day| self.calendar.as_ref().is_some_and(|calendar| !calendar.is_business_day(*day)))
    }

    /// The last second before a day.
    fn just_before(&self, day: NaiveDate) -> Option<DateTime<Utc>> {
        Some(value::in_zone(day.and_time(NaiveTime::MIN), &self.zone)? - TimeDelta::seconds(1))
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.expression, self.zone)?;
        self.calendar.iter().try_for_each(|calendar| write!(f, " on the business days of {}", calendar.name))
    }
}

fn sentence(error: &impl ToString) -> String {
    format!("{}.", error.to_string().trim_end_matches('.'))
}
