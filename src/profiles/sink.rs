//! From an entry as it is written to a sink that can be delivered to.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use serde_json::Value;

use super::json::Keys;
use super::{Entry, Profiles};
use crate::credentials::Name;
use crate::home::confine;
use crate::pgp::Encryption;
use crate::transport::host_keys::Trust;
use crate::transport::{Endpoint, Login, Server, Tls};

pub const PLACEHOLDERS: [&str; 4] = ["{name}", "{correlationId}", "{date}", "{time}"];

/// Within a few per cent of gzip's own size, at a fraction of its time.
const DEFAULT_LEVEL: u32 = 4;

#[derive(Clone)]
pub struct Sink {
    pub endpoint: Endpoint,
    pub gzip_level: Option<u32>,
    pub encryption: Option<Encryption>,
    pub file_name: Option<String>,
    pub on_clash: OnClash,
    pub upload_mode: UploadMode,
}

/// `if_exists`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnClash {
    Fail,
    Replace,
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UploadMode {
    Rename,
    Direct,
    /// Direct, and then an empty `<name>.done`.
    DoneFile,
}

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

impl Sink {
    pub fn folder(folder: PathBuf) -> Self {
        let endpoint = Endpoint::File { folder, make_dir: true };
        Self {
            endpoint,
            gzip_level: None,
            encryption: None,
            file_name: None,
            on_clash: OnClash::Fail,
            upload_mode: UploadMode::Rename,
        }
    }

    /// What compression and encryption add to a name.
    pub fn endings(&self) -> String {
        let endings = [self.gzip_level.map(|_| "gz"), self.encryption.as_ref().map(Encryption::extension)];
        endings.into_iter().flatten().map(|ending| format!(".{ending}")).collect()
    }
}

impl Profiles {
    pub(super) fn build(&self, entry: &Entry) -> anyhow::Result<Sink> {
        let mut cfg = Keys::of(Value::Object(entry.cfg.clone()), "cfg")?;
        let endpoint = self.endpoint_of(entry, &mut cfg, self.login(entry.credentials.as_ref())?)?;
        let is_gzip = cfg.choice("compression_codec", &[("GZIP", true), ("NONE", false)])? == Some(true);
        let level = cfg.parsed("compression_level", "from 1 to 9", |text| {
            text.parse().ok().filter(|level| (1..=9).contains(level))
        })?;
        let form = format!("a name without a slash, in which {} may stand", PLACEHOLDERS.join(", "));
        let is_name = |text: &&str| {
            let rest = PLACEHOLDERS.iter().fold((*text).to_owned(), |rest, placeholder| rest.replace(placeholder, "x"));
            !rest.contains(['/', '\\', '{', '}']) && !rest.starts_with('.') && (1..=200).contains(&rest.len())
        };
        let file_name = cfg.parsed("file_name", &form, |text| Some(text).filter(is_name).map(str::to_owned))?;
        let on_clash = cfg
            .choice("if_exists", &[("fail", OnClash::Fail), ("replace", OnClash::Replace), ("skip", OnClash::Skip)])?;
        let modes =
            [("rename", UploadMode::Rename), ("direct", UploadMode::Direct), ("done_file", UploadMode::DoneFile)];
        let upload_mode = cfg.choice("upload_mode", &modes)?.unwrap_or(UploadMode::Rename);
        cfg.take("encryption_policy");
        cfg.finish().context("cfg")?;
        Ok(Sink {
            endpoint,
            gzip_level: is_gzip.then(|| level.unwrap_or(DEFAULT_LEVEL)),
            encryption: entry
                .policy
                .clone()
                .map(|policy| self.encryption(policy))
                .transpose()
                .context("encryption_policy")?,
            file_name,
            on_clash: on_clash.unwrap_or(OnClash::Fail),
            upload_mode,
        })
    }

