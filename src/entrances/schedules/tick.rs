//! Turns the ticks of a schedule into tasks.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Action, Schedule, Stored};
use crate::gateway::{Denied, Gateway, Submission};
use crate::platform::users::Role;
use crate::queue::{self, Identity, NewTask, Refusal};
use crate::workflows::Job;
use crate::workflows::notify::{self, Notify};
use crate::workflows::scheduled::{self, MissedTicks, Scheduled};

/// The sleep is limited, because the clocks of this machine and of the database may drift apart, or be set.
const MAX_SLEEP: Duration = Duration::from_secs(30);
const MAX_LATE_CHECKS: usize = 100;
/// Missed ticks are counted up to this number.
const MAX_COUNTED: usize = 10_000;

impl Schedule {
    /// Starts the ticks that are due, and returns how long to wait for the next.
    pub async fn run_once(&self, gateway: &Gateway) -> anyhow::Result<Duration> {
        let (pool, clock) = (&gateway.pool, self.clock.to_string());
        let mark = sqlx::query_as(include_str!("sql/open_mark.sql")).bind(&self.name).bind(&clock);
        let (done_until, now): (DateTime<Utc>, DateTime<Utc>) = mark.fetch_one(pool).await?;
        // If ticks were missed while no node ran, a request is sent only once, but each expectation is checked.
        let limit = if matches!(self.action, Action::Send { .. }) { 1 } else { MAX_LATE_CHECKS };
        let mut open = self.clock.ticks_until(now).take_while(|tick| *tick > done_until);
        let due: Vec<_> = open.by_ref().take(limit).collect();
        let missed: Vec<_> = open.take(MAX_COUNTED + 1).collect();
        self.report_missed(gateway, missed, done_until).await?;
        for tick in due.into_iter().rev() {
            self.start(gateway, tick).await?;
            let done = sqlx::query(include_str!("sql/advance_mark.sql")).bind(&self.name).bind(&clock).bind(tick);
            done.execute(pool).await?;
        }
        let wait = self.clock.next(now).and_then(|next| (next - now).to_std().ok());
        Ok(wait.map_or(MAX_SLEEP, |wait| wait.min(MAX_SLEEP)))
    }

    /// Makes one failed task of the `missed` ticks, under the id of the latest, which comes first.
    async fn report_missed(
        &self,
        gateway: &Gateway,
        mut missed: Vec<DateTime<Utc>>,
        done_until: DateTime<Utc>,
    ) -> Result<(), Denied> {
        let is_cut = missed.len() > MAX_COUNTED;
        // A node may have started a tick, and have died before it moved the mark.
        while let Some(earliest) = missed.last()
            && queue::find(&gateway.pool, &self.task_id(*earliest)).await?.is_some()
        {
            missed.pop();
        }
        let (Some(&last), Some(&first)) = (missed.first(), missed.last()) else { return Ok(()) };
        let (count, first) = match is_cut {
            true => (format!("More than {MAX_COUNTED}"), self.clock.next(done_until).unwrap_or(first)),
            false => (missed.len().to_string(), first),
        };
        let range = [first, last].map(|tick| (tick, self.day_of(tick, &gateway.definitions()).date()));
        self.submit(gateway, last, Scheduled::Missed(MissedTicks { count, range })).await
    }

    async fn start(&self, gateway: &Gateway, tick: DateTime<Utc>) -> Result<(), Denied> {
        let job = match &self.action {
            Action::Expect { load, .. } => {
                load.on(&self.day_of(tick, &gateway.definitions()), tick, |_| None).map(Scheduled::Expectation)
            }
            // Nobody reads the ACK of a scheduled request, so a refusal must become a failed task.
            Action::Send { request, role } => {
                self.send(gateway, tick, request, *role).await?.err().map(Scheduled::Refusal)
            }
        };
        match job {
            Some(job) => self.submit(gateway, tick, job).await,
            None => Ok(()),
        }
    }

    /// Submits a task for the tick, whose TSR is delivered if it fails.
    async fn submit(&self, gateway: &Gateway, tick: DateTime<Utc>, job: Scheduled) -> Result<(), Denied> {
        let id = self.task_id(tick);
        let identity =
            Identity { correlation_id: id.clone(), owner: self.owner(), from_client: true, ..Identity::default() };
        let status = Some(self.destination(&gateway.definitions().profiles));
        let notice = Job::Notify(Notify { stem: id, status, only_on_failure: true, ..Notify::default() });
        let children = vec![NewTask { follows_parent: true, ..notice.task_for(&identity, notify::STREAM) }];
        let task = Job::Scheduled(job).task_for(&identity, scheduled::STREAM);
        match gateway.queue.submit(NewTask { identity, children, ..task }).await {
            Ok(_) | Err(Refusal::Conflict(_)) => Ok(()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Offers the request as if it had been dropped in the inbound folder. The inner error says why it was refused.
    async fn send(
        &self,
        gateway: &Gateway,
        tick: DateTime<Utc>,
        stored: &Stored,
        role: Role,
    ) -> Result<Result<(), String>, Denied> {
        let (id, day, arrivals) =
            (self.task_id(tick), self.day_of(tick, &gateway.definitions()), &gateway.context.arrivals);
        let (sender, dropped) = self.sender(&id, role);
        let (mut bulk, limits, stored) = (arrivals.payloads.spool(), arrivals.limits, stored.clone());
        let read = move || {
            let message = stored.read(&id, &day, &limits, &mut bulk)?;
            Ok(Submission { message, bulk, sender, dropped: Some(dropped), file_name: None, day: Some(day) })
        };
        let submission = match tokio::task::spawn_blocking(read).await.map_err(std::io::Error::from)? {
            Ok(submission) => submission,
            Err(problem) => return Ok(Err(problem)),
        };
        match gateway.accept(submission).await {
            Ok(answer) if answer.is_negative => {
                Ok(Err(answer.reasons.into_iter().map(|reason| reason.description).collect::<Vec<_>>().join(" ")))
            }
            Ok(_) => Ok(Ok(())),
            Err(Denied::Forbidden(problem)) => Ok(Err(problem)),
            Err(denied) => Err(denied),
        }
    }
}
