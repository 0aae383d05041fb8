//! The SOAP headers that a reply must answer: WS-Addressing, and the Timestamp of WS-Security.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::formats::eagleml::{Reply, value};
use crate::formats::xml::{self, Element, Writer};

const ADDRESSING: &str = "http://www.w3.org/2005/08/addressing";
/// The namespace of the 2004 draft, which older clients use.
const ADDRESSING_2004: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
const SECURITY: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
const UTILITY: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd";
/// How far the sender's clock may differ from ours, and how long our own Timestamp is valid.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(5);

#[derive(Default)]
pub struct Headers {
    /// The namespace of WS-Addressing, if the request uses it.
    addressing: Option<&'static str>,
    pub action: Option<String>,
    message_id: Option<String>,
    has_timestamp: bool,
    expires: Option<String>,
}

impl Headers {
    /// Returns false if the header is not part of WS-Addressing, or asks for something that the gateway does not
    /// support.
    pub(super) fn read_addressing(&mut self, header: Element<'_>) -> bool {
        let namespace = [ADDRESSING, ADDRESSING_2004].into_iter().find(|&each| header.namespace() == Some(each));
        self.addressing = self.addressing.or(namespace);
        match header.local_name() {
            _ if namespace.is_none() => return false,
            "Action" => self.action = header.value().map(Into::into),
            "MessageID" => self.message_id = header.value().map(Into::into),
            // Replies are sent only on the request's own connection, so that a message cannot choose a host for us to
            // call.
            "ReplyTo" | "FaultTo" => {
                let address = child(header, "Address").and_then(|address| address.value());
                return address.is_none_or(|address| address.ends_with("/anonymous") || address.ends_with("/none"));
            }
            other => return matches!(other, "To" | "From" | "RelatesTo"),
        }
        true
    }

    pub(super) fn read_timestamp(&mut self, security: Element<'_>) {
        if let Some(timestamp) = child(security, "Timestamp") {
            self.has_timestamp = true;
            self.expires = child(timestamp, "Expires").and_then(|expires| expires.value()).map(Into::into);
        }
    }

    /// `began` is when the request began to arrive, because a large request may still be arriving when its Timestamp
    /// expires.
    pub fn check_expiry(&self, began: DateTime<Utc>) -> Result<(), String> {
        let Some(text) = &self.expires else { return Ok(()) };
        match value::moment(text, &Utc) {
            Some(expires) if expires >= began - CLOCK_TOLERANCE => Ok(()),
            Some(_) => Err(format!(
                "the WS-Security Timestamp expired at {text:.60}, and it is {}; check the sender's clock",
                value::timestamp(began)
            )),
            None => Err(format!("Expires in the WS-Security Timestamp is \"{text:.60}\", which is not a time")),
        }
    }

    /// Writes the headers of a reply. Its Action is the one that WS-Addressing derives from the WSDL for the output of
    /// `operation`.
    pub fn for_reply(&self, reply: &Reply, operation: &str) -> String {
        self.with_action(|_| {
            let operation = match (operation, reply) {
                ("RunTaskRequest" | "RunTaskRequestSync" | "TaskStatusRequest", _) => operation,
                (_, Reply::Acknowledgement(_)) => "RunTaskRequest",
                (_, Reply::Status(_)) => "RunTaskRequestSync",
            };
            format!("{}/EagleMLPortType/{operation}Response", xml::WSDL)
        })
    }

    pub fn for_fault(&self) -> String {
        self.with_action(|namespace| format!("{namespace}{}/fault", if namespace == ADDRESSING { "/soap" } else { "" }))
    }

    /// Nothing is marked mustUnderstand: a client that writes its headers by hand may have no reader for them.
    fn with_action(&self, action: impl FnOnce(&str) -> String) -> String {
        let mut out = String::new();
        if let Some(namespace) = self.addressing {
            let (mut xml, declaration) = (Writer::new(&mut out, "a:"), format!(" xmlns:a=\"{namespace}\""));
            xml.text_with("Action", &declaration, &action(namespace));
            self.message_id.iter().for_each(|id| xml.text_with("RelatesTo", &declaration, id));
            if namespace == ADDRESSING_2004 {
                xml.text_with("To", &declaration, &format!("{namespace}/role/anonymous"));
            }
        }
        if self.has_timestamp {
            let now = Utc::now();
            let [created, expires] =
                [now, now + CLOCK_TOLERANCE].map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true));
            out += &format!(
                "<o:Security xmlns:o=\"{SECURITY}\"><u:Timestamp xmlns:u=\"{UTILITY}\" u:Id=\"timestamp\">\
                 <u:Created>{created}</u:Created><u:Expires>{expires}</u:Expires></u:Timestamp></o:Security>"
            );
        }
        out
    }
}

pub(super) fn child<'a>(parent: Element<'a>, name: &str) -> Option<Element<'a>> {
    parent.children().find(|child| child.local_name() == name)
}
