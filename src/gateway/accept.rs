//! From a checked message to a committed task and its ACK.

use std::time::Duration;

use super::draft::{Checked, Draft, Plan};
use super::notification::{Notifications, notify_task};
use super::parameters::Parameters;
use super::{Denied, Dropped, Gateway, Submission, ids};
use crate::arrivals::{Found, Original};
use crate::eagleml::{Acknowledgement, Code, Content, Kind, Message, Reason, TaskIdentifier, value};
use crate::payloads::{Payload, Spool};
use crate::queue::{self, Conflict, Identity, NewTask, Refusal};
use crate::users::User;
use crate::workflow::notify::Notify;
use crate::workflow::{Job, staging};

/// A message that is getting its answer.
struct Acceptance<'a> {
    gateway: &'a Gateway,
    identity: Identity,
    dropped: Option<&'a Dropped>,
    notifications: Notifications,
    reasons: Vec<Reason>,
}

impl Gateway {
    /// A positive ACK means that the task is durably stored, with all of its input that had arrived.
    pub async fn accept(&self, submission: Submission) -> Result<Acknowledgement, Denied> {
        if self.stopping.is_cancelled() {
            return Err(Denied::Unavailable("the gateway is stopping".into()));
        }
        let Submission { mut message, bulk, sender, dropped } = submission;
        if let Some(file) = dropped.as_ref().filter(|file| self.is_from_endpoint(Some(file)))
            && let Some(reply) = message.reply.take()
        {
            return self.accept_reply(*reply, bulk, &sender, &file.stream).await;
        }
        ids::complete(&mut message, dropped.as_ref());
        let (message, dropped) = (&message, dropped.as_ref());
        let defaults = self.profile_of(message).await;
        let mut parameters =
            Parameters::new(&message.parameters).with_defaults(defaults.as_deref().unwrap_or_default());
        parameters.reasons.extend(defaults.as_ref().err().cloned());
        let draft = Draft { gateway: self, message, sender: &sender, dropped, parameters, way_back: None };
        let Checked { reasons, notifications, plan } = draft.check().await?;
        let acceptance =
            Acceptance { gateway: self, identity: identity(message, &sender), dropped, notifications, reasons };
        match plan {
            Some(plan) => acceptance.commit(plan, message, bulk).await,
            None => acceptance.refuse().await,
        }
    }

    /// Answers a dropped file that could not be offered as a message.
    pub async fn refuse_file(
        &self,
        dropped: &Dropped,
        sender: &User,
        reason: Reason,
    ) -> Result<Acknowledgement, Denied> {
        let mut message = Message::default();
        ids::complete(&mut message, Some(dropped));
        let (identity, notifications) = (identity(&message, sender), Notifications::for_file());
        Acceptance { gateway: self, identity, dropped: Some(dropped), notifications, reasons: vec![reason] }
            .refuse()
            .await
    }
}

impl Acceptance<'_> {
    async fn commit(mut self, plan: Plan<'_>, message: &Message, bulk: Spool) -> Result<Acknowledgement, Denied> {
        let (payload, staged) = match self.gather_input(&plan.job, message, bulk).await? {
            Ok(input) => input,
            Err(reason) => {
                self.reasons.push(reason);
                return self.refuse().await;
            }
        };
        if staged.is_some() {
            self.let_earlier_loads_line_up().await;
        }
        let acknowledgement = self.acknowledgement();
        let staged_key = staged.as_ref().map(|original| original.key.clone());
        let task = NewTask {
            identity: self.identity.clone(),
            entry_stream: plan.entry.name.clone(),
            stream: plan.stream.name.clone(),
            follows_parent: false,
            in_lane: matches!(&plan.job, Job::Load(load) if load.from_hub.is_none()) && payload.is_some(),
            job: plan.job.to_json(),
            request: serde_json::to_string(message).ok(),
            payload: payload.clone(),
            keys: self.keys(&plan, message).into_iter().chain(staged_key.clone()).collect(),
            children: self.notifications.tasks(&self.identity, &acknowledgement),
        };
        let refusal = match self.gateway.queue.submit(task).await {
            Ok(task) => {
                let (id, user) = (self.identity.correlation_id.as_str(), self.identity.owner.as_str());
                tracing::info!(correlationId = id, task, stream = plan.stream.name, user, "accepted");
                if let Some(original) = staged {
                    staging::unstage(&self.gateway.pool, task, original).await;
                }
                return Ok(acknowledgement);
            }
            Err(refusal) => refusal,
        };
        // After a commit whose answer was lost, the task may exist and need its payload.
        if let Some(payload) = payload.filter(|_| !matches!(refusal, Refusal::Unavailable(_))) {
            self.gateway.context.arrivals.payloads.discard(&payload);
        }
        match refusal {
            Refusal::Conflict(conflict) if conflict.key.is_some() && conflict.key == staged_key => {
                return Err(Denied::Unavailable("another task is taking the staged file".into()));
            }
            Refusal::Conflict(conflict) => self.reasons.push(conflict_reason(&conflict)),
            other => return Err(Denied::Unavailable(other.to_string())),
        }
        self.refuse().await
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
            while context.is_earlier_load_ready(pool, i64::MAX).await.unwrap_or(false) {
                tokio::time::sleep(staging::POLL).await;
            }
        };
        _ = tokio::time::timeout(Duration::from_secs(10), lining_up).await;
    }

    /// What this task uses up, apart from its correlation id.
    fn keys(&self, plan: &Plan<'_>, message: &Message) -> Vec<String> {
        let mut keys: Vec<String> = plan.job.input().and_then(|input| input.name_key.clone()).into_iter().collect();
        let folder = self.dropped.and_then(|file| self.gateway.streams.named(&file.stream));
        for stream in [plan.entry, plan.stream].into_iter().chain(folder).filter(|stream| stream.strict_ids) {
            let ids = [("messageId", &message.header.message_id), ("businessTaskId", &message.business_task_id)];
            keys.extend(
                ids.iter().filter_map(|(name, id)| Some(format!("{name} {} on {}", id.as_ref()?, stream.name))),
            );
        }
        keys.extend(self.dropped.map(file_key));
        keys.sort();
        keys.dedup();
        keys
    }

    async fn refuse(mut self) -> Result<Acknowledgement, Denied> {
        let (pool, id) = (&self.gateway.pool, self.identity.correlation_id.clone());
        if let Some(file) = self.dropped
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
        if let Some(file) = self.dropped {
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

fn identity(message: &Message, sender: &User) -> Identity {
    let bounded = |text: &String| text[..text.floor_char_boundary(5 * ids::LONGEST)].to_owned();
    Identity {
        correlation_id: message.correlation_id.as_ref().map(bounded).unwrap_or_default(),
        business_task_id: message.business_task_id.as_ref().map(bounded),
        reply_to: message.header.reply_to.as_ref().map(bounded),
        owner: sender.name.clone(),
        from_client: true,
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
