//! The one list of the kinds of job, and what each kind must provide.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

use super::input::Input;
use super::lane::LaneJob;
use super::request::Workflow;
// A new workflow's module is in scope here without another import.
use super::*;
use crate::formats::eagleml::{Reason, Report};
use crate::queue::{Fault, Footprint, Identity, Lease, NewTask, Outcome, Step, Task, Worker};
use crate::records::Feeds;

/// Makes [`Job`] and [`WORKFLOWS`] from one list, and passes each method of [`JobKind`] on to the kinds.
macro_rules! jobs {
    ($($kind:ident($job:ty) $(=> $($workflow:path)|+)?,)*) => {
        /// What a task has to do. It is stored as JSON under the variant's name, which operators see as its kind.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Job {
            $($kind($job),)*
        }

        /// The workflows that `WorkflowName` can name.
        pub static WORKFLOWS: &[&Workflow] = &[$($($(&$workflow,)+)?)*];

        impl Job {
            async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
                match self { $(Self::$kind(job) => job.run(context, lease).await,)* }
            }
            pub fn subject(&self) -> String {
                match self { $(Self::$kind(job) => job.subject(),)* }
            }
            pub fn input(&self) -> Option<&Input> {
                match self { $(Self::$kind(job) => job.input(),)* }
            }
            pub fn loaded_file(&self, report: &Report) -> Option<String> {
                match self { $(Self::$kind(job) => job.loaded_file(report),)* }
            }
            pub fn ack_reasons(&self) -> Option<&[Reason]> {
                match self { $(Self::$kind(job) => job.ack_reasons(),)* }
            }
            pub(super) fn into_lane_job(self, task: &Task) -> Result<LaneJob, Fault> {
                match self { $(Self::$kind(job) => job.into_lane_job(task),)* }
            }
        }
    };
}

// Each line is a kind of job. After `=>` come the workflows that a request can name to start it.
jobs! {
    Load(load::Load) => load::WORKFLOW | load::DELETE,
    Place(place::Place),
    Extract(Box<extract::Extract>) => extract::WORKFLOW,
    Distribute(distribute::Distribute) => distribute::WORKFLOW,
    Deliver(distribute::Deliver),
    Configure(configure::Configure),
    Notify(notify::Notify),
    Push(Box<i2i::Push>) => i2i::WORKFLOW,
    Pull(Box<i2i::Pull>),
    Serve(Box<i2i::Serve>),
    Exchange(Box<i2i::Exchange>),
    Answer(Box<i2i::Answer>),
    Answered(Box<i2i::Answered>),
    Scheduled(scheduled::Scheduled),
    Undo(undo::Undo),
    Alert(Box<alert::Alert>),
    Workflow(Box<site::Run>),
    Expect(expectation::Expectation),
}

/// How one kind of job runs, and how it is shown.
pub(super) trait JobKind: Sized {
    /// Takes the task one step further. It may be cut off and called again, so it must be safe to repeat.
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault>;

    /// What the job works on, for lists of tasks. It may be empty.
    fn subject(&self) -> String;

    /// The file that the job works on. The gateway stores it with the task if it has arrived by then.
    fn input(&self) -> Option<&Input> {
        None
    }

    /// The name of the file that the job loads into the record store. `report` is that of its task.
    fn loaded_file(&self, _report: &Report) -> Option<String> {
        None
    }

    /// The reasons in the ACK that the job delivers. They are all that is stored of a refused message.
    fn ack_reasons(&self) -> Option<&[Reason]> {
        None
    }

    /// What the lane has to apply. A kind whose `run` returns [`Step::LineUp`] must provide it.
    fn into_lane_job(self, _task: &Task) -> Result<LaneJob, Fault> {
        Err(Fault::Permanent("only a load or an undo can run in the lane".into()))
    }
}

impl Job {
    pub(super) fn of(task: &Task) -> serde_json::Result<Self> {
        serde_json::from_str(&task.job)
    }

    /// The kind of a stored job, as operators see it. A job's JSON is an object whose only key is that name.
    pub fn kind_in(json: &str) -> String {
        json.split('"').nth(1).unwrap_or_default().replace('_', " ")
    }

    /// Whether the job needs no run before its turn in the lane, once it has its input.
    pub fn can_begin_in_lane(&self) -> bool {
        matches!(self, Self::Load(load) if !load.has_hook())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a job has only string keys")
    }

    /// Makes one of the gateway's own tasks, which borrows the ids of the task that it works for.
    pub fn task_for(&self, identity: &Identity, stream: &str) -> NewTask {
        let identity = Identity { from_client: false, ..identity.clone() };
        NewTask {
            identity,
            entry_stream: stream.into(),
            stream: stream.into(),
            job: self.to_json(),
            ..NewTask::default()
        }
    }
}

impl Worker for Arc<Context> {
    async fn run(&self, lease: &Lease) -> Result<Step, Fault> {
        Job::of(&lease.task)?.run(self, lease).await
    }

    async fn apply(&self, lane: &mut PgConnection, pool: &PgPool, tasks: &[Task]) -> Result<Vec<Outcome>, Fault> {
        lane::apply(self, lane, pool, tasks).await
    }

    async fn footprints(&self, pool: &PgPool, tasks: &[&Task]) -> Result<Vec<Footprint>, Fault> {
        lane::footprints(self, pool, tasks).await
    }

    async fn footprint_rules(&self, lane: &mut PgConnection) -> sqlx::Result<String> {
        Feeds::stored_rules(lane).await
    }
}
