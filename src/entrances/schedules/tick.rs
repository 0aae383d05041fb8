//! Turns the ticks of a schedule into tasks.

use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Action, Schedule, read_request};
use crate::gateway::{Denied, Dropped, Gateway, Submission};
use crate::platform::users::{Role, User};
use crate::queue::{Identity, NewTask, Refusal};
use crate::workflows::Job;
use crate::workflows::notify::{self, Notify};
use crate::workflows::scheduled::{self, Expectation, Scheduled};
use crate::workflows::streams;

/// The sleep is limited, because the clocks of this machine and of the database may drift apart, or be set.
const MAX_SLEEP: Duration = Duration::from_secs(30);
const MAX_LATE_CHECKS: usize = 100;

impl Schedule {
    /// Starts the ticks that are due, and returns how long to wait for the next.
    pub async fn run_once(&self, gateway: &Gateway) -> anyhow::Result<Duration> {
        let (pool, clock) = (&gateway.pool, self.clock.to_string());
        let mark = sqlx::query_as(include_str!("sql/open_mark.sql")).bind(&self.name).bind(&clock);
        let (done_until, now): (DateTime<Utc>, DateTime<Utc>) = mark.fetch_one(pool).await?;
        // If ticks were missed while no node ran, a request is sent only once, but each expectation is checked.
        let limit = if matches!(self.action, Action::Send { .. }) { 1 } else { MAX_LATE_CHECKS };
        let due: Vec<_> = self.clock.ticks_until(now).take_while(|tick| *tick > done_until).take(limit).collect();
        for tick in due.into_iter().rev() {
            self.start(gateway, tick).await?;
            let done = sqlx::query(include_str!("sql/advance_mark.sql")).bind(&self.name).bind(&clock).bind(tick);
            done.execute(pool).await?;
        }
        let wait = self.clock.next(now).and_then(|next| (next - now).to_std().ok());
        Ok(wait.map_or(MAX_SLEEP, |wait| wait.min(MAX_SLEEP)))
    }

    async fn start(&self, gateway: &Gateway, tick: DateTime<Utc>) -> Result<(), Denied> {
        let id = self.task_id(tick);
        let job = match &self.action {
            Action::Expect { load, within, .. } => {
                Scheduled::Expectation(Expectation { name: load.clone(), from: tick - *within, due: tick })
            }
            Action::Send { file, role } => match self.send(gateway, &id, file, *role).await? {
                Ok(()) => return Ok(()),
                // Nobody reads the ACK of a scheduled request, so a refusal must become a failed task.
                Err(reasons) => Scheduled::Refusal(reasons),
            },
        };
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
    async fn send(&self, gateway: &Gateway, id: &str, file: &Path, role: Role) -> Result<Result<(), String>, Denied> {
        let arrivals = &gateway.context.arrivals;
        let (mut bulk, limits, path) = (arrivals.payloads.spool(), arrivals.limits, file.to_owned());
        let read = move || read_request(&path, &limits, &mut bulk).map(|message| (message, bulk));
        let (mut message, bulk) = match tokio::task::spawn_blocking(read).await.map_err(std::io::Error::from)? {
            Ok(read) => read,
            Err(problem) => return Ok(Err(problem)),
        };
        message.correlation_id = Some(id.into());
        let dropped = Some(Dropped { stream: streams::CONTROL.into(), token: id.into(), name: self.name.clone() });
        match gateway
            .accept(Submission { message, bulk, sender: User { name: self.owner(), role }, dropped, file_name: None })
            .await
        {
            Ok(answer) if answer.is_negative => {
                Ok(Err(answer.reasons.into_iter().map(|reason| reason.description).collect::<Vec<_>>().join(" ")))
            }
            Ok(_) => Ok(Ok(())),
            Err(Denied::Forbidden(problem)) => Ok(Err(problem)),
            Err(denied) => Err(denied),
        }
    }

    fn owner(&self) -> String {
        format!("schedule:{}", self.name)
    }
}
