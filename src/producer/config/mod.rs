//! The adapter's two files in `config/`, and what the gateway's own settings add to them.

mod application;
mod types;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::Deserialize;
use tokio::sync::watch;

use application::Application;
pub(super) use types::{Delivery, InfoType, OnUnavailable, Source, Types, is_id};

use crate::delivery::transport::Tls;
use crate::platform::definitions::Problems;
use crate::platform::home::Home;
use crate::platform::logging::Levels;

const RELOAD_PAUSE: Duration = Duration::from_millis(500);

/// The table `[producer]` of the settings.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    listen: Option<IpAddr>,
    ca_file: Option<PathBuf>,
    pub(super) token: Option<String>,
    pub(super) ics_networks: Vec<IpNet>,
    pub(super) allowed_hosts: Option<Vec<String>>,
    pub(super) max_message_size: ByteSize,
    pub(super) max_backlog_size: ByteSize,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) max_backlog_age: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) delivery_timeout: Duration,
    #[serde(deserialize_with = "crate::platform::definitions::period")]
    pub(super) ics_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: None,
            ca_file: None,
            token: None,
            ics_networks: Vec::new(),
            allowed_hosts: None,
            max_message_size: ByteSize::mib(16),
            max_backlog_size: ByteSize::gib(1),
            max_backlog_age: Duration::from_secs(24 * 3_600),
            delivery_timeout: Duration::from_secs(30),
            ics_interval: Duration::from_secs(10),
        }
    }
}

impl Settings {
    fn problems(&self) -> impl Iterator<Item = &'static str> {
        let periods = Duration::from_millis(100)..=Duration::from_secs(365 * 24 * 3_600);
        let rules = [
            (self.token.iter().all(|token| token.len() >= 16), "token must have at least 16 characters"),
            ((1 << 10..=1 << 28).contains(&self.max_message_size.0), "max_message_size must be from 1 KiB to 256 MiB"),
            ((1..=1 << 50).contains(&self.max_backlog_size.0), "max_backlog_size must be from 1 B to 1 PiB"),
            (periods.contains(&self.max_backlog_age), "max_backlog_age must be from 100ms to 365 days"),
            (periods.contains(&self.delivery_timeout), "delivery_timeout must be from 100ms to 365 days"),
            (periods.contains(&self.ics_interval), "ics_interval must be from 100ms to 365 days"),
        ];
        rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule)
    }
}

pub struct Config {
    pub(super) settings: Settings,
    pub(super) application: Application,
    pub(super) tls: Tls,
    /// The types as they were when the gateway started.
    pub(super) types: Types,
    types_file: PathBuf,
}

impl Config {
    /// Returns `None` if the producer is not configured, or if its files cannot be used.
    pub fn read(home: &Home, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        let mut add = |problem: &str| problems.add(home.settings_file().display(), format!("producer.{problem}"));
        settings.problems().for_each(&mut add);
        let tls = settings.ca_file.as_ref().and_then(|name| {
            let path = home.certificates().join(name);
            let tls = std::fs::read(&path).map_err(Into::into).and_then(Tls::trusting);
            tls.map_err(|error| add(&format!("ca_file: {}: {error}", path.display()))).ok()
        });
        let file = Some(home.config().join("application.yaml")).filter(|file| file.exists())?;
        let application = Application::read(&file, problems)?;
        if let Some(path) = &application.token_file
            && let Err(error) = std::fs::File::open(path)
        {
            problems.add(file.display(), format!("app.auth-token-file: {}: {error}", path.display()));
        }
        let named = application.types_file.as_deref().unwrap_or("application_configuration.json".as_ref());
        let types_file = types_file(home, named);
        let types = Types::read(&types_file, application.router_url.as_ref());
        let types = types.map_err(|problem| problems.add(types_file.display(), format!("{problem:#}"))).ok()?;
        Some(Self { settings: settings.clone(), application, tls: tls.unwrap_or_default(), types, types_file })
    }

    pub fn log_levels(&self) -> &Levels {
        &self.application.log_levels
    }

    /// By default, the producer listens only on loopback if its callback URL names loopback, and on all addresses
    /// otherwise.
    pub(super) fn listen_address(&self) -> IpAddr {
        let host = self.application.own_url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.settings.listen.unwrap_or(match host.parse() {
            Ok(address) if IpAddr::is_loopback(&address) => address,
            Ok(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            _ if host == "localhost" => Ipv4Addr::LOCALHOST.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        })
    }

    /// Rereads the file of types at intervals, because a shared file system sends no events.
    pub(super) async fn follow_types(&self, current: &watch::Sender<Types>) {
        let mut last = None;
        loop {
            let (file, router_url) = (self.types_file.clone(), self.application.router_url.clone());
            let read = tokio::task::spawn_blocking(move || Types::read(&file, router_url.as_ref())).await;
            let read = read.unwrap_or_else(|error| Err(error.into())).map_err(|problem| format!("{problem:#}"));
            if last.as_ref() != Some(&read) {
                let file = self.types_file.display();
                match last.insert(read) {
                    Ok(types) => {
                        tracing::info!(%file, types = ?types.ids(), "read the information types");
                        if !types.kafka_ids.is_empty() {
                            tracing::warn!(types = ?types.kafka_ids, "types that read from Kafka are left out");
                        }
                        current.send_if_modified(|current| std::mem::replace(current, types.clone()) != *types);
                    }
                    Err(problem) => tracing::error!(%file, problem = problem.as_str(), "the last good types stay"),
                }
            }
            tokio::time::sleep(RELOAD_PAUSE).await;
        }
    }
}

/// The adapter's stock configuration names a path inside its container. If the path does not exist, the file of that
/// name in `config/` is used.
fn types_file(home: &Home, named: &Path) -> PathBuf {
    let path = home.root().join(named);
    if path.exists() { path } else { home.config().join(named.file_name().unwrap_or_default()) }
}
