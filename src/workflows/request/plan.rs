//! Routes a request and runs the checks of its workflow. No task is stored here.

use super::{Denied, Request, route};
use crate::formats::eagleml::{Code, Kind, Parameter, Reason};
use crate::platform::users::Role;
use crate::workflows::notify::Notifications;
use crate::workflows::streams::{Handler, Stream};
use crate::workflows::{Job, default_parameters};

pub struct CheckedRequest<'a> {
    pub reasons: Vec<Reason>,
    pub notifications: Notifications,
    /// `None` if the message is refused.
    pub plan: Option<Plan<'a>>,
}

/// The job of a valid request, and the streams that it passes.
pub struct Plan<'a> {
    /// The stream in whose folder the message was dropped.
    pub folder_stream: Option<&'a Stream>,
    pub entry_stream: &'a Stream,
    /// The stream that runs the task.
    pub stream: &'a Stream,
    pub job: Job,
}

/// `defaults` are the [`default_parameters`] of the request's message.
pub async fn check<'a>(
    mut request: Request<'a>,
    defaults: &'a Result<Vec<Parameter>, Reason>,
) -> Result<CheckedRequest<'a>, Denied> {
    match defaults {
        Ok(defaults) => request.parameters.add_defaults(defaults),
        Err(reason) => request.parameters.reasons.push(reason.clone()),
    }
    request.check_header();
    let mut notifications = Notifications::take(&mut request).await;
    let plan = match plan(&mut request).await {
        // A folder or a queue has no HTTP status, so the sender gets a negative ACK instead.
        Err(Denied::Forbidden(problem)) if request.dropped.is_some() => {
            request.parameters.refuse(Code::NotAllowed, format!("In this folder, {problem}."));
            None
        }
        plan => plan?,
    };
    notifications.reply_route = request.reply_route;
    Ok(CheckedRequest { reasons: request.parameters.reasons, notifications, plan })
}

/// Returns the reasons for which a request would be refused. It is for a rehearsal, which stores nothing.
pub async fn refusals(request: Request<'_>) -> Vec<String> {
    let defaults = default_parameters(request.definitions, request.message).await;
    let reasons = check(request, &defaults).await.map(|checked| checked.reasons).unwrap_or_default();
    reasons.into_iter().filter(Reason::is_error).map(|reason| reason.description).collect()
}

async fn plan<'a>(request: &mut Request<'a>) -> Result<Option<Plan<'a>>, Denied> {
    if request.sender.role != Role::Spoke {
        request.require(Role::Load, "send messages")?;
    }
    let (streams, kind) = (&request.definitions.streams, request.message.kind());
    if matches!(kind, Kind::Reply | Kind::StatusRequest) {
        let declared = request.message.declared_type.as_deref().unwrap_or_default();
        let text = format!("A {declared} starts no task. Send a RunTaskRequest or data.");
        request.parameters.refuse(Code::BadMessage, text);
        return Ok(None);
    }
    let folder_stream = request.dropped.and_then(|file| streams.named(&file.stream));
    let entry_stream = route::entry_stream(streams, request.message, folder_stream);
    let Some((stream, workflow)) = route::route(request.definitions, entry_stream, kind, &mut request.parameters)
    else {
        return Ok(None);
    };
    // Otherwise an unsigned file could pass for one that the stream has checked.
    if stream.handler() == Handler::Collect && request.collected_by().is_none() {
        let text = format!("The stream {} runs only the files that it collects.", stream.name);
        request.parameters.refuse(Code::NotAllowed, text);
    }
    request.entry_stream.get_or_insert(&entry_stream.name);
    request.ignored_parameters = [entry_stream.ignored_parameters.as_slice(), &stream.ignored_parameters].concat();
    request.mapping = [stream, entry_stream].into_iter().chain(folder_stream).find_map(|stream| stream.mapping.clone());
    Ok(request.check(workflow).await?.map(|job| Plan { folder_stream, entry_stream, stream, job }))
}
