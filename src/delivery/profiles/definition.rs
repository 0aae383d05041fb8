//! A profile's sinks as they are written, with includes and overrides merged.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use crate::platform::definitions::{Keys, json, suggestion};

const MAX_SINKS: usize = 100;

#[derive(Clone, Default)]
pub struct SinkDefinition {
    pub name: String,
    pub(super) type_name: Option<String>,
    pub(super) credentials: Option<Value>,
    pub(super) policy: Option<Value>,
    pub(super) cfg: Map<String, Value>,
    /// The file that defines the sink, for error messages.
    pub(super) place: String,
    /// `None` unless the sink came in a message.
    pub(super) inline: Option<Box<InlineParts>>,
}

/// The two definitions that a sink of an inline profile is merged from.
#[derive(Clone)]
pub(super) struct InlineParts {
    /// What the message says.
    pub own: SinkDefinition,
    /// What the included file says, which is empty if no include defines the sink.
    pub included: SinkDefinition,
}

impl SinkDefinition {
    /// `encryption_policy` may be written beside `cfg` or inside it. Either way, it ends up in `policy`.
    pub(super) fn parse(name: Option<&str>, value: Value, place: &str) -> anyhow::Result<Self> {
        let mut keys = Keys::of(value, "a sink")?;
        let name = match name {
            Some(name) => keys.trimmed("sink").map(|_| name.to_owned())?,
            None => keys.required("sink")?,
        };
        let parse = || {
            let mut cfg = match keys.take("cfg") {
                Some(Value::Object(cfg)) => cfg,
                None => Map::new(),
                Some(_) => bail!("cfg must be an object"),
            };
            let (beside, inside) = (keys.take("encryption_policy"), cfg.shift_remove("encryption_policy"));
            ensure!(
                beside.is_none() || inside.is_none(),
                "encryption_policy stands both beside and inside cfg; keep one"
            );
            let (type_name, credentials) = (keys.trimmed("type")?, keys.take("credentials"));
            keys.finish()?;
            Ok(Self {
                name: name.clone(),
                type_name,
                credentials,
                policy: beside.or(inside),
                cfg,
                place: place.into(),
                inline: None,
            })
        };
        parse().with_context(|| format!("sink {name:.200}"))
    }

    fn overridden_by(mut self, over: Self) -> Self {
        self.cfg.extend(over.cfg);
        let (type_name, credentials, policy) =
            (over.type_name.or(self.type_name), over.credentials.or(self.credentials), over.policy.or(self.policy));
        Self { type_name, credentials, policy, cfg: self.cfg, ..over }
    }
}

/// One profile, from a file or from a message.
#[derive(Default)]
pub(super) struct ParsedProfile {
    /// The sinks that it defines under `sinks`, and those that it includes.
    pub named: BTreeMap<String, SinkDefinition>,
    pub data_sinks: Vec<SinkDefinition>,
}

impl ParsedProfile {
    /// `including` is the chain of files that led here.
    pub fn read(folder: &Path, file: &str, including: &[&str]) -> anyhow::Result<Self> {
        ensure!(!including.contains(&file), "the includes form a cycle: {}, {file}", including.join(", "));
        let path = folder.join(crate::platform::home::relative_parts(file).map_err(anyhow::Error::msg)?.join("/"));
        let parsed =
            json::read(&path).and_then(|value| Self::parse(folder, value, file, &[including, &[file]].concat()));
        parsed.with_context(|| format!("{file:.200}"))
    }

    /// An empty `including` means that the profile came in a message.
    pub fn parse(folder: &Path, value: Value, place: &str, including: &[&str]) -> anyhow::Result<Self> {
        let (mut keys, mut parsed) = (Keys::of(value, "a profile")?, Self::default());
        let (includes, named, definitions) =
            (items(keys.take("include")), keys.take("sinks"), items(keys.take("data_sinks")));
        keys.finish()?;
        ensure!(
            includes.len().max(definitions.len()) <= MAX_SINKS,
            "a profile has at most {MAX_SINKS} sinks and includes"
        );
        for file in includes {
            let file = file.as_str().context("include must list file names")?;
            parsed.named.extend(Self::read(folder, file.trim(), including)?.named);
        }
        match named {
            Some(_) if including.is_empty() => bail!("an inline profile cannot define sinks; put them in data_sinks"),
            Some(Value::Object(named)) => {
                for (name, value) in named {
                    let base = parsed.named.remove(&name).unwrap_or_default();
                    parsed
                        .named
                        .insert(name.clone(), base.overridden_by(SinkDefinition::parse(Some(&name), value, place)?));
                }
            }
            Some(_) => bail!("sinks must be an object"),
            None => {}
        }
        for value in definitions {
            let definition = parsed.complete(SinkDefinition::parse(None, value, place)?, including.is_empty())?;
            ensure!(
                parsed.data_sinks.iter().all(|other| other.name != definition.name),
                "two sinks are called {}",
                definition.name
            );
            parsed.data_sinks.push(definition);
        }
        Ok(parsed)
    }

    /// Merges a sink over the named sink that it refers to, if there is one.
    fn complete(&self, own: SinkDefinition, is_inline: bool) -> anyhow::Result<SinkDefinition> {
        let base = self.named.get(&own.name).cloned().unwrap_or_default();
        let hint = suggestion(&own.name, self.named.keys().map(String::as_str));
        ensure!(
            own.type_name.is_some() || base.type_name.is_some(),
            "sink {} has no type, and no include defines it.{hint}",
            own.name
        );
        let inline = is_inline.then(|| Box::new(InlineParts { own: own.clone(), included: base.clone() }));
        Ok(SinkDefinition { inline, ..base.overridden_by(own) })
    }
}

/// Reads a list. A single item may be written without brackets.
fn items(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(items)) => items,
        other => other.into_iter().collect(),
    }
}
