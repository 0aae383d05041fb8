//! Where a link's messages and archives go.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Link, Side, files, parsed};
use crate::delivery::credentials::Name;
use crate::delivery::profiles::{OnClash, Profiles, Sink};
use crate::formats::eagleml::value;
use crate::platform::definitions::parse_period;

const DEFAULT_STREAM: &str = "eagle_wrf_i2i_message_distribution";

/// How an archive gets to the spoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArchiveDelivery {
    /// Inside the RTR or the TSR, in base64.
    Inline,
    Ftp,
    /// As an attachment of the RTR, or fetched as the result of the hub's task.
    Http,
}

impl ArchiveDelivery {
    pub const ALL: [(&str, Self); 3] = [("INLINE", Self::Inline), ("FTP", Self::Ftp), ("HTTP", Self::Http)];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// The servers, folders and times that are set for a link. What is not set is `None`.
pub struct Route {
    pub stream: String,
    service: Option<Sink>,
    control_folder: Option<Sink>,
    reply_folder: Option<Sink>,
    pub archive_folder: Option<Sink>,
    pub is_mixed: bool,
    /// The folders that keep copies of the archives: `from_folder` on the hub, and `to_folder` on the spoke.
    pub from_folder: Option<PathBuf>,
    pub to_folder: Option<PathBuf>,
    pub retry_count: Option<u32>,
    pub deadline: Duration,
    pub resend_after: Duration,
}

impl Route {
    pub(super) fn sinks(self) -> impl Iterator<Item = Sink> {
        [self.service, self.control_folder, self.reply_folder, self.archive_folder].into_iter().flatten()
    }
}

impl Link {
    pub fn route(&self, profiles: &Profiles) -> anyhow::Result<Route> {
        let on_ftp = |name: &str| self.text(name).map(|folder| self.ftp(profiles, folder)).transpose();
        let data_folder = self.text("w_i2i_ftp_data_location").unwrap_or("CMW/inbound");
        let local =
            |name: &str| self.text(name).map(|folder| profiles.home.message_center().join(folder.replace('\\', "/")));
        let time = |name: &str| {
            self.parsed(name, "a time such as 90s, 5min or 2h", |text| {
                parse_period(text).ok().filter(|time| time.as_secs() < 1 << 30)
            })
        };
        Ok(Route {
            stream: self.text("w_i2i_delivery_stream").unwrap_or(DEFAULT_STREAM).into(),
            service: self.setting("w_i2i_web_service_url").map(|_| self.service(profiles)).transpose()?,
            control_folder: on_ftp("w_i2i_ftp_control_location")?,
            reply_folder: on_ftp("w_i2i_ftp_reply_location")?,
            archive_folder: self.setting("w_i2i_ftp_url").map(|_| self.ftp(profiles, data_folder)).transpose()?,
            is_mixed: self.flag("w_i2i_mixed_delivery")?,
            from_folder: local("w_i2i_from_folder"),
            to_folder: local("w_i2i_to_folder"),
            retry_count: self.parsed("w_i2i_web_service_retry_count", "a whole number", |text| text.parse().ok())?,
            deadline: time("w_i2i_deadline")?.unwrap_or(Duration::from_secs(6 * 3_600)),
            resend_after: time("w_i2i_resend_after")?.unwrap_or(Duration::from_secs(60)),
        })
    }

    /// Where `stream` sends an RTR. An endpoint of the type HTTP is the web service.
    pub fn for_requests(&self, profiles: &Profiles, stream: &str) -> anyhow::Result<(Sink, ArchiveDelivery)> {
        let Route { control_folder, service, archive_folder, is_mixed, .. } = self.route(profiles)?;
        let sink = own_endpoint(profiles, stream)
            .or(control_folder.or(service).map(Ok))
            .unwrap_or_else(|| self.service(profiles))?;
        let archive_delivery = match sink.endpoint.is_web_service() {
            _ if is_mixed => ArchiveDelivery::Inline,
            _ if archive_folder.is_some() => ArchiveDelivery::Ftp,
            true => ArchiveDelivery::Http,
            false => bail!(
                "{stream} carries no archive. Set w_i2i_mixed_delivery or w_i2i_ftp_url in {}",
                files::of_side(self.name.side)
            ),
        };
        Ok((sink, archive_delivery))
    }

