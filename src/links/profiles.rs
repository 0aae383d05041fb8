//! Named sets of default RTR parameters: built in, or `profiles/<name>.profile` beside the `.inc` files.

use std::collections::BTreeSet;

use anyhow::Context;
use include_dir::{Dir, include_dir};

use crate::definitions::suggestion;
use crate::eagleml::Parameter;
use crate::home::Home;
use crate::inc::Reader;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub const DEFAULT: &str = "eagle_wrf_i2i_full";
const ENDING: &str = ".profile";

/// Each parameter once. `is_known` is for the names that a statement must not mention in a form that we cannot read.
pub fn read(home: &Home, name: &str, is_known: &dyn Fn(&str) -> bool) -> anyhow::Result<Vec<Parameter>> {
    let (root, known, name) = (home.rules(), names(home), name.trim_end_matches(ENDING));
    let name = known.get(name).with_context(|| {
        let hint = suggestion(name, known.iter().map(String::as_str));
        format!("ProfileName \"{name:.200}\" is unknown: there is no profiles/{name:.200}{ENDING}.{hint}")
    })?;
    let (file, reader) = (format!("profiles/{name}{ENDING}"), Reader::new(&root, is_known));
    let rules = match BUILT_IN.get_file(format!("{name}{ENDING}")).filter(|_| !root.join(&file).exists()) {
        Some(built_in) => reader.text(&file, built_in.contents_utf8().unwrap_or_default()),
        None => reader.files(&[&file]),
    };
    let mut seen = BTreeSet::new();
    let last_first = rules?.assignments.into_iter().rev().filter(|each| seen.insert(each.name.to_ascii_lowercase()));
    Ok(last_first.map(|each| Parameter { name: each.name, value: each.value.trim().into() }).collect())
}

pub(super) fn names(home: &Home) -> BTreeSet<String> {
    let own =
        std::fs::read_dir(home.rules().join("profiles")).into_iter().flatten().flatten().map(|file| file.file_name());
    let files = own.chain(BUILT_IN.files().map(|file| file.path().into()));
    files.filter_map(|file| Some(file.to_str()?.strip_suffix(ENDING)?.to_owned())).collect()
}
