//! Who runs a command, and whose home it works on.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User, geteuid, getuid};

use crate::platform::home::Home;

/// Returns the login of whoever runs this command, even through sudo.
pub(super) fn login() -> String {
    std::env::var("SUDO_USER").unwrap_or_else(|_| name_of(getuid())).replace(':', "")
}

/// Fails if the home belongs to another user, and says how to run the command as that user.
fn require_owner(home: &Home) -> anyhow::Result<()> {
    let Ok(folder) = home.config().metadata().or_else(|_| home.root().metadata()) else { return Ok(()) };
    if folder.uid() != geteuid().as_raw() {
        let (owner, home) = (name_of(folder.uid().into()), home.root().display());
        bail!("{home} belongs to {owner}. Run this as `sudo -u {owner} eaglegate --home {home} …`");
    }
    Ok(())
}

pub(super) fn require_readable(home: &Home) -> anyhow::Result<()> {
    match home.run().read_dir() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => require_owner(home),
        _ => Ok(()),
    }
}

/// Creates the home for a command that writes into it. Root is refused in another user's home, because the gateway
/// could not read the files that root writes.
pub(super) fn prepare(home: &Home) -> anyhow::Result<()> {
    if geteuid().is_root() {
        require_owner(home)?;
    }
    home.create().with_context(|| format!("cannot make the home {}", home.root().display()))
}

/// Fails if the home does not exist, so that a mistyped `--home` does not create a new, empty one.
pub(super) fn require_existing(home: &Home) -> anyhow::Result<()> {
    ensure!(home.root().exists(), "there is no home {}. Give --home, or run `eaglegate serve`", home.root().display());
    Ok(())
}

fn name_of(id: Uid) -> String {
    User::from_uid(id).ok().flatten().map_or_else(|| format!("#{id}"), |user| user.name)
}
