//! The keys of records. A key joins its parts with `^`, and a key that begins with `#` is a hash of the record. Within
//! a part, a backslash escapes `^`, `#` and itself.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::fields::Fields;
use super::{Feed, KeyedBy};
use crate::formats::xml::{Element, Writer};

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

/// Hashes a list of texts. The result is stored, so this function must never change.
pub(super) fn hash(texts: &[&str]) -> u64 {
    let hash = blake3::hash(texts.join("\0").as_bytes());
    u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
}

/// Hashes a value for use while a load runs. The result must not be stored.
pub fn quick_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Cuts a record's XML down to what a deletion needs to find the record. `security` and `entity` are the resolved keys.
pub(super) fn body_with_only_key(
    feed: &Feed,
    key: &str,
    body: &str,
    security: Option<&str>,
    entity: Option<&str>,
) -> String {
    let keyed_by = feed.keyed_by_for(key);
    if keyed_by == KeyedBy::Content {
        return body.to_owned();
    }
    let (name, fields) = (Element::new(body).written_name(), Fields::of(body));
    let mut out = format!("<{name}>");
    for field in feed.key.iter().filter(|_| keyed_by != KeyedBy::Batch) {
        // Name the security and the entity by their keys, since the ids that the record used may have changed.
        let mut xml = Writer::new(&mut out, "");
        match field.name.as_str() {
            "security" => {
                let id = parts(security.unwrap_or_default());
                ["primaryAssetId", "primaryAssetType"].iter().zip(id).for_each(|(name, part)| xml.text(name, &part));
            }
            "entityId" => xml.optional("entityId", entity),
            _ => fields.key_value(field).iter().for_each(|value| write_at(&mut xml, &field.paths[0], value)),
        }
    }
    out.extend(["</", name, ">"]);
    out
}

fn write_at(xml: &mut Writer<'_>, path: &[String], value: &str) {
    match path {
        [name] => xml.text(name, value),
        [parent, rest @ ..] => xml.parent(parent, |xml| write_at(xml, rest, value)),
        [] => {}
    }
}
