//! Reads a sink's `location`, which people type as they would for their own client or shell.

use anyhow::{bail, ensure};

/// Reads the name of a folder on an SFTP or FTP server. A relative name starts at the login folder.
pub(super) fn on_server(written: &str, make_dir: bool) -> anyhow::Result<String> {
    let folder = written.replace('\\', "/");
    // SFTP knows no `~`, and few FTP servers do.
    let folder = match folder.trim_start_matches('/').strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rest.trim_start_matches('/').to_owned(),
        _ => folder,
    };
    refuse_shell_syntax(written, &folder, make_dir).map(|()| folder)
}

/// Checks the name of a folder under `file_sink_root`.
pub(super) fn check_local(written: &str, make_dir: bool) -> anyhow::Result<()> {
    refuse_shell_syntax(written, &written.replace('\\', "/"), make_dir)
}

/// Reads the prefix of the keys in a bucket.
pub(super) fn in_bucket(written: &str, bucket: &str) -> anyhow::Result<String> {
    ensure!(!bucket.contains(['/', ':']), "bucket must be only the bucket's name; a folder in it belongs in location");
    let prefix = written.replace('\\', "/");
    let in_url = prefix.strip_prefix("s3://").and_then(|rest| rest.strip_prefix(bucket));
    let prefix = in_url.filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(&prefix);
    if let Some(problem) = shell_syntax(written, prefix) {
        bail!("location {written:.200} {problem}");
    }
    let parts: Vec<_> = prefix.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    ensure!(!parts.contains(&".."), "location {written:.200} leads to a parent folder, which a bucket does not have");
    Ok(parts.join("/"))
}

/// Without `make_dir`, any name is accepted: no misnamed folder can be created, and one that exists must be the
/// intended one.
fn refuse_shell_syntax(written: &str, folder: &str, make_dir: bool) -> anyhow::Result<()> {
    match shell_syntax(written, folder).filter(|_| make_dir) {
        Some(problem) => {
            bail!("location {written:.200} {problem}. If the folder has this very name, set make_dir to false")
        }
        None => Ok(()),
    }
}

/// Detects syntax that only a shell or a client would interpret, and says what to write instead. `folder` is `written`
/// with forward slashes.
fn shell_syntax(written: &str, folder: &str) -> Option<&'static str> {
    let first = folder.split('/').next().unwrap_or_default();
    let is_variable = |part: &str| part.starts_with('$') || (part.starts_with('%') && part.ends_with('%'));
    Some(if first.len() == 2 && first.ends_with(':') {
        "begins with a drive; a Windows server's drive is written as in /C:/incoming"
    } else if first.contains(':') || written.starts_with("\\\\") {
        "is a URL or names a host; give only the folder"
    } else if first.starts_with('~') {
        "begins with a home folder that is not known here; write the folder out"
    } else if folder.starts_with(['"', '\'']) || written.contains("\\ ") {
        "is quoted as for a shell; write the name as it is, also if it has spaces"
    } else if folder.contains(['{', '*']) || folder.split('/').any(is_variable) {
        "holds a variable or a pattern, which is not filled in; write the folder out"
    } else {
        return None;
    })
}
