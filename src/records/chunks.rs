//! Lets tests shrink the chunks of a load, to show that the result does not depend on where a chunk ends.

use std::sync::LazyLock;

static DIVISOR: LazyLock<usize> =
    LazyLock::new(|| std::env::var("TEST_CHUNK_DIVISOR").ok().and_then(|text| text.parse().ok()).unwrap_or(1));

/// Returns `usual`. A debug build divides it by the variable `TEST_CHUNK_DIVISOR`.
pub fn chunk_size(usual: usize) -> usize {
    if cfg!(debug_assertions) { usual.div_ceil(*DIVISOR) } else { usual }
}
