//! Reads a table whose columns are named after the elements, such as our own CSV extract. It needs no mapping.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use super::header::Header;
use super::layout::check_characters;
use super::mapped::unknown_batch;
use super::notation::Notation;
use super::source::{Row, Table};
use super::survey::Survey;
use super::{Kind, Mappings, OBJECT_TYPE, ObjectType};
use crate::formats::data_file::{DataFile, Error};
use crate::formats::eagleml::data::{Instructions, Object, Visitor};
use crate::formats::eagleml::value;
use crate::formats::export::{HEADER_COLUMNS, is_json_cell, without_guard};
use crate::formats::json::Tree;
use crate::formats::xml::{is_legal, is_name};

type Members<'a> = Vec<(Cow<'a, str>, Tree<'a>)>;

struct NamedColumns<'a> {
    /// The name of each column, in the letter case that the feeds or the mappings have for it.
    names: Vec<&'a str>,
    survey: Survey<'a>,
    /// Our own extract has every text as it is stored, so its spaces count.
    is_extract: bool,
    max_depth: u64,
}

pub(super) fn read(
    table: &mut Table,
    header: &Header,
    file: DataFile<'_>,
    visitor: &mut impl Visitor,
) -> Result<(), Error> {
    let columns = NamedColumns::of(table, header, file)?;
    let (type_column, has_batches) = (header.position(OBJECT_TYPE)?, columns.names.contains(&"batchKey"));
    let mut previous = None;
    header.for_each_row(table, |row| {
        if type_of(row, type_column, file).eq_ignore_ascii_case(OBJECT_TYPE) {
            return Err(
                format!("line {} is a second header, with other columns; send each table as a file", row.line).into()
            );
        }
        let object = object_type(type_of(row, type_column, file), file.mappings);
        let misfit = header.misfit(row, columns.survey.usual_width).or_else(|| object.as_ref().err().cloned());
        if let Some(problem) = misfit.as_ref().filter(|_| has_batches) {
            return Err(unknown_batch(row, problem));
        }
        let object = object.unwrap_or_else(|_| undefined("row".into()));
        let (mut instructions, mut members, mut body) = (Instructions::default(), Vec::new(), String::new());
        let mut outcome = misfit.map_or(Ok(()), Err);
        for index in 0..columns.names.len() {
            outcome = outcome.and(columns.read_cell(row, index, &object, &mut instructions, &mut members));
        }
        let problem = outcome.and(Tree::Members(members).write(&object.name, &mut body)).err();

        // An extract repeats the id for each object of a transaction.
        let id = instructions.transaction_id.clone().map(|id| (id, object.name.clone(), instructions.action.clone()));
        let is_first = id.is_none() || id != previous;
        previous = id;
        let object = Object::new(&object.transaction_kind, &instructions, body);
        visitor.object(Object { line: Some(row.line), problem, is_first, ..object })?;
        Ok(true)
    })
}

pub(super) fn for_each_object_name(
    table: &mut Table,
    header: &Header,
    file: DataFile<'_>,
    mut visit: impl FnMut(&str) -> io::Result<()>,
) -> Result<(), Error> {
    let type_column = header.position(OBJECT_TYPE)?;
    header.for_each_row(table, |row| {
        object_type(type_of(row, type_column, file), file.mappings)
            .iter()
            .try_for_each(|object| visit(&object.name))?;
        Ok(true)
    })
}

fn type_of<'a>(row: &'a Row, column: Option<usize>, file: DataFile<'a>) -> &'a str {
    column.map(|column| row.cell(column).text).or(file.object_type).unwrap_or_default()
}

/// An extract writes the name of the element with a capital.
fn object_type(text: &str, mappings: &Mappings) -> Result<Arc<ObjectType>, String> {
    match mappings.object(text) {
        Some(object) => Ok(object.clone()),
        None if is_name(text) => {
            let mut name = text.to_owned();
            name.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
            Ok(undefined(name))
        }
        None => Err(format!("{OBJECT_TYPE} \"{text:.60}\" is not a type of object.")),
    }
}

fn undefined(name: String) -> Arc<ObjectType> {
    Arc::new(ObjectType { name, transaction_kind: "reference".into(), ..ObjectType::default() })
}

impl<'a> NamedColumns<'a> {
    fn of(table: &mut Table, header: &'a Header, file: DataFile<'a>) -> Result<Self, Error> {
        let (objects, mappings) = (&file.mappings.objects, &file.mappings.all);
        let is_extract = header.names.iter().take(2).eq(&HEADER_COLUMNS[..2]) && !header.is_padded;
        let known = || {
            let of_mappings = mappings.iter().flat_map(|mapping| &mapping.fields).map(|field| &field.path[0]);
            let of_feeds = objects.iter().flat_map(|object| &object.fields);
            HEADER_COLUMNS.into_iter().chain(of_feeds.chain(of_mappings).map(String::as_str))
        };
        let mut names = Vec::new();
        for name in &header.names {
            if !is_extract && !name.is_empty() {
                header.position(name)?;
            }
            let name = without_guard(name);
            names.push(known().find(|known| !is_extract && known.eq_ignore_ascii_case(name)).unwrap_or(name));
        }
        let kind = |name: &str| objects.iter().find_map(|object| declared_kind(object, name));
        let typed = names.iter().enumerate().filter_map(|(index, name)| Some((index, kind(name)?)));
        let survey = Survey::of(table, header, Notation::default(), typed)?;
        Ok(Self { names, survey, is_extract, max_depth: file.limits.xml_depth })
    }

