//! Lists, pauses and resumes streams.

use serde::Deserialize;

use super::client::{Client, ConnectionArgs};
use super::{print, table};
use crate::operations::history::{StreamState, ago};
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct Streams {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
pub(super) struct StreamName {
    /// As `eaglegate streams` lists it
    name: String,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Streams {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        #[derive(Deserialize)]
        struct Answer {
            streams: Vec<StreamState>,
        }
        let Answer { streams } = Client::connect(home, &self.connection)?.get(&["streams"], &[])?;
        if self.json {
            print(serde_json::to_string_pretty(&streams)?);
            return Ok(true);
        }
        let rows = streams.into_iter().map(|stream| {
            let state = stream.paused_by.map_or_else(|| "active".into(), |user| format!("paused by {user}"));
            let oldest = stream.oldest_id.zip(stream.oldest_at).map(|(id, at)| format!("{id}, {}", ago(at)));
            let [depth, running, retrying] =
                [stream.depth, stream.running, stream.retrying].map(|count| count.to_string());
            [stream.name, state, depth, running, retrying, oldest.unwrap_or_default()]
        });
        table::print(["STREAM", "STATE", "DEPTH", "RUNNING", "RETRYING", "OLDEST"], rows);
        Ok(true)
    }
}

impl StreamName {
    /// `action` is `pause` or `resume`.
    pub fn pause_or_resume(self, home: &Home, action: &str) -> anyhow::Result<bool> {
        #[derive(Deserialize)]
        struct Answer {
            name: String,
            paused: bool,
        }
        let Answer { name, paused } =
            Client::connect(home, &self.connection)?.post(&["streams", &self.name, action], &[])?;
        print(format_args!("{name} is {}.", if paused { "paused" } else { "active" }));
        Ok(true)
    }
}
