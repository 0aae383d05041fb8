//! A cron expression in a time zone.

use std::fmt;

use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};

pub struct Clock {
    cron: Cron,
    expression: String,
    zone: Tz,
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
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let expression = fields.join(" ");
        let cron = parser.parse(&expression).map_err(|error| {
            format!("{} Write minute, hour, day, month and weekday, such as \"30 6 * * MON-FRI\"", sentence(&error))
        })?;
        let clock = Self { cron, expression, zone };
        if clock.next(Utc::now()).is_none() { Err("no day ever fits it".into()) } else { Ok(clock) }
    }

    pub fn next(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let next = self.cron.find_next_occurrence(&after.trunc_subsecs(0).with_timezone(&self.zone), false);
        next.ok().map(|tick| tick.to_utc())
    }

    /// Returns the ticks up to this time, the latest first.
    pub fn ticks_until(&self, until: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        let just_after = until.trunc_subsecs(0) + chrono::Duration::seconds(1);
        self.cron.iter_before(just_after.with_timezone(&self.zone)).map(|tick| tick.to_utc())
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.expression, self.zone)
    }
}

fn sentence(error: &impl ToString) -> String {
    format!("{}.", error.to_string().trim_end_matches('.'))
}
