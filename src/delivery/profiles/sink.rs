//! Builds a sink that can be delivered to from its definition.

use std::path::PathBuf;

use anyhow::Context;

use super::{Profiles, SinkDefinition};
use crate::delivery::pgp::Encryption;
use crate::delivery::transport::{Cfg, Endpoint, Login};
use crate::platform::calendar::placeholders;
use crate::platform::definitions::Keys;

/// The placeholders of `file_name`, besides `{businessDate}`.
pub const PLACEHOLDERS: [&str; 4] = ["name", "correlationId", "date", "time"];

/// This level gives a file within a few per cent of the size of gzip's default, in a fraction of the time.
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

/// The key `if_exists`: what a delivery does if a file of its name exists.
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
    /// Uploads under the final name, and then writes an empty `<name>.done`.
    DoneFile,
}

impl Sink {
    pub fn folder(folder: PathBuf) -> Self {
        let endpoint = Endpoint::local(folder);
        Self {
            endpoint,
            gzip_level: None,
            encryption: None,
            file_name: None,
            on_clash: OnClash::Fail,
            upload_mode: UploadMode::Rename,
        }
    }

    /// Returns the endings that compression and encryption add to a file's name, such as `.gz.gpg`.
    pub fn endings(&self) -> String {
        let endings = [self.gzip_level.map(|_| "gz"), self.encryption.as_ref().map(Encryption::extension)];
        endings.into_iter().flatten().map(|ending| format!(".{ending}")).collect()
    }
}

impl Profiles {
    /// Lets the sink's transport read `cfg`, and also returns the keys that it has left.
    pub(super) fn read_endpoint(&self, definition: &SinkDefinition, login: Login) -> anyhow::Result<(Endpoint, Keys)> {
        let mut cfg = Cfg {
            keys: Keys::of(definition.cfg.clone().into(), "cfg")?,
            inline: definition.inline.as_ref().map(|inline| &inline.own.cfg),
            home: &self.home,
            file_root: &self.file_root,
        };
        let endpoint = Endpoint::read(definition.type_name.as_deref().unwrap_or_default(), &mut cfg, login)?;
        Ok((endpoint, cfg.keys))
    }

    pub(super) fn build(&self, definition: &SinkDefinition) -> anyhow::Result<Sink> {
        let (endpoint, mut cfg) = self.read_endpoint(definition, self.login(definition.credentials.as_ref())?)?;
        let is_gzip = cfg.choice("compression_codec", &[("GZIP", true), ("NONE", false)])? == Some(true);
        let level = cfg.parsed("compression_level", "from 1 to 9", |text| {
            text.parse().ok().filter(|level| (1..=9).contains(level))
        })?;
        let form =
            format!("a name without a slash, in which {{{}}}, {{businessDate}} may stand", PLACEHOLDERS.join("}, {"));
        let is_name = |text: &&str| {
            let rest =
                placeholders::fill(text, Default::default(), |name| PLACEHOLDERS.contains(&name).then(|| "x".into()));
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
        let encryption = definition.policy.clone().map(|policy| self.encryption(policy)).transpose();
        let encryption = encryption.context("encryption_policy")?;
        endpoint.check_login()?;
        Ok(Sink {
            endpoint,
            gzip_level: is_gzip.then(|| level.unwrap_or(DEFAULT_LEVEL)),
            encryption,
            file_name,
            on_clash: on_clash.unwrap_or(OnClash::Fail),
            upload_mode,
        })
    }
}
