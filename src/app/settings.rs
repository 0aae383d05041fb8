//! The gateway's settings, which `docs/settings.md` describes. A flag takes precedence over an `EAGLEGATE_<KEY>`
//! variable, a variable over `eaglegate.toml`, and that file over Eagle's `.inc` files.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::Value;

use crate::formats::limits::{LimitSettings, Limits};
use crate::operations::retention;
use crate::platform::definitions::{self, Problems, Table};
use crate::platform::home::{Home, in_any_case};
use crate::platform::logging;
use crate::producer;
use crate::workflows::alert;
use crate::workflows::i2i::inc;
use crate::workflows::i2i::links;

/// Keys of the settings, with the values that the command line gives them.
pub type Flags = Vec<(&'static str, Option<String>)>;

const PREFIX: &str = "EAGLEGATE_";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub region: String,
    pub database_url: Option<String>,
    pub require_fsync: bool,
    pub log: String,
    pub log_format: logging::Format,
    #[serde(deserialize_with = "definitions::time_zone")]
    pub time_zone: chrono_tz::Tz,

    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub behind_tls_proxy: bool,
    pub public_url: Option<String>,
    pub console_url: Option<String>,

    pub w_staging_in_folder: String,
    pub ftp_files_location: String,
    pub reuse_archive_names: bool,
    #[serde(deserialize_with = "definitions::period")]
    pub archive_grace: Duration,
    #[serde(deserialize_with = "definitions::period")]
    pub quiet_period: Duration,
    #[serde(deserialize_with = "definitions::period")]
    pub sync_wait: Duration,
    #[serde(deserialize_with = "definitions::period")]
    pub stop_grace: Duration,
    #[serde(deserialize_with = "definitions::period")]
    pub lease: Duration,

    pub master_key_file: Option<PathBuf>,
    pub allowed_hosts: Vec<String>,
    pub file_sink_root: Option<PathBuf>,
    pub endpoints: serde_json::Map<String, serde_json::Value>,
    pub alerts: Vec<alert::Rule>,

    /// The keys of the limits stand beside the others in the file, but are read apart from them.
    #[serde(skip)]
    limits: Limits,
    pub max_pending_requests: u32,
    pub max_pending_size: ByteSize,

    pub retention: retention::Settings,
    pub producer: producer::Settings,

    /// All keys that were given, with their values as they were written.
    #[serde(skip)]
    pub(super) given: Table,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            region: "local".into(),
            database_url: None,
            require_fsync: true,
            log: "info".into(),
            log_format: logging::Format::default(),
            time_zone: chrono_tz::UTC,
            listen: (Ipv4Addr::LOCALHOST, 20421).into(),
            admin_listen: (Ipv4Addr::LOCALHOST, 20422).into(),
            tls_certificate: None,
            tls_key: None,
            behind_tls_proxy: false,
            public_url: None,
            console_url: None,
            w_staging_in_folder: "cmw/in".into(),
            ftp_files_location: "CMW/inbound".into(),
            reuse_archive_names: false,
            archive_grace: Duration::from_secs(30),
            quiet_period: Duration::from_secs(300),
            sync_wait: Duration::from_secs(60),
            stop_grace: Duration::from_secs(20),
            lease: Duration::from_secs(20),
            master_key_file: None,
            allowed_hosts: Vec::new(),
            file_sink_root: None,
            endpoints: serde_json::Map::new(),
            alerts: Vec::new(),
            limits: Limits::default(),
            max_pending_requests: 10_000,
            max_pending_size: ByteSize::mib(64),
            retention: retention::Settings::default(),
            producer: producer::Settings::default(),
            given: Table::new(),
        }
    }
}

