//! Eagle's STAR files, whose records are written `tag:value:tag:value:~`. They are read as a table with a column for
//! each tag, named as in Eagle's CSV.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use super::source::{Row, VisitRow};
use super::text::Text;
use crate::formats::data_file::Error;
use crate::formats::limits::RecordBudget;

const END: &str = ":~";
/// Every row has a cell for each tag of the file, so this bounds the work for one row.
const MAX_TAGS: usize = 2_000;

pub(super) struct Star {
    text: Text,
    /// The column of each tag.
    columns: HashMap<u32, usize>,
    header: Row,
}

impl Star {
    pub fn begins(head: &str) -> bool {
        let (first, is_cut) = (head.trim_start().split_once(':'), !head.trim().contains('\n'));
        first.is_some_and(|(text, _)| tag(text).is_some()) && (head.contains(END) || is_cut)
    }

    pub fn open(mut text: Text) -> Result<Self, Error> {
        let (mut columns, mut header) = (HashMap::new(), Row::default());
        for_each_record(&mut text, |_, record| {
            for (tag, _) in pairs(record).unwrap_or_default() {
                columns.entry(tag).or_insert_with(|| {
                    header.cells.push_field(&format!("F{tag}"));
                    header.cells.len() - 1
                });
            }
            if columns.len() > MAX_TAGS { Err(format!("it has more than {MAX_TAGS} tags").into()) } else { Ok(true) }
        })?;
        Ok(Self { text, columns, header })
    }

    pub fn for_each_row(&mut self, visit: VisitRow<'_>) -> Result<(), Error> {
        if !visit(&self.header)? {
            return Ok(());
        }
        let mut row = Row::default();
        for_each_record(&mut self.text, |line, record| {
            let (mut values, pairs) = (vec![None; self.columns.len()], pairs(record));
            // Records that share a line are numbered on, since a failure names its record by this number.
            (row.line, row.problem) = (line.max(row.line + 1), pairs.as_ref().err().cloned());
            for (tag, value) in pairs.unwrap_or_default() {
                if values[self.columns[&tag]].replace(value).is_some_and(|earlier| earlier != value) {
                    row.problem = Some(format!("It gives the tag {tag} twice, with different values."));
                }
            }
            row.cells.clear();
            row.cells.extend(values.into_iter().map(Option::unwrap_or_default));
            visit(&row)
        })
    }
}

/// Visits the line on which each record begins, and the record without its end.
fn for_each_record(text: &mut Text, mut visit: impl FnMut(u64, &str) -> Result<bool, Error>) -> Result<(), Error> {
    let (used, limits) = (Cell::new(0), text.limits);
    let mut reader = BufReader::new(RecordBudget::new(text.decoded()?, &used, &limits));
    let (mut bytes, mut next_line) = (Vec::new(), 1);
    loop {
        bytes.clear();
        used.set(0);
        while reader.read_until(b'~', &mut bytes)? > 0 && !bytes.ends_with(END.as_bytes()) {}
        let text = String::from_utf8_lossy(&bytes);
        let record = text.trim_start();
        let line = next_line + text[..text.len() - record.len()].matches('\n').count() as u64;
        next_line = line + record.matches('\n').count() as u64;
        match record.strip_suffix(END) {
            Some(record) if visit(line, record)? => {}
            None if !record.is_empty() => {
                return Err(
                    format!("the record on line {line} does not end with {END}, so the file is cut short").into()
                );
            }
            _ => return Ok(()),
        }
    }
}

fn pairs(record: &str) -> Result<Vec<(u32, &str)>, String> {
    let mut parts = record.split(':');
    let pair = |text: &str, value| {
        tag(text).zip(value).ok_or_else(|| {
            format!("\"{:.60}\" is not a tag with a value. A value in a STAR record cannot hold a colon.", text.trim())
        })
    };
    std::iter::from_fn(|| Some(pair(parts.next()?, parts.next()))).collect()
}

fn tag(text: &str) -> Option<u32> {
    text.trim().parse().ok()
}
