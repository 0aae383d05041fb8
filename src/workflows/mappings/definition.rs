//! The keys of a mapping's file, and their checks.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono::format::StrftimeItems;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::columns;
use crate::formats::tables::{
    ENTITY_FIELDS, Field, FileNamePattern, Guard, Mapping, Mappings, MaxRemoved, ObjectType, Origin, Trailer,
};
use crate::formats::xml::encoding_named;
use crate::platform::definitions::{Problems, Table, suggestion};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Definition {
    files: Vec<String>,
    object: Option<String>,
    object_column: Option<String>,
    objects: BTreeMap<String, String>,
    batch: bool,
    columns: Table,
    constants: Table,
    optional_columns: bool,
    keep_other_columns: bool,
    file_name: Option<String>,
    sheet: Option<String>,
    encoding: Option<String>,
    decimal: Option<String>,
    date_format: Option<String>,
    trailer: Option<Trailer>,
    max_removed: Option<MaxRemoved>,
    min_rows: Option<u64>,
}

impl Definition {
    /// The mapping is of no use if this adds a problem.
    pub fn into_mapping(self, name: &str, known: &Mappings, place: &str, problems: &mut Problems) -> Mapping {
        let mut found = Vec::new();
        let mut object = |name: &String| {
            let hint = || suggestion(name, known.objects.iter().map(|object| object.name.as_str()));
            found.extend(known.object(name).is_none().then(|| format!("no feed has the object {name}.{}", hint())));
            known.object(name).cloned()
        };
        let mut mapping = Mapping {
            name: name.into(),
            files: self.files.iter().map(|files| WildMatch::new_case_insensitive(files)).collect(),
            object: self.object.as_ref().and_then(&mut object),
            objects: self
                .objects
                .iter()
                .filter_map(|(code, name)| Some((code.to_uppercase(), object(name)?)))
                .collect(),
            keeps_other_columns: self.keep_other_columns,
            is_batch: self.batch,
            encoding: self.encoding.as_deref().and_then(encoding_named),
            has_decimal_comma: self.decimal.as_deref().map(|mark| mark == ","),
            guard: Guard { max_removed: self.max_removed, min_rows: self.min_rows },
            ..Mapping::default()
        };
        found.extend(self.problems());
        for (column, value) in &self.columns {
            mapping.fields.extend(columns::fields(column, value, &format!("{place}: columns.\"{column}\""), problems));
        }
        mapping.fields.iter_mut().for_each(|field| field.is_optional |= self.optional_columns);
        let constants = self.constants.iter().map(|(path, value)| columns::constant(path, value));
        let pattern = self.file_name.as_deref().map(FileNamePattern::new).transpose();
        mapping.name_pattern = pattern.map_err(|problem| found.push(format!("file_name: {problem}"))).ok().flatten();
        let from_name = mapping.name_pattern.iter().flat_map(|pattern| &pattern.fields);
        for field in constants.chain(from_name.map(|path| columns::field(path, Origin::FileName))) {
            mapping.fields.extend(field.map_err(|problem| found.push(problem)));
        }
        let Self { object_column, sheet, date_format, trailer, .. } = self;
        let mapping = Mapping { object_column, sheet, date_format, trailer, ..mapping };
        found.extend(mapping.objects().flat_map(|object| field_problems(&mapping, object)));
        found.sort();
        found.dedup();
        found.into_iter().for_each(|problem| problems.add(place, problem));
        mapping
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        let bad_trailer = |Trailer { label, count_cell, total_of, total_cell }: &Trailer| {
            label.is_empty()
                || [count_cell, total_cell].contains(&&Some(0))
                || total_cell.is_some() && total_of.is_none()
        };
        let checks = [
            (
                self.object.is_none() && self.objects.is_empty(),
                "object is missing: name the type of its records, such as warehousePosition",
            ),
            (self.object_column.is_some() == self.objects.is_empty(), "object_column and [objects] need each other"),
            (self.columns.is_empty(), "[columns] is missing: give each column of the file its field"),
            (self.decimal.as_deref().is_some_and(|mark| mark != "." && mark != ","), "decimal must be \".\" or \",\""),
            (
                self.encoding.as_deref().is_some_and(|name| encoding_named(name).is_none()),
                "encoding must be a name such as UTF-8 or windows-1252",
            ),
            (
                self.date_format.as_deref().is_some_and(|format| !is_date_format(format)),
                "date_format must give a day, a month and a year, like \"%d/%m/%Y\"",
            ),
            (
                self.trailer.as_ref().is_some_and(bad_trailer),
                "[trailer] needs its label. Its cells count from 1, and total_cell needs total_of",
            ),
        ];
        checks.into_iter().filter(|(is_bad, _)| *is_bad).map(|(_, problem)| problem.into())
    }
}

/// Whether a date that is written in the format is read back as it was.
fn is_date_format(format: &str) -> bool {
    let (Ok(items), mut text) = (StrftimeItems::new(format).parse(), String::new()) else { return false };
    let date = NaiveDate::from_ymd_opt(2026, 11, 25).expect("it is a date");
    let written = date.and_time(chrono::NaiveTime::MIN).and_utc().format_with_items(items.iter()).write_to(&mut text);
    written.is_ok() && NaiveDate::parse_from_str(&text, format) == Ok(date)
}

fn field_problems(mapping: &Mapping, object: &ObjectType) -> Vec<String> {
    let applies = |field: &&Field| field.only_for.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&object.name));
    let (fields, mut problems) = (mapping.fields.iter().filter(applies).collect::<Vec<_>>(), Vec::new());
    for (index, field) in fields.iter().enumerate() {
        let (name, path) = (&field.path[0], field.path.join("/"));
        let known = object.fields.iter().map(String::as_str).chain(["action", "batchKey"]);
        if let Some(known) = known.filter(|known| known.eq_ignore_ascii_case(name)).find(|known| known != name) {
            problems.push(format!("element names are case-sensitive: write {known}, not {name}"));
        }
        let clashes = |other: &&Field| {
            let shared = field.path.len().min(other.path.len());
            field.path[..shared] == other.path[..shared] && (field.item == other.item || field.path != other.path)
        };
        if fields[..index].iter().any(clashes) {
            problems.push(format!("{path} is filled twice"));
        }
    }
    let has = |name: &str| fields.iter().any(|field| field.path[0] == name);
    let lacks = |name: &&String| !if *name == "entityId" { ENTITY_FIELDS.into_iter().any(has) } else { has(name) };
    if mapping.is_batch {
        problems.extend(
            object
                .batch_fields
                .iter()
                .filter(lacks)
                .map(|name| format!("a batch is keyed by {name}, so [columns], [constants] or file_name must give it")),
        );
        problems.extend(
            object.batch_fields.is_empty().then(|| format!("batch has no use, since {} has no batches", object.name)),
        );
        problems.extend(has("batchKey").then(|| "batch has no use beside a column for batchKey".into()));
    }
    problems
}
