//! One checked message: its task and input before the commit, and its answer after.

use std::time::Duration;

use super::draft::Plan;
use super::notification::{Notifications, notify_task};
use super::{Denied, Dropped, Gateway, ids};
use crate::formats::eagleml::{Acknowledgement, Code, Content, Kind, Message, Reason, TaskIdentifier, value};
use crate::platform::arrivals::{Found, Original};
use crate::platform::payloads::{Payload, Spool};
use crate::queue::{self, Conflict, Identity, NewTask, Refusal};
use crate::workflows::notify::Notify;
use crate::workflows::{Job, staging};

/// A message that is getting its answer.
pub(super) struct Acceptance<'a> {
    pub gateway: &'a Gateway,
    pub identity: Identity,
    pub dropped: Option<Dropped>,
    pub notifications: Notifications,
    pub reasons: Vec<Reason>,
}

/// What the checks make of a message.
pub(super) enum Verdict<'a> {
    Fit(Box<(NewTask, Candidate<'a>)>),
    Unfit(Box<Acceptance<'a>>),
    /// It is denied, or it is the reply of another environment, which has its own way in.
    Answered(Result<Acknowledgement, Denied>),
}

/// What is left to do when a task has been offered to the queue.
pub(super) struct Candidate<'a> {
    acceptance: Acceptance<'a>,
    stream: String,
    payload: Option<Payload>,
    staged: Option<Original>,
    /// It lines up later, so the messages behind it must find it committed. Or it is large, and must not wait for them.
    pub ends_group: bool,
}

impl Candidate<'_> {
    pub async fn answer(self, stored: Result<i64, Refusal>) -> Result<Acknowledgement, Denied> {
        let Self { mut acceptance, stream, payload, staged, .. } = self;
        let gateway = acceptance.gateway;
        let refusal = match stored {
            Ok(task) => {
                let Identity { correlation_id, owner, .. } = &acceptance.identity;
                tracing::info!(correlationId = correlation_id, task, stream, user = owner, "accepted");
                if let Some(original) = staged {
                    staging::unstage(&gateway.pool, task, original).await;
                }
                return Ok(Acknowledgement::new(acceptance.identity.into(), acceptance.reasons));
            }
            Err(refusal) => refusal,
        };
        // After a commit whose answer was lost, the task may exist and need its payload.
        if let Some(payload) = payload.filter(|_| !matches!(refusal, Refusal::Unavailable(_))) {
            gateway.context.arrivals.payloads.discard(&payload);
        }
        match refusal {
            Refusal::Conflict(conflict) if staged.is_some_and(|staged| conflict.key == Some(staged.key)) => {
                return Err(Denied::Unavailable("another task is taking the staged file".into()));
            }
            Refusal::Conflict(conflict) => acceptance.reasons.push(conflict_reason(&conflict)),
            other => return Err(Denied::Unavailable(other.to_string())),
        }
        acceptance.refuse().await
    }
}

