//! Compresses on several cores. The result is a single gzip member, because some readers stop after the first.
//!
//! The gzp crate does this too, but with zlib-rs it copies every block twice and compresses each without history.

use std::io::{self, Read, Write};
use std::thread;

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK: usize = 2 << 20;
/// How far back deflate can refer.
const HISTORY: usize = 32 << 10;
const MAX_THREADS: usize = 4;

const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub fn gzip(mut input: impl Read, level: Compression, mut out: impl Write) -> io::Result<()> {
    let round = thread::available_parallelism()?.get().min(MAX_THREADS) * BLOCK;
    let (mut text, mut checksum) = (Vec::with_capacity(HISTORY + round), Crc::new());
    out.write_all(&HEADER)?;
    loop {
        text.drain(..text.len().saturating_sub(HISTORY));
        let fresh = text.len();
        if (&mut input).take(round as u64).read_to_end(&mut text)? == 0 {
            return out.write_all(
                &[&EMPTY_LAST_BLOCK[..], &checksum.sum().to_le_bytes(), &checksum.amount().to_le_bytes()].concat(),
            );
        }
        let text = &text;
        thread::scope(|scope| {
            let blocks = (fresh..text.len()).step_by(BLOCK).map(|start| {
                let (history, block) =
                    (&text[start.saturating_sub(HISTORY)..start], &text[start..text.len().min(start + BLOCK)]);
                scope.spawn(move || deflate(history, block, level))
            });
            let blocks: Vec<_> = blocks.collect();
            checksum.update(&text[fresh..]);
            blocks.into_iter().try_for_each(|block| out.write_all(&block.join().expect("deflate does not panic")?))
        })?;
    }
}

/// Compresses one block. A sync flush ends it on a whole byte, so the blocks can simply be joined.
fn deflate(history: &[u8], block: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let (mut compress, mut out) = (Compress::new(level, false), Vec::new());
    compress.set_dictionary(history)?;
    let skipped = compress.total_in();
    while out.len() == out.capacity() {
        out.reserve(BLOCK / 8);
        compress.compress_vec(&block[(compress.total_in() - skipped) as usize..], &mut out, FlushCompress::Sync)?;
    }
    Ok(out)
}
