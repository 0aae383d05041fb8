//! Reads CSV, TSV, Excel workbooks and Eagle's STAR files as objects.
//!
//! ```text
//! text, STAR ─┐                                   ┌─ mapped: a mapping names the fields ─┐
//!             ├─ rows ── header ── survey of the ─┤                                      ├─ objects
//! workbook ───┘                    notation       └─ named: the columns name them ───────┘
//! ```
//!
//! A table is first copied to a temporary file. Its beginning can then be read several times, to find the header and
//! to see how numbers and dates are written, while memory holds one row at a time.

mod date;
mod guard;
mod header;
mod layout;
mod mapped;
mod mapping;
mod named;
mod notation;
mod number;
mod source;
mod star;
mod survey;
mod text;
mod trailer;
mod workbook;

use std::io::{self, BufRead};

pub use guard::{Guard, MaxRemoved};
pub use mapped::ENTITY_FIELDS;
pub use mapping::{Field, FileNamePattern, Kind, Mapping, Mappings, ObjectType, Origin};
pub use trailer::Trailer;

use super::data_file::{DataFile, Error};
use super::eagleml::data::Visitor;
use super::limits::Limits;
use header::Header;
use source::{Table, View};

/// The column that names each row's type in our own extracts.
const OBJECT_TYPE: &str = "objectType";
/// The built-in mapping of Eagle's tags, and the tag by which its files are recognised.
pub const EAGLE_MAPPING: &str = "eagle";
const EAGLE_ROW_TYPE: &str = "F55";

pub(super) fn read(file: DataFile<'_>, content: &mut dyn BufRead, visitor: &mut impl Visitor) -> Result<Guard, Error> {
    let (mut table, header, mapping) = open(file, content)?;
    match mapping {
        Some(mapping) => mapped::read(&mut table, &header, mapping, file.name, visitor).map(|()| mapping.guard),
        None => named::read(&mut table, &header, file, visitor).map(|()| Guard::default()),
    }
}

/// A mapping lists its types, so its file need not be read.
pub(super) fn for_each_object_name(
    file: DataFile<'_>,
    content: &mut dyn BufRead,
    mut visit: impl FnMut(&str) -> io::Result<()>,
) -> Result<(), Error> {
    let mapping = match file.mappings.choose(file.mapping, file.name)? {
        Some(mapping) => mapping,
        None => match open(file, content)? {
            (_, _, Some(mapping)) => mapping,
            (mut table, header, None) => return named::for_each_object_name(&mut table, &header, file, visit),
        },
    };
    Ok(mapping.objects().try_for_each(|object| visit(&object.name))?)
}

/// Finds the table's header and its mapping. There is no mapping if the columns are named after the elements.
fn open<'a>(file: DataFile<'a>, content: &mut dyn BufRead) -> Result<(Table, Header, Option<&'a Mapping>), Error> {
    let chosen = file.mappings.choose(file.mapping, file.name)?;
    let mut table = Table::open(content, chosen.and_then(|mapping| mapping.encoding), file.limits)?;
    let mapping = match chosen {
        Some(mapping) => mapping,
        None => {
            let header = Header::find(&mut table, None, &[OBJECT_TYPE, EAGLE_ROW_TYPE], &[])?;
            if header.position(OBJECT_TYPE)?.is_some() {
                return Ok((table, header, None));
            }
            let is_eagles = header.position(EAGLE_ROW_TYPE)?.is_some();
            if let Some(object) = file.object_type.filter(|_| !is_eagles).and_then(|name| file.mappings.object(name)) {
                let fields: Vec<&str> = object.fields.iter().map(String::as_str).collect();
                let header = Header::find(&mut table, None, &fields, &[])?;
                if header.has_any() {
                    return Ok((table, header, None));
                }
            }
            let eagles = file.mappings.choose(is_eagles.then_some(EAGLE_MAPPING), file.name)?;
            eagles.ok_or_else(|| {
                format!(
                    "it is not EagleML, and no mapping is for a file of this name. `eaglegate mapping new FILE` writes \
                     one. Its columns are {}",
                    header.list()
                )
            })?
        }
    };
    let [all, required] = [false, true].map(|only_required| mapping.columns(only_required));
    let header = Header::find(&mut table, mapping.sheet.as_deref(), &all, &required).map_err(|error| match error {
        Error::Unreadable(problem) => format!("{problem} (mapping {})", mapping.name).into(),
        other => other,
    })?;
    if !header.has_any() {
        return Err(
            format!("it has no column of the mapping {}. Its columns are {}", mapping.name, header.list()).into()
        );
    }
    Ok((table, header, Some(mapping)))
}

/// What a first mapping is written from.
pub struct Sample {
    /// The sheet that seems to hold the data, if the file has several.
    pub sheet: Option<String>,
    /// Each column's name, and the first value under it.
    pub columns: Vec<(String, String)>,
}

pub fn sample(content: &mut dyn BufRead, sheet: Option<&str>, limits: &Limits) -> Result<Sample, Error> {
    let mut table = Table::open(content, None, limits)?;
    let header = Header::find(&mut table, sheet, &[], &[])?;
    let mut columns: Vec<_> = header.names.iter().map(|name| (name.clone(), String::new())).collect();
    header.for_each_row(&mut table, |row| {
        for (index, (_, value)) in columns.iter_mut().enumerate().filter(|(_, (_, value))| value.is_empty()) {
            row.cell(index).text.clone_into(value);
        }
        Ok(row.line < header.line + 100)
    })?;
    columns.retain(|(name, _)| !name.is_empty());
    let has_several = sheet.is_some() || table.views(None)?.len() > 1;
    let sheet = if let View::Sheet(name) = header.view { has_several.then_some(name) } else { None };
    Ok(Sample { sheet, columns })
}
