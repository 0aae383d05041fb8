//! Turns bytes into types and back. Nothing here uses the network or the database.

pub mod archive;
pub mod data_file;
pub mod eagleml;
pub mod export;
mod json;
pub mod limits;
pub mod soap;
pub mod tables;
pub mod xml;
