//! JSON that people write, read strictly: a key that is repeated or unknown could hide an encryption policy.

use std::fmt;
use std::path::Path;

use anyhow::{Context, bail};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::platform::definitions::{fold_keys, read_text, suggestion};
use crate::platform::home::in_any_case;

pub(super) fn read(path: &Path) -> anyhow::Result<Value> {
    parse(&read_text(&in_any_case(path))?)
}

pub(super) fn parse(text: &str) -> anyhow::Result<Value> {
    let parsed = serde_json::from_str::<NoRepeatedKey>(text).and_then(|_| serde_json::from_str(text));
    let mut value = parsed.context("it is not valid JSON")?;
    fold_keys(&mut value).map_err(anyhow::Error::msg).map(|()| value)
}

/// An object whose keys are taken one by one. Errors never quote a value that could be a secret.
pub(super) struct Keys {
    untaken: Map<String, Value>,
    known: Vec<&'static str>,
}

impl Keys {
    pub fn of(value: Value, what: &str) -> anyhow::Result<Self> {
        let Value::Object(untaken) = value else { bail!("{what} must be an object") };
        Ok(Self { untaken, known: Vec::new() })
    }

    pub fn take(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        self.untaken.shift_remove(key)
    }

    /// A number may stand for its digits, and an empty text for nothing.
    pub fn text(&mut self, key: &'static str) -> anyhow::Result<Option<String>> {
        match self.take(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.contains(char::is_control) => {
                bail!("{key} must not hold a control character")
            }
            Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
            Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string())),
            Some(_) => bail!("{key} must be text"),
        }
    }

    pub fn trimmed(&mut self, key: &'static str) -> anyhow::Result<Option<String>> {
        Ok(self.text(key)?.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, key: &'static str) -> anyhow::Result<String> {
        let text = self.trimmed(key)?;
        text.with_context(|| format!("{key} is missing.{}", self.misspelling(key)))
    }

    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> anyhow::Result<Option<T>> {
        self.trimmed(key)?.map(|text| parse(&text).with_context(|| format!("{key} must be {form}"))).transpose()
    }

    pub fn flag(&mut self, key: &'static str) -> anyhow::Result<Option<bool>> {
        self.parsed(key, "true or false", crate::formats::eagleml::value::flag)
    }

    /// One of `choices`, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
        let form = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
        self.parsed(key, &form, |text| Some(choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))?.1))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let Some(key) = self.untaken.keys().next() else { return Ok(()) };
        bail!(
            "the key \"{key:.100}\" is unknown.{} Known here are {}",
            suggestion(key, self.known.iter().copied()),
            self.known.join(", ")
        )
    }

    fn misspelling(&self, key: &str) -> String {
        let close = self.untaken.keys().find(|given| !suggestion(given, [key]).is_empty());
        close.map(|given| format!(" Is \"{given:.100}\" misspelt?")).unwrap_or_default()
    }
}

/// serde_json would keep the last of two equal keys.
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
