//! A SOAP/EagleML message gateway. `docs/architecture.md` is the map; imports point down this list only.

// The process
pub mod app;
pub mod cli;
pub mod logging;
pub mod settings;

// Entrances
pub mod http;
pub mod inbox;
pub mod producer;
pub mod schedules;

// Acceptance and routing
pub mod gateway;
pub mod streams;

// What has happened, for operators
pub mod history;

// What a task means
pub mod workflow;

// Services
pub mod arrivals;
pub mod audit;
pub mod credentials;
pub mod database;
pub mod definitions;
pub mod home;
pub mod links;
pub mod payloads;
pub mod pgp;
pub mod profiles;
pub mod queue;
pub mod records;
pub mod retention;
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
