//! Where the log goes, and in which form.

use std::io::IsTerminal;

use serde::Deserialize;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
}

pub fn start(level: &str, Format::Text: Format) {
    let filter = EnvFilter::new(format!("actix_server=warn,sqlx=error,suppaftp=off,object_store=warn,{level}"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();
}
