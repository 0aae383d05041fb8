//! Stream definitions: one TOML file for each, built in or added in the home.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::definitions::{self, Problems};
use crate::home::{self, Home};
use crate::queue::Policy;
use crate::users::Role;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/streams");

pub const CONTROL: &str = "eagle_ml-2-0_default_cm_control_message";
pub const EXTRACT: &str = "eagle_ml-2-0_default_out_q";
pub const REST: &str = "eagle_default_ruleservice";
pub const WORKFLOW: &str = "eagle_ml-2-0_default_cm_execwkfl";

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    #[serde(skip)]
    pub name: String,
    handler: Option<Handler>,
    /// More names. One that ends in `*` stands for all that begin like it.
    aliases: Vec<String>,
    /// Under `data/msgcenter`, watched for dropped files.
    folder: Option<String>,
    /// What a dropped file may do.
    pub role: Role,
    pub strict_ids: bool,
    pub ignored_parameters: Vec<String>,
    concurrency: usize,
    #[serde(with = "humantime_serde")]
    time_limit: Duration,
    attempts: u32,
    #[serde(with = "humantime_serde")]
    first_retry_delay: Duration,
    #[serde(with = "humantime_serde")]
    longest_retry_delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handler {
    /// Forwards to another stream.
    Control,
    /// Runs `WorkflowName`.
    Workflow,
    /// Loads whatever it is given.
    Load,
    /// Runs `ActionType=EXTRACT`.
    Extract,
    /// Runs a REST call that came in an RTR.
    Rest,
    /// Runs only the gateway's own tasks.
    Internal,
}

impl Default for Stream {
    fn default() -> Self {
        let policy = Policy::default();
        Self {
            name: String::new(),
            handler: None,
            aliases: Vec::new(),
            folder: None,
            role: Role::Submit,
            strict_ids: false,
            ignored_parameters: Vec::new(),
            concurrency: policy.concurrency,
            time_limit: policy.time_limit,
            attempts: policy.attempts,
            first_retry_delay: policy.first_delay,
            longest_retry_delay: policy.longest_delay,
        }
    }
}

impl Stream {
    pub fn handler(&self) -> Handler {
        self.handler.unwrap_or(Handler::Internal)
    }

    pub fn folder(&self, home: &Home) -> Option<PathBuf> {
        let parts = home::relative_parts(self.folder.as_ref()?).ok()?;
        Some(home.message_center().join(PathBuf::from_iter(parts)))
    }

    fn has_alias(&self, name: &str) -> bool {
        self.aliases.iter().any(|alias| alias.strip_suffix('*').map_or(alias == name, |start| name.starts_with(start)))
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        let folder = match self.folder.as_deref().map(home::relative_parts) {
            Some(Err(problem)) => Some(format!("folder must lie under data/msgcenter, but {problem}")),
            Some(Ok(parts)) if parts.is_empty() => Some("folder must lie under data/msgcenter".into()),
            _ => None,
        };
        let handler = self.handler.is_none().then(|| "handler must be control, workflow, load, extract or rest".into());
        let is_idle = self.concurrency == 0 || self.attempts == 0 || self.time_limit.is_zero();
        let idle = is_idle.then(|| "concurrency, attempts and time_limit must be more than 0".into());
        [folder, handler, idle].into_iter().flatten()
    }
}

pub struct Streams(Vec<Stream>);

impl Streams {
    pub fn load(home: &Home, problems: &mut Problems) -> Self {
        let mut watched = HashMap::new();
        let loaded =
            definitions::load::<Stream>(&BUILT_IN, &home.streams(), problems).into_iter().map(|(name, stream)| {
                let place = format!("{}/{name}.toml", home.streams().display());
                stream.problems().for_each(|problem| problems.add(&place, problem));
                if let Some(other) = stream.folder(home).and_then(|folder| watched.insert(folder, name.clone())) {
                    problems.add(&place, format!("its folder is already that of {other}"));
                }
                Stream { name, ..stream }
            });
        Self(loaded.collect())
    }

    pub fn all(&self) -> &[Stream] {
        &self.0
    }

    /// The streams that a message can name.
    pub fn public(&self) -> impl Iterator<Item = &Stream> + Clone {
        self.0.iter().filter(|stream| stream.handler() != Handler::Internal)
    }

    pub fn named(&self, name: &str) -> Option<&Stream> {
        self.public().find(|stream| stream.name == name).or_else(|| self.public().find(|stream| stream.has_alias(name)))
    }

    pub fn built_in(&self, name: &'static str) -> &Stream {
        self.0.iter().find(|stream| stream.name == name).expect("a built-in stream can be changed but not removed")
    }

    /// The stream whose folder is `path`, or holds it.
    pub fn watching(&self, home: &Home, path: &Path) -> Option<&Stream> {
        let folders = self.0.iter().filter_map(|stream| Some((stream.folder(home)?, stream)));
        folders.filter(|(folder, _)| path.starts_with(folder)).max_by(|a, b| a.0.cmp(&b.0)).map(|(_, stream)| stream)
    }

    pub fn policies(&self) -> HashMap<String, Policy> {
        let policy = |stream: &Stream| Policy {
            concurrency: stream.concurrency,
            time_limit: stream.time_limit,
            attempts: stream.attempts,
            first_delay: stream.first_retry_delay,
            longest_delay: stream.longest_retry_delay,
        };
        self.0.iter().map(|stream| (stream.name.clone(), policy(stream))).collect()
    }
}
