//! Which SSH host keys are trusted: those in `known_hosts`, or the one that a profile names.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use ssh2::{CheckResult, ErrorCode, KnownHostFileKind, Session};

use super::SshAlgorithms;
use crate::delivery::transport::{Server, TIMEOUT};
use crate::queue::Fault;

const NO_COMMON_ALGORITHM: ErrorCode = ErrorCode::Session(-5);

/// The fingerprints that a server may show, each with its kind of key if that is known.
#[derive(PartialEq)]
pub struct TrustedKeys(Vec<(Option<String>, String)>);

impl TrustedKeys {
    pub fn from_known_hosts(file: &Path, server: &Server) -> Self {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let lines = || text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let key_of = |line: &str| BASE64_STANDARD.decode(line.split_whitespace().nth(2)?).ok();
        let revoked: Vec<_> = lines().filter_map(|line| key_of(line.strip_prefix("@revoked")?)).collect();
        // Each line is matched on its own, since the library stops at one that it does not understand.
        let is_for_server = |line: &str, key: &[u8]| {
            let mut hosts = Session::new().and_then(|session| session.known_hosts()).ok()?;
            hosts.read_str(line, KnownHostFileKind::OpenSSH).ok()?;
            Some(matches!(hosts.check_port(&server.host, server.port, key), CheckResult::Match))
        };
        let keys = lines().filter_map(|line| {
            key_of(line).filter(|key| !revoked.contains(key) && is_for_server(line, key) == Some(true))
        });
        Self(keys.map(|key| (kind(&key), fingerprint(&key))).collect())
    }

    /// Reads a `SHA256:` fingerprint, or a public key as OpenSSH writes it.
    pub fn from_text(text: &str) -> Option<Self> {
        if text.starts_with("SHA256:") {
            return Some(Self(vec![(None, text.trim_end_matches('=').to_owned())]));
        }
        let key = text
            .split_whitespace()
            .find_map(|word| BASE64_STANDARD.decode(word).ok().filter(|key| kind(key).is_some()))?;
        Some(Self(vec![(kind(&key), fingerprint(&key))]))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn accepts(&self, key: &[u8]) -> bool {
        self.0.iter().any(|(_, trusted)| *trusted == fingerprint(key))
    }

    /// Tries each kind of host key until the server shows a trusted one, and returns that session and key. If it shows
    /// none, this returns the first attempt.
    fn search(&self, server: &Server, algorithms: SshAlgorithms) -> Result<(Session, Vec<u8>), Fault> {
        let mut kinds = algorithms.host_key_kinds();
        kinds.retain(|kind| self.0.iter().any(|(known, _)| known.as_deref().is_none_or(|known| known == *kind)));
        let first = handshake(server, algorithms, kinds.first().copied().unwrap_or_default())?;
        if !self.accepts(&first.1) {
            for kind in kinds.iter().skip(1) {
                let (session, key) = handshake(server, algorithms, kind)?;
                if self.accepts(&key) {
                    return Ok((session, key));
                }
            }
        }
        Ok(first)
    }

    /// Opens a session, and fails unless the server shows a trusted key. No login has been sent yet.
    pub(super) fn handshake(&self, server: &Server, algorithms: SshAlgorithms) -> Result<Session, Fault> {
        let (session, key) = self.search(server, algorithms)?;
        if self.accepts(&key) {
            return Ok(session);
        }
        let shown = fingerprint(&key);
        Err(Fault::Permanent(match self.is_empty() {
            true => {
                format!(
                    "the host key of {server} is not trusted. If {shown} is right, run `eaglegate trust {server} --fingerprint {shown}`"
                )
            }
            false => format!(
                "the host key of {server} has changed to {shown}, so nothing was sent. If its owner confirms that, correct \
                 host_key, or remove its line from known_hosts and run `eaglegate trust {server}`"
            ),
        }))
    }
}

/// Adds the server's host key to `known_hosts`, and returns its fingerprint. The key must be the `expected` one. If
/// none is expected, `ask` decides.
pub fn trust(
    file: &Path,
    server: &Server,
    algorithms: SshAlgorithms,
    expected: Option<&TrustedKeys>,
    ask: impl FnOnce(&str) -> anyhow::Result<bool>,
) -> anyhow::Result<String> {
    let known = TrustedKeys::from_known_hosts(file, server);
    if !known.is_empty() {
        known.handshake(server, algorithms)?;
    }
    let key = expected.unwrap_or(&known).search(server, algorithms)?.1;
    let is_approved = expected.map_or_else(|| ask(&fingerprint(&key)), |expected| Ok(expected.accepts(&key)))?;
    ensure!(is_approved, "{server} shows the host key {}, which was not trusted", fingerprint(&key));
    let Some(kind) = kind(&key) else { bail!("{server} showed no usable host key") };
    if !known.accepts(&key) {
        let host = if server.port == 22 { server.host.clone() } else { format!("[{}]:{}", server.host, server.port) };
        let separator =
            if fs::read(file).is_ok_and(|text| !text.is_empty() && !text.ends_with(b"\n")) { "\n" } else { "" };
        let line = format!("{separator}{host} {kind} {}\n", BASE64_STANDARD.encode(&key));
        File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())?;
    }
    Ok(fingerprint(&key))
}

fn handshake(server: &Server, algorithms: SshAlgorithms, first_kind: &str) -> Result<(Session, Vec<u8>), Fault> {
    let fault = |error: ssh2::Error| Fault::Transient(format!("no SSH handshake with {server}: {}", error.message()));
    let mut session = Session::new().map_err(fault)?;
    algorithms.apply(&session, first_kind).map_err(fault)?;
    session.set_timeout(TIMEOUT.as_millis() as u32);
    session.set_tcp_stream(server.dial()?);
    session.handshake().map_err(|error| match error.code() {
        NO_COMMON_ALGORITHM => {
            Fault::Permanent(format!("{server} has no algorithm in common with us. {}", algorithms.remedy(&session)))
        }
        _ => fault(error),
    })?;
    let key = session.host_key().map(|(key, _)| key.to_vec()).unwrap_or_default();
    Ok((session, key))
}

fn fingerprint(key: &[u8]) -> String {
    format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest(&SHA256, key)))
}

/// Reads the kind of a key, such as `ssh-ed25519`. A key begins with the length of that name, and then the name.
fn kind(key: &[u8]) -> Option<String> {
    let (length, rest) = key.split_first_chunk()?;
    String::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?.to_vec()).ok()
}