    fn read_cell<'r>(
        &'r self,
        row: &'r Row,
        index: usize,
        object: &ObjectType,
        instructions: &mut Instructions,
        members: &mut Members<'r>,
    ) -> Result<(), String> {
        let (name, cell) =
            (self.names[index], if self.is_extract { row.untrimmed_cell(index) } else { row.cell(index) });
        let instruction = match name {
            _ if cell.text.is_empty() => return Ok(()),
            OBJECT_TYPE => return Ok(()),
            // Each store gives its securities their aliases.
            "securityAlias" if object.name.ends_with("SMF") => return Ok(()),
            "action" => Some(&mut instructions.action),
            "batchKey" if !object.batch_fields.is_empty() => Some(&mut instructions.batch_key),
            "transactionId" if object.has_transaction_id => Some(&mut instructions.transaction_id),
            _ => None,
        };
        let name = name.strip_prefix("record.").filter(|name| HEADER_COLUMNS.contains(name)).unwrap_or(name);
        if instruction.is_none() && is_json_cell(cell.text) {
            let added = Tree::add_json(members, name, cell.text, (1, self.max_depth));
            return added.map_err(|problem| format!("{name:.60} begins like JSON, but is none: {problem}."));
        }
        let (text, outcome) = match self.value(index, object, row, without_guard(cell.text)) {
            Ok(text) => (text, Ok(())),
            Err(problem) => {
                let text = cell.text.replace(char::is_control, "\u{fffd}");
                let problem = format!("{name:.60} \"{text:.60}\" {problem}.");
                (text.into(), Err(problem))
            }
        };
        match (instruction, name.split_once('@').filter(|(element, _)| !element.is_empty())) {
            (Some(instruction), _) => *instruction = Some(text.trim().to_owned()),
            (None, Some((element, _))) => add_attribute(members, element, &name[element.len()..], text),
            (None, None) => members.push((name.into(), Tree::Text(text))),
        }
        outcome
    }

    /// A value that EagleML allows stays as it is. Only a spreadsheet's notation is translated.
    fn value<'r>(
        &self,
        index: usize,
        object: &ObjectType,
        row: &Row,
        text: &'r str,
    ) -> Result<Cow<'r, str>, &'static str> {
        let (name, notation, cell) = (self.names[index], self.survey.notations[index], row.cell(index));
        let is_plain = |kind| match kind {
            Kind::Date => value::date(cell.text).is_some(),
            _ => notation.has_decimal_comma != Some(true) && value::number(cell.text).is_some(),
        };
        if !self.is_extract || !text.chars().all(is_legal) {
            check_characters(text)?;
        }
        let mut out = String::new();
        let checked_as = match (declared_kind(object, name), object.kind_of(name, false)) {
            _ if cell.text.is_empty() => None,
            (Some(kind), _) if is_plain(kind) => None,
            (Some(kind), _) => return notation.write(kind, cell, &mut out).map(|()| out.into()),
            // An id may be stored with any length, but a rounded one has been changed since the extract.
            (None, Kind::Id { length }) => Some(Kind::Id { length: if self.is_extract { 0 } else { length } }),
            (None, _) => (!self.is_extract).then_some(Kind::Text),
        };
        checked_as.map_or(Ok(()), |kind| notation.write(kind, cell, &mut out)).map(|()| text.into())
    }
}

/// The kind that the feed gives a field.
fn declared_kind(object: &ObjectType, name: &str) -> Option<Kind> {
    let is_in = |names: &[String]| names.iter().any(|each| each == name);
    if is_in(&object.numbers) { Some(Kind::Number) } else { is_in(&object.dates).then_some(Kind::Date) }
}

/// An extract has the column `price@currency` after the column `price`.
fn add_attribute<'a>(members: &mut Members<'a>, element: &'a str, attribute: &'a str, text: Cow<'a, str>) {
    let index = members.iter().rposition(|(name, _)| name == element).unwrap_or_else(|| {
        members.push((element.into(), Tree::Members(Vec::new())));
        members.len() - 1
    });
    let tree = &mut members[index].1;
    if let Tree::Text(own_text) = tree {
        *tree = Tree::Members(vec![("#text".into(), Tree::Text(std::mem::take(own_text)))]);
    }
    if let Tree::Members(inner) = tree {
        inner.push((attribute.into(), Tree::Text(text)));
    }
}
