//! The rows of an Excel workbook, in the format xlsx or xls.

use std::fmt::{Display, Write};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, DataRef, Reader, Sheet, SheetType, SheetVisible, Xls, XlsOptions, Xlsx};
use tempfile::SpooledTempFile;

use super::date;
use super::source::{MAX_COLUMNS, Row, TYPED, VisitRow};
use crate::formats::archive::{self, Format};
use crate::formats::data_file::Error;
use crate::formats::limits::{Exceeded, Limits};

/// Stands for a formula whose result was not saved, as when a script has written the workbook.
pub(super) const NO_RESULT: &str = "#UNCALCULATED!";

type File = BufReader<SpooledTempFile>;

pub(super) struct Workbook {
    book: Book,
    limits: Limits,
}

enum Book {
    /// Its sheets are read cell by cell. Its other parts, such as the shared strings, are held in memory.
    Xlsx(Box<Xlsx<File>>),
    /// All of it is held in memory.
    Xls(Box<Xls<File>>),
}

impl Workbook {
    pub fn open(file: SpooledTempFile, limits: &Limits) -> Result<Self, Error> {
        let mut file = BufReader::with_capacity(64 << 10, file);
        let book = if Format::of(&mut file)? == Format::Zip {
            check_parts(&mut file, limits)?;
            file.rewind()?;
            Book::Xlsx(Box::new(guarded(|| Xlsx::new(file))?))
        } else {
            if file.seek(SeekFrom::End(0))? > limits.workbook_size / 4 {
                return Err(Exceeded::WorkbookSize(limits.workbook_size).into());
            }
            file.rewind()?;
            let mut options = XlsOptions::default();
            options.max_cells = (limits.workbook_size / 64) as usize;
            Book::Xls(Box::new(guarded(|| Xls::new_with_options(file, options))?))
        };
        Ok(Self { book, limits: *limits })
    }

    /// The sheet with this name, or else all visible sheets.
    pub fn sheets(&self, wanted: Option<&str>) -> Result<Vec<String>, Error> {
        let all = match &self.book {
            Book::Xlsx(book) => book.sheets_metadata(),
            Book::Xls(book) => book.sheets_metadata(),
        };
        let names = |is_wanted: &dyn Fn(&Sheet) -> bool| -> Vec<String> {
            let sheets = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet && is_wanted(sheet));
            sheets.map(|sheet| sheet.name.clone()).collect()
        };
        let Some(wanted) = wanted else { return Ok(names(&|sheet| sheet.visible == SheetVisible::Visible)) };
        match names(&|sheet| sheet.name.trim().to_lowercase() == wanted.to_lowercase()) {
            found if found.is_empty() => {
                Err(format!("it has no sheet {wanted}. Its sheets are {}", names(&|_| true).join(", ")).into())
            }
            found => Ok(found),
        }
    }

    pub fn for_each_row(&mut self, sheet: &str, visit: VisitRow<'_>) -> Result<(), Error> {
        let mut rows = RowBuilder { row: Row::default(), text: String::new(), bytes: 0, limits: self.limits, visit };
        match &mut self.book {
            Book::Xlsx(book) => {
                let mut cells = guarded(|| book.worksheet_cells_reader(sheet))?;
                while let Some(cell) = guarded(|| cells.next_cell_with_formula_metadata())? {
                    let has_no_result = cell.formula.is_some() && cell.value == DataRef::Empty;
                    let value = if has_no_result { DataRef::SharedString(NO_RESULT) } else { cell.value };
                    if !rows.add(cell.pos, &value)? {
                        return Ok(());
                    }
                }
            }
            Book::Xls(book) => {
                let range = guarded(|| book.worksheet_range(sheet))?;
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    if !rows.add((top + row as u32, left + column as u32), &borrowed(value))? {
                        return Ok(());
                    }
                }
            }
        }
        (rows.visit)(&rows.row).map(drop)
    }
}

