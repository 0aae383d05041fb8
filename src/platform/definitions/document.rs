//! Reads a TOML file so that each value knows its line, and each key keeps its letter case and its place.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Problems, Table, check_key, interpret, toml_files};

/// A value of a definition file, with its place.
pub struct Node {
    place: Place,
    /// Numbers, dates and times are text here, as they were written.
    pub value: Value,
    /// The entries of a table, in the order of the file.
    pub entries: Vec<(String, Node)>,
}

#[derive(Clone)]
pub struct Place {
    file: Arc<Path>,
    line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}", self.file.display(), self.line)
    }
}

/// Reads the TOML files in `folder`, and returns each with its name, in the order of the names.
pub fn read_folder(folder: &Path, problems: &mut Problems) -> Vec<(String, Node)> {
    let mut documents: Vec<(String, Node)> = Vec::new();
    let mut paths = toml_files(folder).map_err(|error| problems.add(folder.display(), error)).unwrap_or_default();
    paths.sort();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match Node::read(&path) {
            _ if documents.iter().any(|(other, _)| other.eq_ignore_ascii_case(&name)) => {
                problems.add(path.display(), "another file has this name in another letter case")
            }
            Ok(document) => documents.push((name, document)),
            Err(problem) => problems.add(path.display(), problem),
        }
    }
    documents
}

/// A file's text, with the offset at which each line begins.
struct Source {
    file: Arc<Path>,
    line_starts: Vec<usize>,
}

impl Source {
    fn place(&self, offset: usize) -> Place {
        Place { file: self.file.clone(), line: self.line_starts.partition_point(|start| *start <= offset) }
    }

    fn node(&self, offset: usize, value: DeValue<'_>) -> Result<Node, String> {
        let (place, mut entries) = (self.place(offset), Vec::<(String, Node)>::new());
        // Only keys and values are checked, because bytes that are not UTF-8 do no harm in a comment.
        let text = |text: &str| match text.contains(char::REPLACEMENT_CHARACTER) {
            true => Err(format!("line {}: it is not UTF-8; save the file as UTF-8", place.line)),
            false => Ok(text.to_owned()),
        };
        let value = match value {
            DeValue::String(string) => text(&string)?.into(),
            DeValue::Integer(number) => number.to_string().into(),
            DeValue::Float(number) => number.to_string().into(),
            DeValue::Boolean(flag) => flag.into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Array(items) => {
                let value = |item: Spanned<DeValue<'_>>| Ok(self.node(item.span().start, item.into_inner())?.value);
                Value::Array(items.into_iter().map(value).collect::<Result<_, String>>()?)
            }
            DeValue::Table(table) => {
                let mut pairs: Vec<_> = table.into_iter().collect();
                pairs.sort_by_key(|(key, _)| key.span().start);
                let mut seen = std::collections::HashSet::new();
                for (key, value) in pairs {
                    let (name, node) = (text(key.get_ref().trim())?, self.node(key.span().start, value.into_inner())?);
                    if !seen.insert(name.to_ascii_lowercase()) {
                        return Err(format!("line {}: the key \"{name:.100}\" is given twice", node.place.line));
                    }
                    entries.push((name, node));
                }
                Value::Object(entries.iter().map(|(key, node)| (key.clone(), node.value.clone())).collect())
            }
        };
        Ok(Node { place, value, entries })
    }
}

impl Node {
    fn read(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        let source = Source { file: path.into(), line_starts };
        // The parser's own message quotes the line, which may hold a password.
        let table = DeTable::parse(&text).map_err(|error| {
            format!("line {}: {}", source.place(error.span().unwrap_or_default().start).line, error.message())
        })?;
        source.node(0, DeValue::Table(table.into_inner()))
    }

    pub fn place(&self) -> Place {
        self.place.clone()
    }

    /// Finds an entry of this table, in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, node)| node)
    }

    /// The place of an entry, or that of this table if it has no such entry.
    pub fn place_of(&self, key: &str) -> Place {
        self.get(key).unwrap_or(self).place()
    }

    /// The entries of the table under `key`. It is a problem if something else stands there.
    pub fn table(&self, key: &str, problems: &mut Problems) -> &[(String, Self)] {
        let Some(node) = self.get(key) else { return &[] };
        if !node.value.is_object() {
            problems.add(node.place(), format!("{key} must be a table"));
        }
        &node.entries
    }

    /// Does what [`interpret`] does, but names the line of each problem. The caller reads the keys `apart` by itself.
    pub fn interpret<T: DeserializeOwned + Default>(&self, apart: &[&str], problems: &mut Problems) -> T {
        let mut table = Table::new();
        for (key, node) in &self.entries {
            let key = key.to_ascii_lowercase();
            if !apart.contains(&key.as_str()) {
                match check_key::<T>(&key, &node.value, apart) {
                    Ok(()) => _ = table.insert(key, node.value.clone()),
                    Err(problem) => problems.add(node.place(), problem),
                }
            }
        }
        interpret(table, &self.place.to_string(), problems)
    }
}
