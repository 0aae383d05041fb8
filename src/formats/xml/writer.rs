//! Writes XML elements, and escapes their text.

use std::fmt::Display;

use super::is_legal;

/// Appends elements of one prefix to a document. Whatever text it is given, the result is well-formed.
pub struct Writer<'a> {
    out: &'a mut String,
    prefix: &'static str,
}

impl<'a> Writer<'a> {
    /// `prefix` is empty or ends in a colon.
    pub fn new(out: &'a mut String, prefix: &'static str) -> Self {
        Self { out, prefix }
    }

    pub fn parent(&mut self, name: &str, children: impl FnOnce(&mut Self)) {
        self.element(name, "", children);
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.text_with(name, "", text);
    }

    /// `attributes` is markup, beginning with a space.
    pub fn text_with(&mut self, name: &str, attributes: &str, text: &str) {
        self.element(name, attributes, |writer| match text.chars().all(is_legal) {
            true => escape_text(text, writer.out),
            false => escape_text(&text.replace(|character| !is_legal(character), "\u{fffd}"), writer.out),
        });
    }

    pub fn optional(&mut self, name: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.text(name, text);
        }
    }

    pub fn value(&mut self, name: &str, value: impl Display) {
        self.text(name, &value.to_string());
    }

    fn element(&mut self, name: &str, attributes: &str, content: impl FnOnce(&mut Self)) {
        self.out.extend(["<", self.prefix, name, attributes, ">"]);
        content(self);
        self.out.extend(["</", self.prefix, name, ">"]);
    }
}

#[inline]
pub fn escape_text(text: &str, out: &mut String) {
    escape(text, out, |byte| matches!(byte, b'<' | b'>' | b'&' | b'\r'));
}

pub fn escape_attribute(text: &str, out: &mut String) {
    escape(text, out, |byte| matches!(byte, b'<' | b'>' | b'&' | b'\r' | b'"' | b'\n' | b'\t'));
}

/// Also escapes the white space that a parser would normalise. quick-xml's escaping is not used, because it writes `'`
/// in an attribute as `&apos;`, and stored records must keep the same canonical text.
#[inline]
fn escape(mut text: &str, out: &mut String, is_special: impl Fn(u8) -> bool) {
    while let Some(index) = text.bytes().position(&is_special) {
        out.push_str(&text[..index]);
        out.push_str(match text.as_bytes()[index] {
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'&' => "&amp;",
            b'"' => "&quot;",
            b'\r' => "&#13;",
            b'\n' => "&#10;",
            _ => "&#9;",
        });
        text = &text[index + 1..];
    }
    out.push_str(text);
}
