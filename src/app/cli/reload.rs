//! Makes all nodes read the configuration again.

use super::client::{Client, ConnectionArgs};
use super::print;
use super::table::printable;
use crate::entrances::http::Reloaded;
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct Reload {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Reload {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let reloaded: Reloaded = Client::connect(home, &self.connection)?.post(&["reload"], &[])?;
        if self.json {
            print(serde_json::to_string_pretty(&reloaded)?);
            return Ok(true);
        }
        let Reloaded { nodes, silent_nodes, changes, needs_restart } = reloaded;
        let nodes = if nodes.len() == 1 { "1 node".into() } else { format!("{} nodes", nodes.len()) };
        print(format_args!("Reloaded on {nodes}{}", if changes.is_empty() { ", with no change." } else { ":" }));
        changes.iter().for_each(|change| print(format_args!("  {}", printable(change))));
        if !needs_restart.is_empty() {
            print(format_args!("These settings change only with a restart: {}.", needs_restart.join(", ")));
        }
        for node in silent_nodes {
            print(format_args!("{node} does not answer. If it still runs, it reloads when it is back."));
        }
        Ok(true)
    }
}
