//! Reads a request, with or without a SOAP envelope.

use std::io::{BufRead, Write};
use std::ops::Range;

use super::Version;
use super::headers::{Headers, child};
use crate::formats::eagleml::{Attachments, Message, value};
use crate::formats::xml::{self, Element, Reader, Tag};

const WRAPPERS: [&str; 5] =
    ["runTaskRequest", "runTaskRequestSync", "taskStatusRequest", "taskAcknowledgement", "taskStatusResponse"];

/// A message, with or without an envelope.
pub struct Request {
    pub message: Message,
    /// Whether the request called the operation `runTaskRequestSync`.
    pub synchronous_operation: bool,
}

/// What has been read of the envelope so far. If the reading fails, the fault can still use the request's SOAP version
/// and headers.
#[derive(Default)]
pub struct Envelope {
    /// Whether the root element was reached.
    pub has_root: bool,
    /// `None` for a bare EagleML document.
    pub version: Option<Version>,
    pub password: Option<Password>,
    pub headers: Headers,
    pub misunderstood_header: bool,
    secrets: Vec<Range<u64>>,
}

/// A WS-Security UsernameToken with a text password.
pub struct Password {
    pub user: String,
    pub password: String,
}

impl Request {
    /// Reads a whole document. `Data` or the transactions are written to `payload`.
    pub fn read(
        reader: &mut Reader<impl BufRead>,
        envelope: &mut Envelope,
        attachments: &mut impl Attachments,
        payload: &mut impl Write,
    ) -> Result<Self, xml::Error> {
        let mut tag = envelope.open(reader)?;
        let operation = tag.name().to_owned();
        if WRAPPERS.contains(&operation.as_str()) {
            tag = reader.next_child()?.ok_or_else(|| reader.unexpected(format!("<{operation}> holds no EagleML")))?;
        }
        let mut message = Message::read(reader, &tag, attachments, payload)?;
        if operation == "taskStatusRequest" {
            message.declared_type = Some("TaskStatusRequest".into());
        }
        // Refuse a second message, which would otherwise be silently ignored.
        for _ in 0..usize::from(operation != "EagleML") + usize::from(envelope.version.is_some()) {
            if reader.next_child()?.is_some() {
                return Err(reader.unexpected("a request holds one EagleML message and nothing after it"));
            }
        }
        reader.finish()?;
        message.secrets.splice(0..0, envelope.secrets.drain(..));
        Ok(Self { message, synchronous_operation: operation == "runTaskRequestSync" })
    }
}

impl Envelope {
    /// Reads up to the first element of the body, or to the root of a bare document.
    pub fn open(&mut self, reader: &mut Reader<impl BufRead>) -> Result<Tag, xml::Error> {
        let root = reader.root()?;
        self.has_root = true;
        if root.element().local_name() != "Envelope" {
            return Ok(root);
        }
        let namespace = root.element().namespace();
        self.version = [Version::Soap11, Version::Soap12].into_iter().find(|each| Some(each.namespace()) == namespace);
        if self.version.is_none() {
            self.version = Some(Version::Soap11);
            return Err(reader.unexpected("the Envelope is in neither the SOAP 1.1 nor the SOAP 1.2 namespace"));
        }
        while let Some(tag) = reader.next_child()? {
            match tag.element().local_name() {
                "Header" => self.read_headers(reader)?,
                "Body" => return reader.next_child()?.ok_or_else(|| reader.unexpected("the SOAP Body is empty")),
                _ => reader.skip()?,
            }
        }
        Err(reader.unexpected("the SOAP Envelope has no Body"))
    }

    fn read_headers(&mut self, reader: &mut Reader<impl BufRead>) -> Result<(), xml::Error> {
        let mut misunderstood = None;
        while let Some(tag) = reader.next_child()? {
            let header = reader.take(&tag)?;
            if header.local_name() == "Security" {
                self.password = self.password.take().or_else(|| username_token(header));
                self.headers.read_timestamp(header);
                self.secrets.push(tag.offset..reader.offset());
            } else if !self.headers.read_addressing(header) && must_understand(header) {
                misunderstood = Some(header.local_name().to_owned());
            }
        }
        let Some(name) = misunderstood else { return Ok(()) };
        self.misunderstood_header = true;
        Err(reader.unexpected(format!("the SOAP header {name:.200} is marked mustUnderstand, and is not supported")))
    }
}

fn must_understand(header: Element<'_>) -> bool {
    let role = header.attribute("actor").or_else(|| header.attribute("role"));
    let is_for_us = role.is_none_or(|role| role.ends_with("/next") || role.ends_with("/ultimateReceiver"));
    is_for_us && header.attribute("mustUnderstand").and_then(|text| value::flag(&text)) == Some(true)
}

fn username_token(security: Element<'_>) -> Option<Password> {
    let token = child(security, "UsernameToken")?;
    let (user, password) = (child(token, "Username")?, child(token, "Password")?);
    // A digest cannot be checked against a hashed password.
    let is_text = password.attribute("Type").is_none_or(|kind| kind.ends_with("PasswordText"));
    is_text.then_some(Password { user: user.value()?.into_owned(), password: password.text().into_owned() })
}
