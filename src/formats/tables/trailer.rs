//! Checks a table against the count and the total that its last row gives.

use rust_decimal::Decimal;
use serde::Deserialize;

use super::Kind;
use super::notation::Notation;
use super::source::{Cell, Row};

/// The table `[trailer]` of a mapping. Cells are numbered from 1.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trailer {
    /// The first cell of the trailer that is not empty.
    pub label: String,
    pub count_cell: Option<usize>,
    /// The column whose sum the trailer gives. The sum stands under that column, or else in `total_cell`.
    pub total_of: Option<String>,
    pub total_cell: Option<usize>,
}

pub(super) struct TrailerCheck<'a> {
    trailer: &'a Trailer,
    /// The index and the notation of the column that is added up.
    summed: Option<(usize, Notation<'a>)>,
    rows: u64,
    sum: Decimal,
    /// The trailer's line, once it has been read.
    line: Option<u64>,
}

impl<'a> TrailerCheck<'a> {
    pub fn new(trailer: &'a Trailer, summed: Option<(usize, Notation<'a>)>) -> Self {
        Self { trailer, summed, rows: 0, sum: Decimal::ZERO, line: None }
    }

    /// Returns whether the row holds a record. The trailer does not, and neither does a note below it.
    pub fn add(&mut self, row: &Row) -> Result<bool, String> {
        let mut filled = row.texts().filter(|text| !text.is_empty());
        let first = filled.next().unwrap_or_default();
        match self.line {
            Some(_) if filled.next().is_none() => Ok(false),
            Some(line) => Err(format!("the row on line {} follows the trailer on line {line}", row.line)),
            None if first.eq_ignore_ascii_case(&self.trailer.label) => {
                self.line = Some(row.line);
                self.compare(row).map(|()| false)
            }
            None => {
                let amount = self.summed.and_then(|(index, notation)| amount(row.cell(index), notation));
                (self.rows, self.sum) = (self.rows + 1, self.sum.saturating_add(amount.unwrap_or_default()));
                Ok(true)
            }
        }
    }

    pub fn finish(self) -> Result<(), String> {
        let missing =
            || format!("it has no trailer that begins with \"{}\", so it may be cut short", self.trailer.label);
        self.line.map(drop).ok_or_else(missing)
    }

    fn compare(&self, row: &Row) -> Result<(), String> {
        if let Some(count) = self.trailer.count_cell.map(|cell| row.cell(cell - 1).text)
            && count.replace([',', '.', ' ', '\''], "").parse() != Ok(self.rows)
        {
            return Err(format!("its trailer counts \"{count:.60}\" rows, but it has {}", self.rows));
        }
        let Some((index, notation)) = self.summed else { return Ok(()) };
        let cell = row.cell(self.trailer.total_cell.map_or(index, |cell| cell - 1));
        // A sender may round the total, and a spreadsheet's sum may have noise in its last digits.
        let is_equal = |total: Decimal| {
            let unit = Decimal::new(1, total.scale().min(self.sum.scale()).max(2));
            total.checked_sub(self.sum).is_some_and(|difference| difference.abs() <= unit / Decimal::TWO)
        };
        if amount(cell, notation).is_some_and(is_equal) {
            return Ok(());
        }
        let column = self.trailer.total_of.as_deref().unwrap_or_default();
        Err(format!("its trailer gives the total \"{:.60}\", but {column} adds up to {}", cell.text, self.sum))
    }
}

fn amount(cell: Cell<'_>, notation: Notation<'_>) -> Option<Decimal> {
    let mut text = String::new();
    notation.write(Kind::Number, cell, &mut text).ok()?;
    text.parse().ok().or_else(|| Decimal::from_scientific(&text).ok())
}
