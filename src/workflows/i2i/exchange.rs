//! Sends an RTR to the other side and waits for its TSR, as a child task on the delivery stream.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::peer::{Peer, PeerResponse};
use super::{ARCHIVE_DELIVERY, Answered, MARKS, send_file};
use crate::formats::eagleml::{Code, ExtractDetails, Reason, Report, Status, StatusResponse, value};
use crate::platform::database::with_short_deadline;
use crate::platform::home::relative_parts;
use crate::queue::{self, End, Fault, Lease, Step};
use crate::records::RemoteMarks;
use crate::workflows::i2i::links::{ArchiveDelivery, Link, LinkName, Route};
use crate::workflows::input::{Arrival, Input};
use crate::workflows::job::JobKind;
use crate::workflows::{Context, Job, status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub link: LinkName,
    pub stream: String,
    pub parameters: Vec<(String, String)>,
    /// The name of the parent's payload, which goes with the RTR. Without one, an archive is expected with the TSR.
    pub archive: Option<String>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// How an exchange went. The payload of its task is the archive that came, if any.
pub(super) struct ExchangeResult {
    pub task_id: i64,
    pub end: End,
    pub report: Report,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    round: Option<Round>,
}

/// One task on the other side. A resend keeps its id; a retry by an operator begins a new round.
#[derive(Clone, Serialize, Deserialize)]
struct Round {
    id: String,
    began_at: DateTime<Utc>,
    deadline: DateTime<Utc>,
    is_archive_sent: bool,
    sent_at: Option<DateTime<Utc>>,
}

/// One attempt at an exchange.
struct Attempt<'a> {
    exchange: &'a Exchange,
    peer: Peer<'a>,
    lease: &'a Lease,
    route: Route,
    archive_delivery: ArchiveDelivery,
    round: Round,
}

impl JobKind for Exchange {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let result = self.attempt(context, lease).await;
        // An operator's retry must begin a new round, since the task on the other side may have failed too.
        if matches!(result, Err(Fault::Permanent(_)) | Ok(Step::Finish(queue::Outcome { end: End::Failed, .. }))) {
            lease.save(&Progress { round: None }).await?;
        }
        result
    }

    fn subject(&self) -> String {
        self.link.sid.clone().unwrap_or_default()
    }
}

impl Exchange {
    /// Returns how the exchange of the task `parent` went, or `None` until it has ended.
    pub(super) async fn result(parent: &Lease) -> Result<Option<ExchangeResult>, Fault> {
        let child = queue::children(parent.pool(), parent.task.id).await?.pop();
        let Some((end, child)) = child.and_then(|child| Some((child.end()?, child))) else { return Ok(None) };
        let report = match (child.error, child.report) {
            (None, Some(report)) => serde_json::from_str(&report)?,
            (error, _) => Report {
                reasons: vec![Reason::error(
                    Code::OtherSide,
                    format!("The exchange failed: {}.", error.unwrap_or_default()),
                )],
                ..Report::default()
            },
        };
        Ok(Some(ExchangeResult { task_id: child.id, end, report }))
    }

    /// Makes the exchange a child of the task `parent`, which then waits. After a retry, the child exists already.
    pub(super) async fn start(self, parent: &Lease) -> Result<Step, Fault> {
        let is_new = queue::children(parent.pool(), parent.task.id).await?.is_empty();
        let stream = self.stream.clone();
        let child = Job::Exchange(Box::new(self)).task_for(&parent.task.identity, &stream);
        Ok(Step::AwaitChildren(is_new.then_some(child).into_iter().collect(), "{}".into()))
    }

    async fn attempt(&self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (name, stream, now) = (self.link.clone(), self.stream.clone(), lease.task.now);
        let configured = context.with_profiles(move |profiles| {
            let link = Link::read(&profiles.home, &name)?;
            let (sink, archive_delivery) = link.for_requests(profiles, &stream)?;
            Ok((link.route(profiles)?, sink, archive_delivery))
        });
        let (route, sink, archive_delivery) = configured.await?;
        let round = match lease.progress::<Progress>()?.round {
            Some(round) => round,
            None => {
                let own_id = &lease.task.identity.correlation_id;
                let id = format!("{}_{}", &own_id[..own_id.floor_char_boundary(120)], value::token());
                let deadline = self.expires_at.filter(|expiry| *expiry > now).unwrap_or(now + route.deadline);
                let round = Round { id, began_at: now, deadline, is_archive_sent: false, sent_at: None };
                lease.save(&Progress { round: Some(round.clone()) }).await?;
                round
            }
        };
        let (place, deadline) = (sink.endpoint.location(""), value::timestamp(round.deadline));
        let (peer, is_late, id) = (Peer { context, sink }, now >= round.deadline, round.id.clone());
        let has_no_retry_left =
            peer.is_web_service() && route.retry_count.is_some_and(|count| lease.task.failures.unsigned_abs() >= count);
        match (Attempt { exchange: self, peer, lease, route, archive_delivery, round }).run().await {
            Ok(Step::Sleep(_)) | Err(Fault::Busy(_)) if is_late => {
                Err(Fault::Permanent(format!("no TSR came by {deadline} for {id}, which goes to {place}")))
            }
            Err(Fault::Transient(problem)) => Err(match format!("on the way to {place}: {problem}") {
                problem if is_late => Fault::Permanent(format!("{problem} (tried until {deadline})")),
                problem if has_no_retry_left => {
                    Fault::Permanent(format!("{problem} (w_i2i_web_service_retry_count is used up)"))
                }
                problem => Fault::Transient(problem),
            }),
            Err(Fault::Permanent(problem)) => Err(Fault::Permanent(format!("on the way to {place}: {problem}"))),
            other => other,
        }
    }
}

