//! A mapping, fitted to one header and one type of object. It writes a row straight into canonical text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::header::Header;
use super::notation::Notation;
use super::source::{Cell, Row};
use super::{Field, Kind, Mapping, ObjectType, Origin};
use crate::formats::xml::{escape_text, is_legal, is_name};

/// A cross-reference is left out if it lacks its id, even though its type is there.
const IDS_OF_ITEMS: [&str; 2] = ["xId", "xrefAccountId"];

pub(super) struct Layout<'a> {
    pub object: Arc<ObjectType>,
    /// The elements directly inside the object.
    pub nodes: Vec<Node<'a>>,
}

pub(super) struct Node<'a> {
    pub name: String,
    item: &'a str,
    start_tag: String,
    end_tag: String,
    content: Content<'a>,
}

enum Content<'a> {
    Children(Vec<Node<'a>>),
    Constant(String),
    Column { index: usize, kind: Kind, codes: Option<&'a HashMap<String, String>> },
}

/// Writes the rows of one table.
pub(super) struct RowWriter<'a> {
    header: &'a Header,
    notations: &'a [Notation<'a>],
    value: String,
    /// The first bad value of the row. It is written as it stands, so that the failed record can be recognised.
    pub problem: Option<String>,
}

impl<'a> Layout<'a> {
    /// `notation` is for a value in the name of the file.
    pub fn new(
        mapping: &'a Mapping,
        object: &Arc<ObjectType>,
        header: &Header,
        (file_name, notation): (&str, Notation<'_>),
    ) -> Result<Self, String> {
        let (mut nodes, mut is_mapped) = (Vec::new(), vec![false; header.names.len()]);
        let applies =
            |field: &&Field| field.only_for.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&object.name));
        for field in mapping.fields.iter().filter(applies) {
            let name = field.path.last().expect("a field has a name");
            let kind = field.kind.unwrap_or_else(|| object.kind_of(name, field.path.len() > 1));
            let content = match &field.origin {
                Origin::Column(column) => {
                    let Some(index) = header.position(column)? else { continue };
                    is_mapped[index] = true;
                    Content::Column { index, kind, codes: Some(&field.codes).filter(|codes| !codes.is_empty()) }
                }
                Origin::Constant(text) => Content::Constant(text.clone()),
                Origin::FileName => {
                    let pattern = mapping.name_pattern.as_ref().expect("the field comes from the pattern");
                    let (text, mut value) = (pattern.value(&field.path.join("/"), file_name)?, String::new());
                    let written = notation.write(kind, Cell { text, is_typed: false }, &mut value);
                    written.map_err(|problem| format!("in its name, {name} \"{text}\" {problem}"))?;
                    Content::Constant(value.replace(|each| !is_legal(each), "\u{fffd}"))
                }
            };
            insert(&mut nodes, &field.path, &field.item, content);
        }
        let others = header.names.iter().enumerate().filter(|(index, name)| !is_mapped[*index] && !name.is_empty());
        for (index, name) in others.filter(|_| mapping.keeps_other_columns) {
            // Eagle's tags are written F14, in whichever letter case the file has them.
            let is_tag = name.strip_prefix('f').is_some_and(super::number::is_digits);
            let name = if is_tag { name.to_ascii_uppercase() } else { name.clone() };
            if !is_name(&name) {
                return Err(format!("the column \"{name:.100}\" is not in the mapping, and cannot name an element"));
            }
            insert(&mut nodes, &[name], "", Content::Column { index, kind: Kind::Text, codes: None });
        }
        Ok(Self { object: object.clone(), nodes })
    }

    /// The index and the kind of each column whose values are read as they stand.
    pub fn columns(&self) -> Vec<(usize, Kind)> {
        fn add(nodes: &[Node<'_>], columns: &mut Vec<(usize, Kind)>) {
            for node in nodes {
                match &node.content {
                    Content::Children(children) => add(children, columns),
                    Content::Column { index, kind, codes: None } => columns.push((*index, *kind)),
                    _ => {}
                }
            }
        }
        let mut columns = Vec::new();
        add(&self.nodes, &mut columns);
        columns
    }
}

