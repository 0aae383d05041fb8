//! Reads JSON that people write. A repeated key is an error, because it could hide an encryption policy.

use std::fmt;
use std::path::Path;

use anyhow::Context;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::read_text;
use super::spelling::fold_keys;
use crate::platform::home::in_any_case;

pub fn read(path: &Path) -> anyhow::Result<Value> {
    parse(&read_text(&in_any_case(path))?)
}

pub fn parse(text: &str) -> anyhow::Result<Value> {
    let parsed = serde_json::from_str::<NoRepeatedKey>(text).and_then(|_| serde_json::from_str(text));
    let mut value = parsed.context("it is not valid JSON")?;
    fold_keys(&mut value).map_err(anyhow::Error::msg).map(|()| value)
}

/// Checks that no object repeats a key. serde_json alone would silently keep the last.
struct NoRepeatedKey;

impl<'de> Deserialize<'de> for NoRepeatedKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => { $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })* };
}

impl<'de> Visitor<'de> for NoRepeatedKey {
    type Value = Self;

    accept!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_unit());

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = std::collections::HashSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!("the key \"{key:.100}\" is given twice")));
            }
        }
        Ok(self)
    }
}
