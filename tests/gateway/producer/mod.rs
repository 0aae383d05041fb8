//! The information producer, between stand-ins for ICS and the Message Router.
