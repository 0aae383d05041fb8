//! What a schedule has to report: whether an expected load has come, or that its request was refused.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Context, status};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::platform::database::with_deadline;
use crate::queue::{End, Fault, Lease, Step};

pub const STREAM: &str = "eaglegate_schedule";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheduled {
    Expectation(Expectation),
    /// With the reasons.
    Refusal(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Expectation {
    /// A file name or a correlation id, in which `*` stands for any text.
    pub name: String,
    pub from: DateTime<Utc>,
    pub due: DateTime<Utc>,
}

impl Scheduled {
    pub(super) async fn run(self, context: &Context, lease: &Lease) -> Result<Step, Fault> {
        match self {
            Self::Expectation(expectation) => expectation.check(context, lease).await,
            Self::Refusal(reasons) => {
                Err(Fault::Permanent(format!("the scheduled request was refused: {}", reasons.trim_end_matches('.'))))
            }
        }
    }
}

impl Expectation {
    async fn check(self, context: &Context, lease: &Lease) -> Result<Step, Fault> {
        let pattern = self.name.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_").replace('*', "%");
        let query = sqlx::query_as(include_str!("sql/expected_load.sql")).bind(pattern).bind(self.from).bind(self.due);
        // It may read through much history.
        let (_slot, found) = (context.read_slots.any().await, query.fetch_optional(&context.readers));
        let found: Option<(String, String, DateTime<Utc>)> =
            with_deadline("look for an expected load", std::time::Duration::from_secs(600), found).await?;
        // Only a miss leaves a report. Whoever retries it takes a late load as good enough.
        let is_retry = lease.task.earlier_report.is_some();
        let Self { name, from, due } = self;
        let local = |at: DateTime<Utc>| at.with_timezone(&context.time_zone).format("%Y-%m-%d %H:%M:%S %Z");
        let missed = format!("No load named {name} succeeded between {} and {}.", local(from), local(due));
        let (end, reason) = match found {
            Some((id, state, at)) if state == "succeeded" && (at <= due || is_retry) => {
                (End::Succeeded, Reason::info(Code::Expected, format!("{id} loaded {name} at {}.", local(at))))
            }
            Some((id, state, at)) => {
                let nearest = format!("{missed} {id} ended as {state} at {}.", local(at));
                (End::Failed, Reason::error(Code::Expected, nearest))
            }
            None => (End::Failed, Reason::error(Code::Expected, missed)),
        };
        Ok(Step::Finish(status::outcome(end, &Report { reasons: vec![reason], ..Report::default() })?))
    }
}