    /// Where `stream` sends the TSR for an RTR that came from a folder or a queue.
    pub fn for_replies(&self, profiles: &Profiles, stream: &str) -> anyhow::Result<Sink> {
        let missing = || self.ftp(profiles, &self.required("w_i2i_ftp_reply_location")?.value);
        own_endpoint(profiles, stream).or(self.route(profiles)?.reply_folder.map(Ok)).unwrap_or_else(missing)
    }

    pub fn for_archives(&self, profiles: &Profiles) -> anyhow::Result<Sink> {
        self.route(profiles)?.archive_folder.map_or_else(|| self.ftp(profiles, ""), Ok)
    }

    pub(super) fn check(&self, profiles: &Profiles) -> anyhow::Result<()> {
        let filters = ["entity_list", "data_sources", "xref_id_type_list", "xref_id_type_output"];
        filters.iter().try_for_each(|name| self.list(&format!("w_i2i_spoke_{name}")).map(drop))?;
        // The hub's own file may hold only a part of a route, which the block of each spoke completes.
        if self.name.sid.is_some() || self.name.side == Side::Spoke { self.route(profiles).map(drop) } else { Ok(()) }
    }

    fn service(&self, profiles: &Profiles) -> anyhow::Result<Sink> {
        let url = self.required("w_i2i_web_service_url")?;
        let cfg = json!({"url": url.value, "method": "POST", "ca_file": self.text("w_i2i_ca_file")});
        let sink = json!({"type": "HTTP", "credentials": self.credentials(profiles, "w_i2i_web_service")?, "cfg": cfg});
        profiles.sink_from_json(sink).with_context(|| format!("{}: {}", url.place, url.name))
    }

    fn ftp(&self, profiles: &Profiles, folder: &str) -> anyhow::Result<Sink> {
        let written = self.required("w_i2i_ftp_url")?;
        let is_usable = |url: &Url| ["ftp", "ftps", "sftp"].contains(&url.scheme()) && url.username().is_empty();
        let form = "ftp://, ftps:// or sftp:// and a host, without a user";
        let url = parsed(written, form, |text| Url::parse(text).ok().filter(is_usable))?;
        let base = percent_decode_str(url.path().strip_prefix('/').unwrap_or_default()).decode_utf8_lossy();
        let location = std::path::Path::new(&*base).join(folder.replace('\\', "/").trim_end_matches('/'));
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut cfg = json!({"host": host, "port": url.port(), "location": location});
        if url.scheme() != "sftp" {
            (cfg["tls"], cfg["ca_file"]) = (json!(url.scheme() == "ftps"), json!(self.text("w_i2i_ca_file")));
        }
        let sink = json!({"type": url.scheme(), "credentials": self.credentials(profiles, "w_i2i_ftp")?, "cfg": cfg});
        let sink = profiles.sink_from_json(sink).with_context(|| format!("{}: {}", written.place, written.name))?;
        // Our names are unique, so a file of the same name is from an earlier attempt.
        Ok(Sink { on_clash: OnClash::Replace, ..sink })
    }

    /// Reads the settings `<prefix>_user`, `_pass` and `_encrypted`.
    fn credentials(&self, profiles: &Profiles, prefix: &str) -> anyhow::Result<Value> {
        let (user, password) = (format!("{prefix}_user"), self.required(&format!("{prefix}_pass"))?);
        if !self.flag(&format!("{prefix}_encrypted"))? {
            return Ok(json!({"user_id": self.required(&user)?.value, "password": password.value}));
        }
        let stored = Name::parse(&password.value).and_then(|name| profiles.credentials.get(&name));
        let mut stored: Map<String, Value> =
            stored.with_context(|| format!("{}: {}", password.place, password.name))?;
        stored.retain(|key, _| ["user_id", "password", "private_key", "passphrase"].contains(&key.as_str()));
        if self.setting(&user).is_some() || !stored.contains_key("user_id") {
            stored.insert("user_id".into(), self.required(&user)?.value.as_str().into());
        }
        Ok(stored.into())
    }

    fn flag(&self, name: &str) -> anyhow::Result<bool> {
        Ok(self.parsed(name, "YES or NO", value::flag)? == Some(true))
    }
}

/// The endpoint in a stream's definition.
fn own_endpoint(profiles: &Profiles, stream: &str) -> Option<anyhow::Result<Sink>> {
    profiles.endpoints.contains_key(stream).then(|| profiles.endpoint(stream, None))
}
