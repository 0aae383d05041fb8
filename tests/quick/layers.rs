//! The rules of `docs/architecture.md` on which folder may use what.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// A Rust or SQL file without its comments.
fn code(file: &Path) -> String {
    let is_comment = |line: &str| ["//", "--"].iter().any(|start| line.trim_start().starts_with(start));
    fs::read_to_string(file).unwrap().split_inclusive('\n').filter(|line| !is_comment(line)).collect()
}

fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn each_folder_is_in_the_map_and_imports_only_those_below_it() {
    let map = matches(r"(?m)^\| `(\w+)/` \|", include_str!("../../docs/architecture.md"));
    let (mut declared, mut listed) = (matches(r"mod (\w+);", include_str!("../../src/lib.rs")), map.clone());
    declared.sort_unstable();
    listed.sort_unstable();
    assert_eq!(declared, listed, "src/lib.rs and the map must name the same folders");

    for (row, folder) in map.iter().enumerate() {
        for file in files(&Path::new("src").join(folder)) {
            for import in matches(r"crate::(\w+|\{[^;]*)", &code(&file)) {
                let above = matches(r"(?:^|[{,]\s*)(\w+)", import).into_iter().find(|name| map[..row].contains(name));
                assert_eq!(above, None, "{} imports a folder that stands above {folder}", file.display());
            }
        }
    }
}

#[test]
fn only_the_queue_reads_or_writes_the_task_table() {
    for file in files("src".as_ref()).iter().filter(|file| !file.starts_with("src/queue")) {
        let code = code(file);
        let tables = matches(r"(?:FROM|JOIN|INTO|UPDATE)\s+(tasks|task_\w+)\b", &code);
        assert!(tables.is_empty(), "{} uses {tables:?}", file.display());
    }
}
