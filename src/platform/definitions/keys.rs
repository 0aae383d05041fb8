//! Reads a table by taking its keys one by one, for tables whose keys depend on one another or may hold secrets.
//!
//! No error quotes a value, because it could be a password.

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::spelling::{is_same_in_spring, scalar_text, suggestion};
use crate::formats::eagleml::value::flag;

pub struct Keys {
    remaining: Vec<(String, Value)>,
    /// The keys that the caller has asked for. The error for an unknown key lists them.
    known: Vec<&'static str>,
    is_same_key: fn(&str, &str) -> bool,
}

impl Keys {
    /// Takes the keys of an object as they are spelled. `what` names the object in the error if it is not one.
    pub fn of(value: Value, what: &str) -> anyhow::Result<Self> {
        let Value::Object(table) = value else { bail!("{what} must be an object") };
        Ok(Self { remaining: table.into_iter().collect(), known: Vec::new(), is_same_key: |a, b| a == b })
    }

    /// Takes keys as Spring does: nested or dotted, and in kebab case or camel case. Empty values are left out.
    pub fn dotted(value: Value) -> Self {
        let mut remaining = Vec::new();
        flatten("", value, &mut remaining);
        Self { remaining, known: Vec::new(), is_same_key: is_same_in_spring }
    }

    /// Lets `alias` stand for `key`.
    pub fn alias(&mut self, alias: &str, key: &str) {
        let aliased = self.remaining.iter_mut().filter(|(given, _)| (self.is_same_key)(given, alias));
        aliased.for_each(|(given, _)| *given = key.into());
    }

    pub fn contains(&self, key: &str) -> bool {
        self.remaining.iter().any(|(given, _)| (self.is_same_key)(given, key))
    }

    pub fn take(&mut self, key: &'static str) -> Option<Value> {
        self.take_all(key).pop()
    }

    /// Takes a value as text, with its spaces. A number or a flag counts as text, and an empty text counts as missing.
    pub fn text(&mut self, key: &'static str) -> anyhow::Result<Option<String>> {
        let mut values = self.take_all(key);
        values.dedup();
        ensure!(values.len() <= 1, "{key} is given twice, with different values");
        let Some(value) = values.pop().filter(|value| !value.is_null()) else { return Ok(None) };
        let text = scalar_text(&value).with_context(|| format!("{key} must be text"))?;
        ensure!(!text.contains(char::is_control), "{key} must not hold a control character");
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn trimmed(&mut self, key: &'static str) -> anyhow::Result<Option<String>> {
        Ok(self.text(key)?.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, key: &'static str) -> anyhow::Result<String> {
        let text = self.trimmed(key)?;
        text.with_context(|| format!("{key} is missing.{}", self.misspelling(key)))
    }

    /// If `parse` refuses the value, the error says that it "must be `form`".
    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> anyhow::Result<Option<T>> {
        self.trimmed(key)?.map(|text| parse(&text).with_context(|| format!("{key} must be {form}"))).transpose()
    }

    pub fn flag(&mut self, key: &'static str) -> anyhow::Result<Option<bool>> {
        self.parsed(key, "true or false", flag)
    }

    /// Takes a value that names one of `choices`, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
        let form = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
        self.parsed(key, &form, |text| Some(choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))?.1))
    }

    /// Takes every key that begins with `prefix`, and returns each whole key with its text.
    pub fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.remaining.extract_if(.., |(key, _)| key.starts_with(prefix));
        taken.map(|(key, value)| (key, scalar_text(&value).unwrap_or_default())).collect()
    }

    /// Fails if a key is left that nobody has asked for.
    pub fn finish(self) -> anyhow::Result<()> {
        let Some((key, _)) = self.remaining.first() else { return Ok(()) };
        bail!(
            "the key \"{key:.100}\" is unknown.{} Known here are {}",
            suggestion(key, self.known.iter().copied()),
            self.known.join(", ")
        )
    }

    /// Returns the keys that nobody has asked for, where those are not an error.
    pub fn into_remaining(self) -> Vec<String> {
        self.remaining.into_iter().map(|(key, _)| key).collect()
    }

    fn take_all(&mut self, key: &'static str) -> Vec<Value> {
        self.known.push(key);
        self.remaining.extract_if(.., |(given, _)| (self.is_same_key)(given, key)).map(|(_, value)| value).collect()
    }

    fn misspelling(&self, key: &str) -> String {
        let close = self.remaining.iter().find(|(given, _)| !suggestion(given, [key]).is_empty());
        close.map(|(given, _)| format!(" Is \"{given:.100}\" misspelt?")).unwrap_or_default()
    }
}

/// Adds each value under `key` to `out` as trimmed text, with its dotted path.
fn flatten(key: &str, value: Value, out: &mut Vec<(String, Value)>) {
    let dot = if key.is_empty() { "" } else { "." };
    match value {
        Value::Object(table) => {
            table.into_iter().for_each(|(name, value)| flatten(&format!("{key}{dot}{}", name.trim()), value, out))
        }
        Value::Null => {}
        Value::String(text) if text.trim().is_empty() => {}
        Value::String(text) => out.push((key.into(), text.trim().into())),
        other => out.push((key.into(), other.to_string().into())),
    }
}
