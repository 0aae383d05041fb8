//! Checks a message and turns it into a plan for a task. Nothing is stored here.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::i2i::{SID, WayBack};
use super::notification::Notifications;
use super::parameters::Parameters;
use super::route::{self, Work};
use super::{Denied, Dropped, Gateway, ids};
use crate::formats::eagleml::{Code, Kind, Message, Reason, value};
use crate::platform::home::{EXTRACT_FOLDER, REPLY_FOLDER, confine, relative_parts};
use crate::platform::users::{Role, User};
use crate::workflows::Job;
use crate::workflows::streams::Stream;

/// A message while it is checked.
pub(super) struct Draft<'a> {
    pub gateway: &'a Gateway,
    pub message: &'a Message,
    pub sender: &'a User,
    pub dropped: Option<&'a Dropped>,
    pub file_name: Option<String>,
    pub parameters: Parameters<'a>,
    /// Found while an i2i request from a folder or a queue is checked.
    pub way_back: Option<WayBack>,
}

pub(super) struct Checked<'a> {
    pub reasons: Vec<Reason>,
    pub notifications: Notifications,
    /// `None` if the message is refused.
    pub plan: Option<Plan<'a>>,
}

pub(super) struct Plan<'a> {
    pub entry: &'a Stream,
    pub stream: &'a Stream,
    pub job: Job,
}

impl<'a> Draft<'a> {
    pub async fn check(mut self) -> Result<Checked<'a>, Denied> {
        self.check_header();
        // A spoke has no say in where a reply goes.
        let mut notifications = match (self.sender.role, self.dropped) {
            (Role::Spoke, Some(_)) => Notifications::for_file(),
            (Role::Spoke, None) => Notifications::default(),
            _ => Notifications::take(&mut self).await,
        };
        let plan = match self.plan().await {
            // A folder or a queue has no status code to say it with.
            Err(Denied::Forbidden(problem)) if self.dropped.is_some() => {
                self.parameters.refuse(Code::NotAllowed, format!("In this folder, {problem}."));
                None
            }
            plan => plan?.filter(|_| !self.parameters.is_refused()),
        };
        notifications.way_back = self.way_back;
        Ok(Checked { reasons: self.parameters.reasons, notifications, plan })
    }

    async fn plan(&mut self) -> Result<Option<Plan<'a>>, Denied> {
        if self.sender.role != Role::Spoke {
            self.require(Role::Load, "send messages")?;
        }
        let (streams, kind) = (&self.gateway.streams, self.message.kind());
        if matches!(kind, Kind::Reply | Kind::StatusRequest) {
            let declared = self.message.declared_type.as_deref().unwrap_or_default();
            self.parameters
                .refuse(Code::BadMessage, format!("A {declared} starts no task. Send a RunTaskRequest or data."));
            return Ok(None);
        }
        let entry = route::entry(streams, self.message, self.dropped);
        let Some((stream, work)) = route::forward(streams, entry, kind, &mut self.parameters) else { return Ok(None) };
        let ignored = [entry.ignored_parameters.as_slice(), &stream.ignored_parameters].concat();
        let is_from_other_side = self.parameters.has(SID) || self.parameters.has("LinkId") && work != Work::Load;
        let job = match work {
            Work::I2i => self.start_i2i(&ignored).await?,
            Work::Load if is_from_other_side => self.load_from_hub(&ignored).await?,
            Work::GenericExtract if is_from_other_side => self.serve_spoke(&ignored).await?,
            Work::Load => self.load(&ignored).await?,
            Work::Distribute => self.distribute(&ignored).await?,
            Work::Rest => self.rest_call(&ignored).await?,
            Work::Extract | Work::GenericExtract => Some(self.extract(work == Work::GenericExtract, &ignored).await?),
        };
        Ok(job.map(|job| Plan { entry, stream, job }))
    }

    fn check_header(&mut self) {
        let message = self.message;
        if let Some(problem) = ids::problem(message.correlation_id.as_deref().unwrap_or_default()) {
            self.parameters.refuse(Code::BadMessage, format!("taskIdentifier/correlationId {problem}."));
        }
        let others = [("businessTaskId", &message.business_task_id), ("messageId", &message.header.message_id)];
        for (name, _) in others.iter().filter(|(_, id)| id.as_ref().is_some_and(|id| id.len() > 5 * ids::LONGEST)) {
            self.parameters.refuse(Code::BadMessage, format!("{name} is longer than {} bytes.", 5 * ids::LONGEST));
        }
        if let Some(text) = message.synchronous_execution.as_deref().filter(|text| value::flag(text).is_none()) {
            self.parameters
                .refuse(Code::BadMessage, format!("synchronousExecution is \"{text:.60}\"; write yes or no."));
        }
    }

    pub fn expiry(&self) -> Option<DateTime<Utc>> {
        self.message.header.expiry_timestamp.as_deref().and_then(|text| value::moment(text, &Utc))
    }

    pub fn require(&self, role: Role, activity: &str) -> Result<(), Denied> {
        if self.sender.role.includes(role) {
            return Ok(());
        }
        Err(Denied::Forbidden(format!("the role {} may not {activity}; that takes the role {role}", self.sender.role)))
    }

    /// A parameter that names a folder under `data/msgcenter` for us to write into, in place of `default`.
    pub fn folder(&mut self, name: &'static str, default: Option<&str>) -> Option<String> {
        let (given, center) = (self.parameters.take(name)?, self.gateway.context.home.message_center());
        let why_not = |path: PathBuf| {
            let is_default = default.is_some_and(|default| path.starts_with(center.join(default)));
            if is_default { self.why_not_into_stream(&path) } else { self.why_not_into(&path) }
        };
        let (code, problem) = match confine(&center, given).map(why_not) {
            Err(problem) => (Code::BadParameter, format!("is not a folder under data/msgcenter: {problem}")),
            Ok(Some(problem)) => (Code::NotAllowed, problem),
            Ok(None) => return Some(relative_parts(given).ok()?.join("/")),
        };
        self.parameters.refuse(code, format!("{name} \"{given:.200}\" {problem}."));
        None
    }

    /// In these folders a file would pass for the reply, the result or the input of another user's task.
    pub fn why_not_into(&self, folder: &Path) -> Option<String> {
        let (context, center) = (&self.gateway.context, self.gateway.context.home.message_center());
        let shared = [
            (center.join(REPLY_FOLDER), "replies"),
            (center.join(EXTRACT_FOLDER), "extracts"),
            (context.staging.folder.clone(), "staged files"),
        ];
        let shared = shared.iter().find(|(path, _)| folder.starts_with(path) && self.sender.role != Role::Admin);
        let problem = shared.map(|(_, what)| format!("holds the {what} of all users, and takes the role admin"));
        problem.or_else(|| self.why_not_into_stream(folder))
    }

    /// A file in a watched folder would act with that stream's role.
    fn why_not_into_stream(&self, folder: &Path) -> Option<String> {
        let stream = self.gateway.streams.watching(&self.gateway.context.home, folder)?;
        let is_above = !self.sender.role.includes(stream.role);
        is_above.then(|| format!("belongs to the stream {}, which takes the role {}", stream.name, stream.role))
    }
}
