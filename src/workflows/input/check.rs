//! The parameters that say which file a task works on.

use super::Input;
use crate::formats::eagleml::{Code, Content, Kind};
use crate::platform::home::relative_parts;
use crate::workflows::hooks::AnyInputServer;
use crate::workflows::request::Request;

impl Input {
    /// The input is the message itself, its `Data`, or a file that it names in staging or on an FTP server.
    pub(in crate::workflows) async fn take(request: &mut Request<'_>) -> Option<Self> {
        Self::take_with_server(request, None).await
    }

    /// Like [`Self::take`], but `DeliveryMethod=FTP` means `server`, if one is given.
    pub(in crate::workflows) async fn take_with_server(
        request: &mut Request<'_>,
        server: Option<AnyInputServer>,
    ) -> Option<Self> {
        let signed_by = request.collected_by().and_then(|stream| stream.signed_by.clone());
        let (message, expires_at, parameters) = (request.message, request.expiry(), &mut request.parameters);
        let (given, other_name) = (parameters.take("WorkflowData"), parameters.take("FileName"));
        parameters.take("Data");
        let method = parameters.choice("DeliveryMethod", &[("FILE", false), ("FTP", true)]);
        let by_ftp = method == Some(true) && message.content == Content::None && message.kind() != Kind::Data;
        if let Content::Broken(problem) = &message.content {
            parameters.refuse(Code::BadParameter, problem);
        }
        let input = Self { by_ftp, server, expires_at, signed_by, ..Self::default() };
        if by_ftp && let Err(fault) = input.ftp_endpoint(request.definitions).await {
            parameters.refuse(Code::BadParameter, format!("DeliveryMethod FTP cannot be used: {fault}."));
        }
        match name(request, given.or(other_name)) {
            Ok(name) => Some(Self { name, ..input }),
            Err((code, problem)) => {
                request.parameters.refuse(code, problem);
                None
            }
        }
    }
}

/// A data message is named after its file or its correlation id. Any other message must give a name.
fn name(request: &mut Request<'_>, given: Option<&str>) -> Result<String, (Code, String)> {
    match (given, request.message.kind()) {
        (None, Kind::Data) => {
            let file_name = request.dropped.map(|file| file.name.clone()).or(request.file_name.take());
            let id = request.message.correlation_id.as_deref().unwrap_or_default();
            Ok(file_name.unwrap_or_else(|| format!("{id}.xml")))
        }
        (Some(_), Kind::Data) => {
            Err((Code::BadParameter, "A data message holds its records, and cannot also name an archive.".into()))
        }
        (None, _) => {
            Err((Code::MissingParameter, "WorkflowData is missing. It names the archive, also with Data.".into()))
        }
        (Some(name), _) => match relative_parts(name) {
            Ok(parts) if !parts.is_empty() => Ok(parts.join("/")),
            other => {
                let problem = other.err().unwrap_or("it is empty");
                Err((Code::BadParameter, format!("WorkflowData \"{name:.200}\" is not a file name: {problem}.")))
            }
        },
    }
}
