//! Finds the workflow that a message asks for, and the stream that runs it.

use super::{Parameters, Workflow};
use crate::formats::eagleml::{Code, Kind, Message};
use crate::platform::definitions::suggestion;
use crate::workflows::streams::{self, Handler, Stream, Streams};
use crate::workflows::{Definitions, REST_CALL, WORKFLOWS, extract, load, site};

/// A message enters by the stream that its `sendTo` names, or else by its folder's, or else by the control stream.
pub(super) fn entry_stream<'a>(streams: &'a Streams, message: &Message, of_folder: Option<&'a Stream>) -> &'a Stream {
    let addressed = message.header.send_to.as_deref().and_then(|url| url.trim_end_matches('/').rsplit('/').next());
    addressed.and_then(|name| streams.named(name)).or(of_folder).unwrap_or(streams.built_in(streams::CONTROL))
}

/// If this returns `None`, it has added the reason to `parameters`.
pub(super) fn route<'a>(
    definitions: &'a Definitions,
    entry: &'a Stream,
    kind: Kind,
    parameters: &mut Parameters<'_>,
) -> Option<(&'a Stream, &'static Workflow)> {
    let streams = &definitions.streams;
    let (name, action, workflow) =
        (parameters.take("StreamName"), parameters.take("ActionType"), parameters.take("WorkflowName"));
    let named = name.map_or(Some(entry), |name| stream_named(streams, name, parameters));
    let workflow = match (action.map(str::to_ascii_uppercase).as_deref(), workflow) {
        (None | Some("EXECUTE" | "LOAD" | "EXTRACT"), Some(workflow)) => {
            workflow_named(definitions, workflow, parameters)
        }
        (None | Some("EXECUTE"), None) if parameters.has("REST") || named?.handler() == Handler::Rest => {
            Some(&REST_CALL)
        }
        (Some("LOAD"), None) => Some(&load::WORKFLOW),
        (Some("ACQUIRE"), _) => Some(&load::ACQUIRE),
        (Some("EXTRACT"), None) => Some(&extract::ACTION),
        (None, None) if kind != Kind::Data && named?.handler() == Handler::Extract => Some(&extract::ACTION),
        (None | Some("EXECUTE"), None) if kind == Kind::Data || named?.handler() == Handler::Load => {
            Some(&load::WORKFLOW)
        }
        (None | Some("EXECUTE"), None) => {
            parameters
                .refuse(Code::MissingParameter, format!("WorkflowName is missing. {}", known_workflows(definitions)));
            None
        }
        (Some(other), _) => {
            let text = format!(
                "ActionType {other:.200} is not offered by this gateway. It offers EXECUTE, LOAD, ACQUIRE and EXTRACT."
            );
            parameters.refuse(Code::NotOffered, text);
            None
        }
    };
    let (named, workflow) = (named?, workflow?);
    Some((forward(streams, named, workflow, kind, parameters)?, workflow))
}

/// A control stream passes a request on to a built-in stream. Any other stream runs the workflow itself, or refuses it.
/// Every stream passes on a site's workflow.
fn forward<'a>(
    streams: &'a Streams,
    stream: &'a Stream,
    workflow: &Workflow,
    kind: Kind,
    parameters: &mut Parameters<'_>,
) -> Option<&'a Stream> {
    let only_does = match stream.handler() {
        _ if *workflow == site::WORKFLOW => return Some(streams.built_in(site::STREAM)),
        Handler::Control | Handler::Receive => {
            return Some(if *workflow == extract::ACTION {
                streams.built_in(streams::EXTRACT)
            } else if *workflow == REST_CALL {
                streams.built_in(streams::REST)
            } else if kind == Kind::Data {
                stream
            } else {
                streams.built_in(streams::WORKFLOW)
            });
        }
        Handler::Extract if *workflow != extract::ACTION && *workflow != extract::WORKFLOW => "extracts",
        Handler::Load if ![&load::WORKFLOW, &load::DELETE, &load::ACQUIRE].contains(&workflow) => "loads",
        Handler::Rest if *workflow != REST_CALL => "runs REST calls",
        _ => return Some(stream),
    };
    parameters.refuse(Code::BadParameter, format!("The stream {} only {only_does}.", stream.name));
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

fn workflow_named(definitions: &Definitions, name: &str, parameters: &mut Parameters<'_>) -> Option<&'static Workflow> {
    let workflow = WORKFLOWS.iter().copied().find(|workflow| workflow.name.eq_ignore_ascii_case(name));
    let workflow = workflow.or(definitions.workflows.has(name).then_some(&site::WORKFLOW));
    if workflow.is_none() {
        let text = format!("WorkflowName \"{name:.200}\" is unknown. {}", known_workflows(definitions));
        parameters.refuse(Code::UnknownWorkflow, text);
    }
    workflow
}

fn known_workflows(definitions: &Definitions) -> String {
    let names: Vec<&str> =
        WORKFLOWS.iter().map(|workflow| workflow.name).chain(definitions.workflows.names()).collect();
    format!("The workflows are {}.", names.join(", "))
}
