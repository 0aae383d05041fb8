//! Reads the audit trail, and adds to it.

use anyhow::Context;
use serde::Deserialize;

use super::client::{Client, ConnectionArgs};
use super::{print, table};
use crate::platform::audit::{self, AuditEvent};
use crate::platform::home::Home;
use crate::platform::users::User;

#[derive(clap::Args)]
pub(super) struct Audit {
    #[command(flatten)]
    limit: table::RowLimit,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Deserialize)]
struct Page {
    entries: Vec<AuditEvent>,
}

impl Audit {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let (client, mut all) = (Client::connect(home, &self.connection)?, Vec::<AuditEvent>::new());
        while all.len() < self.limit.rows.get() {
            let before = all.last().map(|last| last.at.to_rfc3339());
            let Page { entries } = client.get(&["audit"], before.as_deref().map(|at| ("before", at)).as_slice())?;
            if entries.is_empty() {
                break;
            }
            all.extend(entries);
        }
        all.truncate(self.limit.rows.get());
        if self.json {
            print(serde_json::to_string_pretty(&all)?);
        } else {
            let rows = all.into_iter().map(|event| [table::time(event.at), event.user, event.action, event.subject]);
            table::print(["TIME", "WHO", "DID", "WHAT"], rows);
        }
        Ok(true)
    }
}

/// Records a change that a command has made by itself, without a gateway.
pub(super) fn note(home: &Home, action: &str, subject: &str) -> anyhow::Result<()> {
    let user = User::at_the_command_line(&super::access::login());
    audit::leave_note(home, &user.name, action, subject).context("the change is made, but the audit trail lacks it")
}
