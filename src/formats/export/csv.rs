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
            ("action", Some(record.action().to_owned())),
            ("objectType", Some(capitalised(object.written_name()))),
            ("batchKey", record.batch_key.map(str::to_owned)),
            ("transactionId", record.transaction_id.clone()),
            ("securityAlias", record.security_alias.map(|alias| alias.to_string())),
        ];
        let mut cells: Vec<(Cow<'_, str>, Cow<'_, str>)> = Vec::with_capacity(32);
        cells.extend(header.iter().filter_map(|(name, value)| Some(((*name).into(), value.as_deref()?.into()))));
        cells.extend(json::attributes(object).map(|(name, value)| (name.into(), value.into())));
        cells.extend(object.own_text().map(|text| ("#text".into(), text.into())));
        for field in json::fields(object, record.lists) {
            let is_plain = !field.is_array && !field.first.has_children();
            let value = if is_plain { field.first.text() } else { serde_json::to_string(&field)?.into() };
            match header.iter().find_map(|(name, in_header)| in_header.as_ref().filter(|_| *name == field.name)) {
                None => cells.push((field.name.into(), value)),
                Some(in_header) if *in_header != value => cells.push((format!("record.{}", field.name).into(), value)),
                Some(_) => {}
            }
            let attributes = json::attributes(field.first).filter(|_| is_plain);
            cells.extend(attributes.map(|(name, value)| (format!("{}{name}", field.name).into(), value.into())));
        }
        self.count += 1;
        let row = cells.iter().map(|(name, value)| Ok((self.column(name)?, as_text(value))));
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
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number(cell.trim()) { format!("'{cell}").into() } else { cell.into() }
}

/// An amount with the separators and currency signs of any country counts too. It has no letters or brackets, so it
/// cannot call a function.
fn is_number(text: &str) -> bool {
    let fits_an_amount = |each: char| each.is_ascii_digit() || ".,'’ \u{a0}\u{202f}%$€£¥".contains(each);
    let is_amount = || text.strip_prefix(['+', '-']).is_some_and(|rest| rest.chars().all(fits_an_amount));
    text.contains(|each: char| each.is_ascii_digit()) && (text.parse::<f64>().is_ok() || is_amount())
}
