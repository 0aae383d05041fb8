//! Reads a message: a RunTaskRequest, a TaskStatusRequest, data, or the reply of another environment.

use std::borrow::Cow;
use std::io::{self, BufRead, Write};
use std::ops::Range;

use serde::Serialize;

use super::names::{child_value, match_name};
use super::reply_reader::ReplyReader;
use super::{Base64Decoder, NotBase64, Reply, data};
use crate::formats::limits::Exceeded;
use crate::formats::xml::{self, Cause, Element, Reader, Tag};

/// A message without its payload, which [`Message::read`] streams elsewhere. Its serialised form holds no secret.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The root's `xsi:type` without its prefix, or else its `eaglemlType`.
    #[serde(rename = "type")]
    pub declared_type: Option<String>,
    #[serde(flatten)]
    pub header: Header,
    pub correlation_id: Option<String>,
    pub business_task_id: Option<String>,
    pub task_type: Option<String>,
    pub synchronous_execution: Option<String>,
    #[serde(serialize_with = "without_secrets")]
    pub parameters: Vec<Parameter>,
    #[serde(skip)]
    pub content: Content,
    /// The content of the message, if it is an ACK or a TSR.
    #[serde(skip)]
    pub reply: Option<Box<Reply>>,
    /// The positions of the secrets in the document, for [`xml::copy_without`].
    #[serde(skip)]
    pub secrets: Vec<Range<u64>>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub message_id: Option<String>,
    pub sent_by: Option<String>,
    pub send_to: Option<String>,
    pub reply_to: Option<String>,
    pub expiry_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    /// The trimmed value. It is empty for `Data`, whose value is the message's [`Content`].
    pub value: String,
}

/// What [`Message::read`] has written to the payload.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    None,
    /// The decoded value of the `Data` parameter.
    Data,
    /// The message's transactions, as a data file of their own.
    Transactions,
    /// The payload cannot be used, for this reason.
    Broken(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    RunTask,
    StatusRequest,
    Data,
    /// An ACK or a TSR, which only a gateway sends.
    Reply,
}

/// The parts that came beside the XML in an MTOM request.
pub trait Attachments {
    /// Copies the part that `href` names, or returns `None` if there is none.
    fn copy(&mut self, href: &str, out: &mut dyn Write) -> Option<io::Result<u64>>;
}

impl Attachments for () {
    fn copy(&mut self, _: &str, _: &mut dyn Write) -> Option<io::Result<u64>> {
        None
    }
}

impl Parameter {
    /// `rest_body` and `DistributionProfileJsonDefinition` hold passwords. Any value that looks like JSON counts as
    /// secret too, in case its name is misspelt.
    pub fn is_secret(&self) -> bool {
        self.value.starts_with('{') && self.value.contains('"')
            || ["rest_body", "DistributionProfileJsonDefinition"]
                .iter()
                .any(|secret| secret.eq_ignore_ascii_case(&self.name))
    }
}

impl Message {
    /// The RTR that a file stands for, if it comes without one. The file is the RTR's `Data`.
    pub fn for_file(workflow: &str, file_name: &str) -> Self {
        let parameters = [("WorkflowName", workflow.to_owned()), ("WorkflowData", file_name.replace(['\\', ':'], "_"))];
        let parameters = parameters.map(|(name, value)| Parameter { name: name.into(), value }).into();
        Self { parameters, content: Content::Data, ..Self::default() }
    }

    /// Reads the `EagleML` element that `root` opened. `Data` or the transactions are written to `payload`.
    pub fn read(
        reader: &mut Reader<impl BufRead>,
        root: &Tag,
        attachments: &mut impl Attachments,
        payload: &mut impl Write,
    ) -> Result<Self, xml::Error> {
        data::expect_root(reader, root)?;
        let declared = root.element().attribute("type").or_else(|| root.element().attribute("eaglemlType"));
        let declared_type = declared.map(|name| name.rsplit(':').next().unwrap_or_default().to_owned());
        let mut message = Self { declared_type, ..Self::default() };
        let (mut transactions, mut reply) = (data::TransactionCopier::default(), ReplyReader::default());
        while let Some(tag) = reader.next_child()? {
            match tag.name() {
                name if name.eq_ignore_ascii_case("taskParameters") => {
                    message.read_parameters(reader, attachments, payload)?
                }
                "statusItem" => reply.read(reader, payload)?,
                "isNegative" | "reason" => reply.read_element(reader.take(&tag)?),
                name if data::transaction_kind(name).is_some() => transactions.copy(reader, &tag, payload)?,
                name => {
                    message.read_element(reader.take(&tag)?);
                    if !data::is_control_element(name) {
                        transactions.pass_over(&tag);
                    }
                }
            }
        }
        reader.check_budget()?;
        if transactions.finish(payload).map_err(|error| reader.error(error.into()))? {
            message.set_content(Content::Transactions);
        }
        message.reply = reply.finish(message.correlation_id.as_deref()).map(Box::new);
        Ok(message)
    }

    pub fn kind(&self) -> Kind {
        match self.declared_type.as_deref().unwrap_or_default() {
            _ if self.content == Content::Transactions => Kind::Data,
            "TaskStatusRequest" => Kind::StatusRequest,
            "TaskAcknowledgement" | "TaskStatusResponse" => Kind::Reply,
            _ if self.reply.is_some() => Kind::Reply,
            name if name.ends_with("TransactionMessage") => Kind::Data,
            _ => Kind::RunTask,
        }
    }

