//! Lists, retries and cancels tasks.

use clap::ValueEnum;
use serde::Deserialize;

use super::client::{Client, ConnectionArgs};
use super::{print, status, table};
use crate::formats::eagleml::Reply;
use crate::operations::history::{StatusFilter, Summary};
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct Tasks {
    /// How the correlationId begins, in its letter case
    #[arg(long, value_name = "TEXT")]
    id: Option<String>,
    /// How it stands
    #[arg(long, ignore_case = true)]
    status: Option<StatusFilter>,
    /// The stream that it runs on
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Unfinished, or ended since: 12h, 2026-03-02 or "2026-03-02 06:00", in the gateway's time_zone
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Ended by this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    limit: table::RowLimit,
    /// Print only the ids, the oldest first, to hand to retry or cancel
    #[arg(long, conflicts_with = "json")]
    ids: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Deserialize)]
struct Page {
    tasks: Vec<Summary>,
    next: Option<String>,
}

impl Tasks {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let Page { tasks, next } = self.fetch(&Client::connect(home, &self.connection)?)?;
        if self.json {
            print(serde_json::to_string_pretty(&tasks)?);
        } else if self.ids {
            tasks.iter().rev().for_each(|task| print(table::printable(&task.reference)));
        } else {
            let rows = tasks.into_iter().map(|task| {
                let time = table::time(task.finished_at.unwrap_or(task.accepted_at));
                [task.reference, task.state.to_string(), time, format!("{} {}", task.kind, task.subject), task.detail]
            });
            table::print(["ID", "STATUS", "TIME", "WORK", "DETAIL"], rows);
        }
        if next.is_some() {
            eprintln!("There are more than {}; a higher --limit shows them.", self.limit.rows);
        }
        Ok(true)
    }

    fn fetch(&self, client: &Client) -> anyhow::Result<Page> {
        let status = self.status.and_then(|status| Some(status.to_possible_value()?.get_name().to_owned()));
        let mut all = Page { tasks: Vec::new(), next: None };
        loop {
            let limit = Some((self.limit.rows.get() - all.tasks.len()).min(1_000).to_string());
            let fields = [("id", &self.id), ("status", &status), ("stream", &self.stream), ("since", &self.since)];
            let fields = fields.into_iter().chain([("until", &self.until), ("limit", &limit), ("after", &all.next)]);
            let query: Vec<_> = fields.filter_map(|(name, value)| Some((name, value.as_deref()?))).collect();
            let page: Page = client.get(&["tasks"], &query)?;
            all.tasks.extend(page.tasks);
            all.next = page.next;
            if all.next.is_none() || all.tasks.len() >= self.limit.rows.get() {
                return Ok(all);
            }
        }
    }
}

/// Returns the last fault of a task, or of one of its steps, that is waiting for another attempt.
pub(super) fn last_fault(client: &Client, id: &str) -> Option<String> {
    let Page { tasks, .. } = client.get(&["tasks"], &[("id", id), ("status", "retrying")]).ok()?;
    tasks.iter().find(|task| task.correlation_id == id).map(|task| table::printable(&task.detail))
}

#[derive(clap::Args)]
pub(super) struct Retry {
    /// Wait for the tasks to end, and fail if one fails again
    #[arg(long)]
    wait: bool,
    /// Also load a table or a batch that max_removed or min_rows has held back
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    tasks: TaskIds,
}

#[derive(clap::Args)]
pub(super) struct TaskIds {
    /// As `eaglegate tasks` lists them
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// Print each TSR as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Retry {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let (Self { wait, force, tasks }, mut all_succeeded) = (&self, true);
        let client = Client::connect(home, &tasks.connection)?;
        let retried = tasks.post_for_each(&client, "retry", &[("force", &force.to_string())]);
        for (id, reply) in &retried {
            // A notification has no TSR of its own to wait for.
            if *wait && **id == reply.task().correlation_id {
                let ended = status::await_end(&client, id)?;
                all_succeeded &= !ended.is_failure();
                let outcome = match ended.is_failure() {
                    true => format!("failed again. {}", first_error(&ended).unwrap_or_default()),
                    false => status::changes(&ended)
                        .map_or_else(|| "is done.".into(), |changes| format!("is done. Records: {changes}.")),
                };
                tasks.show(id, &ended, &outcome)?;
            } else {
                tasks.show(id, reply, "is being retried.")?;
            }
        }
        Ok(all_succeeded && retried.len() == tasks.ids.len())
    }
}

fn first_error(reply: &Reply) -> Option<String> {
    let Reply::Status(response) = reply else { return None };
    response.report.reasons.iter().find(|reason| reason.is_error()).map(|reason| table::printable(&reason.description))
}

impl TaskIds {
    pub fn cancel(self, home: &Home) -> anyhow::Result<bool> {
        let cancelled = self.post_for_each(&Client::connect(home, &self.connection)?, "cancel", &[]);
        cancelled.iter().try_for_each(|(id, reply)| self.show(id, reply, "is cancelled."))?;
        Ok(cancelled.len() == self.ids.len())
    }

    /// Posts `action` for each task. A refusal is printed, and does not hold up the other tasks.
    fn post_for_each(&self, client: &Client, action: &str, query: &[(&str, &str)]) -> Vec<(&String, Reply)> {
        let post =
            |id| client.post(&["tasks", id, action], query).map_err(|error| eprintln!("eaglegate: {error:#}")).ok();
        self.ids.iter().filter_map(|id| Some((id, post(id)?))).collect()
    }

    fn show(&self, id: &str, reply: &Reply, outcome: &str) -> anyhow::Result<()> {
        print(if self.json { serde_json::to_string(reply)? } else { format!("{id} {outcome}") });
        Ok(())
    }
}
