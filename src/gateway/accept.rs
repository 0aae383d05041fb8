//! The way from a message to its ACK. The message is checked, committed together with others, and answered.

use std::mem::take;

use futures_util::future::join_all;

use super::ack::{PendingAck, file_key};
use super::new_task::{Decision, PendingTask};
use super::{Denied, Dropped, Gateway, Submission};
use crate::formats::eagleml::{Acknowledgement, Code, Message, Reason};
use crate::platform::supervisor::catch_panic;
use crate::platform::users::User;
use crate::queue::{self, Identity, NewTask, TaskStatus};
use crate::workflows::default_parameters;
use crate::workflows::notify::Notifications;
use crate::workflows::request::plan::{CheckedRequest, check};
use crate::workflows::request::{Request, ids};

impl Gateway {
    /// A positive ACK means that the task is durably stored, with all of its input that had arrived.
    pub async fn accept(&self, submission: Submission) -> Result<Acknowledgement, Denied> {
        self.accept_all(vec![submission]).await.remove(0)
    }

    /// Has the same effect as accepting the messages one after the other, but they share commits.
    ///
    /// It stops once a message is denied, so there may be fewer answers than submissions.
    pub async fn accept_all(&self, submissions: Vec<Submission>) -> Vec<Result<Acknowledgement, Denied>> {
        let (mut answers, mut group) = (Vec::with_capacity(submissions.len()), Vec::new());
        for submission in submissions {
            match self.decide_despite_panic(submission).await {
                Decision::Commit(task) => {
                    group.push(*task);
                    if group.last().is_some_and(|(_, pending)| pending.ends_group) {
                        answers.extend(self.commit(take(&mut group)).await);
                    }
                }
                // A refusal looks for an earlier task with the same id, so the earlier tasks are committed first.
                Decision::Refuse(ack) => {
                    answers.extend(self.commit(take(&mut group)).await);
                    if answers.iter().all(Result::is_ok) {
                        answers.push(ack.refuse().await);
                    }
                }
                Decision::Answered(answer) => {
                    answers.extend(self.commit(take(&mut group)).await);
                    answers.push(answer);
                }
            }
            if answers.iter().any(Result::is_err) {
                break;
            }
        }
        answers.extend(self.commit(group).await);
        answers
    }

    /// A file whose checks panic is refused. Otherwise it would be offered again and again, ahead of all others.
    async fn decide_despite_panic(&self, submission: Submission) -> Decision<'_> {
        let file = submission.dropped.clone().map(|dropped| (dropped, submission.sender.clone()));
        match (catch_panic(self.decide(submission)).await, file) {
            (Ok(decision), _) => decision.unwrap_or_else(|denied| Decision::Answered(Err(denied))),
            (Err(panic), None) => Decision::Answered(Err(Denied::Unavailable(panic.to_string()))),
            (Err(panic), Some((dropped, sender))) => {
                let reason = Reason::error(Code::BadMessage, format!("{} was not accepted: {panic}.", dropped.name));
                Decision::Answered(self.refuse_file(&dropped, &sender, reason).await)
            }
        }
    }

    async fn decide(&self, submission: Submission) -> Result<Decision<'_>, Denied> {
        if self.stopping.is_cancelled() {
            return Err(Denied::Unavailable("the gateway is stopping".into()));
        }
        let Submission { mut message, bulk, sender, dropped, file_name, day } = submission;
        let definitions = self.definitions();
        if let Some(file) = dropped.as_ref().filter(|file| file.is_from_endpoint(&definitions.streams))
            && let Some(reply) = message.reply.take()
        {
            return Ok(Decision::Answered(self.accept_reply(*reply, bulk, &sender, &file.stream).await));
        }
        ids::complete(&mut message, dropped.as_ref());
        let message = &message;
        let defaults = default_parameters(&definitions, message).await;
        let mut request = Request::new(&self.context, &definitions, Some(&self.pool), message, &sender);
        (request.dropped, request.file_name) = (dropped.as_ref(), file_name);
        request.day = day.unwrap_or(request.day);
        let CheckedRequest { reasons, notifications, plan } = check(request, &defaults).await?;
        let ack = PendingAck {
            gateway: self,
            identity: identity(message, &sender),
            dropped: dropped.clone(),
            notifications,
            reasons,
        };
        match plan {
            Some(plan) => ack.prepare_task(plan, message, bulk).await,
            // The fault is in the stream's definition. The file is not used up, and is offered again at the next poll.
            None if dropped.as_ref().is_some_and(|file| file.collected_by(&definitions.streams).is_some()) => {
                Ok(Decision::Answered(Ok(ack.acknowledgement())))
            }
            None => Ok(Decision::Refuse(Box::new(ack))),
        }
    }

    async fn commit(&self, group: Vec<(NewTask, PendingTask<'_>)>) -> Vec<Result<Acknowledgement, Denied>> {
        if group.is_empty() {
            return Vec::new();
        }
        let (tasks, pending): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let stored = self.queue.submit_all(tasks).await;
        join_all(pending.into_iter().zip(stored).map(|(pending, stored)| pending.answer(stored))).await
    }

    /// The task that was committed for a file, if any.
    pub async fn task_of_file(&self, file: &Dropped) -> sqlx::Result<Option<TaskStatus>> {
        queue::key_holder(&self.pool, &file_key(file)).await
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
        PendingAck { gateway: self, identity, dropped: Some(dropped.clone()), notifications, reasons: vec![reason] }
            .refuse()
            .await
    }
}

fn identity(message: &Message, sender: &User) -> Identity {
    let bounded = |text: &String| text[..text.floor_char_boundary(ids::LONGEST_STORED)].to_owned();
    Identity {
        correlation_id: message.correlation_id.as_ref().map(bounded).unwrap_or_default(),
        business_task_id: message.business_task_id.as_ref().map(bounded),
        reply_to: message.header.reply_to.as_ref().map(bounded),
        owner: sender.name.clone(),
        from_client: true,
    }
}
