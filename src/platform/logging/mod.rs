//! Where the log goes, and in which form.

mod levels;

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::Context;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

pub use levels::{Levels, parse_level};

use crate::platform::home::Home;

const FILE_SIZE: usize = 10_000_000;
const OLD_FILES: usize = 4;

static LOG: OnceLock<Log> = OnceLock::new();

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The log of this process.
pub struct Log {
    pub file: PathBuf,
    levels: parking_lot::Mutex<Levels>,
    filter: reload::Handle<Targets, Registry>,
    _lock: File,
}

/// Logs to standard error, and to a file in the home.
pub fn start(home: &Home, levels: Levels, format: Format) -> anyhow::Result<()> {
    let folder = home.root().join("logs");
    let (file, lock) = lock_free_file(&folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let limit = ContentLimit::BytesSurpassed(FILE_SIZE);
    let rotating = FileRotate::new(&file, AppendCount::new(OLD_FILES), limit, Compression::None, None);
    // A full disk must not also fill standard error with complaints about it.
    let lines = fmt::layer().with_ansi(false).log_internal_errors(false);
    let lines = lines.with_writer(io::stderr.and(Mutex::new(rotating)));
    let lines = match format {
        Format::Text => lines.with_target(false).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    let (layer, filter) = reload::Layer::new(levels.filter());
    tracing_subscriber::registry().with(layer).with(lines).try_init()?;
    crate::platform::supervisor::log_panics();
    LOG.get_or_init(|| Log { file, levels: levels.into(), filter, _lock: lock });
    Ok(())
}

/// Returns `None` before [`start`] has been called.
pub fn current() -> Option<&'static Log> {
    LOG.get()
}

impl Log {
    pub fn levels(&self) -> Levels {
        self.levels.lock().clone()
    }

    pub fn set_level(&self, logger: &str, level: Option<LevelFilter>) -> anyhow::Result<()> {
        let mut levels = self.levels.lock();
        levels.set(logger, level)?;
        Ok(self.filter.reload(levels.filter())?)
    }
}

/// Processes that share a home must not rotate one another's file, so each takes the first name that is free.
fn lock_free_file(folder: &Path) -> io::Result<(PathBuf, File)> {
    DirBuilder::new().recursive(true).mode(0o750).create(folder)?;
    let (mut name, mut number) = ("eaglegate".to_owned(), 1);
    loop {
        let lock = File::create(folder.join(format!(".{name}.lock")))?;
        match lock.try_lock() {
            Ok(()) => return Ok((folder.join(format!("{name}.log")), lock)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => number += 1,
        }
        name = format!("eaglegate-{number}");
    }
}
