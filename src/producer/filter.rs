//! What a job wants of each message.

use anyhow::{anyhow, ensure};
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

const LONGEST: usize = 4_000;
/// The parser of paths recurses and backtracks.
const DEEPEST: usize = 6;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    #[default]
    Regexp,
    JsonPath,
}

pub(super) enum Filter {
    Regexp(Regex),
    Path { path: JsonPath, is_singular: bool },
}

pub(super) enum Kept {
    Nothing,
    All,
    /// JSON that takes the place of the message.
    Part(String),
}

impl Filter {
    pub fn new(kind: Kind, text: &str) -> anyhow::Result<Self> {
        ensure!(text.chars().count() <= LONGEST, "the filter has more than {LONGEST} characters");
        Ok(match kind {
            Kind::Regexp => {
                Self::Regexp(Regex::new(text).map_err(|error| anyhow!("the filter is no regexp: {error}"))?)
            }
            Kind::JsonPath => {
                ensure!(depth(text) <= DEEPEST, "the filter has brackets more than {DEEPEST} deep");
                let path =
                    JsonPath::parse(text.trim()).map_err(|error| anyhow!("the filter is no JSON path: {error}"))?;
                // RFC 9535 lets a path be compared only if it can have no more than one result.
                Self::Path { path, is_singular: JsonPath::parse(&format!("$[?{text}==0]")).is_ok() }
            }
        })
    }

    pub fn apply(&self, text: &[u8]) -> Kept {
        match self {
            Self::Regexp(regexp) if regexp.is_match(text) => Kept::All,
            Self::Regexp(_) => Kept::Nothing,
            Self::Path { path, is_singular } => {
                let Ok(message) = serde_json::from_slice(text) else { return Kept::Nothing };
                match (path.query(&message).all().as_slice(), is_singular) {
                    ([], _) | ([Value::Null], true) => Kept::Nothing,
                    ([only], true) => Kept::Part(only.to_string()),
                    (all, _) => Kept::Part(serde_json::json!(all).to_string()),
                }
            }
        }
    }
}

/// How deep brackets are nested, outside quotes.
fn depth(path: &str) -> usize {
    let (mut characters, mut quote, mut depth, mut deepest) = (path.chars(), None, 0_usize, 0);
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
