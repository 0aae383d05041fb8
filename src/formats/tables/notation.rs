//! Turns a cell into a value as EagleML has it.

use super::source::Cell;
use super::{Kind, Mapping, date, number, workbook};
use crate::formats::eagleml::value;

const SPREADSHEET_ERRORS: [&str; 8] = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];

/// How one column writes its numbers and dates, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notation<'a> {
    pub has_decimal_comma: Option<bool>,
    pub is_day_first: Option<bool>,
    pub date_format: Option<&'a str>,
}

/// What one value shows about the notation: whether a comma is the decimal mark, or whether the day comes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    Shows(bool),
    /// It means the same either way.
    Neutral,
    Ambiguous,
    Unreadable,
}

impl Evidence {
    pub fn of(kind: Kind, text: &str) -> Self {
        fn compare<T: PartialEq>(readings: [Option<T>; 2]) -> Evidence {
            match readings {
                [Some(one), Some(other)] if one == other => Evidence::Neutral,
                [Some(_), Some(_)] => Evidence::Ambiguous,
                [None, None] => Evidence::Unreadable,
                [_, second] => Evidence::Shows(second.is_some()),
            }
        }
        let as_number = |has_decimal_comma| {
            let mut out = String::new();
            number::write(text, has_decimal_comma, &mut out).then_some(out)
        };
        match kind {
            Kind::Date => compare([false, true].map(|is_day_first| date::read(text, is_day_first))),
            _ if number::is_digits(text) => Self::Neutral,
            _ => compare([false, true].map(as_number)),
        }
    }
}

/// Says what could be meant, and which key of a mapping settles it.
pub(super) fn ambiguity(kind: Kind) -> &'static str {
    match kind {
        Kind::Date => {
            r#"may have its day or its month first; set date_format = "%d/%m/%Y" or "%m/%d/%Y" in the mapping"#
        }
        _ => r#"may have a decimal mark or a thousands separator; set decimal = "." or "," in the mapping"#,
    }
}

impl<'a> Notation<'a> {
    /// The order in `date_format` also holds for a date with other separators, since a spreadsheet may change those.
    pub fn of(mapping: &'a Mapping) -> Self {
        let date_format = mapping.date_format.as_deref();
        let letters = date_format.map(|format| format.replace(|each| !matches!(each, 'd' | 'e' | 'm'), ""));
        let has_year_last = date_format.is_some_and(|format| !format.to_ascii_lowercase().starts_with("%y"));
        let is_day_first = letters.filter(|letters| has_year_last && letters.len() == 2).map(|all| all.ends_with('m'));
        Self { has_decimal_comma: mapping.has_decimal_comma, is_day_first, date_format }
    }

    /// Appends the value of a cell that is not empty. An error completes a sentence that begins with the value.
    pub fn write(self, kind: Kind, cell: Cell<'_>, out: &mut String) -> Result<(), &'static str> {
        let text = cell.text;
        match kind {
            _ if text == workbook::NO_RESULT => {
                return Err("stands for a formula without a saved result; open the workbook and save it");
            }
            // The store knows that `#N/A` is no id, and finds the security by its other ids.
            Kind::Id { .. } if text == "#N/A" => {}
            _ if text.starts_with('#') && SPREADSHEET_ERRORS.contains(&text) => return Err("is a spreadsheet's error"),
            Kind::Number => return self.write_number(cell, out),
            Kind::Date => return self.write_date(cell, out),
            Kind::Id { length } => check_id(cell, length)?,
            Kind::Text => {}
        }
        out.push_str(text);
        Ok(())
    }

    fn write_number(self, cell: Cell<'_>, out: &mut String) -> Result<(), &'static str> {
        let known = if cell.is_typed { Some(false) } else { self.has_decimal_comma };
        let has_decimal_comma = known.map_or_else(|| own_notation(Kind::Number, cell.text), Ok)?;
        match number::write(cell.text, has_decimal_comma, out) {
            true => Ok(()),
            false if has_decimal_comma => Err("is not a number with a decimal comma, such as -1200,50"),
            false => Err("is not a number with a decimal point, such as -1200.50"),
        }
    }

    fn write_date(self, Cell { text, is_typed }: Cell<'_>, out: &mut String) -> Result<(), &'static str> {
        // A workbook holds 02032026 as a number, so the format applies to a typed cell too, unless that is a date.
        let format = self.date_format.filter(|_| !is_typed || number::is_digits(text));
        if format.is_none() && text.len() == 10 && text.as_bytes()[4] == b'-' && value::date(text).is_some() {
            out.push_str(text);
            return Ok(());
        }
        let moment = match format.and_then(|format| date::read_in_format(text, format)) {
            Some(moment) => Some(moment),
            None => date::read(text, self.is_day_first.map_or_else(|| own_notation(Kind::Date, text), Ok)?),
        };
        let may_be_count =
            !self.date_format.is_some_and(|format| format.starts_with("%d%") || format.starts_with("%m%"));
        match moment.or_else(|| date::read_excel_count(text).filter(|_| may_be_count)) {
            Some(moment) => date::write(moment, out),
            // It has a time zone, which stays.
            None if text.get(4..5) == Some("-") && value::date(text).is_some() => out.push_str(text),
            None if self.date_format.is_some() => return Err("is not a date in the mapping's date_format"),
            None => return Err("is not a date that can be read without the mapping's date_format"),
        }
        Ok(())
    }
}

/// The notation of a value whose column has shown none.
fn own_notation(kind: Kind, text: &str) -> Result<bool, &'static str> {
    match Evidence::of(kind, text) {
        Evidence::Ambiguous => Err(ambiguity(kind)),
        evidence => Ok(evidence == Evidence::Shows(true)),
    }
}

/// Refuses an id that a spreadsheet has taken for a number. `length` is that of every id of its type, or 0.
fn check_id(Cell { text, is_typed }: Cell<'_>, length: usize) -> Result<(), &'static str> {
    let is_rounded = text.contains('+') && text.contains(['E', 'e']) && text.replace(',', ".").parse::<f64>().is_ok();
    if is_rounded || is_typed && text.len() > 15 {
        Err("is an id that a spreadsheet has rounded; format its column as text, and enter it again")
    } else if text.len() < length && number::is_digits(text) && text.bytes().any(|digit| digit != b'0') {
        Err("is too short for its type of id, and may have lost its leading zeros; format its column as text")
    } else {
        Ok(())
    }
}
