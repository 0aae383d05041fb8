use super::client::{Client, Connection};
use crate::eagleml::Reply;
use crate::history::indented;
use crate::home::Home;

#[derive(clap::Args)]
pub(super) struct Status {
    /// The task's correlationId
    id: String,
    /// Wait for the task to end
    #[arg(long)]
    wait: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        show(&Client::connect(home, &self.connection)?.status(&self.id, self.wait)?, self.json)
    }
}

/// Prints a reply, and returns whether it is good news.
pub(super) fn show(reply: &Reply, json: bool) -> anyhow::Result<bool> {
    super::print(if json { serde_json::to_string_pretty(reply)? } else { indented(reply)? });
    Ok(!reply.is_failure())
}
