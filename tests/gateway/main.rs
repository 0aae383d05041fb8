//! Tests of the real server on real Postgres, as its users meet it.

mod archives;
mod clients;
mod commands;
mod data_service;
mod deltas;
mod distribution;
mod extracts;
mod faults;
mod folder;
mod i2i;
mod limits;
mod loads;
mod manual;
mod operating;
mod producer;
mod properties;
mod queue;
mod recovery;
mod routing;
mod sign_in;
mod soap;
mod staging;
mod strain;
mod support;
mod transports;
mod upgrade;