    pub(super) fn endpoint_of(&self, entry: &Entry, cfg: &mut Keys, login: Login) -> anyhow::Result<Endpoint> {
        let written = entry.kind.as_deref().unwrap_or_default();
        let Some((_, kind)) = KINDS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(written)) else {
            bail!("type must be one of {}", KINDS.map(|(name, _)| name).join(", "));
        };
        let folder = |cfg: &mut Keys| {
            anyhow::Ok((cfg.trimmed("location")?.unwrap_or_default(), cfg.flag("make_dir")? != Some(false)))
        };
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
                Endpoint::Sftp { server, login, trust, folder, make_dir }
            }
            Kind::Ftp => {
                let (tls, (folder, make_dir)) = (self.optional_tls(cfg)?, folder(cfg)?);
                Endpoint::Ftp { server: server(cfg, 21)?, login, tls, folder, make_dir }
            }
            Kind::Queue => {
                let tls = self.optional_tls(cfg)?;
                Endpoint::Queue {
                    server: server(cfg, if tls.is_some() { 5671 } else { 5672 })?,
                    login,
                    tls,
                    queue: cfg.required("queue")?,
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
                let (bucket, folder) = (cfg.required("bucket")?, cfg.trimmed("location")?.unwrap_or_default());
                Endpoint::S3 { url, login, tls: self.tls(cfg)?, region, bucket, folder }
            }
        })
    }

    /// The keys of `credentials`, which is an object or the name of a stored one, and whether they are all ours to know.
    pub(super) fn credential_keys(&self, given: &Value) -> anyhow::Result<(Keys, bool)> {
        match given {
            Value::String(name) => {
                Ok((Keys::of(self.credentials.get(&Name::parse(name)?)?.into(), "credentials")?, false))
            }
            other => Ok((Keys::of(other.clone(), "credentials, unless it is a group/name,")?, true)),
        }
    }

    fn login(&self, given: Option<&Value>) -> anyhow::Result<Login> {
        let Some(given) = given else { return Ok(Login::default()) };
        let (mut keys, is_embedded) = self.credential_keys(given)?;
        let private_key =
            keys.trimmed("private_key")?.map(|name| self.certificate_file(&name)).transpose().context("private_key")?;
        // The key file says what it is.
        keys.take("private_key_type");
        let login = Login {
            user: keys.trimmed("user_id")?.or(keys.trimmed("access_key_id")?),
            password: keys.text("password")?.or(keys.text("secret_access_key")?),
            private_key: private_key.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")),
            passphrase: keys.text("passphrase")?,
            token: keys.text("token")?,
        };
        if is_embedded { keys.finish().context("credentials").map(|()| login) } else { Ok(login) }
    }

    fn optional_tls(&self, cfg: &mut Keys) -> anyhow::Result<Option<Tls>> {
        let is_off = cfg.flag("tls")? == Some(false);
        Ok(Some(self.tls(cfg)?).filter(|_| !is_off))
    }

    fn tls(&self, cfg: &mut Keys) -> anyhow::Result<Tls> {
        Ok(Tls {
            authorities_pem: cfg
                .trimmed("ca_file")?
                .map(|name| self.certificate_file(&name))
                .transpose()
                .context("ca_file")?,
        })
    }

    fn certificate_file(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        let folder = self.home.certificates();
        let parts = crate::home::relative_parts(name)
            .map_err(|problem| anyhow::anyhow!("it must name a file in {}, but {problem}", folder.display()))?;
        std::fs::read(folder.join(parts.join("/")))
            .with_context(|| format!("cannot read {name:.200} in {}", folder.display()))
    }
}

/// What a sign-in lacks for this endpoint.
pub(super) fn check_login(endpoint: &Endpoint) -> anyhow::Result<()> {
    match endpoint {
        Endpoint::Sftp { login, .. }
            if login.user.is_none() || (login.password.is_none() && login.private_key.is_none()) =>
        {
            bail!("credentials needs user_id, and password or private_key")
        }
        Endpoint::S3 { login, .. } if login.user.is_none() || login.password.is_none() => {
            bail!("credentials needs access_key_id and secret_access_key")
        }
        _ => Ok(()),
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
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("it must begin with https:// or http://")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "a user and password belong in credentials");
    Ok(url)
}
