//! The request that every workflow starts from. A workflow checks its parameters and makes a [`Job`] of them.
//!
//! No task is stored here, and nothing depends on an entrance. So a running task can check a request too.

mod denied;
mod folders;
pub mod ids;
mod parameters;
pub mod plan;
mod route;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use sqlx::PgPool;

pub use denied::Denied;
pub use parameters::Parameters;

use super::notify::ReplyRoute;
use super::streams::{Handler, Stream, Streams};
use super::{Context, Definitions, Job, hooks};
use crate::formats::eagleml::{Code, Message, Reason, value};
use crate::platform::calendar::BusinessDay;
use crate::platform::users::{Role, User};
use crate::records::Syntax;

/// Something that a request can ask for.
pub struct Workflow {
    pub name: &'static str,
    pub(super) check: Check,
}

/// Requires a role, takes the workflow's parameters, and reports the unknown ones.
pub(super) type Check = for<'r> fn(&'r mut Request<'_>) -> BoxFuture<'r, Checked>;

/// The job that a request asks for. If there is none, the request's parameters hold the reasons for its refusal.
pub type Checked = Result<Option<Job>, Denied>;

impl PartialEq for Workflow {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A message while it is checked.
pub struct Request<'a> {
    pub context: &'a Arc<Context>,
    pub definitions: &'a Arc<Definitions>,
    /// A rehearsal has none, and leaves out the checks that depend on what is stored.
    pub pool: Option<&'a PgPool>,
    pub message: &'a Message,
    pub sender: &'a User,
    pub dropped: Option<&'a Dropped>,
    /// The name of the file that holds the message, if it was not dropped and the caller has given one.
    pub file_name: Option<String>,
    /// They also collect the reasons for the ACK.
    pub parameters: Parameters<'a>,
    /// The unknown parameters that the request's streams say to ignore.
    pub ignored_parameters: Vec<String>,
    /// The mapping that the request's streams name.
    pub mapping: Option<String>,
    /// A check sets this if the workflow itself decides where the ACK and the TSR go.
    pub reply_route: Option<ReplyRoute>,
    pub day: BusinessDay,
    /// The name of the stream by which the request, or the run whose step it is, has entered.
    pub entry_stream: Option<&'a str>,
    /// The site's workflows that the request is a step of, the outermost first.
    pub enclosing_workflows: Vec<String>,
}

/// A file that was dropped in a stream's folder, or that a stream has collected.
#[derive(Clone)]
pub struct Dropped {
    pub stream: String,
    /// It is committed with the task, so that one file is one task however often it is offered.
    pub token: String,
    pub name: String,
}

impl Dropped {
    /// Whether the file was copied from the FTP folder or the queue that its stream reads.
    pub fn is_from_endpoint(&self, streams: &Streams) -> bool {
        streams.named(&self.stream).is_some_and(|stream| stream.handler() == Handler::Receive)
    }

    /// The stream that has collected the file from a partner, if one has.
    pub fn collected_by<'a>(&self, streams: &'a Streams) -> Option<&'a Stream> {
        streams.named(&self.stream).filter(|stream| stream.handler() == Handler::Collect)
    }
}

impl<'a> Request<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        definitions: &'a Arc<Definitions>,
        pool: Option<&'a PgPool>,
        message: &'a Message,
        sender: &'a User,
    ) -> Self {
        Self {
            context,
            definitions,
            pool,
            message,
            sender,
            dropped: None,
            file_name: None,
            parameters: Parameters::new(&message.parameters),
            ignored_parameters: Vec::new(),
            mapping: None,
            reply_route: None,
            day: definitions.today(),
            entry_stream: None,
            enclosing_workflows: Vec::new(),
        }
    }

    /// Runs the checks of `workflow`. There is a job only if neither they nor earlier checks have found an error.
    pub async fn check(&mut self, workflow: &Workflow) -> Checked {
        let check = hooks::replacement_check(workflow, &self.parameters).unwrap_or(workflow.check);
        Ok(check(self).await?.filter(|_| !self.parameters.is_refused()))
    }

    /// Checks what every message has, whichever workflow it asks for.
    pub fn check_header(&mut self) {
        let message = self.message;
        if let Some(problem) = ids::problem(message.correlation_id.as_deref().unwrap_or_default()) {
            self.parameters.refuse(Code::BadMessage, format!("taskIdentifier/correlationId {problem}."));
        }
        let is_too_long = |id: &String| id.len() > ids::LONGEST_STORED;
        let others = [("businessTaskId", &message.business_task_id), ("messageId", &message.header.message_id)];
        for (name, _) in others.iter().filter(|(_, id)| id.as_ref().is_some_and(is_too_long)) {
            self.parameters.refuse(Code::BadMessage, format!("{name} is longer than {} bytes.", ids::LONGEST_STORED));
        }
        if let Some(text) = message.synchronous_execution.as_deref().filter(|text| value::flag(text).is_none()) {
            self.parameters
                .refuse(Code::BadMessage, format!("synchronousExecution is \"{text:.60}\"; write yes or no."));
        }
    }

    /// The stream that has collected the request's file from a partner, if one has.
    pub fn collected_by(&self) -> Option<&'a Stream> {
        self.dropped?.collected_by(&self.definitions.streams)
    }

    /// `activity` completes the sentence "the role … may not …".
    pub fn require(&self, role: Role, activity: &str) -> Result<(), Denied> {
        if self.sender.role.includes(role) {
            return Ok(());
        }
        Err(Denied::Forbidden(format!("the role {} may not {activity}; that takes the role {role}", self.sender.role)))
    }

    /// Takes the parameter `BusinessDate`, which moves [`Self::day`].
    pub(super) fn take_business_date(&mut self) {
        let Some(text) = self.parameters.take_in_any_case("BusinessDate").filter(|text| !text.is_empty()) else {
            return;
        };
        match self.day.relative(text).or_else(|| value::date(text)) {
            Some(date) => self.day = self.day.clone().for_date(date),
            None => self.parameters.refuse(
                Code::BadParameter,
                format!("BusinessDate is \"{text:.200}\", but must be {}.", Syntax::Day.forms()),
            ),
        }
    }

    /// Refuses the request if it has a parameter that no check has taken.
    pub(super) fn refuse_unknown_parameters(&mut self) {
        self.parameters.report_unknown(&self.ignored_parameters, |text| Reason::error(Code::UnknownParameter, text));
    }

    pub(super) fn warn_of_unknown_parameters(&mut self) {
        self.parameters.report_unknown(&self.ignored_parameters, |text| Reason::warning(Code::UnknownParameter, text));
    }

    /// The reasons that the ACK has so far. A job keeps them, to repeat them in the TSR.
    pub(super) fn notes(&self) -> Vec<Reason> {
        self.parameters.reasons.clone()
    }

    pub(super) fn expiry(&self) -> Option<DateTime<Utc>> {
        self.message.header.expiry_timestamp.as_deref().and_then(|text| value::moment(text, &Utc))
    }

    /// Encrypts a secret under the master key, so that a job can store it.
    pub(super) async fn seal(&self, secret: &str) -> Result<String, Denied> {
        let secret = secret.to_owned();
        let sealed = self.definitions.with_profiles(move |profiles| profiles.credentials.seal(&secret)).await;
        sealed.map_err(|fault| Denied::Unavailable(fault.to_string()))
    }
}
