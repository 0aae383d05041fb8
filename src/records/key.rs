//! A key joins its parts with `^`, and one that begins with `#` is a hash. A backslash protects those two in a part.

use super::{Feed, KeyedBy};
use crate::xml::{Element, Writer};

pub(super) fn push_part(part: &str, key: &mut String) {
    if !part.bytes().any(|byte| matches!(byte, b'^' | b'#' | b'\\')) {
        return key.push_str(part);
    }
    for character in part.chars() {
        if matches!(character, '^' | '#' | '\\') {
            key.push('\\');
        }
        key.push(character);
    }
}

pub(super) fn escaped(part: &str) -> String {
    let mut key = String::with_capacity(part.len());
    push_part(part, &mut key);
    key
}

pub(super) fn parts(key: &str) -> Vec<String> {
    let (mut parts, mut part, mut characters) = (Vec::new(), String::new(), key.chars());
    while let Some(character) = characters.next() {
        match character {
            '^' => parts.push(std::mem::take(&mut part)),
            '\\' => part.extend(characters.next()),
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}

/// A record cut down to what a deletion needs to find it.
pub(super) fn remains(feed: &Feed, keyed_by: KeyedBy, body: &str, security: Option<&str>) -> String {
    if keyed_by == KeyedBy::Content {
        return body.to_owned();
    }
    let object = Element::new(body);
    let mut out = format!("<{}>", object.written_name());
    for field in feed.key_fields().filter(|_| keyed_by == KeyedBy::Fields) {
        if field == "security" {
            // The id by which the record named its security may since have changed. The primary id cannot.
            let mut xml = Writer::new(&mut out, "");
            let id = parts(security.unwrap_or_default());
            ["primaryAssetId", "primaryAssetType"].iter().zip(id).for_each(|(name, part)| xml.text(name, &part));
        } else {
            out.extend(object.child(field).map(Element::as_str));
        }
    }
    out.extend(["</", object.written_name(), ">"]);
    out
}
