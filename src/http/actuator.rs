//! The log API under `/actuator`, on the admin listener.

use actix_web::web;

pub(super) fn routes(_: &mut web::ServiceConfig) {}
