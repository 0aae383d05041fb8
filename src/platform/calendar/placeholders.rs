//! Placeholders such as `{businessDate}` in a text, and patterns of names that hold them.
//!
//! A text is filled in one pass, so a value that looks like a placeholder or a wildcard stays text.

use std::fmt::Write;
use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

const DATE: &str = "businessDate";
const DATE_FORMAT: &str = "%Y%m%d";

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z][A-Za-z0-9_-]*)(?::([^{}]*))?\}").expect("the pattern is valid"));

/// Fills in `date`, and whatever `value` gives for the name of another placeholder. The rest stays as it is.
pub fn fill(text: &str, date: NaiveDate, value: impl Fn(&str) -> Option<String>) -> String {
    let filled = |found: &Captures<'_>| match date_format(found) {
        Some(format) => format_date(date, format),
        None => value(&found[1]).filter(|_| found.get(2).is_none()),
    };
    PLACEHOLDER.replace_all(text, |found: &Captures<'_>| filled(found).unwrap_or_else(|| found[0].into())).into()
}

/// The placeholders of a text, apart from the date, each without its braces.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let others = PLACEHOLDER.captures_iter(text).filter(|found| date_format(found).is_none());
    others.map(|found| found.get_match().as_str().trim_matches(['{', '}']))
}

/// Says why `text` cannot be filled, if only the date and the `known` names have values.
pub fn check<'a>(text: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<(), String> {
    if let Some(format) = date_formats(text).find(|format| format_date(NaiveDate::default(), format).is_none()) {
        return Err(format!("\"{format:.40}\" is not a format for a date, such as %Y-%m-%d"));
    }
    match names(text).find(|name| !known.clone().any(|each| each.eq_ignore_ascii_case(name))) {
        Some(name) => {
            let known: Vec<&str> = std::iter::once(DATE).chain(known).collect();
            Err(format!("{{{name:.100}}} is unknown. The placeholders here are {{{}}}", known.join("}, {")))
        }
        None => Ok(()),
    }
}

pub fn has_date(text: &str) -> bool {
    date_formats(text).next().is_some()
}

/// Whatever in `name` can be read as a date in one of the formats of `template`.
pub fn dates_in(name: &str, template: &str) -> impl Iterator<Item = NaiveDate> {
    date_formats(template).flat_map(move |format| {
        let parse = move |(start, _)| Some(NaiveDate::parse_and_remainder(&name[start..], format).ok()?.0);
        name.char_indices().filter_map(parse)
    })
}

fn date_formats(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| date_format(&found))
}

fn date_format<'a>(found: &Captures<'a>) -> Option<&'a str> {
    found[1].eq_ignore_ascii_case(DATE).then(|| found.get(2).map_or(DATE_FORMAT, |format| format.as_str()))
}

fn format_date(date: NaiveDate, format: &str) -> Option<String> {
    let mut text = String::new();
    write!(text, "{}", date.format(format)).ok().filter(|()| !format.is_empty()).map(|()| text)
}

/// A name in which `*` stands for any text. It matches in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamePattern {
    /// The texts between the stars. There is at least one.
    pieces: Vec<String>,
}

impl NamePattern {
    pub fn filled(template: &str, date: NaiveDate, value: impl Fn(&str) -> Option<String>) -> Self {
        Self { pieces: template.split('*').map(|piece| fill(piece, date, &value)).collect() }
    }

    /// Returns the date for which `template` fits `name`. That is `usual` if it fits, or else a date in the name.
    pub fn fitting_date(template: &str, name: &str, usual: NaiveDate) -> Option<NaiveDate> {
        std::iter::once(usual)
            .chain(dates_in(name, template))
            .find(|date| Self::filled(template, *date, |_| None).matches(name))
    }

    /// The text before the first star, as [`fold`] gives it.
    pub fn prefix(&self) -> String {
        fold(self.pieces.first().map_or("", String::as_str))
    }

    pub fn matches(&self, name: &str) -> bool {
        let name = fold(name);
        let Some(rest) = name.strip_prefix(&self.prefix()) else { return false };
        let [_, middle @ .., last] = &self.pieces[..] else { return rest.is_empty() };
        let rest = middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(&fold(piece))?.1));
        rest.is_some_and(|rest| rest.ends_with(&fold(last)))
    }
}

impl std::fmt::Display for NamePattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.pieces.join("*"))
    }
}

/// Puts a name in lower case letter by letter, so that its parts come out the same as they do alone.
pub fn fold(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}
