//! The errors that leave a message without any ACK.

use crate::queue::Refusal;

/// Why a message got no ACK, not even a negative one.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Denied {
    pub fn database(error: &sqlx::Error) -> Self {
        Self::Unavailable(format!("the database is not available: {error}"))
    }
}

impl From<sqlx::Error> for Denied {
    fn from(error: sqlx::Error) -> Self {
        Self::database(&error)
    }
}

impl From<Refusal> for Denied {
    fn from(refusal: Refusal) -> Self {
        Self::Unavailable(refusal.to_string())
    }
}

impl From<std::io::Error> for Denied {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("the input cannot be stored: {error}"))
    }
}
