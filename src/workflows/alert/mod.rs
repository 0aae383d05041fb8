//! Sends one alert to one endpoint. `operations/attention/` finds out what to tell, and when.

mod message;
mod rule;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub use message::{Wording, quoted};
pub use rule::{Rule, Topic};

use super::job::JobKind;
use super::{Context, Job};
use crate::delivery::transport::MessageIds;
use crate::queue::{self, End, Fault, Identity, Lease, NewTask, Outcome, Step};

pub const STREAM: &str = "eaglegate_alert";

/// How often an alert looks whether the one before it has been sent.
const ORDER_POLL: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub struct Alert {
    pub endpoint: String,
    pub occasion: Occasion,
    /// A test has none.
    pub topic: Option<Topic>,
    pub streams: Vec<String>,
    /// How often the same has happened since `since`.
    pub count: u64,
    pub since: DateTime<Utc>,
    pub wording: Wording,
    /// The correlation id of the alert that must arrive first, so that a recovery never overtakes its failure.
    pub after: Option<String>,
    /// The alert is a test, or tells of trouble with alerts. Its own trouble then raises no further alert.
    pub is_about_alerts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Raised,
    /// More has gone wrong for a cause that was told before.
    Repeated,
    Recovered,
    Test,
}

impl Alert {
    pub fn into_task(self, correlation_id: String) -> NewTask {
        let identity = Identity { correlation_id, owner: "alerts".into(), from_client: true, ..Identity::default() };
        NewTask { identity: identity.clone(), ..Job::Alert(Box::new(self)).task_for(&identity, STREAM) }
    }

    async fn send(&self, context: &Context, id: &str) -> Result<(), Fault> {
        let (definitions, name) = (context.definitions(), self.endpoint.clone());
        let console = definitions.console_url.as_deref().unwrap_or(&context.admin_url);
        let notice = self.notice(&definitions, console, id, MessageIds::new(id, id));
        let sink = definitions.with_profiles(move |profiles| profiles.endpoint(&name, None)).await?;
        context.connections.to(&sink.endpoint).await?.run(move |transport| transport.send_notice(&notice)).await
    }
}

impl JobKind for Box<Alert> {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        if let Some(earlier) = &self.after
            && queue::find(lease.pool(), earlier).await?.is_some_and(|earlier| earlier.end().is_none())
        {
            return Err(Fault::Busy(ORDER_POLL));
        }
        let is_defined = context.definitions().profiles.endpoints.contains_key(&self.endpoint);
        match self.send(context, &lease.task.identity.correlation_id).await {
            Ok(()) => Ok(Step::Finish(Outcome::new(End::Succeeded, None))),
            // Someone is waiting for the outcome of a test.
            Err(Fault::Transient(cause) | Fault::Permanent(cause)) if self.occasion == Occasion::Test => {
                Err(Fault::Permanent(cause))
            }
            // Nobody might notice a failed alert, so it waits for the password or the URL to be corrected.
            Err(Fault::Permanent(cause)) if is_defined => Err(Fault::Transient(cause)),
            Err(fault) => Err(fault),
        }
    }

    fn subject(&self) -> String {
        format!("to {}: {}", self.endpoint, self.wording.what)
    }
}
