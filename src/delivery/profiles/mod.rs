//! Turns distribution profiles, and the named endpoints in the settings, into [`Sink`]s. Profiles are read at each use,
//! so an edit needs no restart.

mod definition;
mod inline;
mod login;
mod policy;
mod sink;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use definition::SinkDefinition;
pub use sink::{OnClash, PLACEHOLDERS, Sink, UploadMode};

use crate::delivery::credentials::Credentials;
use crate::platform::definitions::{json, pick, suggestion};
use crate::platform::home::Home;
use definition::ParsedProfile;

const FILE_ENDING: &str = "_profile.json";
const ENDPOINTS: &str = "the endpoints in eaglegate.toml and streams/";
const INLINE: &str = "the inline profile";

#[derive(Clone)]
pub struct Profiles {
    pub home: Home,
    pub credentials: Credentials,
    /// The hosts that an inline profile may reach, besides those of the profiles on disk.
    pub allowed_hosts: Vec<String>,
    pub file_root: PathBuf,
    /// The named endpoints. Each is written like a sink.
    pub endpoints: Map<String, Value>,
}

/// A profile as a task stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    Named(String),
    /// The JSON from the message. It is sealed, because it may hold passwords.
    Inline(String),
}

impl Profile {
    /// Returns the name without the file's ending, which a message may or may not give.
    pub fn name(&self) -> &str {
        match self {
            Self::Named(name) => name.trim_end_matches(".json").trim_end_matches("_profile"),
            Self::Inline(_) => "(inline)",
        }
    }
}

impl Profiles {
    /// Reads the definitions of a profile's sinks.
    pub fn sink_definitions(&self, profile: &Profile) -> anyhow::Result<Vec<SinkDefinition>> {
        let folder = self.home.distributions();
        let (place, parsed) = match profile {
            Profile::Named(_) => {
                let (files, name) = (self.file_names(), profile.name());
                let wanted = format!("{name}{FILE_ENDING}");
                let file = pick(&wanted, files.iter().map(String::as_str)).with_context(|| {
                    let hint = match pick(&format!("{name}.json"), files.iter().map(String::as_str)) {
                        Some(file) => format!(" Rename {file} to {wanted}."),
                        None => suggestion(name, files.iter().filter_map(|file| file.strip_suffix(FILE_ENDING))),
                    };
                    format!("there is no {wanted:.200} in {}.{hint}", folder.display())
                })?;
                (file.to_owned(), ParsedProfile::read(&folder, file, &[])?)
            }
            Profile::Inline(sealed) => {
                let value = json::parse(&self.credentials.unseal(sealed)?);
                (
                    INLINE.into(),
                    value.and_then(|value| ParsedProfile::parse(&folder, value, INLINE, &[])).context(INLINE)?,
                )
            }
        };
        ensure!(!parsed.data_sinks.is_empty(), "{place} has no data_sinks");
        Ok(parsed.data_sinks)
    }

    /// Checks a definition, and builds its sink.
    pub fn sink(&self, definition: &SinkDefinition) -> anyhow::Result<Sink> {
        let build = || {
            if let Some(parts) = &definition.inline {
                self.check_inline(definition, parts)?;
            }
            self.build(definition)
        };
        build().with_context(|| format!("{}: sink {}", definition.place, definition.name))
    }

    /// Builds the sink of a named endpoint. `setting` overrides one key of its `cfg`.
    pub fn endpoint(&self, name: &str, setting: Option<(&str, &str)>) -> anyhow::Result<Sink> {
        let written =
            self.endpoints.get(name).with_context(|| format!("eaglegate.toml has no [endpoints.{name:.200}]"))?;
        let mut definition = SinkDefinition::parse(Some(name), written.clone(), ENDPOINTS).context(ENDPOINTS)?;
        definition.cfg.extend(setting.map(|(key, value)| (key.to_owned(), value.into())));
        self.sink(&definition)
    }

    /// Builds a sink from JSON that the gateway has put together from other settings.
    pub fn sink_from_json(&self, sink: Value) -> anyhow::Result<Sink> {
        self.build(&SinkDefinition::parse(Some(""), sink, "")?)
    }

    /// Whether the named endpoint has the type HTTP.
    pub fn is_callback(&self, name: &str) -> bool {
        self.has_type(name, "HTTP")
    }

    pub fn has_type(&self, name: &str, wanted: &str) -> bool {
        self.endpoints
            .get(name)
            .and_then(|endpoint| endpoint["type"].as_str())
            .is_some_and(|type_name| type_name.trim().eq_ignore_ascii_case(wanted))
    }

    /// Builds every named endpoint and every sink of every profile. Each comes with a text that says where it is
    /// defined.
    pub fn all(&self) -> Vec<anyhow::Result<(String, Sink)>> {
        let named = |place: String, sink: anyhow::Result<Sink>| sink.map(|sink| (place, sink));
        let mut all: Vec<_> =
            self.endpoints.keys().map(|name| named(format!("endpoint {name}"), self.endpoint(name, None))).collect();
        for (file, parsed) in self.files() {
            match parsed {
                Ok(parsed) => all.extend(
                    parsed
                        .data_sinks
                        .iter()
                        .map(|definition| named(format!("{file}: sink {}", definition.name), self.sink(definition))),
                ),
                Err(problem) => all.push(Err(problem)),
            }
        }
        all
    }

    fn files(&self) -> Vec<(String, anyhow::Result<ParsedProfile>)> {
        self.file_names()
            .into_iter()
            .map(|file| (file.clone(), ParsedProfile::read(&self.home.distributions(), &file, &[])))
            .collect()
    }

    fn file_names(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.home.distributions()).into_iter().flatten().flatten();
        let mut names: Vec<String> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
        names.retain(|name| name.to_ascii_lowercase().ends_with(".json") && !name.starts_with('.'));
        names.sort();
        names
    }
}