impl<'a> Acceptance<'a> {
    pub async fn prepare(mut self, plan: Plan<'_>, message: &Message, bulk: Spool) -> Result<Verdict<'a>, Denied> {
        let (payload, staged) = match self.gather_input(&plan.job, message, bulk).await? {
            Ok(input) => input,
            Err(reason) => {
                self.reasons.push(reason);
                return Ok(Verdict::Unfit(Box::new(self)));
            }
        };
        if staged.is_some() {
            self.let_earlier_loads_line_up().await;
        }
        let task = NewTask {
            identity: self.identity.clone(),
            entry_stream: plan.entry.name.clone(),
            stream: plan.stream.name.clone(),
            follows_parent: false,
            in_lane: matches!(&plan.job, Job::Load(load) if load.from_hub.is_none()) && payload.is_some(),
            job: plan.job.to_json(),
            request: serde_json::to_string(message).ok(),
            payload: payload.clone(),
            keys: self
                .keys(&plan, message)
                .into_iter()
                .chain(staged.as_ref().map(|staged| staged.key.clone()))
                .collect(),
            children: self.notifications.tasks(&self.identity, &self.acknowledgement()),
        };
        let lines_up_later = matches!(plan.job, Job::Load(_)) && !task.in_lane;
        let ends_group = lines_up_later || plan.job.input().is_some() && !matches!(payload, Some(Payload::Inline(_)));
        let candidate = Candidate { acceptance: self, stream: task.stream.clone(), payload, staged, ends_group };
        Ok(Verdict::Fit(Box::new((task, candidate))))
    }

    /// The input as far as it has arrived, and the staged file that it came from.
    async fn gather_input(
        &self,
        job: &Job,
        message: &Message,
        mut bulk: Spool,
    ) -> Result<Result<(Option<Payload>, Option<Original>), Reason>, Denied> {
        let Some(input) = job.input().filter(|input| !input.by_ftp) else { return Ok(Ok((None, None))) };
        if message.content == Content::None && message.kind() == Kind::Data {
            std::io::Write::write_all(&mut bulk, b"<EagleML/>")?;
        } else if message.content == Content::None {
            let found = self.gateway.context.take_staged(&self.gateway.pool, &input.name).await;
            return Ok(match found.map_err(|fault| Denied::Unavailable(fault.to_string()))? {
                Found::Ready(copy, original) => Ok((Some(copy.keep().await?), Some(original))),
                Found::Missing | Found::Unfinished => Ok((None, None)),
                Found::Unusable(problem) => Err(Reason::error(
                    Code::BadParameter,
                    format!("The staged file {} cannot be used: {problem}.", input.name),
                )),
            });
        }
        Ok(Ok((Some(bulk.keep().await?), None)))
    }

    /// Waits for a few seconds at most, since the sender waits too.
    async fn let_earlier_loads_line_up(&self) {
        let Gateway { context, pool, .. } = self.gateway;
        let lining_up = async {
            while context.is_any_load_about_to_line_up(pool).await.unwrap_or(false) {
                tokio::time::sleep(staging::POLL).await;
            }
        };
        _ = tokio::time::timeout(Duration::from_secs(10), lining_up).await;
    }

    /// What this task uses up, apart from its correlation id.
    fn keys(&self, plan: &Plan<'_>, message: &Message) -> Vec<String> {
        let mut keys: Vec<String> = plan.job.input().and_then(|input| input.name_key.clone()).into_iter().collect();
        let folder = self.dropped.as_ref().and_then(|file| self.gateway.streams.named(&file.stream));
        for stream in [plan.entry, plan.stream].into_iter().chain(folder).filter(|stream| stream.strict_ids) {
            let ids = [("messageId", &message.header.message_id), ("businessTaskId", &message.business_task_id)];
            keys.extend(
                ids.iter().filter_map(|(name, id)| Some(format!("{name} {} on {}", id.as_ref()?, stream.name))),
            );
        }
        keys.extend(self.dropped.as_ref().map(file_key));
        keys.sort();
        keys.dedup();
        keys
    }

    pub async fn refuse(mut self) -> Result<Acknowledgement, Denied> {
        let (pool, id) = (&self.gateway.pool, self.identity.correlation_id.clone());
        if let Some(file) = &self.dropped
            && let Some(holder) = queue::key_holder(pool, &file_key(file)).await?
        {
            // This very file has had its answer, before a crash.
            self.reasons.retain(|_| !holder.identity.from_client);
            return Ok(self.acknowledgement());
        }
        // Whatever else is wrong with a repeat, its ACK must not pass for that of the first task.
        if !self.reasons.iter().any(|reason| reason.has(Code::Duplicate))
            && ids::problem(&id).is_none()
            && let Some(holder) = queue::find(pool, &id).await?
        {
            self.reasons.push(conflict_reason(&Conflict { key: None, holder }));
        }
        self.reasons.sort_by_key(|reason| (!reason.has(Code::Duplicate), !reason.is_error()));
        let acknowledgement = self.acknowledgement();
        tracing::warn!(correlationId = id, user = self.identity.owner, reason = self.reasons[0].description, "refused");

        let mut notice = self.notifications.tasks(&self.identity, &acknowledgement).pop();
        if let Some(file) = &self.dropped {
            notice.get_or_insert_with(|| notify_task(&self.identity, Notify::default())).keys.push(file_key(file));
        }
        if let Some(notice) = notice {
            self.gateway.queue.submit(notice).await.map_err(|refusal| Denied::Unavailable(refusal.to_string()))?;
        }
        Ok(acknowledgement)
    }

    fn acknowledgement(&self) -> Acknowledgement {
        Acknowledgement::new(TaskIdentifier::from(self.identity.clone()), self.reasons.clone())
    }
}

fn file_key(file: &Dropped) -> String {
    format!("file {}", file.token)
}

fn conflict_reason(Conflict { key, holder }: &Conflict) -> Reason {
    let (id, at) = (&holder.identity.correlation_id, value::timestamp(holder.accepted_at));
    match key.as_deref().map(|key| (key, key.strip_prefix("archive "))) {
        None => Reason::error(
            Code::Duplicate,
            format!("correlationId {id} was already accepted at {at}. Poll it for its status, or send a new id."),
        ),
        Some((_, Some(name))) => Reason::error(
            Code::ArchiveNameUsed,
            format!(
                "The archive name {name} was already used by {id} at {at}. Use a new name, or set reuse_archive_names."
            ),
        ),
        Some((key, None)) => {
            Reason::error(Code::Duplicate, format!("{key} was already accepted at {at}. Send a new id."))
        }
    }
}
