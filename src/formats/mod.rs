//! Bytes into types and back, with no network and no database.

pub mod archive;
pub mod eagleml;
pub mod export;
pub mod limits;
pub mod soap;
pub mod xml;
