//! Sends files to other systems: where to, with which secrets, and by which protocol.

pub mod credentials;
pub(crate) mod pgp;
pub mod profiles;
pub(crate) mod transport;
