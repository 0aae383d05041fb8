//! Reads the JSON that [extracts](super::export) write, one transaction at a time.

mod tree;

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde_json::value::RawValue;

pub(super) use tree::Tree;

use super::data_file::Error;
use super::eagleml::data::{self, Hints, Instructions, Object, Visitor};
use super::limits::{Limits, RecordBudget};
use super::xml::Element;

const SHAPE: &str =
    r#"JSON as an extract has it, such as {"referenceTransactionMessage":{"referenceTransaction":[…]}}"#;

pub(super) fn read(content: &mut dyn BufRead, limits: &Limits, visitor: &mut impl Visitor) -> Result<(), Error> {
    let used = Cell::new(0);
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(content);
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(RecordBudget::new(text, &used, limits)));
    let mut reader = JsonReader { visitor, limits, used: &used, kind: None, previous: None, failure: None };
    let read = parser.deserialize_map(&mut reader).and_then(|()| parser.end());
    match (reader.failure, read) {
        (Some(error), _) => Err(error.into()),
        (_, Err(error)) if error.is_io() => Err(io::Error::from(error).into()),
        (_, Err(error)) => Err(format!("the JSON cannot be read: {error}").into()),
        (_, Ok(())) => Ok(()),
    }
}

struct JsonReader<'a, V> {
    visitor: &'a mut V,
    limits: &'a Limits,
    used: &'a Cell<u64>,
    /// The kind of the transactions, once the reader is inside their message.
    kind: Option<String>,
    /// The id and the type of the last object. An extract repeats them for each further object of a transaction.
    previous: Option<(String, String)>,
    /// The visitor's error, which the parser's own error type cannot carry.
    failure: Option<io::Error>,
}

impl<V: Visitor> JsonReader<'_, V> {
    fn transaction(&mut self, json: &str) -> Result<(), String> {
        let Tree::Members(members) = Tree::of_json(json, self.limits.xml_depth)? else {
            return Err("a transaction must be an object".into());
        };
        let (mut instructions, mut bodies) = (Instructions::default(), Vec::new());
        for (name, tree) in &members {
            let mut body = String::new();
            let problem = tree.write(name, &mut body).err();
            if instructions.read_element(Element::new(&body), &mut Hints::default()) {
                problem.map_or(Ok(()), Err)?;
            } else if matches!(tree, Tree::Text(text) if !text.is_empty()) {
                self.visitor.passed_over(Element::new(&body));
            } else {
                bodies.push((name, body, problem));
            }
        }
        for (index, (name, body, problem)) in bodies.into_iter().enumerate() {
            let id = instructions.transaction_id.clone().map(|id| (id, format!("{name} {:?}", instructions.action)));
            let continues = index > 0 || id.is_some() && id == self.previous;
            self.previous = id;
            let kind = self.kind.as_deref().unwrap_or_default();
            let object = Object { is_first: !continues, problem, ..Object::new(kind, &instructions, body) };
            self.visitor.object(object).map_err(|error| self.failure.insert(error).to_string())?;
        }
        Ok(())
    }
}

impl<'de, V: Visitor> de::Visitor<'de> for &mut JsonReader<'_, V> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SHAPE)
    }

    /// Reads the document, or the message in it.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let is_message = self.kind.is_some();
        while let Some(key) = map.next_key::<String>()? {
            let name = if is_message { Some(key.as_str()) } else { key.strip_suffix("Message") };
            match name
                .and_then(data::transaction_kind)
                .filter(|kind| kind.chars().all(|each| each.is_ascii_alphabetic()))
            {
                Some(kind) => {
                    self.kind = Some(kind.to_owned());
                    map.next_value_seed(Inside { reader: &mut *self, is_message })?;
                }
                None if is_message && key == "reason" => _ = map.next_value::<IgnoredAny>()?,
                None => return Err(de::Error::custom(format!("\"{key:.100}\" is unknown; send {SHAPE}"))),
            }
            self.kind.take_if(|_| !is_message);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut transactions: A) -> Result<(), A::Error> {
        while let Some(json) = transactions.next_element::<Box<RawValue>>()? {
            self.transaction(json.get()).map_err(de::Error::custom)?;
            self.used.set(0);
        }
        Ok(())
    }
}

/// What the document holds is a message, and what a message holds is a list of transactions.
struct Inside<R> {
    reader: R,
    is_message: bool,
}

impl<'de, R: de::Visitor<'de, Value = ()>> DeserializeSeed<'de> for Inside<R> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.is_message { parser.deserialize_seq(self.reader) } else { parser.deserialize_map(self.reader) }
    }
}
