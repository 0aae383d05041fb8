//! The child task that sends its parent's payload to one sink.

use std::sync::Arc;

use anyhow::Context as _;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::delivery::profiles::{OnClash, PLACEHOLDERS, Profile};
use crate::platform::calendar::placeholders;
use crate::queue::{self, End, Fault, Lease, Outcome, Step, Task};
use crate::workflows::Context;
use crate::workflows::delivery::{Delivery, Receipt};
use crate::workflows::job::JobKind;

/// The profile is read again at each attempt, so that a correction takes effect.
#[derive(Debug, Serialize, Deserialize)]
pub struct Deliver {
    pub(super) profile: Profile,
    pub(super) sink: String,
    pub(super) file_name: String,
    pub(super) business_date: Option<NaiveDate>,
}

impl Deliver {
    pub fn is_inline(&self) -> bool {
        matches!(self.profile, Profile::Inline(_))
    }

    /// The name under which operators see the sink.
    pub fn sink_name(&self) -> String {
        format!("{}/{}", self.profile.name(), self.sink)
    }
}

impl JobKind for Deliver {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (Self { profile, sink, file_name, business_date }, definitions) = (self, context.definitions());
        let sink = definitions.with_profiles(move |profiles| {
            let entry = profiles.sink_definitions(&profile)?.into_iter().find(|entry| entry.name == sink);
            profiles.sink(&entry.context("the profile no longer has this sink")?)
        });
        let (sink, task) = (sink.await?, &lease.task);
        let payload = queue::payload(lease.pool(), task.parent_id.unwrap_or_default()).await?;
        let payload = payload.ok_or_else(|| Fault::Permanent("the file is no longer kept".into()))?;
        let name = match &sink.file_name {
            Some(pattern) => fill_placeholders(pattern, file_name, business_date, task, definitions.time_zone),
            None => file_name,
        };

        let location = sink.endpoint.location(&(name.clone() + &sink.endings()));
        let delivery = Delivery { context, sink: &sink, payload: &payload, lease: Some(lease) };
        let receipt = match delivery.send(&name).await? {
            Some(receipt) => receipt,
            None if sink.on_clash == OnClash::Skip => Receipt { location, ..Receipt::default() },
            None => {
                return Err(Fault::Permanent(format!("{location} exists already; if_exists can be replace or skip")));
            }
        };
        Ok(Step::Finish(Outcome::new(End::Succeeded, Some(serde_json::to_string(&receipt)?))))
    }

    fn subject(&self) -> String {
        self.sink_name()
    }
}

fn fill_placeholders(
    pattern: &str,
    file_name: String,
    business_date: Option<NaiveDate>,
    task: &Task,
    zone: chrono_tz::Tz,
) -> String {
    // The date and the time are those of acceptance, so that the name is the same at every attempt.
    let accepted = task.accepted_at.with_timezone(&zone);
    let values = [
        file_name,
        task.identity.correlation_id.clone(),
        accepted.format("%Y%m%d").to_string(),
        accepted.format("%H%M%S").to_string(),
    ];
    let value = |name: &str| Some(values[PLACEHOLDERS.iter().position(|each| *each == name)?].clone());
    placeholders::fill(pattern, business_date.unwrap_or(accepted.date_naive()), value)
}
