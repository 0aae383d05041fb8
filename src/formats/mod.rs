//! Turns bytes into types and back. Nothing here uses the network or the database.

pub mod archive;
pub mod eagleml;
pub mod export;
pub mod limits;
pub mod soap;
pub mod xml;
