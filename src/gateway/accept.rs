//! From a message to its ACK: checked, committed together with its neighbours, and answered.

use std::mem::take;

use futures_util::future::join_all;

use super::acceptance::{Acceptance, Candidate, Verdict};
use super::draft::{Checked, Draft};
use super::notification::Notifications;
use super::parameters::Parameters;
use super::{Denied, Dropped, Gateway, Submission, ids};
use crate::formats::eagleml::{Acknowledgement, Code, Message, Reason};
use crate::platform::supervisor::catch_panic;
use crate::platform::users::User;
use crate::queue::{Identity, NewTask};

impl Gateway {
    /// A positive ACK means that the task is durably stored, with all of its input that had arrived.
    pub async fn accept(&self, submission: Submission) -> Result<Acknowledgement, Denied> {
        self.accept_all(vec![submission]).await.remove(0)
    }

    /// Has the effect of accepting one after the other, though they share commits.
    ///
    /// Once one is denied no more are begun, so there may be fewer answers than submissions.
    pub async fn accept_all(&self, submissions: Vec<Submission>) -> Vec<Result<Acknowledgement, Denied>> {
        let (mut answers, mut group) = (Vec::with_capacity(submissions.len()), Vec::new());
        for submission in submissions {
            match self.examine_or_deny(submission).await {
                Verdict::Fit(fit) => {
                    group.push(*fit);
                    if group.last().is_some_and(|(_, candidate)| candidate.ends_group) {
                        answers.extend(self.commit(take(&mut group)).await);
                    }
                }
                // A refusal looks for an earlier task of its id, so those must be committed.
                Verdict::Unfit(acceptance) => {
                    answers.extend(self.commit(take(&mut group)).await);
                    if answers.iter().all(Result::is_ok) {
                        answers.push(acceptance.refuse().await);
                    }
                }
                Verdict::Answered(answer) => {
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
    async fn examine_or_deny(&self, submission: Submission) -> Verdict<'_> {
        let file = submission.dropped.clone().map(|dropped| (dropped, submission.sender.clone()));
        match (catch_panic(self.examine(submission)).await, file) {
            (Ok(verdict), _) => verdict.unwrap_or_else(|denied| Verdict::Answered(Err(denied))),
            (Err(panic), None) => Verdict::Answered(Err(Denied::Unavailable(panic.to_string()))),
            (Err(panic), Some((dropped, sender))) => {
                let reason = Reason::error(Code::BadMessage, format!("{} was not accepted: {panic}.", dropped.name));
                Verdict::Answered(self.refuse_file(&dropped, &sender, reason).await)
            }
        }
    }

    async fn examine(&self, submission: Submission) -> Result<Verdict<'_>, Denied> {
        if self.stopping.is_cancelled() {
            return Err(Denied::Unavailable("the gateway is stopping".into()));
        }
        let Submission { mut message, bulk, sender, dropped, file_name } = submission;
        if let Some(file) = dropped.as_ref().filter(|file| self.is_from_endpoint(Some(file)))
            && let Some(reply) = message.reply.take()
        {
            return Ok(Verdict::Answered(self.accept_reply(*reply, bulk, &sender, &file.stream).await));
        }
        ids::complete(&mut message, dropped.as_ref());
        let message = &message;
        let defaults = self.profile_of(message).await;
        let mut parameters =
            Parameters::new(&message.parameters).with_defaults(defaults.as_deref().unwrap_or_default());
        parameters.reasons.extend(defaults.as_ref().err().cloned());
        let draft = Draft {
            gateway: self,
            message,
            sender: &sender,
            dropped: dropped.as_ref(),
            file_name,
            parameters,
            way_back: None,
        };
        let Checked { reasons, notifications, plan } = draft.check().await?;
        let acceptance = Acceptance {
            gateway: self,
            identity: identity(message, &sender),
            dropped: dropped.clone(),
            notifications,
            reasons,
        };
        match plan {
            Some(plan) => acceptance.prepare(plan, message, bulk).await,
            None => Ok(Verdict::Unfit(Box::new(acceptance))),
        }
    }

    async fn commit(&self, group: Vec<(NewTask, Candidate<'_>)>) -> Vec<Result<Acknowledgement, Denied>> {
        if group.is_empty() {
            return Vec::new();
        }
        let (tasks, candidates): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let stored = self.queue.submit_all(tasks).await;
        join_all(candidates.into_iter().zip(stored).map(|(candidate, stored)| candidate.answer(stored))).await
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
        Acceptance { gateway: self, identity, dropped: Some(dropped.clone()), notifications, reasons: vec![reason] }
            .refuse()
            .await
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
