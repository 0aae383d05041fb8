//! What a job wants of each message.

use anyhow::{anyhow, ensure};
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::json_path::Path;

const LONGEST: usize = 4_000;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    #[default]
    Regexp,
    JsonPath,
}

pub(super) enum Filter {
    Regexp(Regex),
    Path(Path),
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
            Kind::JsonPath => Self::Path(Path::parse(text)?),
        })
    }

    pub fn apply(&self, text: &[u8]) -> Kept {
        match self {
            Self::Regexp(regexp) if regexp.is_match(text) => Kept::All,
            Self::Regexp(_) => Kept::Nothing,
            Self::Path(path) => {
                let Ok(message) = serde_json::from_slice(text) else { return Kept::Nothing };
                match (path.query(&message).as_slice(), path.is_singular) {
                    ([], _) | ([Value::Null], true) => Kept::Nothing,
                    ([only], true) => Kept::Part(only.to_string()),
                    (all, _) => Kept::Part(serde_json::json!(all).to_string()),
                }
            }
        }
    }
}
