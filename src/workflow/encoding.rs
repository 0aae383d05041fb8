//! Compresses and then encrypts a file as one stream, in constant memory, with a thread for each stage.

use std::io::{self, BufWriter, PipeReader, PipeWriter, Read, Write};
use std::thread::{self, JoinHandle};

use gzp::ZWriter;
use gzp::deflate::Gzip;
use gzp::par::compress::{Compression, ParCompressBuilder};

use crate::profiles::Sink;

type Stream = Box<dyn Read + Send>;

/// Each block is compressed on its own, so small ones would cost size.
const BLOCK: usize = 1 << 20;
const MOST_THREADS: usize = 4;

pub(super) fn encode(mut content: Stream, sink: &Sink) -> io::Result<Stream> {
    if let Some(level) = sink.gzip_level {
        content = stage(move |out| gzip(&mut content, level, out))?;
    }
    if let Some(encryption) = sink.encryption.clone() {
        content = stage(move |out| {
            let mut out = BufWriter::with_capacity(BLOCK / 4, out);
            encryption.encrypt(&mut content, &mut out)?;
            Ok(out.flush()?)
        })?;
    }
    Ok(content)
}

fn gzip(content: &mut Stream, level: u32, out: PipeWriter) -> anyhow::Result<()> {
    let mut first = Vec::new();
    let threads = match content.take(BLOCK as u64).read_to_end(&mut first)? {
        BLOCK => thread::available_parallelism()?.get().min(MOST_THREADS),
        _ => 1,
    };
    let builder = ParCompressBuilder::<Gzip>::new().num_threads(threads)?.buffer_size(BLOCK)?;
    let mut compressor = builder.compression_level(Compression::new(level)).from_writer(out);
    let mut block = first;
    let mut read = Ok(block.len());
    while matches!(read, Ok(1..)) {
        compressor.write_all(&block)?;
        block.clear();
        read = content.take(BLOCK as u64).read_to_end(&mut block);
    }
    // Dropping the compressor unfinished would panic if its reader has gone.
    compressor.finish()?;
    Ok(read.map(drop)?)
}

fn stage(work: impl FnOnce(PipeWriter) -> anyhow::Result<()> + Send + 'static) -> io::Result<Stream> {
    let (pipe, out) = io::pipe()?;
    Ok(Box::new(Stage { pipe, thread: Some(thread::Builder::new().spawn(move || work(out))?) }))
}

/// The output of a thread. It ends in an error unless the thread ended well, so a part never passes for the whole.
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
