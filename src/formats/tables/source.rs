//! The rows of a table, whichever kind of file holds them.

use std::io::{self, BufRead, Seek};

use csv::StringRecord;
use encoding_rs::Encoding;

use super::star::Star;
use super::text::Text;
use super::workbook::Workbook;
use crate::formats::data_file::{Error, Format};
use crate::formats::limits::Limits;

/// A spreadsheet has no more columns than this.
pub(super) const MAX_COLUMNS: usize = 16_384;
/// Begins a cell that a workbook holds as a number or a date, so that no notation applies to it.
pub(super) const TYPED: char = '\u{1}';
pub(super) const IN_MEMORY: usize = 1 << 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Default)]
pub(super) struct Row {
    /// The line on which the row begins, from 1. No two rows have the same.
    pub line: u64,
    pub cells: StringRecord,
    /// Why the row could not be split into its cells.
    pub problem: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub is_typed: bool,
}

/// Returns whether to go on with the next row.
pub(super) type VisitRow<'a> = &'a mut dyn FnMut(&Row) -> Result<bool, Error>;

pub(super) enum Table {
    Text(Text),
    Star(Star),
    Workbook(Workbook),
}

/// One way to see a file as rows. The header shows which is the right one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum View {
    Separator(u8),
    Tags,
    Sheet(String),
}

impl Table {
    pub fn open(
        content: &mut dyn BufRead,
        encoding: Option<&'static Encoding>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        if Format::of(content.fill_buf()?) == Format::Workbook {
            let mut file = tempfile::spooled_tempfile(IN_MEMORY);
            io::copy(content, &mut file)?;
            file.rewind()?;
            return Workbook::open(file, limits).map(Self::Workbook);
        }
        let text = Text::copy(content, encoding, limits)?;
        if Star::begins(&text.head) { Star::open(text).map(Self::Star) } else { Ok(Self::Text(text)) }
    }

    /// `sheet` leaves only that sheet of a workbook.
    pub fn views(&self, sheet: Option<&str>) -> Result<Vec<View>, Error> {
        Ok(match self {
            Self::Text(_) => SEPARATORS.map(View::Separator).into(),
            Self::Star(_) => vec![View::Tags],
            Self::Workbook(workbook) => workbook.sheets(sheet)?.into_iter().map(View::Sheet).collect(),
        })
    }

    /// Reads from the first row on. Rows whose cells are all empty are left out.
    pub fn for_each_row(&mut self, view: &View, visit: VisitRow<'_>) -> Result<(), Error> {
        let visit = &mut |row: &Row| if row.is_blank() { Ok(true) } else { visit(row) };
        match (self, view) {
            (Self::Text(text), View::Separator(separator)) => text.for_each_row(*separator, visit),
            (Self::Workbook(workbook), View::Sheet(sheet)) => workbook.for_each_row(sheet, visit),
            (Self::Star(star), _) => star.for_each_row(visit),
            _ => unreachable!("a view is one of its table's"),
        }
    }
}

impl Row {
    /// The cell without the spaces around it. It is empty if the row ends before it.
    pub fn cell(&self, index: usize) -> Cell<'_> {
        let Cell { text, is_typed } = self.untrimmed_cell(index);
        Cell { text: text.trim(), is_typed }
    }

    pub fn untrimmed_cell(&self, index: usize) -> Cell<'_> {
        let text = self.cells.get(index).unwrap_or_default();
        // Rows are split at line feeds, so a line that ends in CR LF leaves its CR in the last cell.
        let text = text.strip_suffix('\r').filter(|_| index + 1 == self.cells.len()).unwrap_or(text);
        text.strip_prefix(TYPED).map_or(Cell { text, is_typed: false }, |text| Cell { text, is_typed: true })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.cells.len()).map(|index| self.cell(index).text)
    }

    fn is_blank(&self) -> bool {
        self.problem.is_none() && self.cells.as_slice().trim_start().is_empty()
    }
}
