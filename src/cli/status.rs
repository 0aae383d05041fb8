use quick_xml::events::Event;

use super::client::{Client, Connection};
use crate::eagleml::Reply;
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
    super::print(if json { serde_json::to_string_pretty(reply)? } else { indented(&reply.to_document())? });
    Ok(!reply.is_failure())
}

fn indented(document: &str) -> anyhow::Result<String> {
    let mut reader = quick_xml::Reader::from_str(document.trim_start_matches(crate::xml::DECLARATION).trim_end());
    let mut writer = quick_xml::Writer::new_with_indent(Vec::new(), ' ', 2);
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(String::from_utf8(writer.into_inner())?),
            event => writer.write_event(event)?,
        }
    }
}
