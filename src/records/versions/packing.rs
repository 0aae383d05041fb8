//! The compression of blocks and of the journal.

use std::cell::RefCell;
use std::io;

use zstd::bulk::Compressor;

/// Higher levels cost a load more time than their few percent are worth.
const LEVEL: i32 = 1;

pub(in crate::records) fn pack(bytes: &[u8]) -> io::Result<Vec<u8>> {
    // Setting up a compressor takes longer than packing the block of a small load.
    thread_local!(static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) });
    COMPRESSOR.with_borrow_mut(|compressor| match compressor {
        Some(compressor) => compressor.compress(bytes),
        None => compressor.insert(Compressor::new(LEVEL)?).compress(bytes),
    })
}

pub(in crate::records) fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    zstd::decode_all(packed)
}
