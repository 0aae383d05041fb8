//! A mail server that takes files as attachments, by SMTP with STARTTLS, with implicit TLS or with none.

mod message;
mod session;

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use lettre::message::{Mailbox, Mailboxes};
use serde_json::Value;

use super::cfg::TlsMode;
use super::{Cfg, Login, Server, Settings, Tls, Transport, UploadKind};
use crate::queue::Fault;

/// As base64, a file of this size still fits into the 25 MB that many mail servers allow.
const DEFAULT_MAX_SIZE: ByteSize = ByteSize::mib(17);
/// A mail is put together in memory.
const HIGHEST_MAX_SIZE: ByteSize = ByteSize::mib(150);

#[derive(Clone, PartialEq)]
pub(super) struct MailSettings {
    server: Server,
    login: Login,
    tls_mode: TlsMode,
    tls: Tls,
    from: Mailbox,
    to: Vec<Mailbox>,
    /// `{name}` and `{correlationId}` may stand in it.
    subject: String,
    max_size: ByteSize,
}

impl Settings for MailSettings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        for key in ["from", "allowed_recipients", "max_size"] {
            cfg.refuse_inline(key)?;
        }
        let tls_mode = cfg.tls_mode()?;
        let server = cfg.server(match tls_mode {
            TlsMode::Explicit => 587,
            TlsMode::Implicit => 465,
            TlsMode::Off => 25,
        })?;
        let from = cfg.keys.required("from")?.parse().ok().context("from must be one mail address")?;
        let is_subject = |text: &&str| !message::fill_subject(text, "", "").contains(['{', '}']);
        let form = "a text in which {name} and {correlationId} may stand";
        let subject = cfg.keys.parsed("subject", form, |text| Some(text).filter(is_subject).map(str::to_owned))?;
        let size = |text: &str| text.parse().ok().filter(|size| (ByteSize(1)..=HIGHEST_MAX_SIZE).contains(size));
        let max_size = cfg.keys.parsed("max_size", "a size up to 150 MiB", size)?.unwrap_or(DEFAULT_MAX_SIZE);
        let (to, subject) = (recipients(cfg)?, subject.unwrap_or_else(|| "{name}".into()));
        Ok(Self { server, login, tls_mode, tls: cfg.tls()?, from, to, subject, max_size })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        // A relay may need no login.
        let Login { user, password, .. } = &self.login;
        ensure!(user.is_some() == password.is_some(), "credentials need both user_id and password");
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        Some(self.server.clone())
    }

    fn has_same_security(&self, other: &Self) -> bool {
        (self.tls_mode, &self.tls) == (other.tls_mode, &other.tls)
    }

    fn upload_kind(&self) -> UploadKind {
        UploadKind::Message
    }

    fn location(&self, _name: &str) -> String {
        format!("mailto:{}", self.to.iter().map(|mailbox| mailbox.email.to_string()).collect::<Vec<_>>().join(","))
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(session::connect(self)?))
    }
}

/// Only the operator lists addresses, in `to` and `allowed_recipients`. A message chooses with `recipients`.
fn recipients(cfg: &mut Cfg<'_>) -> anyhow::Result<Vec<Mailbox>> {
    cfg.refuse_inline("to").context("an inline profile may include a MAIL sink, and choose with recipients")?;
    let (to, allowed) = (mailboxes(cfg, "to")?, mailboxes(cfg, "allowed_recipients")?);
    ensure!(!to.is_empty(), "to is missing. It lists the mail addresses of the recipients");
    let listed = |chosen: Mailbox| {
        let address = chosen.email.to_string();
        let found = to.iter().chain(&allowed).find(|listed| listed.email.to_string().eq_ignore_ascii_case(&address));
        found.cloned().with_context(|| format!("{address:.200} is listed neither in to nor in allowed_recipients"))
    };
    let chosen = mailboxes(cfg, "recipients")?.into_iter().map(listed).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(if chosen.is_empty() { to } else { chosen })
}

/// Reads a list of addresses, or one text with commas or semicolons between them.
fn mailboxes(cfg: &mut Cfg<'_>, key: &'static str) -> anyhow::Result<Vec<Mailbox>> {
    let items = match cfg.keys.take(key) {
        Some(Value::Array(items)) => items,
        other => other.into_iter().filter(|value| !value.is_null()).collect(),
    };
    let mut all = Vec::new();
    for item in items {
        let Some(text) = item.as_str() else { bail!("{key} must list mail addresses") };
        for part in text.split(';').map(|part| part.trim().trim_end_matches(',')).filter(|part| !part.is_empty()) {
            let parsed = part.parse::<Mailboxes>().ok();
            all.extend(parsed.with_context(|| format!("{key} must list mail addresses, such as ops@example.com"))?);
        }
    }
    Ok(all)
}
