//! Named sets of default RTR parameters: built in, or `profiles/<name>.profile` beside the `.inc` files.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};

use crate::formats::eagleml::Parameter;
use crate::platform::definitions::{pick, suggestion};
use crate::platform::home::{Home, in_any_case};
use crate::workflows::i2i::inc::Reader;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub const DEFAULT: &str = "eagle_wrf_i2i_full";
const ENDING: &str = ".profile";

/// Returns each parameter once, with its last value.
///
/// A statement that cannot be read is an error if it mentions a name for which `is_known` is true.
pub fn read(home: &Home, name: &str, is_known: &dyn Fn(&str) -> bool) -> anyhow::Result<Vec<Parameter>> {
    let (root, known, name) = (home.rules(), names(home), without_ending(name).unwrap_or(name));
    let name = pick(name, known.iter().map(String::as_str)).with_context(|| {
        let hint = suggestion(name, known.iter().map(String::as_str));
        let all = known.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
format!("ProfileName \"{name:.200}\" is unknown: there is no profiles/{name:.200}{ENDING}.{hint} The profiles are {all}")
    })?;
    let (file, reader) = (format!("profiles/{name}{ENDING}"), Reader::new(&root, is_known));
    let rules = match BUILT_IN.get_file(format!("{name}{ENDING}")).filter(|_| !in_any_case(&root.join(&file)).exists())
    {
        Some(built_in) => reader.text(&file, built_in.contents_utf8().unwrap_or_default()),
        None => reader.files(&[&file]),
    };
    let (assignments, mut seen) = (rules?.assignments, BTreeSet::new());
    // A file that has lost its content would otherwise send everything.
    ensure!(!assignments.is_empty(), "{file} sets no parameter");
    let last_first = assignments.into_iter().rev().filter(|each| seen.insert(each.name.to_ascii_lowercase()));
    Ok(last_first.map(|each| Parameter { name: each.name, value: each.value.trim().into() }).collect())
}

/// The names of all profiles. A file in the home that replaces a built-in profile is listed under the built-in name.
pub(super) fn names(home: &Home) -> BTreeSet<String> {
    let built_in = || BUILT_IN.files().filter_map(|file| without_ending(file.path().to_str()?));
    let own = std::fs::read_dir(in_any_case(&home.rules().join("profiles"))).into_iter().flatten().flatten();
    let own = own.filter_map(|file| Some(without_ending(file.file_name().to_str()?)?.to_owned()));
    own.filter(|name| !name.starts_with('.') && pick(name, built_in()).is_none())
        .chain(built_in().map(str::to_owned))
        .collect()
}

fn without_ending(file: &str) -> Option<&str> {
    let (name, ending) = file.split_at_checked(file.len().checked_sub(ENDING.len())?)?;
    ending.eq_ignore_ascii_case(ENDING).then_some(name)
}
