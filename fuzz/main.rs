//! The fuzzer that `scripts/fuzz` builds and runs. `FUZZ_TARGET` names the parser.

#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> =
    LazyLock::new(|| targets::named(&std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the parser")));

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
