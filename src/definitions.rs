//! Reads TOML that users write: settings, streams and feeds. Every problem is collected, with its file.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

use include_dir::Dir;
use serde::de::DeserializeOwned;
use toml::Table;

/// All that is wrong with a configuration, so that one pass of the editor can fix it.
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

/// A missing file is an empty table.
pub fn read_table(path: &Path, problems: &mut Problems) -> Table {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Table::new(),
        read => read.map_err(|error| error.to_string()),
    };
    let table = bytes.and_then(|bytes| match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err("the file is not UTF-8; save it as UTF-8".to_owned()),
        (text, ..) => text.parse::<Table>().map_err(|error| {
            // The parser's own message quotes the line, which may hold a password.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.split('\n').count(), error.message())
        }),
    });
    table.map_err(|problem| problems.add(path.display(), problem)).unwrap_or_default()
}

/// Checks one key of a `T` whose every field has a default.
pub fn check_key<T: DeserializeOwned>(key: &str, value: &toml::Value) -> Result<(), String> {
    let Err(error) = Table::from_iter([(key.to_owned(), value.clone())]).try_into::<T>() else { return Ok(()) };
    let Some((_, known)) = error.message().split_once(&format!("unknown field `{key}`")) else {
        return Err(format!("{key}: {}", error.message()));
    };
    Err(format!("{key} is unknown.{}", suggestion(key, known.split('`').skip(1).step_by(2))))
}

/// Builds a `T` whose every field has a default from the good keys of `table`, and reports each bad one.
pub fn interpret<T: DeserializeOwned + Default>(mut table: Table, place: &str, problems: &mut Problems) -> T {
    table.retain(|key, value| check_key::<T>(key, value).map_err(|problem| problems.add(place, problem)).is_ok());
    table.try_into().map_err(|error| problems.add(place, error)).unwrap_or_default()
}

/// The definitions that are built in and those in `folder`, by name. A file overrides its namesake key by key.
pub fn load<T: DeserializeOwned + Default>(
    built_in: &Dir<'_>,
    folder: &Path,
    problems: &mut Problems,
) -> Vec<(String, T)> {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut tables = BTreeMap::<String, Table>::new();
    for file in built_in.files() {
        let table = file.contents_utf8().unwrap_or_default().parse();
        tables.insert(
            name(file.path()),
            table.map_err(|error| problems.add(file.path().display(), error)).unwrap_or_default(),
        );
    }
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !name(&path).starts_with('.')
        {
            let known_problems = problems.0.len();
            let table = read_table(&path, problems);
            // Of a file that cannot be read, every key would be reported as missing too.
            if problems.0.len() == known_problems {
                tables.entry(name(&path)).or_default().extend(table);
            }
        }
    }
    let interpreted = tables.into_iter().map(|(name, table)| {
        let definition = interpret(table, &format!("{}/{name}.toml", folder.display()), problems);
        (name, definition)
    });
    interpreted.collect()
}

/// " Did you mean …?" if one of `known` is close to `given`, else nothing.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = format!("{given:.200}").to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default()
}
