//! Where an entry leads: its `type`, and the keys of `cfg` that each type takes.

use anyhow::{Context, bail, ensure};
use reqwest::Url;

use super::{Entry, Profiles, location};
use crate::delivery::transport::host_keys::Trust;
use crate::delivery::transport::{Endpoint, Login, MessageType, Server, SshAlgorithms, Tls, http};
use crate::formats::eagleml::value::flag;
use crate::platform::definitions::Keys;
use crate::platform::home::confine;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sftp,
    Ftp,
    File,
    Http,
    S3,
    Queue,
}

const KINDS: [(&str, Kind); 8] = [
    ("SFTP", Kind::Sftp),
    ("FTP", Kind::Ftp),
    ("FTPS", Kind::Ftp),
    ("FILE", Kind::File),
    ("HTTP", Kind::Http),
    ("S3", Kind::S3),
    ("JMS", Kind::Queue),
    ("MQ", Kind::Queue),
];

impl Profiles {
    pub(super) fn endpoint_of(&self, entry: &Entry, cfg: &mut Keys, mut login: Login) -> anyhow::Result<Endpoint> {
        let written = entry.kind.as_deref().unwrap_or_default();
        let Some((_, kind)) = KINDS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(written)) else {
            bail!("type must be one of {}", KINDS.map(|(name, _)| name).join(", "));
        };
        let folder = |cfg: &mut Keys| {
            let (written, make_dir) =
                (cfg.trimmed("location")?.unwrap_or_default(), cfg.flag("make_dir")? != Some(false));
            let read = if kind == Kind::File { location::local } else { location::on_server };
            anyhow::Ok((read(&written, make_dir)?, make_dir))
        };
        if kind != Kind::File {
            login.max_connections = cfg.parsed("max_connections", "from 1 to 100", |text| {
                text.parse().ok().filter(|count| (1..=100).contains(count))
            })?;
        }
        Ok(match kind {
            Kind::File => {
                let (location, make_dir) = folder(cfg)?;
                ensure!(
                    !location.is_empty(),
                    "location is missing: it names a folder under {}",
                    self.file_root.display()
                );
                let relative = std::path::Path::new(&location)
                    .strip_prefix(&self.file_root)
                    .map_or(location.as_str().into(), |inside| inside.to_string_lossy());
                let outside = |problem| {
                    anyhow::anyhow!(
                        "location must be under {} (setting file_sink_root), but {problem}",
                        self.file_root.display()
                    )
                };
                Endpoint::File { folder: confine(&self.file_root, &relative).map_err(outside)?, make_dir }
            }
            Kind::Sftp => {
                let (server, (folder, make_dir)) = (server(cfg, 22)?, folder(cfg)?);
                let named =
                    cfg.parsed("host_key", "a SHA256: fingerprint or an OpenSSH public key", Trust::from_text)?;
                let trust = named.unwrap_or_else(|| Trust::from_known_hosts(&self.home.known_hosts(), &server));
                let algorithms = SshAlgorithms::new(cfg.flag("legacy_algorithms")? == Some(true));
                Endpoint::Sftp { server, login, trust, algorithms, folder, make_dir }
            }
            Kind::Ftp => {
                let mode =
                    cfg.parsed("tls", "true, false or implicit", |text| match text.eq_ignore_ascii_case("implicit") {
                        true => Some((true, true)),
                        false => Some((flag(text)?, false)),
                    })?;
                let ((has_tls, is_implicit), (folder, make_dir)) = (mode.unwrap_or((true, false)), folder(cfg)?);
                let (server, tls) = (server(cfg, if is_implicit { 990 } else { 21 })?, self.tls(cfg)?);
                Endpoint::Ftp { server, login, tls: has_tls.then_some(tls), is_implicit, folder, make_dir }
            }
            Kind::Queue => {
                let tls = (cfg.flag("tls")? != Some(false)).then_some(self.tls(cfg)?);
                let types = [("auto", MessageType::Auto), ("bytes", MessageType::Bytes)];
                Endpoint::Queue {
                    server: server(cfg, if tls.is_some() { 5671 } else { 5672 })?,
                    login,
                    tls,
                    queue: cfg.required("queue")?,
                    message_type: cfg.choice("message_type", &types)?.unwrap_or(MessageType::Auto),
                }
            }
            Kind::Http => {
                let post = cfg.choice("method", &[("PUT", false), ("POST", true)])? == Some(true);
                Endpoint::Http { url: url(&cfg.required("url")?).context("url")?, login, tls: self.tls(cfg)?, post }
            }
            Kind::S3 => {
                let region = cfg.trimmed("region")?.unwrap_or_else(|| "us-east-1".into());
                let url =
                    url(&cfg.trimmed("endpoint")?.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")))
                        .context("endpoint")?;
                let bucket = cfg.required("bucket")?;
                let folder = location::in_bucket(&cfg.trimmed("location")?.unwrap_or_default(), &bucket)?;
                Endpoint::S3 { url, login, tls: self.tls(cfg)?, region, bucket, folder }
            }
        })
    }

    fn tls(&self, cfg: &mut Keys) -> anyhow::Result<Tls> {
        let form = "the 64 hex digits that `openssl x509 -noout -fingerprint -sha256 -in FILE` shows";
        let by_fingerprint = cfg.parsed("tls_fingerprint", form, Tls::with_fingerprint)?;
        let Some(name) = cfg.trimmed("ca_file")? else { return Ok(by_fingerprint.unwrap_or_default()) };
        ensure!(by_fingerprint.is_none(), "set either ca_file or tls_fingerprint");
        self.certificate_file(&name).and_then(Tls::trusting).context("ca_file")
    }
}

fn server(cfg: &mut Keys, default_port: u16) -> anyhow::Result<Server> {
    let host = cfg.required("host")?.to_ascii_lowercase();
    let is_name = host.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each));
    ensure!(
        is_name || host.parse::<std::net::IpAddr>().is_ok(),
        "host must be a name or an address, without scheme or port"
    );
    Ok(Server {
        host,
        port: cfg.parsed("port", "a number up to 65535", |text| text.parse().ok())?.unwrap_or(default_port),
    })
}

fn url(text: &str) -> anyhow::Result<Url> {
    let url = http::parse_url(text).context("it must begin with https:// or http://")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "a user and password belong in credentials");
    Ok(url)
}
