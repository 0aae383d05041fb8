//! A SOAP/EagleML message gateway. `docs/architecture.md` is the map.
//!
//! A module is public only if `main`, a test or a benchmark needs it, so that the compiler finds dead code in the rest.

pub mod app;
pub mod delivery;
pub mod entrances;
pub mod formats;
mod gateway;
pub mod operations;
pub mod platform;
pub mod producer;
pub mod queue;
pub mod records;
pub mod workflows;

// Only `fuzz/` needs this crate, but a dev-dependency cannot be optional.
#[cfg(feature = "fuzz")]
use libfuzzer_sys as _;
