//! A sink's `cfg`, with readers for the keys that several transports share.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, ensure};
use reqwest::Url;
use serde_json::{Map, Value};

use super::{Server, Tls, http, location};
use crate::formats::eagleml::value::flag;
use crate::platform::definitions::Keys;
use crate::platform::home::Home;

pub(crate) struct Cfg<'a> {
    pub keys: Keys,
    /// The part of `cfg` that came in a message, if the sink is from an inline profile.
    pub inline: Option<&'a Map<String, Value>>,
    pub home: &'a Home,
    /// The setting `file_sink_root`.
    pub file_root: &'a Path,
}

/// The key `tls` of a protocol that can begin in the clear.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TlsMode {
    /// TLS begins with a command, after the server's greeting.
    Explicit,
    Implicit,
    Off,
}

impl Cfg<'_> {
    /// Fails if a message has set `key`. Call this for each key that weakens a check or that only the operator may set.
    pub(super) fn refuse_inline(&self, key: &str) -> anyhow::Result<()> {
        ensure!(!self.inline.is_some_and(|cfg| cfg.contains_key(key)), "{key} counts only in a profile on disk");
        Ok(())
    }

    /// Reads `host` and `port`.
    pub(super) fn server(&mut self, default_port: u16) -> anyhow::Result<Server> {
        let host = self.keys.required("host")?.to_ascii_lowercase();
        let is_name = host.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each));
        ensure!(is_name || host.parse::<IpAddr>().is_ok(), "host must be a name or an address, without scheme or port");
        let port = self.keys.parsed("port", "a number up to 65535", |text| text.parse().ok())?;
        Ok(Server { host, port: port.unwrap_or(default_port) })
    }

    pub(super) fn tls_mode(&mut self) -> anyhow::Result<TlsMode> {
        let parse = |text: &str| match text.eq_ignore_ascii_case("implicit") {
            true => Some(TlsMode::Implicit),
            false => Some(if flag(text)? { TlsMode::Explicit } else { TlsMode::Off }),
        };
        Ok(self.keys.parsed("tls", "true, false or implicit", parse)?.unwrap_or(TlsMode::Explicit))
    }

    /// Reads `tls_fingerprint` and `ca_file`.
    pub(super) fn tls(&mut self) -> anyhow::Result<Tls> {
        self.refuse_inline("tls_fingerprint")?;
        let form = "the 64 hex digits that `openssl x509 -noout -fingerprint -sha256 -in FILE` shows";
        let by_fingerprint = self.keys.parsed("tls_fingerprint", form, Tls::with_fingerprint)?;
        let Some(name) = self.keys.trimmed("ca_file")? else { return Ok(by_fingerprint.unwrap_or_default()) };
        ensure!(by_fingerprint.is_none(), "set either ca_file or tls_fingerprint");
        self.home.read_certificate_file(&name).and_then(Tls::trusting).context("ca_file")
    }

    /// Reads `location` as it is written, and `make_dir`.
    pub(super) fn location(&mut self) -> anyhow::Result<(String, bool)> {
        Ok((self.keys.trimmed("location")?.unwrap_or_default(), self.keys.flag("make_dir")? != Some(false)))
    }

    /// Reads `location` as a folder on a server, and `make_dir`.
    pub(super) fn remote_folder(&mut self) -> anyhow::Result<(String, bool)> {
        let (written, make_dir) = self.location()?;
        Ok((location::on_server(&written, make_dir)?, make_dir))
    }

    pub(super) fn max_connections(&mut self) -> anyhow::Result<Option<usize>> {
        self.refuse_inline("max_connections")?;
        let parse = |text: &str| text.parse().ok().filter(|count| (1..=100).contains(count));
        self.keys.parsed("max_connections", "from 1 to 100", parse)
    }
}

/// Parses the URL of a web server. It must hold no login, because reports show it.
pub(super) fn web_url(text: &str) -> anyhow::Result<Url> {
    let url = http::parse_url(text).context("it must begin with https:// or http://")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "a user and password belong in credentials");
    Ok(url)
}
