//! The tasks that a schedule makes by itself. One checks whether an expected load has come. The others fail at once,
//! so that people can find a scheduled request that was refused, and the ticks that were missed.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::expectation::Expectation;
use super::job::JobKind;
use super::{Context, status};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::queue::{End, Fault, Lease, Step};

pub const STREAM: &str = "eaglegate_schedule";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheduled {
    Expectation(Expectation),
    /// Holds the reasons for the refusal.
    Refusal(String),
    Missed(MissedTicks),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MissedTicks {
    /// Such as "3", or "More than 10000".
    pub count: String,
    /// The time of the first and of the last tick, each with its business date.
    pub range: [(DateTime<Utc>, chrono::NaiveDate); 2],
}

impl JobKind for Scheduled {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        match self {
            // Only a missed expectation leaves a report behind. An operator who retries it accepts a late load.
            Self::Expectation(expectation) => expectation.check(context, lease.task.earlier_report.is_some()).await,
            Self::Refusal(reasons) => {
                Err(Fault::Permanent(format!("the scheduled request was refused: {}", reasons.trim_end_matches('.'))))
            }
            Self::Missed(MissedTicks { count, range }) => {
                let zone = context.definitions().time_zone;
                let [first, last] = range.map(|(tick, date)| {
                    format!("{} (business date {date})", tick.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z"))
                });
                let ticks = if first == last {
                    format!("The tick at {first} was")
                } else {
                    format!("{count} ticks, from {first} to {last}, were")
                };
                let text = format!(
                    "{ticks} missed, because no node could run the schedule. Send a request with BusinessDate for each day that is still needed."
                );
                let report = Report { reasons: vec![Reason::error(Code::TicksMissed, text)], ..Report::default() };
                Ok(Step::Finish(status::outcome(End::Failed, &report)?))
            }
        }
    }

    fn subject(&self) -> String {
        match self {
            Self::Expectation(expectation) => expectation.name.to_string(),
            Self::Refusal(_) => String::new(),
            Self::Missed(_) => "missed ticks".into(),
        }
    }
}
