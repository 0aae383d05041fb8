//! Makes the task for a valid message, with its input and its keys, and answers the message after the commit.

use std::time::Duration;

use super::ack::{PendingAck, conflict_reason, file_key};
use super::{Denied, Gateway};
use crate::formats::eagleml::{Acknowledgement, Code, Content, Kind, Message, Reason};
use crate::platform::arrivals::{Found, SourceFile};
use crate::platform::payloads::{Payload, Spool};
use crate::queue::{Identity, NewTask, Refusal};
use crate::workflows::request::plan::Plan;
use crate::workflows::{Job, input};

/// What is to be done with a message after its checks.
pub(super) enum Decision<'a> {
    Commit(Box<(NewTask, PendingTask<'a>)>),
    Refuse(Box<PendingAck<'a>>),
    /// The message is denied, or it is a reply of another gateway and has been stored already.
    Answered(Result<Acknowledgement, Denied>),
}

/// What is left to do once the queue has committed or refused a task.
pub(super) struct PendingTask<'a> {
    ack: PendingAck<'a>,
    stream: String,
    payload: Option<Payload>,
    staged: Option<SourceFile>,
    /// The task must be committed before the next message is checked. Either it is a load that gets its turn later,
    /// which the next messages must be able to see, or its input is large and it should not wait for them.
    pub ends_group: bool,
}

impl PendingTask<'_> {
    pub async fn answer(self, stored: Result<i64, Refusal>) -> Result<Acknowledgement, Denied> {
        let Self { mut ack, stream, payload, staged, .. } = self;
        let gateway = ack.gateway;
        let refusal = match stored {
            Ok(task) => {
                let Identity { correlation_id, owner, .. } = &ack.identity;
                tracing::info!(correlationId = correlation_id, task, stream, user = owner, "accepted");
                if let Some(original) = staged {
                    input::unstage(&gateway.pool, task, original).await;
                }
                return Ok(Acknowledgement::new(ack.identity.into(), ack.reasons));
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
            Refusal::Conflict(conflict) => ack.reasons.push(conflict_reason(&conflict)),
            other => return Err(Denied::Unavailable(other.to_string())),
        }
        ack.refuse().await
    }
}

impl<'a> PendingAck<'a> {
    pub async fn prepare_task(
        mut self,
        plan: Plan<'_>,
        message: &Message,
        bulk: Spool,
    ) -> Result<Decision<'a>, Denied> {
        let (payload, staged) = match self.gather_input(&plan.job, message, bulk).await? {
            Ok(input) => input,
            Err(reason) => {
                self.reasons.push(reason);
                return Ok(Decision::Refuse(Box::new(self)));
            }
        };
        if staged.is_some() {
            self.let_earlier_loads_line_up().await;
        }
        let steps = match &plan.job {
            Job::Workflow(run) => run.first_steps(&self.identity, payload.as_ref(), &self.gateway.context).await?,
            _ => Vec::new(),
        };
        let begins_with_load = steps.iter().any(|step| step.in_lane);
        let task = NewTask {
            identity: self.identity.clone(),
            entry_stream: plan.entry_stream.name.clone(),
            stream: plan.stream.name.clone(),
            follows_parent: false,
            in_lane: plan.job.can_begin_in_lane() && payload.is_some(),
            needs_data: false,
            job: plan.job.to_json(),
            request: serde_json::to_string(message).ok(),
            payload: payload.clone(),
            keys: self
                .keys(&plan, message)
                .into_iter()
                .chain(staged.as_ref().map(|staged| staged.key.clone()))
                .collect(),
            children: self
                .notifications
                .tasks(&self.identity, &self.acknowledgement())
                .into_iter()
                .chain(steps)
                .collect(),
        };
        let lines_up_later = begins_with_load || matches!(plan.job, Job::Load(_)) && !task.in_lane;
        let ends_group = lines_up_later || plan.job.input().is_some() && !matches!(payload, Some(Payload::Inline(_)));
        let pending = PendingTask { ack: self, stream: task.stream.clone(), payload, staged, ends_group };
        Ok(Decision::Commit(Box::new((task, pending))))
    }

    /// Returns the input if it has arrived, and the staged file that it came from. The inner error refuses the message.
    async fn gather_input(
        &self,
        job: &Job,
        message: &Message,
        mut bulk: Spool,
    ) -> Result<Result<(Option<Payload>, Option<SourceFile>), Reason>, Denied> {
        let Some(input) = job.input().filter(|input| input.is_sent_or_staged()) else { return Ok(Ok((None, None))) };
        if message.content == Content::None && message.kind() == Kind::Data {
            std::io::Write::write_all(&mut bulk, b"<EagleML/>")?;
        } else if message.content == Content::None {
            let found = input::take_staged(&self.gateway.context, &self.gateway.pool, &input.name).await;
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

    /// Keeps this task from overtaking loads whose archives were staged earlier. It gives up soon, as the sender waits.
    async fn let_earlier_loads_line_up(&self) {
        let Gateway { context, pool, .. } = self.gateway;
        let lining_up = async {
            while context.is_any_load_about_to_line_up(pool).await.unwrap_or(false) {
                tokio::time::sleep(input::POLL).await;
            }
        };
        _ = tokio::time::timeout(Duration::from_secs(10), lining_up).await;
    }

    /// The keys of what may be used only once, apart from the correlation id.
    fn keys(&self, plan: &Plan<'_>, message: &Message) -> Vec<String> {
        let mut keys: Vec<String> = plan.job.input().and_then(|input| input.name_key.clone()).into_iter().collect();
        let streams = [plan.entry_stream, plan.stream].into_iter().chain(plan.folder_stream);
        for stream in streams.filter(|stream| stream.strict_ids) {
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
}
