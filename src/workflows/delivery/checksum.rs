//! The size and the hash of what a delivery sends.

use std::io::{self, Read, Write};

use aws_lc_rs::digest::{Context, SHA256};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Receipt;
use crate::queue::Meter;

/// The size and the hash of all bytes that were written to it.
#[derive(Clone)]
pub(super) struct Checksum {
    hash: Context,
    bytes: u64,
}

impl Default for Checksum {
    fn default() -> Self {
        Self { hash: Context::new(&SHA256), bytes: 0 }
    }
}

impl Checksum {
    pub fn sha256(&self) -> String {
        self.hash.clone().finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn receipt(&self, location: &str) -> Receipt {
        Receipt { location: location.into(), bytes: self.bytes, sha256: self.sha256() }
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Computes the checksum of `content` while a transport reads it.
pub(super) struct ChecksumReader {
    pub content: Box<dyn Read + Send>,
    pub checksum: Checksum,
    pub is_begun: bool,
    pub meter: Meter,
    pub abandoned: CancellationToken,
    /// Receives the checksum as soon as all has been read.
    pub on_end: Option<oneshot::Sender<Checksum>>,
}

impl Read for ChecksumReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.is_begun = true;
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("the task was handed back"));
        }
        let length = self.content.read(into)?;
        self.checksum.write_all(&into[..length])?;
        self.meter.count_bytes(length);
        if let Some(on_end) = self.on_end.take_if(|_| length == 0 && !into.is_empty()) {
            _ = on_end.send(self.checksum.clone());
        }
        Ok(length)
    }
}
