//! What an entry of `[columns]` or `[constants]` fills.

use serde::Deserialize;
use serde_json::Value;

use crate::formats::tables::{Field, Kind, Origin};
use crate::formats::xml::{is_legal, is_name};
use crate::platform::definitions::{self, Problems, Table};

/// The path of a cross-reference's id, and the element beside it that holds its type.
const SECURITY_XREF: (&str, &str) = ("xrefIdentifiers/xId/xId", "xrefIdentifiers/xId/xIdType");
const ENTITY_XREF: (&str, &str) = ("entityXrefs/entityXref/xrefAccountId", "entityXrefs/entityXref/xrefAccountIdType");

/// The long form of an entry of `[columns]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Target {
    field: Option<String>,
    xref: Option<String>,
    entity_xref: Option<String>,
    r#type: Option<Type>,
    codes: Table,
    optional: bool,
    only_for: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Text,
    Number,
    Date,
}

/// `value` is the path of a field, a table of [`Target`]'s keys, or a list of those.
pub(super) fn fields(column: &str, value: &Value, place: &str, problems: &mut Problems) -> Vec<Field> {
    let known_problems = problems.0.len();
    let target = match value {
        Value::Array(items) => return items.iter().flat_map(|item| fields(column, item, place, problems)).collect(),
        Value::String(path) => Target { field: Some(path.clone()), ..Target::default() },
        Value::Object(table) => definitions::interpret(table.clone(), place, problems),
        _ => Target::default(),
    };
    if problems.0.len() > known_problems {
        return Vec::new();
    }
    target.into_fields(column).map_err(|problem| problems.add(place, problem)).unwrap_or_default()
}

pub(super) fn constant(path: &str, value: &Value) -> Result<Field, String> {
    field(path, Origin::Constant(text(value).map_err(|problem| format!("constants.{path}: {problem}"))?))
}

pub(super) fn field(path: &str, origin: Origin) -> Result<Field, String> {
    let names: Vec<String> = path.split('/').map(|name| name.trim().to_owned()).collect();
    match names.iter().all(|name| is_name(name)) {
        true => Ok(Field { path: names, origin, ..Field::default() }),
        false => Err(format!("\"{path}\" is not the name of an element, nor a path such as address/city")),
    }
}

fn text(value: &Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) if text.chars().all(is_legal) => Ok(text.trim().into()),
        Value::Bool(_) => Ok(value.to_string()),
        // TOML would turn 100.10 into 100.1.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err("write the value in quotes"),
    }
}

impl Target {
    fn into_fields(self, column: &str) -> Result<Vec<Field>, String> {
        let (path, xref_type) = match (&self.field, &self.xref, &self.entity_xref) {
            (Some(path), None, None) => (path.as_str(), None),
            (None, Some(kind), None) => (SECURITY_XREF.0, Some((SECURITY_XREF.1, kind))),
            (None, None, Some(kind)) => (ENTITY_XREF.0, Some((ENTITY_XREF.1, kind))),
            _ => return Err("name its field in quotes, or give one of field, xref and entity_xref".into()),
        };
        let codes = self.codes.iter().map(|(code, value)| Ok((code.trim().to_owned(), text(value)?)));
        let kind = self.r#type.map(|kind| match kind {
            Type::Text => Kind::Text,
            Type::Number => Kind::Number,
            Type::Date => Kind::Date,
        });
        let (item, only_for) = (xref_type.map(|(_, kind)| kind.to_uppercase()).unwrap_or_default(), self.only_for);
        let mut fields = vec![Field {
            kind,
            codes: codes.collect::<Result<_, &str>>().map_err(|problem| format!("codes: {problem}"))?,
            is_optional: self.optional,
            ..field(path, Origin::Column(column.into()))?
        }];
        fields.extend(xref_type.map(|(path, kind)| constant(path, &kind.as_str().into())).transpose()?);
        Ok(fields.into_iter().map(|field| Field { item: item.clone(), only_for: only_for.clone(), ..field }).collect())
    }
}
