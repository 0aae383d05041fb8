//! Writes records in the formats that extracts and the data service offer.

mod csv;
mod eagleml;
mod json;

use std::borrow::Cow;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

pub use self::csv::as_text;
pub(super) use self::csv::{HEADER_COLUMNS, is_json_cell, without_guard};

use crate::formats::eagleml::Reason;
use crate::formats::xml::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    EagleML,
    Csv,
    Json,
}

/// One record, with all that an export says about it.
#[derive(Default)]
pub struct Exported<'a> {
    /// Such as `reference` or `warehouse`.
    pub transaction_kind: &'a str,
    pub is_deletion: bool,
    /// Objects that follow one another with the same key and a `transaction_id` share their transaction.
    pub key: &'a str,
    pub batch_key: Option<&'a str>,
    pub transaction_id: Option<String>,
    pub security_alias: Option<i64>,
    /// This field and the next two are written as the object's [hints](crate::formats::eagleml::data::Hints).
    pub security_key: Option<&'a str>,
    pub entity_key: Option<&'a str>,
    pub is_unchecked: bool,
    /// The object as canonical text. For a deletion, it holds only the key.
    pub body: Cow<'a, str>,
    /// The elements that the feed says are lists.
    pub lists: &'a [String],
}

/// Writes one file.
pub trait Exporter {
    fn record(&mut self, record: &Exported<'_>, out: &mut dyn Write) -> io::Result<()>;

    /// `reasons` are for a result that has no TSR to carry them.
    fn finish(self: Box<Self>, reasons: &[Reason], out: &mut dyn Write) -> io::Result<()>;
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::EagleML => "xml",
            Self::Csv => "csv",
            Self::Json => "json",
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::EagleML => "text/xml; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Json => "application/json",
        }
    }

    /// Begins a file of transactions of this kind.
    pub fn begin(self, kind: &str, out: &mut dyn Write) -> io::Result<Box<dyn Exporter>> {
        Ok(match self {
            Self::EagleML => Box::new(eagleml::EagleML::begin(kind, out)?),
            Self::Csv => Box::new(csv::Csv::begin()),
            Self::Json => Box::new(json::Json::begin(kind, out)?),
        })
    }
}

impl Exported<'_> {
    fn object(&self) -> Element<'_> {
        Element::new(&self.body)
    }

    fn action(&self) -> &'static str {
        if self.is_deletion { "DELETE" } else { "ADD" }
    }
}

/// Turns `genericSMF` into `GenericSMF`.
fn capitalised(name: &str) -> String {
    let mut name = name.to_owned();
    name.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    name
}
