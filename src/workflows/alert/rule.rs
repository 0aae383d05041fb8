//! The setting `[[alerts]]`, which says who is told of what.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::profiles::Profiles;
use crate::platform::definitions::{self, suggestion};
use crate::workflows::streams::Streams;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The names of endpoints.
    pub to: Vec<String>,
    on: Option<Vec<Topic>>,
    streams: Option<Vec<String>>,
    /// The first pause between two alerts about one cause.
    #[serde(deserialize_with = "definitions::period")]
    pub repeat_after: Duration,
}

/// The kinds of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Failed,
    Refused,
    Expectation,
    NoData,
    MissedTicks,
    Failing,
    Stalled,
    Expiry,
}

impl Topic {
    pub const ALL: [Self; 8] = [
        Self::Failed,
        Self::Refused,
        Self::Expectation,
        Self::NoData,
        Self::MissedTicks,
        Self::Failing,
        Self::Stalled,
        Self::Expiry,
    ];
}

/// Writes the name that the topic has in the settings.
impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Default for Rule {
    fn default() -> Self {
        Self { to: Vec::new(), on: None, streams: None, repeat_after: Duration::from_secs(300) }
    }
}

impl Rule {
    /// Whether the rule covers trouble of this topic on one of the `affected` streams.
    pub fn covers(&self, topic: Topic, affected: &[String], streams: &Streams) -> bool {
        let is_affected =
            |name: &String| streams.resolve(name).is_ok_and(|name| affected.iter().any(|each| each == name));
        self.on.as_ref().is_none_or(|topics| topics.contains(&topic))
            && self.streams.as_ref().is_none_or(|names| names.iter().any(is_affected))
    }

    /// A mistake in a rule would otherwise show only as an alert that never comes.
    pub fn problems(&self, profiles: &Profiles, streams: &Streams) -> Vec<String> {
        let endpoints = self.to.iter().filter_map(|name| match profiles.endpoints.contains_key(name) {
            true if ["HTTP", "MAIL"].iter().any(|kind| profiles.has_type(name, kind)) => None,
            true => Some(format!("to: the endpoint {name} must have the type HTTP or MAIL")),
            false => {
                let hint = suggestion(name, profiles.endpoints.keys().map(String::as_str));
                Some(format!("to: there is no [endpoints.{name}].{hint}"))
            }
        });
        let unknown = self.streams.iter().flatten().filter_map(|name| streams.resolve(name).err());
        let rules = [
            (!self.to.is_empty(), "to is missing. It names an endpoint of the type HTTP or MAIL"),
            (self.on.as_ref().is_none_or(|on| !on.is_empty()), "on is empty; leave it out to be told of everything"),
            (self.streams.as_ref().is_none_or(|all| !all.is_empty()), "streams is empty; leave it out for all streams"),
            ((1..=86_400).contains(&self.repeat_after.as_secs()), "repeat_after must be from 1s to 24h"),
        ];
        let broken = rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule.to_owned());
        endpoints.chain(unknown.map(|problem| format!("streams: {problem}"))).chain(broken).collect()
    }
}
