//! Imports point down the table of modules in `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|each| each == "rs").then(|| path.into())),
    }
}

fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn each_module_is_in_the_table_and_imports_only_those_below_it() {
    let table = matches(r"(?m)^\|[^|]*\| `(\w+)` \|", include_str!("../docs/architecture.md"));
    let (mut declared, mut listed) = (matches(r"mod (\w+);", include_str!("../src/lib.rs")), table.clone());
    declared.sort_unstable();
    listed.sort_unstable();
    assert_eq!(declared, listed, "src/lib.rs and the table must name the same modules");

    for (row, module) in table.iter().enumerate() {
        let folder = Path::new("src").join(module);
        for file in rust_files(&if folder.is_dir() { folder } else { folder.with_extension("rs") }) {
            let text = fs::read_to_string(&file).unwrap();
            let code: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
            for import in matches(r"crate::(\w+|\{[^;]*)", &code) {
                let above = matches(r"(?:^|[{,]\s*)(\w+)", import).into_iter().find(|name| table[..row].contains(name));
                assert_eq!(above, None, "{} imports a module that stands above {module}", file.display());
            }
        }
    }
}
