//! Turns the rows of a table into objects by its mapping.

use std::collections::HashMap;
use std::ops::Range;

use super::header::Header;
use super::layout::{Layout, RowWriter};
use super::notation::Notation;
use super::source::{Row, Table};
use super::survey::Survey;
use super::trailer::TrailerCheck;
use super::{Kind, Mapping};
use crate::formats::data_file::Error;
use crate::formats::eagleml::data::{Instructions, Object, Visitor};
use crate::formats::eagleml::value;
use crate::formats::xml::Element;

/// These fields can name the entity in a `batchKey`. The store replaces a cross-reference with the entity's id.
pub const ENTITY_FIELDS: [&str; 3] = ["entityId", "xrefAccountId", "entityXrefs"];

pub(super) fn read(
    table: &mut Table,
    header: &Header,
    mapping: &Mapping,
    file_name: &str,
    visitor: &mut impl Visitor,
) -> Result<(), Error> {
    let given = Notation::of(mapping);
    let mut layouts = HashMap::new();
    for object in mapping.objects() {
        layouts.insert(object.name.as_str(), Layout::new(mapping, object, header, (file_name, given))?);
    }
    let position = |name: Option<&String>| name.map_or(Ok(None), |name| header.position(name));
    let object_column = position(mapping.object_column.as_ref())?;
    let summed = position(mapping.trailer.as_ref().and_then(|trailer| trailer.total_of.as_ref()))?;
    let mut typed: Vec<_> =
        layouts.values().flat_map(Layout::columns).chain(summed.map(|at| (at, Kind::Number))).collect();
    typed.sort_by_key(|(index, kind)| (*index, *kind == Kind::Number, *kind == Kind::Date));
    typed.dedup();
    let survey = Survey::of(table, header, given, typed)?;

    let summed = summed.map(|index| (index, survey.notations[index]));
    let mut trailer = mapping.trailer.as_ref().map(|trailer| TrailerCheck::new(trailer, summed));
    let mut writer = RowWriter::new(header, &survey.notations);
    let (mut instructions, mut places, mut length) = (Instructions::default(), Vec::new(), 0);
    let any_layout = &layouts[mapping.objects().map(|object| object.name.as_str()).min().expect("there is an object")];
    let has_batches = mapping.is_batch || any_layout.nodes.iter().any(|node| node.name == "batchKey");
    header.for_each_row(table, |row| {
        if !trailer.as_mut().map_or(Ok(true), |trailer| trailer.add(row))? {
            return Ok(true);
        }
        let chosen = object_of(mapping, header, object_column, row);
        let misfit = header.misfit(row, survey.usual_width).or_else(|| chosen.clone().err());
        let layout = match chosen {
            Ok(name) if layouts.len() > 1 => &layouts[name],
            _ => any_layout,
        };
        let mut body = String::with_capacity(length + 32);
        write_object(&mut writer, layout, row, &mut body, &mut places, &mut instructions);
        length = body.len();

        let (is_misfit, problem) = (misfit.is_some(), misfit.or(writer.problem.take()));
        if has_batches {
            let keyed = match mapping.is_batch {
                true => write_batch_key(layout, &body, &places, instructions.batch_key.get_or_insert_default()),
                false => instructions.batch_key.as_ref().map(drop).ok_or("batchKey"),
            };
            if is_misfit || keyed.is_err() {
                let lack = || format!("It has no {}.", keyed.err().unwrap_or_default());
                return Err(unknown_batch(row, &problem.unwrap_or_else(lack)));
            }
        }
        let object = Object::new(&layout.object.transaction_kind, &instructions, body);
        visitor.object(Object { line: Some(row.line), problem, ..object })?;
        Ok(true)
    })?;
    Ok(trailer.map_or(Ok(()), TrailerCheck::finish)?)
}

/// Without this row, its batch would pass for whole, and remove the stored row that it stands for.
pub(super) fn unknown_batch(row: &Row, problem: &str) -> Error {
    let hint = "If it is a total or a note, describe it as the trailer in the mapping";
    format!("the batch of the row on line {} is unknown, so no batch is sure to be whole. {problem} {hint}", row.line)
        .into()
}

fn object_of<'a>(mapping: &'a Mapping, header: &Header, column: Option<usize>, row: &Row) -> Result<&'a str, String> {
    let code = column.map_or("", |index| row.cell(index).text);
    let object = match code {
        "" => mapping.object.as_ref(),
        _ => mapping.objects.get(&code.to_uppercase()).or_else(|| mapping.objects.get("*")),
    };
    object.map(|object| object.name.as_str()).ok_or_else(|| {
        let column = column.map_or("", |index| &header.names[index]);
        format!("{column} \"{code:.60}\" is not among the objects in the mapping {}.", mapping.name)
    })
}

/// Sets `places` to where each of the layout's nodes stands in `body`. The fields `action` and `batchKey` go into
/// `instructions`, as they would stand in the header of a transaction.
fn write_object(
    writer: &mut RowWriter<'_>,
    layout: &Layout<'_>,
    row: &Row,
    body: &mut String,
    places: &mut Vec<Range<usize>>,
    instructions: &mut Instructions,
) {
    places.clear();
    instructions.action = None;
    body.extend(["<", &layout.object.name, ">"]);
    for node in &layout.nodes {
        let mut place = writer.write(node, row, body);
        let instruction = match node.name.as_str() {
            "action" => Some(&mut instructions.action),
            "batchKey" => Some(&mut instructions.batch_key),
            _ => None,
        };
        if let Some(instruction) = instruction {
            *instruction = Element::new(&body[place.clone()]).value().map(String::from);
            body.truncate(place.start);
            place.end = place.start;
        }
        places.push(place);
    }
    body.extend(["</", &layout.object.name, ">"]);
}

/// Writes a key of Eagle's form, such as `F001^20260302^CUSTODIAN`. The error is a field that the row lacks.
fn write_batch_key<'a>(
    layout: &'a Layout<'_>,
    body: &str,
    places: &[Range<usize>],
    key: &mut String,
) -> Result<(), &'a str> {
    let find = |name: &str| {
        let (_, place) =
            layout.nodes.iter().zip(places).find(|(node, place)| node.name == name && !place.is_empty())?;
        let nested = std::iter::successors(Some(Element::new(&body[place.clone()])), |each| each.children().next());
        nested.last()?.value()
    };
    key.clear();
    for field in &layout.object.batch_fields {
        let text = if field == "entityId" { ENTITY_FIELDS.into_iter().find_map(find) } else { find(field) };
        let text = text.ok_or(field.as_str())?;
        key.push_str(if key.is_empty() { "" } else { "^" });
        if layout.object.dates.contains(field) {
            value::date(&text).ok_or(field.as_str())?;
            key.extend(text.chars().filter(char::is_ascii_digit).take(8));
        } else {
            key.push_str(&text);
        }
    }
    Ok(())
}
