//! An element as the JSON of an extract mirrors it, and the way back to canonical text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::formats::limits::Exceeded;
use crate::formats::xml::{self, Writer, escape_attribute, is_legal, is_name};

/// Stands for a name that XML cannot hold, so that a record with such a name can still be reported as failed.
const STAND_IN: &str = "unreadable";

pub enum Tree<'a> {
    Text(Cow<'a, str>),
    /// Attributes are named `@name`, and the element's own text `#text`. A repeated element has a member each time.
    Members(Vec<(Cow<'a, str>, Tree<'a>)>),
}

impl<'a> Tree<'a> {
    pub fn of_json(json: &'a str, max_depth: u64) -> Result<Self, String> {
        Self::parse(json, 0, max_depth)
    }

    /// Adds one member for the JSON value, or one for each item if it is an array.
    pub fn add_json(
        members: &mut Vec<(Cow<'a, str>, Self)>,
        name: &str,
        json: &'a str,
        (depth, max_depth): (u64, u64),
    ) -> Result<(), String> {
        let items: Vec<&RawValue> = match json.starts_with('[') {
            true => serde_json::from_str(json),
            false => serde_json::from_str(json).map(|item| vec![item]),
        }
        .map_err(|error| error.to_string())?;
        for item in items.into_iter().map(RawValue::get).filter(|item| *item != "null") {
            members.push((format!("{name:.1001}").into(), Self::parse(item, depth + 1, max_depth)?));
        }
        Ok(())
    }

    /// A number keeps its digits, because it is never converted.
    fn parse(json: &'a str, depth: u64, max_depth: u64) -> Result<Self, String> {
        match json.as_bytes().first() {
            _ if depth > max_depth => Err(Exceeded::XmlDepth(max_depth).to_string()),
            Some(b'[') => Err("an array stands where an object or a value belongs".into()),
            Some(b'"') => serde_json::from_str::<String>(json)
                .map(|text| Self::Text(text.into()))
                .map_err(|error| error.to_string()),
            Some(b'{') => {
                let entries = serde_json::Deserializer::from_str(json).deserialize_map(Entries);
                let mut members = Vec::new();
                for (name, value) in entries.map_err(|error| error.to_string())? {
                    Self::add_json(&mut members, &name, value.get(), (depth, max_depth))?;
                }
                Ok(Self::Members(members))
            }
            _ => Ok(Self::Text(json.into())),
        }
    }

    /// Writes canonical text. It is well-formed even if there is an error, which says what could not be written.
    pub fn write(&self, name: &str, out: &mut String) -> Result<(), String> {
        let (mut outcome, name) = if is_name(name) { (Ok(()), name) } else { (Err(bad_name(name)), STAND_IN) };
        let members = match self {
            Self::Text(text) => {
                Writer::new(out, "").text(name, text);
                return outcome.and_then(|()| check_text(name, text));
            }
            Self::Members(members) => members,
        };
        out.extend(["<", name]);
        outcome = outcome.and(write_attributes(members, out));
        out.push('>');
        for (member, tree) in members.iter().filter(|(member, _)| !member.starts_with('@')) {
            outcome = outcome.and(match tree {
                Self::Text(text) if member == "#text" => check_text(name, text).map(|()| xml::escape_text(text, out)),
                _ => tree.write(member, out),
            });
        }
        out.extend(["</", name, ">"]);
        outcome
    }
}

/// An extract leaves out the declarations of namespaces, so only the two standard prefixes can be restored.
fn write_attributes(members: &[(Cow<'_, str>, Tree<'_>)], out: &mut String) -> Result<(), String> {
    let (mut seen, mut has_xsi) = (HashSet::new(), false);
    for (name, tree) in members.iter().filter_map(|(name, tree)| Some((name.strip_prefix('@')?, tree))) {
        let local = name.strip_prefix("xsi:").or(name.strip_prefix("xml:")).unwrap_or(name);
        let text = match tree {
            _ if !is_name(local) || local == "xmlns" => return Err(bad_name(name)),
            Tree::Text(text) if seen.insert(name) => check_text(name, text).map(|()| text)?,
            _ => return Err(format!("The attribute {name:.100} must have one plain value.")),
        };
        if name.starts_with("xsi:") && !std::mem::replace(&mut has_xsi, true) {
            out.extend([" xmlns:xsi=\"", xml::XSI, "\""]);
        }
        out.extend([" ", name, "=\""]);
        escape_attribute(text, out);
        out.push('"');
    }
    Ok(())
}

fn check_text(name: &str, text: &str) -> Result<(), String> {
    if text.chars().all(is_legal) { Ok(()) } else { Err(format!("{name:.100} holds a control character.")) }
}

fn bad_name(name: &str) -> String {
    match name.contains(':') {
        true => format!("{name:.100} belongs to a namespace, which only EagleML can name. Send the record as EagleML."),
        false => format!("\"{name:.100}\" cannot be the name of an element."),
    }
}

/// Reads the entries of an object in their order, and keeps those with equal keys.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
