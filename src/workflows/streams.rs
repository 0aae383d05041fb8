//! Stream definitions: one TOML file for each, built in or added in the home.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::collecting::{After, Since};
use crate::formats::tables::Mappings;
use crate::platform::calendar::placeholders;
use crate::platform::definitions::{self, Problems};
use crate::platform::home::{self, Home};
use crate::platform::users::Role;
use crate::queue::Policy;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/streams");

pub const CONTROL: &str = "eagle_ml-2-0_default_cm_control_message";
pub const EXTRACT: &str = "eagle_ml-2-0_default_out_q";
pub const NDFA: &str = "eagle_ml-2-0_default_cm_ndfa";
pub const REST: &str = "eagle_default_ruleservice";
pub const WORKFLOW: &str = "eagle_ml-2-0_default_cm_execwkfl";

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    #[serde(skip)]
    pub name: String,
    handler: Option<Handler>,
    /// Other names of the stream. An alias that ends in `*` matches every name that begins like it.
    aliases: Vec<String>,
    /// A folder under `data/msgcenter` that is watched for dropped files.
    folder: Option<String>,
    /// The role with which a dropped file acts.
    pub role: Role,
    /// The folder or queue that the stream receives from or sends to. It is written like a sink.
    endpoint: Option<serde_json::Value>,
    /// How often the endpoint's folder is listed.
    #[serde(deserialize_with = "definitions::period")]
    poll_interval: Option<Duration>,
    /// The pattern of the names that the stream collects. This key and the next six are only for such a stream.
    pub files: Option<String>,
    pub since: Option<Since>,
    pub after: After,
    /// How long a file must stay unchanged, if its content cannot show that it is whole.
    #[serde(deserialize_with = "definitions::period")]
    settle_time: Option<Duration>,
    /// A file is taken only once the sender has marked it as whole.
    pub done_file: bool,
    /// The name of the OpenPGP key that must have signed each file.
    pub signed_by: Option<String>,
    /// The workflow that gets each file, in place of a load.
    pub workflow: Option<String>,
    /// The mapping for the tables that come by this stream.
    pub mapping: Option<String>,
    pub strict_ids: bool,
    pub ignored_parameters: Vec<String>,
    concurrency: usize,
    #[serde(deserialize_with = "definitions::period")]
    time_limit: Duration,
    attempts: Option<u32>,
    #[serde(deserialize_with = "definitions::period")]
    first_retry_delay: Duration,
    #[serde(deserialize_with = "definitions::period")]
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
    /// Takes messages from its endpoint, and forwards them like `Control`.
    Receive,
    /// Makes a task of each file that appears on its endpoint, and runs that task.
    Collect,
    /// Sends the RTRs and TSRs of i2i: to its endpoint, or else where the `.inc` files say.
    Send,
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
            endpoint: None,
            poll_interval: None,
            files: None,
            since: None,
            after: After::Keep,
            settle_time: None,
            done_file: false,
            signed_by: None,
            workflow: None,
            mapping: None,
            strict_ids: false,
            ignored_parameters: Vec::new(),
            concurrency: policy.concurrency,
            time_limit: policy.time_limit,
            attempts: None,
            first_retry_delay: policy.first_delay,
            longest_retry_delay: policy.longest_delay,
        }
    }
}

impl Stream {
    pub fn handler(&self) -> Handler {
        self.handler.unwrap_or(Handler::Internal)
    }

    /// A partner's server is asked less often than one that carries our own messages.
    pub fn poll_interval(&self) -> Duration {
        self.poll_interval.unwrap_or(Duration::from_secs(if self.handler() == Handler::Collect { 60 } else { 2 }))
    }

    pub fn settle_time(&self) -> Duration {
        self.settle_time.unwrap_or(Duration::from_secs(60))
    }

    pub fn folder(&self, home: &Home) -> Option<PathBuf> {
        // A message from an endpoint is put away like a dropped file, so such a stream always needs a folder.
        let for_received = (self.handler() == Handler::Receive).then(|| format!("in/RAW/{}/incoming", self.name));
        let parts = home::relative_parts(self.folder.as_ref().or(for_received.as_ref())?).ok()?;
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
        let handler = self
            .handler
            .is_none()
            .then(|| "handler must be control, workflow, load, extract, rest, receive, collect or send".into());
        let has_zero = self.concurrency == 0
            || self.attempts == Some(0)
            || self.time_limit.is_zero()
            || self.poll_interval().is_zero();
        let zero = has_zero.then(|| "concurrency, attempts, time_limit and poll_interval must be more than 0".into());
        let kind = self
            .endpoint
            .as_ref()
            .map(|endpoint| endpoint["type"].as_str().unwrap_or_default().trim().to_ascii_uppercase());
        let endpoint = match (self.handler(), kind.as_deref()) {
            (Handler::Receive | Handler::Send, Some("FTP" | "FTPS" | "SFTP" | "JMS" | "MQ")) => None,
            (Handler::Receive, _) | (Handler::Send, Some(_)) => {
                Some("it needs an [endpoint] of the type FTP, SFTP, JMS or MQ".into())
            }
            (Handler::Collect, Some("SFTP" | "FTP" | "FTPS" | "S3" | "FILE")) => None,
            (Handler::Collect, _) => Some("it needs an [endpoint] of the type SFTP, FTP, S3 or FILE".into()),
            (_, kind) => kind.map(|_| "only the handlers receive, collect and send have an endpoint".into()),
        };
        [folder, handler, zero, endpoint, self.collecting_problem()].into_iter().flatten()
    }

