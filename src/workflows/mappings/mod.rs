//! Mapping definitions: one TOML file for each, built in or added in the home.

mod columns;
mod definition;
pub mod draft;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde_json::Value;

use crate::formats::tables::{Mappings, ObjectType};
use crate::platform::definitions::{self, Problems, Table, suggestion};
use crate::records::{Feed, Feeds, KeyedBy};
use definition::Definition;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/mappings");
const EXTENDS: &str = "extends";

/// A file with the name of a built-in mapping adds to it, and so does a mapping that `extends` another.
pub fn load(folder: &Path, feeds: &Feeds, problems: &mut Problems) -> Mappings {
    let objects = feeds.all().iter().flat_map(|feed| {
        [&feed.name].into_iter().chain(&feed.other_objects).map(|name| Arc::new(object_type(name, feed)))
    });
    let mut mappings = Mappings { all: Vec::new(), objects: objects.collect() };
    let built_in = definitions::load::<Table>(&BUILT_IN, Path::new(""), problems);
    let mut tables = BTreeMap::<String, Table>::new();
    for (name, table) in built_in.into_iter().chain(definitions::load(&Dir::new("", &[]), folder, problems)) {
        let name = definitions::pick(&name, tables.keys().map(String::as_str)).unwrap_or(&name).to_owned();
        extend(tables.entry(name).or_default(), table);
    }
    for (name, table) in &tables {
        let (place, known_problems) = (format!("{}/{name}.toml", folder.display()), problems.0.len());
        let Ok(table) = with_base(table, &tables).map_err(|problem| problems.add(&place, problem)) else { continue };
        let definition: Definition = definitions::interpret(table, &place, problems);
        // With a bad key, the mapping would only have further problems that follow from it.
        if problems.0.len() == known_problems {
            let mapping = definition.into_mapping(name, &mappings, &place, problems);
            mappings.all.extend((problems.0.len() == known_problems).then_some(mapping));
        }
    }
    mappings
}

/// Says that there is no mapping of this name, if that is so.
pub fn unknown(mappings: &Mappings, name: &str) -> Option<String> {
    let hint = || suggestion(name, mappings.all.iter().map(|mapping| mapping.name.as_str()));
    mappings.named(name).is_none().then(|| format!("there is no mapping {name:.200}.{}", hint()))
}

fn with_base(table: &Table, all: &BTreeMap<String, Table>) -> Result<Table, String> {
    let mut own = table.clone();
    let Some(name) = own.shift_remove(EXTENDS) else { return Ok(own) };
    let found = definitions::pick(name.as_str().unwrap_or_default().trim(), all.keys().map(String::as_str));
    let mut base = all[found.ok_or_else(|| format!("{EXTENDS}: there is no mapping {name}"))?].clone();
    if base.contains_key(EXTENDS) {
        return Err(format!("{EXTENDS}: {name} itself extends a mapping; extend that one"));
    }
    // Two mappings cannot be for the same files.
    base.shift_remove("files");
    extend(&mut base, own);
    Ok(base)
}

/// Replaces the values of `base`, and adds to its tables.
fn extend(base: &mut Table, more: Table) {
    for (key, value) in more {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(table)), Value::Object(more)) => {
                table.retain(|name, _| !more.keys().any(|other| other.eq_ignore_ascii_case(name)));
                table.extend(more);
            }
            (_, value) => _ = base.insert(key, value),
        }
    }
}

fn object_type(name: &str, feed: &Feed) -> ObjectType {
    ObjectType {
        name: name.into(),
        transaction_kind: feed.transaction.clone(),
        has_transaction_id: feed.keyed_by == KeyedBy::Transaction,
        batch_fields: feed.key_fields().filter(|_| feed.keyed_by == KeyedBy::Batch).map(String::from).collect(),
        numbers: feed.numbers.clone(),
        dates: feed.dates.iter().cloned().chain(["effectiveDate".into()]).collect(),
        fields: feed.field_names().map(String::from).collect(),
    }
}
