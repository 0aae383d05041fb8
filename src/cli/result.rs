//! Fetches the file of an extract.

use std::io::{self, ErrorKind};

use anyhow::Context;

use super::client::{Client, Connection};
use crate::home::Home;

#[derive(clap::Args)]
pub(super) struct Fetch {
    /// The extract's correlationId
    id: String,
    #[command(flatten)]
    connection: Connection,
}

impl Fetch {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let mut file = Client::connect(home, &self.connection)?.download(&["tasks", &self.id, "result"])?;
        match io::copy(&mut file, &mut io::stdout()) {
            // The reader of a pipe has had enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(true),
            copied => copied.map(|_| true).context("the result is incomplete; fetch it again"),
        }
    }
}