fn insert<'a>(nodes: &mut Vec<Node<'a>>, path: &[String], item: &'a str, content: Content<'a>) {
    let [name, rest @ ..] = path else { return };
    let own_item = if rest.len() == 1 { item } else { "" };
    let node = |content| {
        let (start_tag, end_tag) = (format!("<{name}>"), format!("</{name}>"));
        Node { name: name.clone(), item: own_item, start_tag, end_tag, content }
    };
    if rest.is_empty() {
        return nodes.push(node(content));
    }
    let is_parent =
        |node: &Node<'_>| node.name == *name && node.item == own_item && matches!(node.content, Content::Children(_));
    let parent = nodes.iter().position(is_parent).unwrap_or_else(|| {
        nodes.push(node(Content::Children(Vec::new())));
        nodes.len() - 1
    });
    if let Content::Children(children) = &mut nodes[parent].content {
        insert(children, rest, item, content);
    }
}

impl<'a> RowWriter<'a> {
    pub fn new(header: &'a Header, notations: &'a [Notation<'a>]) -> Self {
        Self { header, notations, value: String::new(), problem: None }
    }

    /// Appends the element, unless it would be empty. Returns where it stands in `out`.
    pub fn write(&mut self, node: &Node<'_>, row: &Row, out: &mut String) -> Range<usize> {
        let start = out.len();
        out.push_str(&node.start_tag);
        let mut is_wanted = true;
        match &node.content {
            Content::Constant(text) => escape_text(text, out),
            Content::Column { index, kind, codes } => self.write_cell(row.cell(*index), *index, *kind, *codes, out),
            Content::Children(children) => {
                for child in children {
                    let is_id = IDS_OF_ITEMS.contains(&&*child.name) && !matches!(child.content, Content::Children(_));
                    is_wanted &= !(self.write(child, row, out).is_empty() && is_id);
                }
            }
        }
        if is_wanted && out.len() > start + node.start_tag.len() {
            out.push_str(&node.end_tag);
        } else {
            out.truncate(start);
        }
        start..out.len()
    }

    fn write_cell(
        &mut self,
        cell: Cell<'_>,
        index: usize,
        kind: Kind,
        codes: Option<&HashMap<String, String>>,
        out: &mut String,
    ) {
        self.value.clear();
        let written = match codes.map(|codes| translate(codes, cell.text)) {
            Some(Some(value)) => return escape_text(value, out),
            _ if cell.text.is_empty() => return,
            Some(None) => Err("is not among the codes in the mapping"),
            None => check_characters(cell.text).and_then(|()| self.notations[index].write(kind, cell, &mut self.value)),
        };
        if let Err(problem) = written {
            self.value = cell.text.replace(|each| !is_legal(each), "\u{fffd}");
            let (column, value) = (&self.header.names[index], &self.value);
            self.problem.get_or_insert_with(|| format!("{column:.60} \"{value:.60}\" {problem}."));
        }
        escape_text(&self.value, out);
    }
}

/// A code matches in any letter case, unless two codes differ only in that.
fn translate<'a>(codes: &'a HashMap<String, String>, code: &str) -> Option<&'a String> {
    codes.get(code).or_else(|| {
        let mut alike = codes.iter().filter(|(each, _)| each.eq_ignore_ascii_case(code));
        alike.next().filter(|_| alike.next().is_none()).map(|(_, value)| value)
    })
}

pub(super) fn check_characters(text: &str) -> Result<(), &'static str> {
    if text.bytes().all(|byte| (b' '..0xef).contains(&byte)) {
        Ok(())
    } else if text.contains(char::REPLACEMENT_CHARACTER) {
        Err(
            "has a character that is not in the file's encoding; save the file as UTF-8, or set encoding in the mapping",
        )
    } else if text.chars().all(is_legal) {
        Ok(())
    } else {
        Err("holds a control character")
    }
}
