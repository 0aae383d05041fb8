//! The ways out: where a file is sent, with which secrets, and by which protocol.

pub mod credentials;
pub(crate) mod pgp;
pub mod profiles;
pub mod transport;
