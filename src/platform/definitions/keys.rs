//! Reads a table by taking its keys one by one.

use anyhow::{Context, bail};
use serde_json::{Map, Value};

use super::suggestion;

/// An object whose keys are taken one by one. Errors never quote a value that could be a secret.
pub struct Keys {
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
