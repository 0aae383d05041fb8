//! Who runs a command, and whose home it works on.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User, geteuid, getuid};

use crate::platform::home::Home;

/// Who runs this command, also through sudo.
pub(super) fn login() -> String {
    std::env::var("SUDO_USER").unwrap_or_else(|_| name_of(getuid())).replace(':', "")
}

/// Fails if the gateway of this home is another user's, and says how to become that one.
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

/// For a command that writes into the home. Root may always do that, but the gateway could not read its files.
pub(super) fn prepare(home: &Home) -> anyhow::Result<()> {
    if geteuid().is_root() {
        require_owner(home)?;
    }
    home.create().with_context(|| format!("cannot make the home {}", home.root().display()))
}

/// A mistyped `--home` must not be answered from a new, empty one.
pub(super) fn require_existing(home: &Home) -> anyhow::Result<()> {
    ensure!(home.root().exists(), "there is no home {}. Give --home, or run `eaglegate serve`", home.root().display());
    Ok(())
}

fn name_of(id: Uid) -> String {
    User::from_uid(id).ok().flatten().map_or_else(|| format!("#{id}"), |user| user.name)
}
