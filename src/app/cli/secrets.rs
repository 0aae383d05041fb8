//! Credentials, SSH host keys and OpenPGP keys. These commands work on the home's files, and need no running gateway.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::audit::note;
use super::{access, print, secret_input};
use crate::app::Configuration;
use crate::delivery::credentials::{self, Name};
use crate::delivery::pgp::{KeyInfo, Keyring, forget_passphrase};
use crate::delivery::transport::{Server, SshAlgorithms, host_keys};
use crate::platform::definitions::Problems;
use crate::platform::home::Home;

#[derive(clap::Subcommand)]
pub(super) enum Credentials {
    /// Save the JSON object on standard input
    #[command(after_help = "Example:\n  eaglegate credentials set partners/acme < acme.json")]
    Set {
        #[arg(value_name = "GROUP/NAME")]
        name: String,
    },
    /// List the names
    #[command(after_help = "Example:\n  eaglegate credentials list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Seal everything under a new master key
    #[command(after_help = "Example:\n  eaglegate credentials rotate-key")]
    RotateKey,
}

#[derive(clap::Subcommand)]
pub(super) enum Key {
    /// Import a partner's public key, or a secret key to sign or decrypt with
    #[command(after_help = "Example:\n  eaglegate key import acme.asc")]
    Import {
        file: PathBuf,
        /// Take the keys in this file even if they are signed with SHA-1, or use DSA or RSA-1024
        #[arg(long)]
        allow_weak: bool,
        /// Save the passphrase of a secret key that decrypts. It is asked for, or read from standard input
        #[arg(long)]
        passphrase: bool,
    },
    /// Remove a key, with its secret part
    #[command(after_help = "Example:\n  eaglegate key remove files@acme.example")]
    Remove {
        /// Its fingerprint, key id, user id, name or address
        id: String,
    },
    /// List the keys, and when they expire
    #[command(after_help = "Example:\n  eaglegate key list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Trust {
    /// The port is 22 if it is left out
    #[arg(value_name = "HOST:PORT")]
    server: String,
    /// The key's fingerprint, from the server's owner. A script must give it; a terminal is asked without it
    #[arg(long, value_name = "SHA256:…")]
    fingerprint: Option<String>,
    /// Also reach a server that has only SHA-1 algorithms or a DSA host key
    #[arg(long)]
    legacy_algorithms: bool,
}

impl Credentials {
    pub fn run(self, home: Home) -> anyhow::Result<bool> {
        if !matches!(self, Self::Set { .. }) {
            access::require_existing(&home)?;
        }
        let Configuration { home, definitions, .. } = Configuration::load(home, &[])?;
        let store = definitions.profiles.credentials.clone();
        access::prepare(&home)?;
        store.create_key(&home)?;
        match self {
            Self::Set { name } => {
                let name = Name::parse(&name)?;
                let prompt = "Type a JSON object, such as {\"user_id\": \"…\", \"password\": \"…\"}, and then Enter and Ctrl-D. \
                              It is not shown:\n";
                store.set(&name, &credentials::parse_object(&secret_input::all_lines(prompt)?)?)?;
                note(&home, "saved the credential", &name.to_string())?;
                print(format_args!("Saved {name}."));
            }
            Self::List { json: true } => print(serde_json::to_string_pretty(&store.list(None)?)?),
            Self::List { json: false } => store.list(None)?.iter().for_each(print),
            Self::RotateKey => {
                print(format_args!("Sealed {} credentials under a new master key.", store.rotate_key()?));
                note(&home, "rotated", "the master key")?;
            }
        }
        Ok(true)
    }
}

