//! A SOAP/EagleML message gateway. `docs/architecture.md` is the map.
//!
//! A module is public only if `main`, a test or a benchmark needs it, so that the compiler finds dead code in the rest.

// The process
pub mod app;
pub mod cli;
mod settings;

// Entrances
mod http;
mod inbox;
pub mod producer;
pub mod schedules;

// Checking, routing and accepting
mod gateway;

// What a task means, how it is shown, and when it is forgotten
pub mod history;
mod retention;
mod workflow;

// Services
mod arrivals;
mod audit;
pub mod credentials;
pub mod database;
pub mod definitions;
pub mod home;
pub mod links;
pub mod logging;
mod payloads;
mod pgp;
pub mod profiles;
pub mod queue;
pub mod records;
pub mod streams;
pub mod supervisor;
pub mod transport;
pub mod users;

// Formats
pub mod archive;
pub mod eagleml;
pub mod export;
pub mod inc;
pub mod limits;
pub mod soap;
pub mod xml;
