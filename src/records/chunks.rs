//! The store must not depend on where a chunk ends, so tests have chunks end everywhere.

use std::sync::LazyLock;

static DIVISOR: LazyLock<usize> =
    LazyLock::new(|| std::env::var("TEST_CHUNK_DIVISOR").ok().and_then(|text| text.parse().ok()).unwrap_or(1));

/// `usual`, which only a debug build divides by `TEST_CHUNK_DIVISOR`.
pub fn chunk_size(usual: usize) -> usize {
    if cfg!(debug_assertions) { usual.div_ceil(*DIVISOR) } else { usual }
}
