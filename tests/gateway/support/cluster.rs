//! An empty Postgres cluster that is made once and copied into each home, because `initdb` takes longer than most tests.
//!
//! The tests of the manual and of commands still let the gateway make its own.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use eaglegate::platform::database::PrivatePostgres;

/// A tar archive in memory, so that nothing is left behind when the tests end.
static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let home = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    drop(runtime.block_on(PrivatePostgres::start(home.path().join("postgres"))).unwrap());
    let tar =
        Command::new("tar").args(["-c", "--exclude=postgres.log", "postgres"]).current_dir(&home).output().unwrap();
    assert!(tar.status.success(), "{}", String::from_utf8_lossy(&tar.stderr));
    tar.stdout
});

pub fn unpack(home: &Path) {
    let mut tar = Command::new("tar").arg("-xp").current_dir(home).stdin(Stdio::piped()).spawn().unwrap();
    tar.stdin.take().unwrap().write_all(&ARCHIVE).unwrap();
    assert!(tar.wait().unwrap().success());
}
