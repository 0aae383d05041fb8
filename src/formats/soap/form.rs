//! Writes envelopes.

use std::io::{self, Read, Write};

use super::Version;
use crate::formats::eagleml::{Reply, outgoing, value};
use crate::formats::xml::{self, Writer};

/// How a message is packaged. A reply is packaged like its request.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// `None` for a bare EagleML document.
    pub version: Option<Version>,
    pub mtom: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultCode {
    Sender,
    Receiver,
    MustUnderstand,
}

impl Form {
    /// Returns the content type and the body.
    pub fn reply(self, reply: &Reply) -> (String, String) {
        self.reply_with("", reply)
    }

    /// `headers` is the content of the SOAP Header, if there is to be one.
    pub fn reply_with(self, headers: &str, reply: &Reply) -> (String, String) {
        let Some(version) = self.version else { return ("text/xml; charset=utf-8".into(), reply.to_document()) };
        let wrapper = match reply {
            Reply::Acknowledgement(_) => "w:taskAcknowledgement",
            Reply::Status(_) => "w:taskStatusResponse",
        };
        self.envelope(version, headers, |out| {
            out.extend(["<", wrapper, " xmlns:w=\"", xml::WSDL, "\">"]);
            reply.write("m:", out);
            out.extend(["</", wrapper, ">"]);
        })
    }

    /// Writes a call to another gateway, and returns its content type. With MTOM, `file` is sent as an attachment.
    pub fn call(
        self,
        operation: &str,
        message: &str,
        file: Option<impl Read>,
        out: &mut impl Write,
    ) -> io::Result<String> {
        let (content_type, text) = self.envelope(self.version.unwrap_or(Version::Soap11), "", |out| {
            out.extend(["<w:", operation, " xmlns:w=\"", xml::WSDL, "\">", message, "</w:", operation, ">"]);
        });
        match file {
            Some(mut file) if self.mtom => {
                let [before, after] = outgoing::around_data(&text);
                let (after, delimiter) = (after.trim_end_matches("--\r\n"), text.lines().next().unwrap_or_default());
                let reference =
                    r#"<x:Include xmlns:x="http://www.w3.org/2004/08/xop/include" href="cid:data@eaglegate"/>"#;
                write!(out, "{before}{reference}{after}\r\nContent-ID: <data@eaglegate>\r\n\r\n")?;
                io::copy(&mut file, out)?;
                write!(out, "\r\n{delimiter}--\r\n")?;
            }
            file => outgoing::write(&text, file, out)?,
        }
        Ok(content_type)
    }

    /// Writes a SOAP fault. EagleML has no fault of its own, so a request without an envelope gets a SOAP 1.1 fault.
    pub fn fault(self, headers: &str, code: FaultCode, description: &str) -> (String, String) {
        let version = self.version.unwrap_or(Version::Soap11);
        let name = match (code, version) {
            (FaultCode::Sender, Version::Soap11) => "soapenv:Client",
            (FaultCode::Sender, Version::Soap12) => "soapenv:Sender",
            (FaultCode::Receiver, Version::Soap11) => "soapenv:Server",
            (FaultCode::Receiver, Version::Soap12) => "soapenv:Receiver",
            (FaultCode::MustUnderstand, _) => "soapenv:MustUnderstand",
        };
        self.envelope(version, headers, |out| {
            out.push_str("<soapenv:Fault>");
            if version == Version::Soap11 {
                let mut xml = Writer::new(out, "");
                xml.text("faultcode", name);
                xml.text("faultstring", description);
            } else {
                let mut xml = Writer::new(out, "soapenv:");
                xml.parent("Code", |xml| xml.text("Value", name));
                xml.parent("Reason", |xml| xml.text_with("Text", " xml:lang=\"en\"", description));
            }
            out.push_str("</soapenv:Fault>");
        })
    }

    fn envelope(self, version: Version, headers: &str, body: impl FnOnce(&mut String)) -> (String, String) {
        let mut out = String::with_capacity(2_048);
        out.extend([xml::DECLARATION, "<soapenv:Envelope xmlns:soapenv=\"", version.namespace(), "\">"]);
        if !headers.is_empty() {
            out.extend(["<soapenv:Header>", headers, "</soapenv:Header>"]);
        }
        out.push_str("<soapenv:Body>");
        body(&mut out);
        out.push_str("</soapenv:Body></soapenv:Envelope>\n");
        let media_type = version.media_type();
        if !self.mtom {
            return (format!("{media_type}; charset=utf-8"), out);
        }
        let boundary = value::token();
        (
            format!(
                "multipart/related; type=\"application/xop+xml\"; boundary=\"{boundary}\"; \
                 start=\"<message@eaglegate>\"; start-info=\"{media_type}\""
            ),
            format!(
                "--{boundary}\r\nContent-Type: application/xop+xml; charset=utf-8; type=\"{media_type}\"\r\n\
                 Content-Transfer-Encoding: binary\r\nContent-ID: <message@eaglegate>\r\n\r\n{out}\r\n--{boundary}--\r\n"
            ),
        )
    }
}
