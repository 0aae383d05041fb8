//! JSON that mirrors the XML. Every value is a string, so that `007` and `100.10` stay as they were sent.

use std::collections::HashMap;
use std::io::{self, Write};

use quick_xml::escape::unescape;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Exported, Exporter};
use crate::formats::eagleml::{Reason, data};
use crate::formats::xml::Element;

pub(super) struct Json {
    separator: &'static str,
    text: Vec<u8>,
}

impl Json {
    pub fn begin(kind: &str, out: &mut dyn Write) -> io::Result<Self> {
        // An XML name needs no escaping in JSON.
        write!(out, r#"{{"{kind}TransactionMessage":{{"{kind}Transaction":["#)?;
        Ok(Self { separator: "\n", text: Vec::new() })
    }
}

impl Exporter for Json {
    fn record(&mut self, record: &Exported<'_>, out: &mut dyn Write) -> io::Result<()> {
        self.text.clear();
        self.text.extend_from_slice(std::mem::replace(&mut self.separator, ",\n").as_bytes());
        serde_json::to_writer(&mut self.text, record)?;
        out.write_all(&self.text)
    }

    fn finish(self: Box<Self>, reasons: &[Reason], out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"]")?;
        if !reasons.is_empty() {
            write!(out, r#","reason":{}"#, serde_json::to_string(reasons)?)?;
        }
        out.write_all(b"}}\n")
    }
}

/// The header holds only what the object itself does not show. An empty header is left out.
impl Serialize for Exported<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Default, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Header<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            action: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            batch_key: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            identifier: Option<HashMap<&'a str, &'a str>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            security_alias: Option<String>,
        }
        let header = Header {
            action: self.is_deletion.then(|| self.action()),
            batch_key: self.batch_key,
            identifier: self.transaction_id.as_deref().map(|id| [("transactionId", id)].into()),
            security_alias: self.security_alias.map(|alias| alias.to_string()),
        };
        let mut map = serializer.serialize_map(None)?;
        if header != Header::default() {
            map.serialize_entry("header", &header)?;
        }
        map.serialize_entry(self.object().written_name(), &Members(self.object(), self.lists))?;
        map.end()
    }
}

/// All children with one name. They are written as an array if there are several, or if they are the items of a list.
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub first: Element<'a>,
    pub more: Vec<Element<'a>>,
    pub is_array: bool,
    lists: &'a [String],
}

/// Groups the children by name, in the order of their first occurrence.
pub(super) fn fields<'a>(parent: Element<'a>, lists: &'a [String]) -> Vec<Field<'a>> {
    /// Up to this many fields, searching beats hashing.
    const FEW: usize = 48;
    let (mut fields, mut places) = (Vec::<Field<'a>>::new(), HashMap::new());
    let is_array = data::is_list(parent, lists);
    for child in parent.children() {
        let (name, next) = (child.written_name(), fields.len());
        let among_few = fields.iter().take(FEW).position(|field| field.name == name);
        match fields
            .get_mut(among_few.unwrap_or_else(|| if next < FEW { next } else { *places.entry(name).or_insert(next) }))
        {
            Some(field) => {
                field.more.push(child);
                field.is_array = true;
            }
            None => fields.push(Field { name, first: child, more: Vec::new(), is_array, lists }),
        }
    }
    fields
}

/// Returns the attributes, each named `@name`, without namespace declarations.
pub(super) fn attributes(element: Element<'_>) -> impl Iterator<Item = (String, String)> {
    let attributes = element.attributes().filter(|(name, _)| *name != "xmlns" && !name.starts_with("xmlns:"));
    attributes.map(|(name, value)| (format!("@{name}"), unescape(&value).unwrap_or_default().into_owned()))
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut values = [&self.first].into_iter().chain(&self.more).map(|element| Value(*element, self.lists));
        if self.is_array { serializer.collect_seq(values) } else { values.next().serialize(serializer) }
    }
}

struct Value<'a>(Element<'a>, &'a [String]);

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.has_children() || attributes(self.0).next().is_some() {
            return Members(self.0, self.1).serialize(serializer);
        }
        serializer.serialize_str(&self.0.text())
    }
}

struct Members<'a>(Element<'a>, &'a [String]);

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        attributes(self.0).try_for_each(|(name, value)| map.serialize_entry(&name, &value))?;
        fields(self.0, self.1).iter().try_for_each(|field| map.serialize_entry(field.name, field))?;
        if let Some(text) = self.0.own_text() {
            map.serialize_entry("#text", &text)?;
        }
        map.end()
    }
}
