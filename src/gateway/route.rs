//! Which stream a message runs on, and what it asks for.

use super::Dropped;
use super::parameters::Parameters;
use crate::formats::eagleml::{Code, Kind, Message};
use crate::platform::definitions::suggestion;
use crate::workflows::streams::{self, Handler, Stream, Streams};

const WORKFLOWS: [(&str, Work); 4] = [
    ("eagle_wrf_generic_load", Work::Load),
    ("eagle_wrf_generic_extract", Work::GenericExtract),
    ("eagle_wrf_distribute", Work::Distribute),
    (super::i2i::WORKFLOW, Work::I2i),
];

/// What a message asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Load,
    Extract,
    GenericExtract,
    Distribute,
    I2i,
    Rest,
}

/// The stream that `sendTo` names, else that of the folder, else the front door.
pub(super) fn entry<'a>(streams: &'a Streams, message: &Message, dropped: Option<&Dropped>) -> &'a Stream {
    let addressed = message.header.send_to.as_deref().and_then(|url| url.trim_end_matches('/').rsplit('/').next());
    let names = [addressed, dropped.map(|file| file.stream.as_str())];
    names.into_iter().flatten().find_map(|name| streams.named(name)).unwrap_or(streams.built_in(streams::CONTROL))
}

/// `None` comes with a refusal in `parameters`.
pub(super) fn forward<'a>(
    streams: &'a Streams,
    entry: &'a Stream,
    kind: Kind,
    parameters: &mut Parameters<'_>,
) -> Option<(&'a Stream, Work)> {
    let (name, action, workflow) =
        (parameters.take("StreamName"), parameters.take("ActionType"), parameters.take("WorkflowName"));
    let named = name.map_or(Some(entry), |name| stream_named(streams, name, parameters));
    let work = match (action.map(str::to_ascii_uppercase).as_deref(), workflow) {
        (None | Some("EXECUTE" | "LOAD" | "EXTRACT"), Some(workflow)) => workflow_named(workflow, parameters),
        (None | Some("EXECUTE"), None) if parameters.has("REST") || named?.handler() == Handler::Rest => {
            Some(Work::Rest)
        }
        (Some("LOAD"), None) => Some(Work::Load),
        (Some("EXTRACT"), None) => Some(Work::Extract),
        (None, None) if kind != Kind::Data && named?.handler() == Handler::Extract => Some(Work::Extract),
        (None | Some("EXECUTE"), None) if kind == Kind::Data || named?.handler() == Handler::Load => Some(Work::Load),
        (None | Some("EXECUTE"), None) => {
            let known = WORKFLOWS.map(|(name, _)| name).join(", ");
            parameters.refuse(Code::MissingParameter, format!("WorkflowName is missing. The workflows are {known}."));
            None
        }
        (Some(other), _) => {
            let text =
                format!("ActionType {other:.200} is not offered by this gateway. It offers EXECUTE, LOAD and EXTRACT.");
            parameters.refuse(Code::NotOffered, text);
            None
        }
    };
    let (stream, work) = (named?, work?);
    let does = match (stream.handler(), work) {
        (Handler::Control | Handler::Receive, Work::Extract) => {
            return Some((streams.built_in(streams::EXTRACT), work));
        }
        (Handler::Control | Handler::Receive, Work::Rest) => return Some((streams.built_in(streams::REST), work)),
        (Handler::Control | Handler::Receive, _) if kind != Kind::Data => {
            return Some((streams.built_in(streams::WORKFLOW), work));
        }
        (Handler::Extract, Work::Load | Work::Distribute | Work::I2i | Work::Rest) => "extracts",
        (Handler::Load, _) if work != Work::Load => "loads",
        (Handler::Rest, _) if work != Work::Rest => "runs REST calls",
        _ => return Some((stream, work)),
    };
    parameters.refuse(Code::BadParameter, format!("The stream {} only {does}.", stream.name));
    None
}

fn stream_named<'a>(streams: &'a Streams, name: &str, parameters: &mut Parameters<'_>) -> Option<&'a Stream> {
    let stream = streams.named(name);
    if stream.is_none() {
        let hint = suggestion(name, streams.public().map(|stream| stream.name.as_str()));
        parameters
            .refuse(Code::UnknownStream, format!("StreamName \"{name:.200}\" is not a stream of this gateway.{hint}"));
    }
    stream
}

fn workflow_named(name: &str, parameters: &mut Parameters<'_>) -> Option<Work> {
    let work = WORKFLOWS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, work)| *work);
    if work.is_none() {
        let known = WORKFLOWS.map(|(name, _)| name).join(", ");
        parameters.refuse(
            Code::UnknownWorkflow,
            format!("WorkflowName \"{name:.200}\" is unknown. The workflows are {known}."),
        );
    }
    work
}
