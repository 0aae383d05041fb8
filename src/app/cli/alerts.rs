//! Lists what needs attention, and sends test alerts.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, ConnectionArgs};
use super::{print, table};
use crate::operations::history::ago;
use crate::platform::home::Home;

#[derive(clap::Subcommand)]
pub(super) enum Alerts {
    /// List what needs attention now
    #[command(after_help = "Example:\n  eaglegate alerts list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connection: ConnectionArgs,
    },
    /// Send a test alert, and wait until it has been taken
    #[command(after_help = "Example:\n  eaglegate alerts test chat")]
    Test {
        /// The endpoint [default: each that a rule names]
        endpoint: Option<String>,
        #[command(flatten)]
        connection: ConnectionArgs,
    },
}

impl Alerts {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        match self {
            Self::List { json, connection } => list(&Client::connect(home, &connection)?, json),
            Self::Test { endpoint, connection } => test(&Client::connect(home, &connection)?, endpoint.as_deref()),
        }
    }
}

fn list(client: &Client, json: bool) -> anyhow::Result<bool> {
    #[derive(Deserialize)]
    struct Alert {
        kind: String,
        count: u64,
        since: DateTime<Utc>,
        what: String,
    }
    let alerts = client.get::<Value>(&["alerts"], &[])?["alerts"].take();
    if json {
        print(serde_json::to_string_pretty(&alerts)?);
        return Ok(true);
    }
    let alerts: Vec<Alert> = serde_json::from_value(alerts)?;
    if alerts.is_empty() {
        print("Nothing needs attention.");
    } else {
        let row = |alert: Alert| [alert.kind, ago(alert.since), alert.count.to_string(), alert.what.replace('`', "")];
        table::print(["KIND", "SINCE", "COUNT", "LATEST"], alerts.into_iter().map(row));
    }
    Ok(true)
}

fn test(client: &Client, endpoint: Option<&str>) -> anyhow::Result<bool> {
    #[derive(Deserialize)]
    struct Test {
        to: String,
        problem: Option<String>,
    }
    let query = Vec::from_iter(endpoint.map(|name| ("to", name)));
    let tests: Vec<Test> = serde_json::from_value(client.post::<Value>(&["alerts", "test"], &query)?["tests"].take())?;
    for Test { to, problem } in &tests {
        match problem {
            None => print(format_args!("{to} has taken the test alert.")),
            Some(problem) => print(format_args!("{to} has not taken the test alert: {}.", table::printable(problem))),
        }
    }
    Ok(tests.iter().all(|test| test.problem.is_none()))
}
