//! Waits for TSRs, and prints replies.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::client::{Client, ConnectionArgs};
use super::table::printable;
use super::tasks;
use crate::formats::eagleml::{Changes, Reply};
use crate::operations::history::indented;
use crate::platform::home::Home;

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
    connection: ConnectionArgs,
}

impl Status {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let client = Client::connect(home, &self.connection)?;
        let reply = if self.wait { await_end(&client, &self.id) } else { client.status(&self.id, 0) };
        show(&reply?, self.json)
    }
}

/// Waits for a task to end. A terminal shows why the last attempt failed, since a task may be retried for hours.
pub(super) fn await_end(client: &Client, id: &str) -> anyhow::Result<Reply> {
    let style = ProgressStyle::with_template("{spinner} {prefix} is in progress ({elapsed}). {wide_msg}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_prefix(printable(id));
    let spinner = spinner.with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    loop {
        let reply = client.status(id, 3)?;
        if reply.is_final() {
            return Ok(reply);
        }
        if !spinner.is_hidden() {
            spinner.set_message(tasks::last_fault(client, id).unwrap_or_default());
        }
    }
}

/// Prints a reply, and returns false if it reports a failure.
pub(super) fn show(reply: &Reply, json: bool) -> anyhow::Result<bool> {
    super::print(if json { serde_json::to_string_pretty(reply)? } else { indented(reply)? });
    // The XML has no place for the counts, and a comment leaves it well-formed.
    if let Some(changes) = changes(reply).filter(|_| !json) {
        super::print(format_args!("<!-- Records: {changes} -->"));
    }
    Ok(!reply.is_failure())
}

pub(super) fn changes(reply: &Reply) -> Option<Changes> {
    if let Reply::Status(response) = reply { response.report.changes } else { None }
}