impl Settings {
    /// `flags` are keys and values from the command line.
    pub fn load(home: &Home, flags: &[(&str, Option<String>)], problems: &mut Problems) -> Self {
        let file = in_any_case(&home.settings_file());
        let mut table =
            from_inc_files(home).map_err(|problem| problems.0.push(format!("{problem:#}"))).unwrap_or_default();
        table.extend(definitions::read_table(&file, problems));
        let database_url = std::env::var("DATABASE_URL").ok().filter(|url| !url.is_empty());
        table.extend(database_url.map(|url| ("database_url".to_owned(), Value::String(url))));
        for (name, text) in
            std::env::vars_os().filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()))
        {
            let Some(key) = name.strip_prefix(PREFIX).map(str::to_ascii_lowercase) else { continue };
            let value = variable_value(&key, text.trim());
            match check_key(&key, &value) {
                Ok(()) => _ = table.insert(key, value),
                // An unknown variable is ignored. The commands have variables of their own with this prefix, and so may
                // the operator's tools.
                Err(problem) if problem.contains(" is unknown") => {}
                Err(problem) => problems.add(name, problem),
            }
        }
        table.extend(flags.iter().filter_map(|(key, text)| Some((key.to_string(), Value::String(text.clone()?)))));
        let place = file.display().to_string();
        table.retain(|key, value| check_key(key, value).map_err(|problem| problems.add(&place, problem)).is_ok());
        let given = table.clone();
        let (limits, others) = table.into_iter().partition(|(key, _)| LimitSettings::KEYS.contains(&key.as_str()));
        let limits = definitions::interpret::<LimitSettings>(limits, &place, problems).limits();
        let settings = Self { limits, given, ..definitions::interpret(others, &place, problems) };
        settings.problems().for_each(|problem| problems.add(&place, problem));
        settings
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The operator may name any folder. A relative one is under `data/msgcenter`.
    pub fn staging_folder(&self, home: &Home) -> PathBuf {
        home.message_center().join(self.w_staging_in_folder.trim().replace('\\', "/"))
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        let is_protected = self.tls_certificate.is_some() || self.behind_tls_proxy;
        let exposed = [("listen", self.listen), ("admin_listen", self.admin_listen)].into_iter();
        let exposed =
            exposed.filter(move |(_, address)| !is_protected && !address.ip().is_loopback()).map(|(key, address)| {
                format!(
                    "{key} is {address}, where passwords would cross the network in the clear. \
                 Set tls_certificate and tls_key, or behind_tls_proxy = true"
                )
            });
        let is_url = |url: &String| url.starts_with("https://") || url.starts_with("http://");
        let rules = [
            (self.tls_certificate.is_some() == self.tls_key.is_some(), "tls_certificate and tls_key go together"),
            (self.public_url.iter().all(is_url), "public_url must begin with https:// or http://"),
            (self.console_url.iter().all(is_url), "console_url must begin with https:// or http://"),
            (self.lease >= Duration::from_secs(1), "lease must be at least 1s"),
            (self.max_pending_requests > 0, "max_pending_requests must be at least 1"),
            ((1..=1 << 40).contains(&self.max_pending_size.0), "max_pending_size must be from 1 B to 1 TiB"),
        ];
        let log = logging::Levels::default().apply(&self.log).err().map(|problem| format!("log: {problem}"));
        let broken = rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule.to_owned());
        exposed.chain(log).chain(broken).chain(self.limits.problems())
    }
}

fn check_key(key: &str, value: &Value) -> Result<(), String> {
    match LimitSettings::KEYS.contains(&key) {
        true => definitions::check_key::<LimitSettings>(key, value, &[]),
        false => definitions::check_key::<Settings>(key, value, LimitSettings::KEYS),
    }
}

/// A variable holds a list or a table as TOML writes it, and anything else without quotes.
fn variable_value(key: &str, text: &str) -> Value {
    let written = text.starts_with(['[', '{']).then(|| definitions::parse_table(&format!("{key} = {text}")).ok());
    written.flatten().and_then(|mut table| table.remove(key)).unwrap_or_else(|| text.into())
}

fn from_inc_files(home: &Home) -> anyhow::Result<Table> {
    let is_ours =
        |word: &str| ["w_staging_in_folder", "ftp_files_location"].iter().any(|name| name.eq_ignore_ascii_case(word));
    let assignments = inc::Reader::new(&home.rules(), &is_ours).files(&links::GENERAL)?.assignments.into_iter();
    let ours = assignments.filter(|each| is_ours(&each.name) && !each.value.trim().is_empty());
    Ok(ours.map(|each| (each.name.to_lowercase(), each.value.trim().into())).collect())
}