impl Attempt<'_> {
    async fn run(mut self) -> Result<Step, Fault> {
        let (now, is_web_service) = (self.lease.task.now, self.peer.is_web_service());
        let waited = (now - self.round.began_at).to_std().unwrap_or_default();
        let mut answer =
            if is_web_service { None } else { Answered::find(self.peer.context, self.lease, &self.round.id).await? };
        // A folder or a queue cannot say whether a message was lost, so it is sent again at ever longer intervals.
        let is_due =
            |sent_at: DateTime<Utc>| !is_web_service && now >= sent_at + self.route.resend_after.max(waited / 2);
        let must_send = answer.is_none() && self.round.sent_at.is_none_or(is_due);
        if must_send {
            answer = self.send().await?;
        }
        if is_web_service && answer.is_none() {
            // The first poll is held for a moment, so that a short run ends without a sleep.
            answer = Some(self.peer.poll(&self.round.id, must_send.then_some(1)).await?);
        }
        match answer {
            Some(answer) if answer.response.report.reasons.iter().any(|reason| reason.has(Code::UnknownTask)) => {
                self.round.sent_at = None;
                self.save().await?;
                Err(Fault::Transient("the other side no longer knows the task, which is sent again".into()))
            }
            Some(answer) if answer.response.status != Status::InProgress => self.conclude(answer).await,
            _ => Ok(Step::Sleep((waited / 50).clamp(Duration::from_millis(50), Duration::from_secs(10)))),
        }
    }

    /// Sends the RTR. Returns the refusal, if the other side refuses it at once.
    async fn send(&mut self) -> Result<Option<PeerResponse>, Fault> {
        let (mut parameters, mut archive) = (self.exchange.parameters.clone(), None);
        let (context, lease) = (self.peer.context, self.lease);
        if let Some(name) = &self.exchange.archive {
            archive = queue::payload(lease.pool(), lease.task.parent_id.unwrap_or_default()).await?;
            let kept = archive.as_ref().ok_or_else(|| Fault::Permanent("the archive is no longer kept".into()))?;
            if let Some(folder) =
                self.route.archive_folder.as_ref().filter(|_| self.archive_delivery == ArchiveDelivery::Ftp)
            {
                if !std::mem::replace(&mut self.round.is_archive_sent, true) {
                    send_file(context, folder, name, kept).await?;
                    self.save().await?;
                }
                parameters.push(("DeliveryMethod".into(), "FTP".into()));
                archive = None;
            }
        } else {
            let reached = with_short_deadline("read the marks", RemoteMarks::reached(lease.pool())).await?.to_string();
            parameters
                .extend([(MARKS.into(), reached), (ARCHIVE_DELIVERY.into(), self.archive_delivery.name().into())]);
        }
        let refusal = self.peer.request(&self.round.id, &parameters, archive, self.archive_delivery).await?;
        if refusal.is_none() {
            self.round.sent_at = Some(lease.task.now);
            self.save().await?;
        }
        Ok(refusal)
    }

    async fn conclude(self, PeerResponse { response, archive }: PeerResponse) -> Result<Step, Fault> {
        let StatusResponse { status, mut report, .. } = response;
        let other = if self.exchange.archive.is_some() { "spoke" } else { "hub" };
        for reason in &mut report.reasons {
            *reason = Reason::new(reason.severity, reason.code, format!("On the {other}: {}", reason.description));
        }
        let name = report.extract_details.as_ref().map(|details| details.extract_file_name.clone());
        let end = match name {
            _ if self.exchange.archive.is_some() && status == Status::Success => End::Succeeded,
            _ if self.exchange.archive.is_some() => End::Failed,
            Some(name) if name == ExtractDetails::NO_DATA => End::NoData,
            Some(name) => match self.fetch(name, archive).await? {
                Arrival::Here(_) => End::Succeeded,
                Arrival::LookAgainIn(delay) => return Ok(Step::Sleep(delay)),
            },
            None => {
                report.reasons.push(Reason::error(Code::OtherSide, "The hub's TSR has no extractFileName."));
                End::Failed
            }
        };
        let text = format!("The {other}'s task {} ended as {}.", self.round.id, status.as_str());
        report.reasons.push(if end == End::Failed {
            Reason::error(Code::OtherSide, text)
        } else {
            Reason::info(Code::OtherSide, text)
        });
        Ok(Step::Finish(status::outcome(end, &report)?))
    }

    /// Makes the hub's archive the payload of this task.
    async fn fetch(&self, name: String, inline: Option<crate::platform::payloads::Spool>) -> Result<Arrival, Fault> {
        if !relative_parts(&name).is_ok_and(|parts| parts == [&name]) {
            return Err(Fault::Permanent(format!("the hub's extractFileName \"{name:.200}\" is not a file name")));
        }
        let spool = match (&self.lease.task.payload, inline) {
            (None, Some(inline)) => inline,
            (None, None) if self.archive_delivery == ArchiveDelivery::Http => {
                self.peer.download(&self.round.id).await?
            }
            _ => {
                // The hub puts the archive on the FTP server before it answers, so there is no need to wait for it.
                let (server, expires_at) = (Some(self.exchange.link.clone()), Some(self.round.began_at));
                return Input { name, by_ftp: true, server, expires_at, ..Input::default() }
                    .arrival(self.peer.context, self.lease)
                    .await;
            }
        };
        let archive = spool.keep().await?;
        self.lease.attach(&archive, &serde_json::Map::new()).await?;
        Ok(Arrival::Here(archive))
    }

    async fn save(&self) -> Result<(), Fault> {
        self.lease.save(&Progress { round: Some(self.round.clone()) }).await
    }
}