impl Key {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let mut keyring = Keyring::read(&home.certificates());
        match self {
            Self::Import { file, allow_weak, passphrase } => {
                access::prepare(home)?;
                let bytes = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
                let outcomes = keyring.import(&bytes, allow_weak)?;
                for outcome in &outcomes {
                    match outcome {
                        Ok(key) => {
                            let what = if allow_weak { "imported the weak key" } else { "imported the key" };
                            note(home, what, &key.fingerprint)?;
                            show(key);
                        }
                        Err(problem) => eprintln!("eaglegate: not imported: {problem:#}"),
                    }
                }
                let secret: Vec<_> = outcomes.iter().flatten().filter(|key| key.has_secret).collect();
                ensure!(!passphrase || !secret.is_empty(), "--passphrase is for a secret key, and the file has none");
                secret.into_iter().try_for_each(|key| unlock(home, &keyring, key, passphrase))?;
                return Ok(outcomes.iter().any(Result::is_ok));
            }
            Self::Remove { id } => {
                access::require_existing(home)?;
                access::prepare(home)?;
                let key = keyring.remove(&id)?;
                forget_passphrase(&key.fingerprint, &credential_store(home))?;
                note(home, "removed the key", &key.fingerprint)?;
                print(format_args!("Removed {}  {}", key.fingerprint, key.user_ids.join("; ")));
            }
            Self::List { json: true } => print(serde_json::to_string_pretty(&keyring.list())?),
            Self::List { json: false } => keyring.list().iter().for_each(show),
        }
        Ok(true)
    }
}

/// A problem in the rest of the configuration must not stop a key's import, which may be its remedy.
fn credential_store(home: &Home) -> credentials::Credentials {
    Configuration::read(home.clone(), &[], &mut Problems::default()).definitions.profiles.credentials.clone()
}

/// Saves the passphrase that a key needs to decrypt. Without `asks`, it only says that one is missing.
fn unlock(home: &Home, keyring: &Keyring, key: &KeyInfo, asks: bool) -> anyhow::Result<()> {
    let store = credential_store(home);
    if asks {
        store.create_key(home)?;
        let passphrase = secret_input::line(&format!("Passphrase of {}: ", key.user_ids.join("; ")))?;
        if keyring.save_passphrase(&key.fingerprint, &passphrase, &store)? {
            note(home, "saved the passphrase of the key", &key.fingerprint)?;
            print("Saved its passphrase.");
        }
    } else if let Some(problem) = keyring.locked(&key.fingerprint, &store) {
        eprintln!("eaglegate: to decrypt, {problem:#}");
    }
    Ok(())
}

fn show(key: &KeyInfo) {
    let expiry = match key.expires {
        Some(at) if at < chrono::Utc::now() => format!("expired {}", at.date_naive()),
        Some(at) => format!("expires {}", at.date_naive()),
        None => "never expires".into(),
    };
    let state = match (key.has_secret, key.problem.is_some()) {
        (false, false) => expiry,
        (false, true) => "cannot be encrypted to; `eaglegate check` says why".into(),
        (true, false) => format!("{expiry}, with secret"),
        (true, true) => format!("{expiry}, with secret, cannot be encrypted to"),
    };
    print(format_args!("{}  {}  ({state})", key.fingerprint, key.user_ids.join("; ")));
}

impl Trust {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        ensure!(!self.server.contains(['/', '@']), "give only the host and the port, such as sftp.acme.example:22");
        let (host, port) = self.server.rsplit_once(':').unwrap_or((&self.server, "22"));
        let server = Server {
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port: port.parse().context("the port is not a number")?,
        };
        let expected = self.fingerprint.as_deref().map(|text| {
            host_keys::TrustedKeys::from_text(text.trim())
                .context("--fingerprint must begin with SHA256:, as `ssh-keygen -l` shows it")
        });
        let ask = |shown: &str| {
            ensure!(
                stdin().is_terminal(),
                "{server} shows the host key {shown}. Without a terminal to ask on, a key is trusted only by \
                 --fingerprint, which the server's owner can tell you"
            );
            eprint!("{server} shows the host key {shown}. Trust it? [y/N] ");
            let answer = stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            Ok(crate::formats::eagleml::value::flag(answer.trim()) == Some(true))
        };
        let (expected, algorithms) = (expected.transpose()?, SshAlgorithms::new(self.legacy_algorithms));
        access::prepare(home)?;
        let key = host_keys::trust(&home.known_hosts(), &server, algorithms, expected.as_ref(), ask)?;
        note(home, "trusted the host", &format!("{server} ({key})"))?;
        print(format_args!("{server} is trusted with the host key {key}."));
        Ok(true)
    }
}
