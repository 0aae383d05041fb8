//! Finds a table's header, which may stand below a title, with any separator or on any sheet.

use std::collections::HashSet;

use super::source::{MAX_COLUMNS, Row, Table, View};
use crate::formats::data_file::Error;

/// The header must be among this many rows at the top.
const ROWS_SEARCHED: usize = 100;

pub(super) struct Header {
    pub view: View,
    pub line: u64,
    pub names: Vec<String>,
    /// Spaces stand around a name, as they then may around each value.
    pub is_padded: bool,
    keys: Vec<String>,
    /// How many of the wanted columns the row has, and then how many of its cells could be names.
    score: (usize, usize),
}

/// A column's name as it is compared: in lower case, and with one space between its words.
fn column_key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl Header {
    /// Returns the row that has the most of the `wanted` columns. It must have the `required` ones.
    pub fn find(table: &mut Table, sheet: Option<&str>, wanted: &[&str], required: &[&str]) -> Result<Self, Error> {
        let wanted: HashSet<String> = wanted.iter().map(|name| column_key(name)).collect();
        let (mut found, mut first_error) = (Vec::new(), None);
        for view in table.views(sheet)? {
            let (mut best, mut seen) = (None::<Self>, 0);
            let searched = table.for_each_row(&view, &mut |row| {
                let header = Self::of(row, &view, &wanted);
                // A title may hold one wanted name by chance, but hardly two.
                let is_sure = header.score.0 >= wanted.len().clamp(1, 2) && header.missing(required).is_empty();
                let is_last = view == View::Tags || is_sure;
                let is_better =
                    |best: &Self| header.score.0 > best.score.0 || !best.has_any() && header.score > best.score;
                if best.as_ref().is_none_or(is_better) {
                    best = Some(header);
                }
                seen += 1;
                Ok(seen < ROWS_SEARCHED && !is_last)
            });
            match searched {
                // With the wrong separator, quotes seem to be out of place.
                Err(error @ Error::Unreadable(_)) if matches!(view, View::Separator(_)) => {
                    first_error.get_or_insert(error);
                }
                other => other?,
            }
            let has_all = best.as_ref().is_some_and(|best| best.has_any() && best.score.0 == wanted.len());
            found.extend(best);
            if has_all && matches!(view, View::Separator(_)) {
                break;
            }
        }
        found.sort_by_key(|header| std::cmp::Reverse(header.score));
        let fits = |header: &&Self| header.has_any() && header.missing(required).is_empty();
        if let [Self { view: View::Sheet(first), .. }, Self { view: View::Sheet(second), .. }, ..] =
            found.iter().filter(fits).collect::<Vec<_>>()[..]
        {
            return Err(format!("the sheets {first} and {second} both have the columns; set sheet in a mapping").into());
        }
        let best = found.iter().position(|header| fits(&header)).unwrap_or_default();
        let Some(header) = found.into_iter().nth(best) else {
            return Err(first_error.unwrap_or_else(|| "it has no rows".to_owned().into()));
        };
        match header.missing(required).as_slice() {
            [] => Ok(header),
            missing => Err(format!("it has no column {}. Its columns are {}", list(missing), header.list()).into()),
        }
    }

    fn of(row: &Row, view: &View, wanted: &HashSet<String>) -> Self {
        let names: Vec<String> = row.texts().take(MAX_COLUMNS).map(str::to_owned).collect();
        let keys: Vec<String> = names.iter().map(|name| column_key(name)).collect();
        let is_padded = names.iter().enumerate().any(|(index, name)| row.untrimmed_cell(index).text != name);
        let matches = keys.iter().filter(|key| wanted.contains(*key)).collect::<HashSet<_>>().len();
        let score = (matches, names.iter().filter(|name| name.contains(char::is_alphabetic)).count());
        Self { view: view.clone(), line: row.line, names, is_padded, keys, score }
    }

    /// Whether it has any of the wanted columns.
    pub fn has_any(&self) -> bool {
        self.score.0 > 0
    }

    fn missing<'a>(&self, required: &[&'a str]) -> Vec<&'a str> {
        required.iter().copied().filter(|name| !self.keys.contains(&column_key(name))).collect()
    }

    pub fn position(&self, name: &str) -> Result<Option<usize>, String> {
        let key = column_key(name);
        let mut positions = (0..self.keys.len()).filter(|index| self.keys[*index] == key);
        match (positions.next(), positions.next()) {
            (first, None) => Ok(first),
            _ => Err(format!("it has two columns named \"{name:.100}\", so it is unclear which one is meant")),
        }
    }

    /// The names of the columns, for a message.
    pub fn list(&self) -> String {
        list(&self.names)
    }

    /// Visits the rows below the header, until `visit` returns false. A report may repeat its header on each page.
    pub fn for_each_row(
        &self,
        table: &mut Table,
        mut visit: impl FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let is_header = |row: &Row| row.line <= self.line || row.texts().eq(&self.names);
        table.for_each_row(&self.view, &mut |row| if is_header(row) { Ok(true) } else { visit(row) })
    }

    /// Says why the row's cells may not stand under their columns. `usual_width` is the width of most rows, since some
    /// programs end each row with a separator, but not the header.
    pub fn misfit(&self, row: &Row, usual_width: usize) -> Option<String> {
        let (width, columns) = (row.cells.len(), self.names.len());
        if row.problem.is_some() || width == columns || !matches!(self.view, View::Separator(_)) {
            return row.problem.clone();
        }
        let is_rest_empty =
            row.texts().skip(columns).chain(self.names.iter().skip(width).map(String::as_str)).all(str::is_empty);
        let hint = if width > columns { " A value that holds the separator must stand in quotes." } else { "" };
        (!is_rest_empty || width > columns && width != usual_width)
            .then(|| format!("It has {width} cells, but the header has {columns}.{hint}"))
    }
}

fn list(names: &[impl AsRef<str>]) -> String {
    let names = names.iter().map(AsRef::as_ref).filter(|name| !name.is_empty()).take(60);
    names.map(|name| format!("\"{name:.60}\"")).collect::<Vec<_>>().join(", ")
}
