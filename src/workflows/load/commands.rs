//! What the reading thread tells the lane to do.

use std::io;

use tokio::sync::mpsc;

use crate::records;

/// A chunk is large enough to make round trips negligible. Up to four chunks are in memory at a time.
const CHUNK_BYTES: usize = 3 << 20;

pub(super) enum Command {
    Records(records::LoadStep),
    /// The next records are from a file that has not been read to its end, so it may yet turn out to be damaged.
    BeginFile,
    KeepFile,
    UndoFile {
        task_id: i64,
        file: i32,
    },
}

/// Sends commands in chunks, and makes sure that a damaged file has no effect.
pub(super) struct CommandSender {
    channel: mpsc::Sender<Vec<Command>>,
    commands: Vec<Command>,
    bytes: usize,
    file: FileState,
}

enum FileState {
    None,
    /// All commands of the file are still in the sender, from this index on. So a small file needs no savepoint.
    Unsent(usize),
    PartlySent,
}

impl CommandSender {
    pub fn new(channel: mpsc::Sender<Vec<Command>>) -> Self {
        Self { channel, commands: Vec::new(), bytes: 0, file: FileState::None }
    }

    pub fn send(&mut self, step: records::LoadStep) -> io::Result<()> {
        self.bytes +=
            size_of::<Command>() + step.entry().map_or(0, |entry| size_of_val(entry) + entry.record.body().len());
        self.commands.push(Command::Records(step));
        if self.bytes >= records::chunk_size(CHUNK_BYTES) { self.flush() } else { Ok(()) }
    }

    pub fn begin_file(&mut self) {
        self.file = FileState::Unsent(self.commands.len());
    }

    pub fn end_file(&mut self, is_whole: bool, task_id: i64, file: i32) {
        match std::mem::replace(&mut self.file, FileState::None) {
            FileState::Unsent(first) if !is_whole => self.commands.truncate(first),
            FileState::PartlySent => {
                self.commands.push(if is_whole { Command::KeepFile } else { Command::UndoFile { task_id, file } })
            }
            _ => {}
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if let FileState::Unsent(first) = self.file {
            self.commands.insert(first, Command::BeginFile);
            self.file = FileState::PartlySent;
        }
        self.bytes = 0;
        let next = Vec::with_capacity(self.commands.len());
        self.channel.blocking_send(std::mem::replace(&mut self.commands, next)).map_err(|_| Self::abandoned())
    }

    /// Fails if the lane has given up on the transaction.
    pub fn check(&self) -> io::Result<()> {
        if self.channel.is_closed() { Err(Self::abandoned()) } else { Ok(()) }
    }

    fn abandoned() -> io::Error {
        nix::errno::Errno::ECANCELED.into()
    }
}
