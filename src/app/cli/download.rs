//! Prints the file of a task, records, or their versions.

use std::io::{self, ErrorKind};

use anyhow::Context;

use super::client::{Client, ConnectionArgs};
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct TaskFile {
    /// The task's correlationId
    id: String,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
pub(super) struct Records {
    /// As the data service calls it, such as securities, prices or positions
    resource: String,
    /// The data service's filters, such as entityid=F001
    #[arg(value_name = "FILTER=VALUE", value_parser = filter)]
    filters: Vec<(String, String)>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl TaskFile {
    /// `which` is `result` or `input`.
    pub fn print(self, home: &Home, which: &str) -> anyhow::Result<bool> {
        print_all(Client::connect(home, &self.connection)?.download(&["tasks", &self.id, which], &[])?)
    }
}

impl Records {
    pub fn print(self, home: &Home) -> anyhow::Result<bool> {
        print_all(Client::connect(home, &self.connection)?.download(&[&self.resource], &self.query())?)
    }

    pub fn print_versions(self, home: &Home) -> anyhow::Result<bool> {
        let client = Client::connect(home, &self.connection)?;
        let versions: serde_json::Value = client.get(&[&self.resource, "versions"], &self.query())?;
        super::print(serde_json::to_string_pretty(&versions)?);
        Ok(true)
    }

    fn query(&self) -> Vec<(&str, &str)> {
        self.filters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }
}

fn filter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a filter like entityid=F001")?;
    Ok((name.into(), value.into()))
}

fn print_all(mut body: impl io::Read) -> anyhow::Result<bool> {
    match io::copy(&mut body, &mut io::stdout()) {
        // The reader of a pipe has closed it, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(true),
        copied => copied.map(|_| true).context("the output is incomplete; fetch it again"),
    }
}