    /// Returns the first value under this name in any letter case, unless it is empty.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let named = self.parameters.iter().find(|each| each.name.eq_ignore_ascii_case(name));
        named.map(|parameter| parameter.value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn has_only_identifiers(&self) -> bool {
        self.parameters.is_empty() && self.kind() == Kind::RunTask
    }

    fn read_element(&mut self, element: Element<'_>) {
        let child = |name: &str| child_value(element, name);
        match match_name(&data::CONTROL_ELEMENTS, element.name()) {
            "header" => {
                self.header = Header {
                    message_id: child("messageId"),
                    sent_by: child("sentBy"),
                    send_to: child("sendTo").or_else(|| child("sentTo")),
                    reply_to: child("replyTo"),
                    expiry_timestamp: child("expiryTimestamp"),
                };
            }
            "taskIdentifier" => {
                self.correlation_id = child("correlationId");
                self.business_task_id = child("businessTaskId");
            }
            "taskTypeEnum" => self.task_type = element.value().map(Cow::into_owned),
            "synchronousExecution" => self.synchronous_execution = element.value().map(Cow::into_owned),
            _ => {}
        }
    }

    fn read_parameters(
        &mut self,
        reader: &mut Reader<impl BufRead>,
        attachments: &mut impl Attachments,
        payload: &mut impl Write,
    ) -> Result<(), xml::Error> {
        while let Some(tag) = reader.next_child()? {
            if !tag.name().eq_ignore_ascii_case("taskParameter") {
                reader.take(&tag)?;
                continue;
            }
            let limit = reader.limits().parameters;
            if self.parameters.len() as u64 == limit {
                return Err(reader.error(Cause::Exceeded(Exceeded::Parameters(limit))));
            }
            let parameter = self.read_parameter(reader, attachments, payload)?;
            if parameter.is_secret() {
                self.secrets.push(tag.offset..reader.offset());
            }
            self.parameters.push(parameter);
        }
        Ok(())
    }

    fn read_parameter(
        &mut self,
        reader: &mut Reader<impl BufRead>,
        attachments: &mut impl Attachments,
        payload: &mut impl Write,
    ) -> Result<Parameter, xml::Error> {
        let is_data = |parameter: &Parameter| parameter.name.eq_ignore_ascii_case("Data");
        let mut parameter = Parameter::default();
        while let Some(tag) = reader.next_child()? {
            let part = match_name(&["name", "value"], tag.name());
            if part == "value" && is_data(&parameter) {
                let content = read_data(reader, attachments, payload)?;
                self.set_content(content);
                continue;
            }
            let value = reader.take(&tag)?.value().unwrap_or_default().into_owned();
            match part {
                "name" => parameter.name = value,
                "value" => parameter.value = value,
                _ => {}
            }
        }
        // A value that stood before its name could not be streamed.
        if is_data(&parameter) && !parameter.value.is_empty() {
            let mut decoder = Base64Decoder::new(payload);
            let decoded = decoder.write_all(std::mem::take(&mut parameter.value).as_bytes());
            let content = decoded.and_then(|()| decoder.finish()).map_err(|error| reader.error(error.into()))?;
            self.set_content(content_of(content));
        }
        Ok(parameter)
    }

    fn set_content(&mut self, content: Content) {
        self.content = match (std::mem::take(&mut self.content), content) {
            (Content::None, only) | (only, Content::None) => only,
            _ => Content::Broken("A message carries one Data parameter or its own transactions, not more.".into()),
        };
    }
}

/// Reads the value of `Data`: base64, or MTOM's reference to an attachment.
fn read_data(
    reader: &mut Reader<impl BufRead>,
    attachments: &mut impl Attachments,
    payload: &mut impl Write,
) -> Result<Content, xml::Error> {
    let mut decoder = Base64Decoder::new(&mut *payload);
    let Some(child) = reader.stream_text(&mut decoder)? else {
        return decoder.finish().map(content_of).map_err(|error| reader.error(error.into()));
    };
    reader.skip()?;
    reader.skip()?;
    let Some(href) = child.element().attribute("href").filter(|_| child.element().local_name() == "Include") else {
        return Ok(Content::Broken("Data holds elements. Send the file in base64.".into()));
    };
    match attachments.copy(&href, payload) {
        Some(copied) => copied.map(|_| Content::Data).map_err(|error| reader.error(error.into())),
        None => Ok(Content::Broken(format!("Data refers to the attachment {href}, which the request does not have."))),
    }
}

fn content_of(decoded: Result<u64, NotBase64>) -> Content {
    match decoded {
        Ok(0) => Content::None,
        Ok(_) => Content::Data,
        Err(problem) => Content::Broken(format!("Data cannot be decoded: {problem}.")),
    }
}

fn without_secrets<S: serde::Serializer>(parameters: &[Parameter], serializer: S) -> Result<S::Ok, S::Error> {
    let shown = parameters.iter().map(|each| (&each.name, if each.is_secret() { "(secret)" } else { &each.value }));
    serializer.collect_map(shown)
}
