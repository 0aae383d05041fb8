//! The information producer, between stand-ins for ICS, the Message Router and its consumers.

mod configuration;
mod delivery;
mod jobs;
mod logs;
mod outages;
mod polling;
mod site;
mod tasks;
