//! The names that programs give a file while they write it.

/// Copying tools, browsers and integration frameworks add these endings to a name until the file is complete.
const TEMPORARY_ENDINGS: [&str; 15] = [
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".writing",
    ".inprogress",
    ".uploading",
    ".download",
    ".crdownload",
    "._copying_",
    ".gstmp",
    ".!sync",
    ".camellock",
    "~",
];

pub fn is_temporary(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with('.') || name.starts_with("~$") || TEMPORARY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
