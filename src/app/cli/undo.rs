//! Undoes a load.

use super::client::{Client, ConnectionArgs};
use super::status::{await_end, show};
use crate::formats::eagleml::Reply;
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct Undo {
    /// The correlationId of a load, or of an earlier undo
    id: String,
    /// Change nothing, and print what the undo would do
    #[arg(long)]
    dry_run: bool,
    /// Wait for the undo to end
    #[arg(long)]
    wait: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Undo {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let client = Client::connect(home, &self.connection)?;
        let mut reply: Reply = client.post(&["tasks", &self.id, "undo"], &[("dryRun", &self.dry_run.to_string())])?;
        if self.wait || self.dry_run {
            reply = await_end(&client, &reply.task().correlation_id)?;
        }
        show(&reply, self.json)
    }
}
