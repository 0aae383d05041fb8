//! Compresses and then encrypts a file as one stream, in constant memory, with a thread for each stage.

use std::io::{self, BufWriter, Cursor, PipeReader, Read, Write};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::bufread::GzEncoder;

use crate::delivery::profiles::Sink;
use crate::platform::payloads::Input;

type Stream = Box<dyn Read + Send>;

const SMALL: usize = 1 << 20;

pub(super) fn encode(mut input: Box<dyn Input>, sink: &Sink, name: String) -> io::Result<Stream> {
    // Threads and their buffers would cost a small file far more than the work.
    let is_small = input.seek(io::SeekFrom::End(0))? <= SMALL as u64;
    input.rewind()?;
    let mut content: Stream = match sink.gzip_level.map(Compression::new) {
        Some(level) if is_small => Box::new(GzEncoder::new(input, level)),
        Some(level) => stage(move |out| Ok(crate::formats::archive::gzip(input, level, out)?))?,
        None => Box::new(input),
    };
    match sink.encryption.clone() {
        Some(encryption) if is_small => {
            let mut encrypted = Vec::new();
            encryption.encrypt(&name, &mut content, &mut encrypted).map_err(io::Error::other)?;
            Ok(Box::new(Cursor::new(encrypted)))
        }
        Some(encryption) => stage(move |out| {
            let mut out = BufWriter::with_capacity(SMALL / 4, out);
            encryption.encrypt(&name, &mut content, &mut out)?;
            Ok(out.flush()?)
        }),
        None => Ok(content),
    }
}

fn stage(work: impl FnOnce(io::PipeWriter) -> anyhow::Result<()> + Send + 'static) -> io::Result<Stream> {
    let (pipe, out) = io::pipe()?;
    // With the usual pipe of 64 KiB, each stage would mostly wait for the next.
    _ = nix::fcntl::fcntl(&out, nix::fcntl::F_SETPIPE_SZ(SMALL as i32));
    Ok(Box::new(Stage { pipe, thread: Some(thread::Builder::new().spawn(move || work(out))?) }))
}

/// The output of a thread. It ends in an error if the thread failed, so that a part never passes for the whole file.
struct Stage {
    pipe: PipeReader,
    thread: Option<JoinHandle<anyhow::Result<()>>>,
}

impl Read for Stage {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.pipe.read(into)?;
        if let Some(thread) = self.thread.take_if(|_| length == 0 && !into.is_empty()) {
            thread
                .join()
                .map_err(|_| io::Error::other("a stage of the encoding panicked"))?
                .map_err(io::Error::other)?;
        }
        Ok(length)
    }
}
