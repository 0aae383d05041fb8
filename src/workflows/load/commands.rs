//! What the reading thread tells the lane to do.

use std::io;

use tokio::sync::mpsc;

use crate::records;

/// Large enough to make round trips negligible. Up to four chunks are in memory at a time.
const CHUNK_BYTES: usize = 3 << 20;

pub(super) enum Step {
    Records(records::Step),
    /// What follows is from a file that has not been read to its end yet.
    BeginFile,
    KeepFile,
    UndoFile {
        task_id: i64,
        file: i32,
    },
}

/// Sends steps in chunks, and sees to it that a damaged file has no effect.
pub(super) struct Sender {
    channel: mpsc::Sender<Vec<Step>>,
    steps: Vec<Step>,
    bytes: usize,
    file: File,
}

enum File {
    None,
    /// All of its steps are still here, from this index on. A small file so needs no savepoint.
    Unsent(usize),
    PartlySent,
}

impl Sender {
    pub fn new(channel: mpsc::Sender<Vec<Step>>) -> Self {
        Self { channel, steps: Vec::new(), bytes: 0, file: File::None }
    }

    pub fn send(&mut self, step: records::Step) -> io::Result<()> {
        self.bytes +=
            size_of::<Step>() + step.entry().map_or(0, |entry| size_of_val(entry) + entry.record.body().len());
        self.steps.push(Step::Records(step));
        if self.bytes >= records::chunk_size(CHUNK_BYTES) { self.flush() } else { Ok(()) }
    }

    pub fn begin_file(&mut self) {
        self.file = File::Unsent(self.steps.len());
    }

    pub fn end_file(&mut self, is_whole: bool, task_id: i64, file: i32) {
        match std::mem::replace(&mut self.file, File::None) {
            File::Unsent(first) if !is_whole => self.steps.truncate(first),
            File::PartlySent => {
                self.steps.push(if is_whole { Step::KeepFile } else { Step::UndoFile { task_id, file } })
            }
            _ => {}
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if let File::Unsent(first) = self.file {
            self.steps.insert(first, Step::BeginFile);
            self.file = File::PartlySent;
        }
        self.bytes = 0;
        let next = Vec::with_capacity(self.steps.len());
        self.channel.blocking_send(std::mem::replace(&mut self.steps, next)).map_err(|_| Self::abandoned())
    }

    /// Fails if the lane has given up on the transaction.
    pub fn check(&self) -> io::Result<()> {
        if self.channel.is_closed() { Err(Self::abandoned()) } else { Ok(()) }
    }

    fn abandoned() -> io::Error {
        nix::errno::Errno::ECANCELED.into()
    }
}
