//! What a task means. [`Job`] is the one list of things that the gateway can do.

pub(crate) mod configure;
mod delivery;
pub(crate) mod distribute;
mod encoding;
pub(crate) mod extract;
mod fetch;
mod footprint;
pub mod i2i;
pub(crate) mod load;
mod measuring;
pub(crate) mod notify;
pub(crate) mod place;
pub(crate) mod scheduled;
pub(crate) mod staging;
mod status;
pub mod streams;
pub(crate) mod undo;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

pub use delivery::Receipt;
pub use status::status_response;

use crate::delivery::profiles::{Profiles, Sink};
use crate::delivery::transport::Connections;
use crate::platform::arrivals::Arrivals;
use crate::platform::home::{EXTRACT_FOLDER, Home, REPLY_FOLDER, confine};
use crate::queue::{self, Fault, Footprint, Identity, Lease, NewTask, Outcome, Step, Task, Worker};
use crate::records::{Feeds, Run, Writer, rekey};

/// Stored with each task, as JSON.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Load(load::Load),
    Place(place::Place),
    Extract(Box<extract::Extract>),
    Distribute(distribute::Distribute),
    Deliver(distribute::Deliver),
    Configure(configure::Configure),
    Notify(notify::Notify),
    Push(Box<i2i::Push>),
    Pull(Box<i2i::Pull>),
    Serve(Box<i2i::Serve>),
    Exchange(Box<i2i::Exchange>),
    Answer(Box<i2i::Answer>),
    Answered(Box<i2i::Answered>),
    Scheduled(scheduled::Scheduled),
    Undo(undo::Undo),
}

impl Job {
    /// The file that the job works on, if it has one.
    pub fn input(&self) -> Option<&staging::Input> {
        match self {
            Self::Load(load) => Some(&load.input),
            Self::Place(place) => Some(&place.input),
            Self::Distribute(distribute) => Some(&distribute.input),
            _ => None,
        }
    }

    /// A task of the gateway's own, which borrows the ids of the task that it works for.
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

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a job has only string keys")
    }
}

/// What workflows work with.
pub struct Context {
    pub home: Home,
    pub arrivals: Arrivals,
    pub feeds: Feeds,
    pub profiles: Profiles,
    pub connections: Arc<Connections>,
    pub staging: staging::Staging,
    /// For extracts, which hold a connection for as long as they read.
    pub readers: sqlx::PgPool,
    /// Who uses a connection of `readers` holds one of these.
    pub read_slots: crate::platform::database::ReadSlots,
    /// The name of this environment.
    pub region: String,
    pub time_zone: chrono_tz::Tz,
    /// How often a long transaction must show that it is alive.
    pub heartbeat: Duration,
}

impl Context {
    /// Reads profiles, keys or credentials, which blocks. What is wrong with them stays wrong until someone edits them.
    pub async fn configured<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Profiles) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let context = self.clone();
        tokio::task::spawn_blocking(move || work(&context.profiles))
            .await?
            .map_err(|problem| Fault::Permanent(format!("{problem:#}")))
    }

    /// Gives the stored records the keys of this node's feed definitions. To be called before it runs any load.
    pub async fn follow_feed_definitions(&self, pool: &sqlx::PgPool) -> sqlx::Result<()> {
        if self.feeds.are_those_of_the_store(pool).await? {
            return Ok(());
        }
        let mut transaction = pool.begin().await?;
        queue::lock_lane(&mut transaction).await?;
        let retryable = queue::retryable_turns(&mut *transaction).await?;
        rekey::follow_definitions(&mut transaction, &self.feeds, self.writer(), retryable).await?;
        transaction.commit().await
    }

    fn writer(&self) -> Writer {
        Writer::new(self.arrivals.limits.record_size, self.time_zone)
    }

    /// A folder under `data/msgcenter` that a message named. It was checked at acceptance, but links can appear since.
    fn folder(&self, relative: &str) -> Result<Sink, Fault> {
        let base = self.home.message_center();
        // The operator may have made a link of a default folder.
        let path = if [REPLY_FOLDER, EXTRACT_FOLDER].contains(&relative) {
            Ok(base.join(relative))
        } else {
            confine(&base, relative)
        };
        Ok(Sink::folder(path.map_err(|problem| Fault::Permanent(format!("cannot use {relative}: {problem}")))?))
    }
}

impl Worker for Arc<Context> {
    async fn run(&self, lease: &Lease) -> Result<Step, Fault> {
        match serde_json::from_str(&lease.task.job)? {
            Job::Load(load) => load.await_input(self, lease).await,
            Job::Place(place) => place.run(self, lease).await,
            Job::Extract(extract) => extract.run(self, lease).await,
            Job::Distribute(distribute) => distribute.run(self, lease).await,
            Job::Deliver(deliver) => deliver.run(self, lease).await,
            Job::Configure(configure) => configure.run(self, lease).await,
            Job::Scheduled(scheduled) => scheduled.run(self, lease).await,
            Job::Notify(notify) => notify.run(self, lease).await,
            Job::Push(push) => push.run(self, lease).await,
            Job::Pull(pull) => pull.run(self, lease).await,
            Job::Serve(serve) => serve.run(self, lease).await,
            Job::Exchange(exchange) => exchange.run(self, lease).await,
            Job::Answer(answer) => answer.run(self, lease).await,
            Job::Answered(answered) => answered.run(),
            Job::Undo(_) => Ok(Step::LineUp),
        }
    }

    async fn apply(&self, lane: &mut PgConnection, pool: &sqlx::PgPool, tasks: &[Task]) -> Result<Vec<Outcome>, Fault> {
        if !self.feeds.are_those_of_the_store(&mut *lane).await? {
            return Err(Fault::Outage("another node has started with other feed definitions; restart this one".into()));
        }
        let (mut writer, mut outcomes, mut loads) = (self.writer(), Vec::with_capacity(tasks.len()), Vec::new());
        for task in tasks {
            match serde_json::from_str(&task.job)? {
                Job::Load(load) => loads.push((task, load)),
                Job::Pull(_) => loads.push((task, i2i::Pull::load_of(task)?)),
                Job::Undo(undo) => {
                    outcomes.extend(load::apply_all(self, lane, pool, &mut writer, std::mem::take(&mut loads)).await?);
                    outcomes.push(undo.apply(self, lane, &mut writer, task).await?);
                }
                _ => return Err(Fault::Permanent("only a load or an undo can run in the lane".into())),
            }
        }
        outcomes.extend(load::apply_all(self, lane, pool, &mut writer, loads).await?);
        writer.finish(lane).await?;
        Ok(outcomes)
    }

    async fn footprints(&self, pool: &sqlx::PgPool, tasks: &[&Task]) -> Result<Vec<Footprint>, Fault> {
        footprint::of_all(self, pool, tasks).await
    }
}

/// A task of the lane as the record store knows it.
fn run_of(task: &Task, file_name: &str) -> Run {
    Run {
        task_id: task.id,
        order: task.first_turn.or(task.turn).unwrap_or(task.id),
        is_retry: task.first_turn.is_some(),
        correlation_id: task.identity.correlation_id.clone(),
        file_name: file_name.into(),
        sender: task.identity.owner.clone(),
    }
}
