//! The services that all other parts use, such as the database, the home folder, users and the log.

pub(crate) mod arrivals;
pub(crate) mod audit;
pub mod calendar;
pub mod database;
pub mod definitions;
pub(crate) mod failures;
pub mod home;
pub mod logging;
pub(crate) mod payloads;
pub mod supervisor;
pub mod users;
