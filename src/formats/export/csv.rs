//! Writes CSV, with a row for each record and a column for each field. A nested or repeated field is written as JSON in
//! its cell.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Seek, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use tempfile::SpooledTempFile;

use super::{Exported, Exporter, capitalised, json};
use crate::formats::eagleml::Reason;

/// A spreadsheet cannot open more columns than this.
const MAX_COLUMNS: usize = 16_384;
/// These columns stand for the header of a transaction. Beside one of them, an element of the same name has the column
/// `record.<name>`.
pub const HEADER_COLUMNS: [&str; 5] = ["action", "objectType", "batchKey", "transactionId", "securityAlias"];

/// The columns are known only after the last record, so the rows wait in a file.
pub(super) struct Csv {
    columns: HashMap<String, u32>,
    rows: BufWriter<SpooledTempFile>,
    count: u64,
}

impl Csv {
    pub fn begin() -> Self {
        let columns = [("action".to_owned(), 0), ("objectType".to_owned(), 1)].into();
        Self { columns, rows: BufWriter::with_capacity(64 << 10, tempfile::spooled_tempfile(1 << 20)), count: 0 }
    }

    fn column(&mut self, name: &str) -> io::Result<u32> {
        match (self.columns.get(name), self.columns.len()) {
            (Some(column), _) => Ok(*column),
            (None, MAX_COLUMNS) => {
                let problem = format!("the records have more than {MAX_COLUMNS} different fields; use EagleML or JSON");
                Err(io::Error::new(io::ErrorKind::InvalidData, problem))
            }
            (None, next) => Ok(*self.columns.entry(name.to_owned()).or_insert(next as u32)),
        }
    }
}

impl Exporter for Csv {
    fn record(&mut self, record: &Exported<'_>, _: &mut dyn Write) -> io::Result<()> {
        let object = record.object();
        let header = [
            Some(record.action().to_owned()),
            Some(capitalised(object.written_name())),
            record.batch_key.map(str::to_owned),
            record.transaction_id.clone(),
            record.security_alias.map(|alias| alias.to_string()),
        ];
        let header =
            || HEADER_COLUMNS.into_iter().zip(&header).filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let mut cells: Vec<(Cow<'_, str>, Cow<'_, str>)> = Vec::with_capacity(32);
        cells.extend(header().map(|(name, value)| (name.into(), guarded(value.into()))));
        cells.extend(json::attributes(object).map(|(name, value)| (name.into(), guarded(value.into()))));
        cells.extend(object.own_text().map(|text| ("#text".into(), guarded(text.into()))));
        for field in json::fields(object, record.lists) {
            let is_plain = !field.is_array && !field.first.has_children();
            let value = if is_plain { guarded(field.first.text()) } else { serde_json::to_string(&field)?.into() };
            let is_in_header = header().any(|(name, _)| name == field.name);
            cells.push((if is_in_header { format!("record.{}", field.name).into() } else { field.name.into() }, value));
            let attributes = json::attributes(field.first).filter(|_| is_plain);
            cells.extend(
                attributes.map(|(name, value)| (format!("{}{name}", field.name).into(), guarded(value.into()))),
            );
        }
        self.count += 1;
        let row = cells.iter().map(|(name, value)| Ok((self.column(name)?, value)));
        row.collect::<io::Result<Vec<_>>>()?.serialize(&mut self.rows)
    }

    fn finish(mut self: Box<Self>, _: &[Reason], out: &mut dyn Write) -> io::Result<()> {
        let mut writer = ::csv::WriterBuilder::new().terminator(::csv::Terminator::CRLF).from_writer(out);
        let mut row = vec![String::new(); self.columns.len()];
        self.columns.iter().for_each(|(name, column)| row[*column as usize] = as_text(name).into_owned());
        writer.write_record(&row)?;
        self.rows.rewind()?;
        let mut rows = BufReader::with_capacity(64 << 10, self.rows.get_mut());
        for _ in 0..self.count {
            row.iter_mut().for_each(String::clear);
            let cells = Vec::<(u32, String)>::deserialize_reader(&mut rows)?;
            cells.into_iter().for_each(|(column, value)| row[column as usize] = value);
            writer.write_record(&row)?;
        }
        writer.flush()
    }
}

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula. A signed number is left as it is.
pub fn as_text(cell: &str) -> Cow<'_, str> {
    if is_formula(cell) { format!("'{cell}").into() } else { cell.into() }
}

/// Like [`as_text`], but a load can undo it. So the apostrophe also goes before a text that a load would take for a
/// nested field, or for a text that already has its apostrophe.
fn guarded(text: Cow<'_, str>) -> Cow<'_, str> {
    if needs_guard(&text) { format!("'{text}").into() } else { text }
}

/// Takes off the apostrophe that an extract has added.
pub fn without_guard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// Whether the cell begins as that of a nested or repeated field does.
pub fn is_json_cell(cell: &str) -> bool {
    ["{\"", "[\"", "[{"].iter().any(|start| cell.starts_with(start))
}

fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    is_formula(bare) || is_json_cell(bare)
}

fn is_formula(cell: &str) -> bool {
    (cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@'])) && !is_number(cell.trim())
}

/// An amount with the separators and currency signs of any country counts too. It has no letters or brackets, so it
/// cannot call a function.
fn is_number(text: &str) -> bool {
    let fits_an_amount = |each: char| each.is_ascii_digit() || ".,'’ \u{a0}\u{202f}%$€£¥".contains(each);
    let is_amount = || text.strip_prefix(['+', '-']).is_some_and(|rest| rest.chars().all(fits_an_amount));
    text.contains(|each: char| each.is_ascii_digit()) && (text.parse::<f64>().is_ok() || is_amount())
}
