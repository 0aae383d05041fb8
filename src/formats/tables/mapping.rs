//! A mapping says which field each column of a table fills. `workflows/mappings/` reads it from its file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use encoding_rs::Encoding;
use regex::Regex;
use wildmatch::WildMatch;

use super::{Guard, Trailer};

#[derive(Default)]
pub struct Mappings {
    pub all: Vec<Mapping>,
    /// The types of object that have a feed.
    pub objects: Vec<Arc<ObjectType>>,
}

#[derive(Default)]
pub struct Mapping {
    pub name: String,
    pub files: Vec<WildMatch>,
    /// The type of a row that `object_column` says nothing about.
    pub object: Option<Arc<ObjectType>>,
    pub object_column: Option<String>,
    /// The type for each value of `object_column`, in capitals. `*` stands for any other value.
    pub objects: HashMap<String, Arc<ObjectType>>,
    pub fields: Vec<Field>,
    /// A column that fills no field is stored under its own name.
    pub keeps_other_columns: bool,
    pub is_batch: bool,
    pub name_pattern: Option<FileNamePattern>,
    pub sheet: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub has_decimal_comma: Option<bool>,
    pub date_format: Option<String>,
    pub trailer: Option<Trailer>,
    pub guard: Guard,
}

/// One element that a mapping fills.
#[derive(Clone, Debug, Default)]
pub struct Field {
    /// The names from the object down to the element.
    pub path: Vec<String>,
    /// Fields share their parent only if this is equal. It tells the items of a list apart.
    pub item: String,
    pub origin: Origin,
    /// If this is `None`, the feed or the name of the element decides.
    pub kind: Option<Kind>,
    /// What each code in the file stands for. If there are any, another value fails its row.
    pub codes: HashMap<String, String>,
    pub is_optional: bool,
    /// The field is filled only in objects of this type.
    pub only_for: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    Column(String),
    Constant(String),
    /// The field's place in the mapping's [`FileNamePattern`].
    #[default]
    FileName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// `length` is that of every id of its type, or 0 if they differ.
    Id {
        length: usize,
    },
    Number,
    Date,
}

/// What a feed says about its objects, as far as reading a table depends on it.
#[derive(Debug, Default)]
pub struct ObjectType {
    pub name: String,
    pub transaction_kind: String,
    pub has_transaction_id: bool,
    /// The fields that make up a `batchKey`. It is empty if the feed has no batches.
    pub batch_fields: Vec<String>,
    pub numbers: Vec<String>,
    pub dates: Vec<String>,
    /// All names of fields that the feed knows.
    pub fields: Vec<String>,
}

/// A pattern such as `positions_{entityId}_{effectiveDate}.*`.
pub struct FileNamePattern {
    pub text: String,
    /// What stands in each pair of braces.
    pub fields: Vec<String>,
    regex: Regex,
}

impl Mappings {
    pub fn named(&self, name: &str) -> Option<&Mapping> {
        self.all.iter().find(|mapping| mapping.name.eq_ignore_ascii_case(name))
    }

    /// Returns the mapping with this name, or else the one whose `files` has the name of the file.
    pub fn choose(&self, name: Option<&str>, path: &str) -> Result<Option<&Mapping>, String> {
        if let Some(name) = name {
            return self.named(name).map(Some).ok_or_else(|| format!("there is no mapping {name:.200}"));
        }
        let mut matching = self.all.iter().filter(|each| each.files.iter().any(|files| files.matches(base_name(path))));
        match (matching.next(), matching.next()) {
            (Some(one), Some(other)) => Err(format!(
                "the mappings {} and {} are both for a file of this name; narrow the key files in one of them",
                one.name, other.name
            )),
            (only, _) => Ok(only),
        }
    }

    /// Describes all that decides which types of object a file gives.
    pub fn routes(&self) -> String {
        let route = |mapping: &Mapping| {
            let files: Vec<String> = mapping.files.iter().map(WildMatch::pattern).collect();
            let objects: BTreeSet<&String> = mapping.objects().map(|object| &object.name).collect();
            format!("{} {files:?} {objects:?}\n", mapping.name)
        };
        self.all.iter().map(route).collect()
    }

    /// Finds a type by its name in any letter case.
    pub fn object(&self, name: &str) -> Option<&Arc<ObjectType>> {
        self.objects.iter().find(|object| object.name.eq_ignore_ascii_case(name))
    }
}

impl Mapping {
    /// Every type of object that the mapping can give. A type may come more than once.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<ObjectType>> {
        self.object.iter().chain(self.objects.values())
    }

    pub(super) fn columns(&self, only_required: bool) -> Vec<&str> {
        let mapped = self.fields.iter().filter_map(|field| match &field.origin {
            Origin::Column(name) if !(only_required && field.is_optional) => Some(name.as_str()),
            _ => None,
        });
        let for_object = self.object_column.as_deref().filter(|_| !only_required || self.object.is_none());
        let summed = self.trailer.as_ref().and_then(|trailer| trailer.total_of.as_deref());
        let mut columns: Vec<&str> = mapped.chain(for_object).chain(summed).collect();
        columns.dedup();
        columns
    }
}

impl ObjectType {
    /// The kind of a field directly inside the object, or else of one that is nested.
    pub(super) fn kind_of(&self, name: &str, is_nested: bool) -> Kind {
        let is_in = |names: &[String]| !is_nested && names.iter().any(|each| each == name);
        match name {
            _ if is_in(&self.numbers) => Kind::Number,
            _ if is_in(&self.dates) || name.ends_with("Date") => Kind::Date,
            "cusip" => Kind::Id { length: 9 },
            "sedol" => Kind::Id { length: 7 },
            "isin" | "ticker" | "cedel" | "reuters" => Kind::Id { length: 0 },
            _ if name.trim_end_matches(|each: char| each.is_ascii_digit()).ends_with("Id") => Kind::Id { length: 0 },
            _ => Kind::Text,
        }
    }
}

impl FileNamePattern {
    /// A field ends before the character that follows it in the pattern. Before a `*`, it is letters, digits and `-`.
    pub fn new(text: &str) -> Result<Self, String> {
        let literal = |text: &str| regex::escape(text).replace(r"\*", ".*").replace(r"\?", ".");
        let (mut parts, mut fields) = (text.split('{'), Vec::new());
        let mut regex = format!("(?i)^{}", literal(parts.next().unwrap_or_default()));
        for part in parts {
            let (field, rest) = part.split_once('}').ok_or("a { is not closed")?;
            regex += &match rest.chars().next().filter(|next| !matches!(next, '*' | '?')) {
                Some(next) => format!(r"([^\x{{{:x}}}]+){}", u32::from(next), literal(rest)),
                None => format!(r"([\pL\d-]+){}", literal(rest)),
            };
            fields.push(field.trim().to_owned());
        }
        Ok(Self { text: text.into(), fields, regex: Regex::new(&(regex + "$")).map_err(|error| error.to_string())? })
    }

    pub(super) fn value<'a>(&self, field: &str, path: &'a str) -> Result<&'a str, String> {
        let group = self.fields.iter().position(|each| each == field).map(|index| index + 1);
        let found = self.regex.captures(base_name(path)).zip(group).and_then(|(found, group)| found.get(group));
        Ok(found.ok_or_else(|| format!("its name does not fit the mapping's file_name, {}", self.text))?.as_str())
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
