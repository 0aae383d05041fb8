//! Columns of text for a terminal.

use std::num::NonZeroUsize;

use chrono::{DateTime, Utc};

#[derive(clap::Args)]
pub(super) struct RowLimit {
    /// At most so many
    #[arg(long = "limit", value_name = "COUNT", default_value = "50")]
    pub rows: NonZeroUsize,
}

pub(super) fn print<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<[String; N]> = [headings.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60));
    let lines = rows.iter().map(|row| {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        line.trim_end().to_owned()
    });
    super::print(lines.collect::<Vec<_>>().join("\n"));
}

/// Replaces control characters. Senders choose ids and names, and must not be able to control the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(super) fn time(at: DateTime<Utc>) -> String {
    at.format("%Y-%m-%d %H:%M:%SZ").to_string()
}
