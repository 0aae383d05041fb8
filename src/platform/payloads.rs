//! A task's input or result. A small one lives in the database; a large one is a file in the home, synced before the ACK.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use crate::platform::home;

pub const INLINE_LIMIT: usize = 64 << 10;
/// A background sync starts each time this many bytes of a large payload are written, so that the ACK has less to wait
/// for.
const SYNC_INTERVAL: usize = 8 << 20;
const FILE_BUFFER: usize = 256 << 10;

#[derive(Clone, Debug)]
pub enum Payload {
    Inline(Bytes),
    /// A name in the payload folder.
    File(String),
}

impl Payload {
    pub fn from_columns(inline: Option<Vec<u8>>, file_name: Option<String>) -> Option<Self> {
        inline.map(|bytes| Self::Inline(bytes.into())).or(file_name.map(Self::File))
    }

    pub fn inline(&self) -> Option<&[u8]> {
        if let Self::Inline(bytes) = self { Some(bytes) } else { None }
    }

    pub fn file_name(&self) -> Option<&str> {
        if let Self::File(name) = self { Some(name) } else { None }
    }
}

pub trait Input: BufRead + Seek + Send {}

impl<T: BufRead + Seek + Send> Input for T {}

#[derive(Clone)]
pub struct Payloads {
    folder: Arc<Path>,
}

impl Payloads {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn spool(&self) -> Spool {
        Spool { folder: self.folder.clone(), memory: Cursor::default(), file: None, unsynced: 0, syncing: None }
    }

    pub fn open(&self, payload: &Payload) -> io::Result<Box<dyn Input>> {
        Ok(match payload {
            Payload::Inline(bytes) => Box::new(Cursor::new(bytes.clone())),
            Payload::File(name) => Box::new(BufReader::with_capacity(FILE_BUFFER, File::open(self.folder.join(name))?)),
        })
    }

    pub fn size(&self, payload: &Payload) -> io::Result<u64> {
        match payload {
            Payload::Inline(bytes) => Ok(bytes.len() as u64),
            Payload::File(name) => Ok(fs::metadata(self.folder.join(name))?.len()),
        }
    }

    /// Writes a temporary payload, which is deleted when the returned path is dropped.
    pub fn scratch(
        &self,
        write: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>,
    ) -> io::Result<(Payload, TempPath)> {
        let mut file = BufWriter::with_capacity(FILE_BUFFER, NamedTempFile::new_in(&self.folder)?);
        write(&mut file)?;
        let path = file.into_inner()?.into_temp_path();
        Ok((Payload::File(path.file_name().unwrap_or_default().to_string_lossy().into()), path))
    }

    /// Fails if the folder cannot take a payload that is too large for the database.
    pub async fn check_free_space(&self) -> io::Result<()> {
        let folder = self.folder.clone();
        tokio::task::spawn_blocking(move || tempfile::tempfile_in(folder)?.write_all(&vec![0; INLINE_LIMIT + 1]))
            .await?
    }

    /// Copies a payload for another task, because each payload belongs to one task.
    pub async fn copy(&self, payload: &Payload) -> io::Result<Spool> {
        let (mut original, mut copy) = (self.open(payload)?, self.spool());
        tokio::task::spawn_blocking(move || io::copy(&mut original, &mut copy).map(|_| copy)).await?
    }

    /// Removes a payload that was never stored with a task.
    pub fn discard(&self, payload: &Payload) {
        if let Payload::File(name) = payload
            && let Err(error) = fs::remove_file(self.folder.join(name))
        {
            tracing::warn!(%error, name, "could not remove an unused payload");
        }
    }
}

/// A payload that is still being written. Dropping it leaves nothing behind.
pub struct Spool {
    folder: Arc<Path>,
    memory: Cursor<Vec<u8>>,
    file: Option<BufWriter<NamedTempFile>>,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Spool {
    /// Reads what has been written. Nothing may be written afterwards.
    pub fn reread(&mut self) -> io::Result<Box<dyn Input + '_>> {
        self.flush()?;
        Ok(match &self.file {
            Some(file) => Box::new(BufReader::with_capacity(FILE_BUFFER, file.get_ref().reopen()?)),
            None => Box::new(Cursor::new(self.memory.get_ref())),
        })
    }

    /// Finishes the payload. A large one is synced to its file, and a small one is left for the database to store.
    pub async fn keep(self) -> io::Result<Payload> {
        let Some(file) = self.file else { return Ok(Payload::Inline(self.memory.into_inner().into())) };
        tokio::task::spawn_blocking(move || {
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            let name = format!("{:032x}", rand::random::<u128>());
            file.persist(self.folder.join(&name))?;
            home::sync_folder(&self.folder)?;
            Ok(Payload::File(name))
        })
        .await?
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() && self.memory.position() as usize + bytes.len() > INLINE_LIMIT {
            let mut file = BufWriter::with_capacity(FILE_BUFFER, NamedTempFile::new_in(&self.folder)?);
            let memory = std::mem::take(&mut self.memory);
            file.write_all(memory.get_ref())?;
            file.seek(SeekFrom::Start(memory.position()))?;
            self.file = Some(file);
        }
        let Some(file) = &mut self.file else { return self.memory.write(bytes) };
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_INTERVAL && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            // Sync through a new descriptor. Linux reports a write error once for each descriptor, and the sync in
            // `keep` must see it too.
            let own = file.get_ref().reopen()?;
            (self.unsynced, self.syncing) = (0, Some(thread::Builder::new().spawn(move || own.sync_data())?));
        }
        file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match &mut self.file {
            Some(file) => file.seek(to),
            None => self.memory.seek(to),
        }
    }
}
