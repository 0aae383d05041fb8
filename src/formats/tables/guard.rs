//! The bounds that show whether a table was cut short, since it has no closing tag that would.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// What a mapping or a feed has set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guard {
    pub max_removed: Option<MaxRemoved>,
    pub min_rows: Option<u64>,
}

/// How much of a stored batch its replacement may remove.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum MaxRemoved {
    Percent(f32),
    Rows(u32),
}

impl MaxRemoved {
    pub const FOR_TABLES: Self = Self::Percent(50.0);

    pub fn allows(self, removed: usize, stored: usize) -> bool {
        match self {
            Self::Percent(percent) => removed as f64 * 100.0 <= stored as f64 * f64::from(percent),
            Self::Rows(rows) => removed <= rows as usize,
        }
    }
}

impl TryFrom<Value> for MaxRemoved {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let parsed = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Rows),
        };
        parsed.ok_or("write a share such as \"20%\", or a whole number of rows")
    }
}

impl fmt::Display for MaxRemoved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Rows(rows) => write!(f, "{rows}"),
        }
    }
}