    fn collecting_problem(&self) -> Option<String> {
        let keys = [
            ("files", self.files.is_some()),
            ("since", self.since.is_some()),
            ("after", self.after != After::Keep),
            ("settle_time", self.settle_time.is_some()),
            ("done_file", self.done_file),
            ("signed_by", self.signed_by.is_some()),
            ("workflow", self.workflow.is_some()),
        ];
        if self.handler() != Handler::Collect {
            return keys
                .iter()
                .find(|(_, is_set)| *is_set)
                .map(|(key, _)| format!("{key} needs handler = \"collect\""));
        }
        if self.files.as_ref().is_some_and(|files| files.is_empty() || files.contains(['/', '\\'])) {
            return Some(
                "files is a pattern of names, such as positions_*.csv; the folder is the endpoint's location".into(),
            );
        }
        if let Some(Err(problem)) = self.files.as_ref().map(|files| placeholders::check(files, std::iter::empty())) {
            return Some(format!("files: {problem}"));
        }
        self.folder
            .as_ref()
            .map(|_| "a stream that collects has no folder; give it an [endpoint] of the type FILE".into())
    }

    /// A stream that collects never creates its folder. A wrong location would look like a partner who sends nothing.
    fn endpoint(&self) -> Option<serde_json::Value> {
        let mut endpoint = self.endpoint.clone()?;
        let is_bucket = endpoint["type"].as_str().is_some_and(|kind| kind.trim().eq_ignore_ascii_case("S3"));
        if let Some(cfg) = endpoint.get_mut("cfg").and_then(serde_json::Value::as_object_mut)
            && self.handler() == Handler::Collect
            && !is_bucket
        {
            cfg.insert("make_dir".into(), false.into());
        }
        Some(endpoint)
    }
}

pub struct Streams(Vec<Stream>);

impl Streams {
    pub fn load(home: &Home, problems: &mut Problems) -> Self {
        let mut watched = HashMap::new();
        let loaded =
            definitions::load::<Stream>(&BUILT_IN, &home.streams(), problems).into_iter().map(|(name, stream)| {
                let place = format!("{}/{name}.toml", home.streams().display());
                let stream = Stream { name: name.clone(), ..stream };
                stream.problems().for_each(|problem| problems.add(&place, problem));
                if let Some(other) = stream.folder(home).and_then(|folder| watched.insert(folder, name)) {
                    problems.add(&place, format!("its folder is already that of {other}"));
                }
                stream
            });
        Self(loaded.collect())
    }

    pub fn check_mappings(&self, home: &Home, mappings: &Mappings, problems: &mut Problems) {
        for (stream, name) in self.0.iter().filter_map(|stream| Some((stream, stream.mapping.as_ref()?))) {
            if let Some(problem) = super::mappings::unknown(mappings, name) {
                problems.add(format!("{}/{}.toml", home.streams().display(), stream.name), problem);
            }
        }
    }

    pub fn all(&self) -> &[Stream] {
        &self.0
    }

    /// The streams that a message can name.
    pub fn public(&self) -> impl Iterator<Item = &Stream> + Clone {
        self.0.iter().filter(|stream| !matches!(stream.handler(), Handler::Internal | Handler::Send))
    }

    pub fn named(&self, name: &str) -> Option<&Stream> {
        let by_alias = || self.public().find(|stream| stream.aliases.iter().any(|alias| alias == name));
        let by_pattern = || self.public().find(|stream| stream.has_alias(name));
        self.public().find(|stream| stream.name == name).or_else(by_alias).or_else(by_pattern)
    }

    /// Finds the name for a name or an alias. It is for operators, who also see the gateway's own streams.
    pub fn resolve(&self, name: &str) -> Result<&str, String> {
        let stream = self.0.iter().find(|stream| stream.name == name).or_else(|| self.named(name));
        stream.map(|stream| stream.name.as_str()).ok_or_else(|| {
            let hint = definitions::suggestion(name, self.0.iter().map(|stream| stream.name.as_str()));
            let hint = if hint.is_empty() { " `eaglegate streams` lists them." } else { &hint };
            format!("there is no stream {name:.200}.{hint}")
        })
    }

    /// The names of the streams with the handler `send`.
    pub fn senders(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().filter(|stream| stream.handler() == Handler::Send).map(|stream| stream.name.as_str())
    }

    pub fn collecting(&self) -> impl Iterator<Item = &Stream> {
        self.0.iter().filter(|stream| stream.handler() == Handler::Collect)
    }

    /// The endpoint of each stream that has one, with the name of the stream.
    pub fn endpoints(&self) -> impl Iterator<Item = (String, serde_json::Value)> {
        self.0.iter().filter_map(|stream| Some((stream.name.clone(), stream.endpoint()?)))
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
            // An i2i message is tried until its deadline.
            attempts: stream.attempts.unwrap_or(match stream.handler() {
                Handler::Send => u32::MAX,
                _ => Policy::default().attempts,
            }),
            first_delay: stream.first_retry_delay,
            longest_delay: stream.longest_retry_delay,
        };
        self.0.iter().map(|stream| (stream.name.clone(), policy(stream))).collect()
    }
}
