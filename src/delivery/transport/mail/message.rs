//! Puts a mail together.

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, MessageBuilder, MultiPart, SinglePart};

use super::MailSettings;
use crate::delivery::transport::{MessageIds, Notice};
use crate::formats::eagleml::value::token;

impl MailSettings {
    pub(super) fn with_file(&self, name: &str, content: Vec<u8>, ids: &MessageIds) -> anyhow::Result<Message> {
        let subject = fill_subject(&self.subject, name, ids.correlation_id.as_deref().unwrap_or_default());
        // Only base64 keeps the line ends of a text file as they are.
        let content = Body::new_with_encoding(content, ContentTransferEncoding::Base64);
        let content = content.map_err(|_| anyhow::anyhow!("the file cannot be encoded"))?;
        let kind = if name.ends_with(".xml") { "application/xml" } else { "application/octet-stream" };
        let attachment = Attachment::new(header_text(name)).body(content, ContentType::parse(kind)?);
        let text = SinglePart::plain(format!("The file {name} is attached.\n"));
        Ok(self.headers(&subject, ids).multipart(MultiPart::mixed().singlepart(text).singlepart(attachment))?)
    }

    pub(super) fn with_notice(&self, notice: &Notice) -> anyhow::Result<Message> {
        Ok(self.headers(&notice.subject, &notice.ids).singlepart(SinglePart::plain(notice.text.clone()))?)
    }

    fn headers(&self, subject: &str, ids: &MessageIds) -> MessageBuilder {
        // A mail that is sent again has the same id, so that the recipient can drop it.
        let id = format!("<{}@{}>", ids.message_id.clone().unwrap_or_else(token), self.from.email.domain());
        // This header keeps out-of-office replies away.
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        let builder = Message::builder().from(self.from.clone()).message_id(Some(id)).raw_header(automatic);
        self.to.iter().cloned().fold(builder.subject(header_text(subject)), MessageBuilder::to)
    }
}

pub(super) fn fill_subject(pattern: &str, name: &str, correlation_id: &str) -> String {
    // The pieces are filled apart, because a value may look like a placeholder too.
    let pieces = pattern.split("{name}").map(|piece| piece.replace("{correlationId}", correlation_id));
    pieces.collect::<Vec<_>>().join(name)
}

/// Keeps a text on one line of limited length. It also breaks up `=?`, which begins what a mail reader would decode.
fn header_text(text: &str) -> String {
    format!("{text:.400}").replace(char::is_control, " ").replace("=?", "= ?")
}