/// Inflates every part once, before calamine reads any. It would neither stop at a limit nor check the checksums.
fn check_parts(file: &mut (impl BufRead + Seek), limits: &Limits) -> Result<(), Error> {
    let (mut in_memory, mut is_xlsx) = (0, false);
    let bounded = Limits { inflated_size: limits.workbook_size, ..*limits };
    let checked = archive::check_members(file, &bounded, |name, size| {
        in_memory += if name.starts_with("xl/worksheets/") || name.starts_with("xl/media/") { 0 } else { size };
        is_xlsx |= name.eq_ignore_ascii_case("xl/workbook.xml");
    });
    let too_large = Err(Exceeded::WorkbookSize(limits.workbook_size).into());
    match checked {
        Ok(()) if in_memory > limits.workbook_size / 4 => too_large,
        Ok(()) if is_xlsx => Ok(()),
        Ok(()) => Err("it is not a workbook in the format xlsx or xls; save it as xlsx".to_owned().into()),
        Err(archive::Error::Exceeded(Exceeded::InflatedSize(_))) => too_large,
        Err(archive::Error::Io(error)) => match error.into() {
            Error::Exceeded(_) => too_large,
            other => Err(other),
        },
        Err(other) => Err(other.to_string().into()),
    }
}

/// Calls calamine, which panics on some damaged files.
fn guarded<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    let problem = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its structure is broken".into(),
    };
    Err(format!("the workbook is damaged or has a password ({problem:.200}); save it again without one").into())
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::Bool(flag) => DataRef::Bool(*flag),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Empty => DataRef::Empty,
    }
}

/// Gathers cells into rows.
struct RowBuilder<'a> {
    row: Row,
    text: String,
    /// The size of all cells so far. Many cells can share one long string, so the file's size does not bound this.
    bytes: u64,
    limits: Limits,
    visit: VisitRow<'a>,
}

impl RowBuilder<'_> {
    /// Returns whether to go on.
    fn add(&mut self, (row, column): (u32, u32), value: &DataRef<'_>) -> Result<bool, Error> {
        let (line, column) = (u64::from(row) + 1, column as usize);
        if *value == DataRef::Empty {
            return Ok(true);
        }
        if (line, column) < (self.row.line, self.row.cells.len()) || column >= MAX_COLUMNS {
            return Err(format!("the workbook is damaged: the cells of row {line} are out of order").into());
        }
        if line > self.row.line {
            if !(self.visit)(&self.row)? {
                return Ok(false);
            }
            self.row.line = line;
            self.row.cells.clear();
        }
        self.text.clear();
        write_value(value, &mut self.text);
        self.bytes += (self.text.len() + column - self.row.cells.len()) as u64;
        if self.bytes > self.limits.workbook_size.saturating_mul(4) {
            return Err(Exceeded::WorkbookSize(self.limits.workbook_size).into());
        }
        if (self.row.cells.as_slice().len() + self.text.len()) as u64 > self.limits.record_size {
            return Err(Exceeded::RecordSize(self.limits.record_size).into());
        }
        (self.row.cells.len()..column).for_each(|_| self.row.cells.push_field(""));
        self.row.cells.push_field(&self.text);
        Ok(true)
    }
}

fn write_value(value: &DataRef<'_>, out: &mut String) {
    _ = match value {
        DataRef::Int(number) => write!(out, "{TYPED}{number}"),
        DataRef::Float(number) => write_float(*number, out),
        DataRef::DateTime(moment) => match moment.as_datetime().filter(|_| moment.is_datetime()) {
            Some(time) if moment.as_f64() < 1.0 => write!(out, "{}", time.time()),
            Some(moment) => out.write_char(TYPED).map(|()| date::write(moment, out)),
            None => write_float(moment.as_f64(), out),
        },
        DataRef::DateTimeIso(text) => write!(out, "{TYPED}{text}"),
        DataRef::SharedString(text) => out.write_str(text),
        DataRef::String(text) | DataRef::DurationIso(text) => out.write_str(text),
        DataRef::Bool(flag) => out.write_str(if *flag { "TRUE" } else { "FALSE" }),
        DataRef::Error(error) => write!(out, "{error}"),
        DataRef::Empty => Ok(()),
    };
}

/// Writes at most the 15 digits that Excel shows. Further ones are noise, as in 0.30000000000000004.
fn write_float(number: f64, out: &mut String) -> std::fmt::Result {
    write!(out, "{TYPED}{number}")?;
    if out.len() > 16 {
        out.clear();
        write!(out, "{TYPED}{}", format!("{number:.14e}").parse().unwrap_or(number))?;
    }
    Ok(())
}
