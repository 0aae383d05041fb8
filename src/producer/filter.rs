//! A job's filter, which keeps a message, drops it, or keeps a part of it.

use anyhow::{anyhow, ensure};
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::json_path::Path;

const MAX_LENGTH: usize = 4_000;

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

pub(super) enum Filtered {
    Nothing,
    All,
    /// JSON that takes the place of the message.
    Part(String),
}

impl Filter {
    pub fn new(kind: Kind, text: &str) -> anyhow::Result<Self> {
        ensure!(text.chars().count() <= MAX_LENGTH, "the filter has more than {MAX_LENGTH} characters");
        Ok(match kind {
            Kind::Regexp => {
                Self::Regexp(Regex::new(text).map_err(|error| anyhow!("the filter is no regexp: {error}"))?)
            }
            Kind::JsonPath => Self::Path(Path::parse(text)?),
        })
    }

    pub fn apply(&self, text: &[u8]) -> Filtered {
        match self {
            Self::Regexp(regexp) if regexp.is_match(text) => Filtered::All,
            Self::Regexp(_) => Filtered::Nothing,
            Self::Path(path) => {
                let Ok(message) = serde_json::from_slice(text) else { return Filtered::Nothing };
                match (path.query(&message).as_slice(), path.is_singular) {
                    ([], _) | ([Value::Null], true) => Filtered::Nothing,
                    ([only], true) => Filtered::Part(only.to_string()),
                    (all, _) => Filtered::Part(serde_json::json!(all).to_string()),
                }
            }
        }
    }
}
