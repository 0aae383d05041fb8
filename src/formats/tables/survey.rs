//! Learns from a table's own values how it writes numbers and dates. `1,200` is settled by a `35,000.50` elsewhere in
//! the file, and `03/04/2026` by a `25/04/2026`.

use std::collections::BTreeMap;

use super::Kind;
use super::header::Header;
use super::notation::{Evidence, Notation, ambiguity};
use super::source::{Row, Table, View};
use crate::formats::data_file::Error;

/// The survey reads at least this many rows. It goes on for as long as a column's notation is open.
const LEAST_ROWS: usize = 1_000;

pub(super) struct Survey<'a> {
    /// For each column of the header.
    pub notations: Vec<Notation<'a>>,
    /// The number of cells that most rows have.
    pub usual_width: usize,
}

struct Column {
    index: usize,
    kind: Kind,
    /// How many values have shown each of the two notations.
    votes: [usize; 2],
    /// Its values seem to need no notation, because it has a date such as 2026-03-02, or is in a workbook.
    has_plain_value: bool,
    /// The line and the text of the first value that could be read both ways.
    ambiguous: Option<(u64, String)>,
}

impl<'a> Survey<'a> {
    /// `given` is what the mapping says. `typed` has the index and the kind of each column that is loaded.
    pub fn of(
        table: &mut Table,
        header: &Header,
        given: Notation<'a>,
        typed: impl IntoIterator<Item = (usize, Kind)>,
    ) -> Result<Self, Error> {
        let is_open = |(_, kind): &(usize, Kind)| match kind {
            Kind::Number => given.has_decimal_comma.is_none(),
            Kind::Date => given.date_format.is_none(),
            _ => false,
        };
        let is_sheet = matches!(header.view, View::Sheet(_));
        let column = |(index, kind)| Column { index, kind, votes: [0; 2], has_plain_value: is_sheet, ambiguous: None };
        let mut columns: Vec<Column> = typed.into_iter().filter(is_open).map(column).collect();
        // A comma between the cells speaks for a decimal point, so a value like 99.125 is not in doubt.
        let has_commas = header.view == View::Separator(b',');
        let (mut widths, mut rows) = (BTreeMap::<usize, usize>::new(), 0);
        header.for_each_row(table, |row| {
            *widths.entry(row.cells.len()).or_default() += 1;
            if header.misfit(row, row.cells.len()).is_none() {
                columns.iter_mut().for_each(|column| column.add(row, has_commas));
            }
            rows += 1;
            Ok(rows % LEAST_ROWS != 0 || !columns.iter().all(|column| column.is_settled(&columns)))
        })?;

        let mut notations = vec![given; header.names.len()];
        for column in &columns {
            let found = column.notation(&columns);
            if let Some((line, text)) = column.ambiguous.as_ref().filter(|_| found.is_none()) {
                let name = &header.names[column.index];
                return Err(format!("on line {line}, {name:.60} \"{text}\" {}", ambiguity(column.kind)).into());
            }
            match column.kind {
                Kind::Date => notations[column.index].is_day_first = found,
                _ => notations[column.index].has_decimal_comma = found.or(has_commas.then_some(false)),
            }
        }
        let usual = widths.into_iter().rev().max_by_key(|(_, count)| *count);
        Ok(Self { notations, usual_width: usual.map_or(0, |(width, _)| width) })
    }
}

impl Column {
    fn add(&mut self, row: &Row, has_commas: bool) {
        let cell = row.cell(self.index);
        match Evidence::of(self.kind, cell.text) {
            _ if cell.is_typed => {}
            Evidence::Shows(notation) => self.votes[usize::from(notation)] += 1,
            Evidence::Ambiguous if self.kind == Kind::Date || !has_commas || cell.text.contains(',') => {
                self.ambiguous.get_or_insert_with(|| (row.line, format!("{:.60}", cell.text)));
            }
            Evidence::Neutral if self.kind == Kind::Date => self.has_plain_value |= !has_year_last(cell.text),
            _ => {}
        }
    }

    fn is_settled(&self, all: &[Self]) -> bool {
        self.notation(all).is_some() || self.has_plain_value && self.ambiguous.is_none()
    }

    /// What the column's own values show, or else those of the other columns of its kind.
    fn notation(&self, all: &[Self]) -> Option<bool> {
        let alike = || all.iter().filter(|other| other.kind == self.kind);
        let of_all = || [0, 1].map(|side| alike().map(|other| other.votes[side]).sum());
        match if self.votes == [0, 0] { of_all() } else { self.votes } {
            [0, 0] => None,
            // Dates in both orders show that a spreadsheet has swapped some, so the others cannot be trusted.
            [no, yes] if no.min(yes) > 0 && self.kind == Kind::Date => None,
            // A few numbers in the other notation are typing errors, which fail their rows.
            [no, yes] => (no.max(yes) >= 2 * no.min(yes)).then_some(yes > no),
        }
    }
}

/// Whether a date is written like `03/03/2026`, which is neutral only by chance.
fn has_year_last(text: &str) -> bool {
    !text.contains(char::is_alphabetic) && text.bytes().take(3).any(|byte| !byte.is_ascii_digit())
}
