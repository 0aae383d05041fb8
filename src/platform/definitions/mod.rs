//! Reads the files that people write, such as settings, streams, feeds and profiles, and accepts loose spelling.
//!
//! A table with fixed keys is read into a struct by [`interpret`], which collects every problem with its file. Any
//! other table is read key by key, with [`Keys`].

pub(crate) mod document;
pub(crate) mod json;
mod keys;
mod lenient;
mod lines;
mod spelling;
mod time;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, ensure};
use include_dir::Dir;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use keys::Keys;
pub use spelling::{pick, scalar_text, sorted_items, suggestion};
pub use time::{parse_period, period, time_zone};

use lenient::Lenient;

pub type Table = serde_json::Map<String, Value>;

/// All problems of a configuration, so that the operator can fix them in one go.
#[derive(Debug, Default)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn add(&mut self, place: impl fmt::Display, problem: impl fmt::Display) {
        self.0.push(format!("{place}: {problem}"));
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the configuration has problems:\n- {}", self.0.join("\n- "))
    }
}

impl std::error::Error for Problems {}

/// Reads a file in UTF-8, or in UTF-16 with a byte-order mark, as Windows editors save it.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = fs::read(path).context("it cannot be read")?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8; save it as UTF-8");
    Ok(text.into_owned())
}

/// Reads a TOML file. A missing file counts as an empty table.
pub fn read_table(path: &Path, problems: &mut Problems) -> Table {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Table::new(),
        read => read.map_err(|error| error.to_string()),
    };
    let table = bytes.and_then(|bytes| parse_table(&encoding_rs::UTF_8.decode(&bytes).0));
    table.map_err(|problem| problems.add(path.display(), problem)).unwrap_or_default()
}

pub fn parse_table(text: &str) -> Result<Table, String> {
    let mut table: Table = toml::from_str(text).map_err(|error| {
        // The parser's own message quotes the line, which may hold a password.
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.split('\n').count(), error.message())
    })?;
    // Only keys and values are checked, because bytes that are not UTF-8 do no harm in a comment.
    let is_garbled = |(key, value): &(&String, &Value)| format!("{key}{value}").contains(char::REPLACEMENT_CHARACTER);
    if let Some((key, _)) = table.iter().find(is_garbled) {
        return Err(format!("{key:.100} is not UTF-8; save the file as UTF-8"));
    }
    lines::restore_order(&mut table, text);
    spelling::fold_table(&mut table).map(|()| table)
}

/// Checks one key of a `T` whose every field has a default. The hint for an unknown key also draws on `other_keys`.
pub fn check_key<T: DeserializeOwned>(key: &str, value: &Value, other_keys: &[&str]) -> Result<(), String> {
    let Err(error) = T::deserialize(Lenient(serde_json::json!({key: value}))) else { return Ok(()) };
    let error = error.to_string();
    let Some((_, known)) = error.split_once(&format!("unknown field `{key}`")) else {
        return Err(format!("{key}: {error}"));
    };
    let known = known.split('`').skip(1).step_by(2).chain(other_keys.iter().copied());
    Err(format!("{key} is unknown.{}", suggestion(key, known)))
}

/// Builds a `T` whose every field has a default from the good keys of `table`, and reports each bad one.
pub fn interpret<T: DeserializeOwned + Default>(mut table: Table, place: &str, problems: &mut Problems) -> T {
    table.retain(|key, value| check_key::<T>(key, value, &[]).map_err(|problem| problems.add(place, problem)).is_ok());
    T::deserialize(Lenient(table.into())).map_err(|error| problems.add(place, error)).unwrap_or_default()
}

/// Reads the built-in definitions and those in `folder`, by name. A file overrides the built-in definition of the same
/// name, key by key.
pub fn load<T: DeserializeOwned + Default>(
    built_in: &Dir<'_>,
    folder: &Path,
    problems: &mut Problems,
) -> Vec<(String, T)> {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut tables = BTreeMap::<String, Table>::new();
    for file in built_in.files() {
        let table = parse_table(file.contents_utf8().unwrap_or_default());
        tables.insert(
            name(file.path()),
            table.map_err(|error| problems.add(file.path().display(), error)).unwrap_or_default(),
        );
    }
    let built_in_names: Vec<String> = tables.keys().cloned().collect();
    for path in toml_files(folder).map_err(|error| problems.add(folder.display(), error)).unwrap_or_default() {
        let known_problems = problems.0.len();
        let table = read_table(&path, problems);
        // Skip a file that cannot be read, or each of its keys would also be reported as missing.
        if problems.0.len() == known_problems {
            let overridden = pick(&name(&path), built_in_names.iter().map(String::as_str)).map(str::to_owned);
            tables.entry(overridden.unwrap_or_else(|| name(&path))).or_default().extend(table);
        }
    }
    let interpreted = tables.into_iter().map(|(name, table)| {
        let definition = interpret(table, &format!("{}/{name}.toml", folder.display()), problems);
        (name, definition)
    });
    interpreted.collect()
}

/// A missing folder counts as empty. A folder that cannot be read is an error, or its schedules would silently never
/// run.
pub fn toml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        name.ends_with(".toml") && !name.starts_with('.')
    });
    Ok(paths)
}
