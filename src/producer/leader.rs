//! The leader is the one node that polls and delivers. It is whichever node holds an advisory lock.
//!
//! It saves the jobs' progress on the connection that holds the lock, so a node that has lost the lock cannot save any.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::backlog::{Backlog, table};
use super::config::{InfoType, Source, Types};
use super::job::Request;
use super::job_sender::JobSender;
use super::router::Poller;
use super::store::{self, Progress, StoredJob};
use super::supervisor::Supervisor;
use super::{Producer, ics, pause, tasks};
use crate::platform::database::with_deadline;

const TICK: Duration = Duration::from_millis(200);
const STANDBY_PAUSE: Duration = Duration::from_millis(500);
/// A leader that cannot reach the database gives up before [`take_lock`]'s timeout lets another begin.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);
/// At a stop, jobs get this many ticks to send what has arrived.
const DRAIN_TICKS: u32 = 5;

struct Leader {
    producer: Arc<Producer>,
    lock: PgConnection,
    backlogs: HashMap<String, Arc<Backlog>>,
    /// The key is the job's number, as in `senders`.
    progress: HashMap<i64, Arc<Mutex<Progress>>>,
    senders: Supervisor<i64, (Request, Arc<InfoType>)>,
    sources: Supervisor<Source, Vec<Arc<InfoType>>>,
}

pub(super) async fn run(producer: &Arc<Producer>) {
    loop {
        if let Ok(Some(lock)) = with_deadline("ask who leads the producer", DATABASE_TIMEOUT, take_lock(producer)).await
        {
            tracing::info!("this node polls and delivers for the information producer");
            let leader = Leader {
                producer: producer.clone(),
                lock,
                backlogs: HashMap::new(),
                progress: HashMap::new(),
                senders: Supervisor::new(CancellationToken::new()),
                sources: Supervisor::new(producer.stopping.child_token()),
            };
            leader.lead().await;
        }
        if !pause(STANDBY_PAUSE, &producer.stopping).await {
            return;
        }
    }
}

async fn take_lock(producer: &Producer) -> sqlx::Result<Option<PgConnection>> {
    let mut connection = producer.pool.acquire().await?;
    let lock = sqlx::query_scalar("SELECT pg_try_advisory_lock('producer_jobs'::regclass::oid::bigint)");
    if !lock.fetch_one(&mut *connection).await? {
        return Ok(None);
    }
    let mut connection = connection.detach();
    // The timeout releases the lock of a node that is suspended or cut off.
    sqlx::query("SET idle_session_timeout = '20s'").execute(&mut connection).await?;
    Ok(Some(connection))
}

impl Leader {
    async fn lead(mut self) {
        let ics = AbortOnDropHandle::new(tokio::spawn(ics::run(self.producer.clone())));
        let led = self.lead_until_stopped().await;
        drop(ics);
        match led {
            Ok(()) => _ = self.lock.close().await,
            Err(error) => {
                tracing::warn!(error = error.to_string(), "the information producer has lost the database");
                drop(self.lock);
                tokio::join!(self.senders.stop(), self.sources.stop());
            }
        }
    }

    async fn lead_until_stopped(&mut self) -> anyhow::Result<()> {
        while !(self.producer.stopping.is_cancelled() && self.sources.is_idle()) {
            timeout(DATABASE_TIMEOUT, self.run_once()).await??;
            sleep(TICK).await;
        }
        self.backlogs.values().for_each(|backlog| backlog.close());
        for _ in (0..DRAIN_TICKS).take_while(|_| !self.senders.is_idle()) {
            sleep(TICK).await;
        }
        self.senders.stop().await;
        Ok(timeout(DATABASE_TIMEOUT, self.save()).await??)
    }

    async fn run_once(&mut self) -> sqlx::Result<()> {
        let types = self.producer.types.borrow().clone();
        for id in types.ids() {
            if !self.backlogs.contains_key(id) {
                store::add_type(&mut self.lock, id).await?;
                self.backlogs.insert(id.into(), Arc::new(Backlog::new(id.into(), self.producer.pool.clone())));
            }
        }
        self.save().await?;
        for bounds in table::trim(&mut self.lock, &self.producer.config.settings).await? {
            self.backlogs.get(&bounds.id).inspect(|backlog| backlog.advance(bounds.head, bounds.floor));
        }
        let jobs = store::jobs(&mut self.lock).await?;
        self.assign_senders(jobs, &types);
        self.assign_sources(&types);
        Ok(())
    }

    async fn save(&mut self) -> sqlx::Result<()> {
        // The progress is read first and saved last, so that no stored position is ever beyond its stored head.
        let progress: Vec<_> = self.progress.iter().map(|(number, progress)| (*number, *progress.lock())).collect();
        let heads: Vec<_> = self.backlogs.iter().map(|(id, backlog)| (id.as_str(), backlog.head())).collect();
        table::save_heads(&mut self.lock, &heads).await?;
        store::save_progress(&mut self.lock, &progress).await
    }

    fn assign_senders(&mut self, jobs: Vec<StoredJob>, types: &Types) {
        let (mut known, mut wanted) = (std::mem::take(&mut self.progress), HashMap::new());
        for StoredJob { number, request, progress } in jobs {
            self.progress.insert(number, known.remove(&number).unwrap_or_else(|| Arc::new(Mutex::new(progress))));
            if let Some(info_type) = types.get(&request.info_type_identity) {
                wanted.insert(number, (request, info_type.clone()));
            }
        }
        self.senders.assign(wanted, |number, (request, info_type), stop| {
            let (backlog, progress) = (self.backlogs[&info_type.id].clone(), self.progress[number].clone());
            // The job is checked again, because the allowed hosts may have changed since it was accepted.
            let job = request.check(info_type, &self.producer.config.settings).inspect_err(|problem| {
                tracing::warn!(job = request.info_job_identity, problem = format!("{problem:#}"), "a job cannot run");
            });
            let sender = job.map(|job| JobSender::new(job, *number, self.producer.clone(), backlog));
            async move {
                if let Ok(sender) = sender {
                    sender.run(progress, stop).await;
                }
            }
        });
    }

    fn assign_sources(&mut self, types: &Types) {
        let mut wanted = HashMap::<_, Vec<_>>::new();
        types.all().for_each(|info_type| wanted.entry(info_type.source.clone()).or_default().push(info_type.clone()));
        self.sources.assign(wanted, |source, types, stop| {
            let (source, producer) = (source.clone(), self.producer.clone());
            let types: Vec<_> = types.iter().map(|each| (each.clone(), self.backlogs[&each.id].clone())).collect();
            async move {
                match source {
                    Source::Topic(url) => Poller { producer, types }.run(url, stop).await,
                    Source::Tasks => {
                        let read =
                            |(info_type, backlog)| tasks::run(producer.pool.clone(), info_type, backlog, stop.clone());
                        futures_util::future::join_all(types.into_iter().map(read)).await;
                    }
                }
            }
        });
    }
}
