//! The protocols that reach other systems. Every delivery goes through a [`Transport`], whatever it carries.
//!
//! Each transport has a module with two types. Its [`Settings`] are read from a sink and hold no connection, and its
//! [`Transport`] is one open connection. [`TRANSPORTS`] lists them all.

mod amqp;
mod certificates;
mod cfg;
mod connections;
mod endpoint;
mod file;
mod ftp;
pub mod http;
mod location;
mod mail;
mod s3;
mod server;
mod sftp;
mod source;
mod tls;
mod web_service;

use std::io::{Read, Write};
use std::time::Duration;

pub use amqp::{MessageIds, Subscription};
pub(super) use cfg::Cfg;
pub use connections::{Connection, Connections};
pub use endpoint::Endpoint;
pub(super) use endpoint::Login;
pub use file::Folder;
pub use server::Server;
pub use sftp::{SshAlgorithms, host_keys};
pub use source::{Listing, Source, Stamp};
pub use tls::Tls;
pub use web_service::WebService;

use crate::queue::Fault;
use endpoint::{ReadSettings, Settings, UploadKind, read_as};
use server::network_fault;

/// Each `type` that a sink may have, with the settings of its transport.
const TRANSPORTS: &[(&str, ReadSettings)] = &[
    ("SFTP", read_as::<sftp::SftpSettings>),
    ("FTP", read_as::<ftp::FtpSettings>),
    ("FTPS", read_as::<ftp::FtpSettings>),
    ("FILE", read_as::<file::FileSettings>),
    ("HTTP", read_as::<http::HttpSettings>),
    ("S3", read_as::<s3::S3Settings>),
    ("JMS", read_as::<amqp::QueueSettings>),
    ("MQ", read_as::<amqp::QueueSettings>),
    ("MAIL", read_as::<mail::MailSettings>),
];

/// How long a server may stay silent before a call fails.
const TIMEOUT: Duration = Duration::from_secs(30);

/// An open connection to one folder, bucket, URL or queue. Its calls block.
pub trait Transport: Send {
    /// Stores all of `content`. Success means that the other side has confirmed it.
    ///
    /// With [`IfExists::Keep`], the write is exclusive wherever the protocol has such writes.
    fn upload(&mut self, name: &str, content: &mut dyn Read, if_exists: IfExists) -> Result<Published, Fault>;

    /// Sets the ids that the next upload carries, if it is a message.
    fn label_next_message(&mut self, _ids: MessageIds) {}

    /// Sends a short message for people, in place of a file.
    fn send_notice(&mut self, _notice: &Notice) -> Result<(), Fault> {
        Err(Fault::Permanent("this needs an endpoint of the type HTTP or MAIL".into()))
    }

    fn look_up(&mut self, _name: &str) -> Result<Presence, Fault> {
        Ok(Presence::Unknown)
    }

    /// Returns false also if the other side will not say.
    fn exists(&mut self, name: &str) -> Result<bool, Fault> {
        Ok(self.look_up(name)? == Presence::Present)
    }

    /// Fails unless the other side itself refuses to overwrite an existing file. `by_rename` asks this of a rename
    /// instead of an upload.
    fn require_exclusive_write(&mut self, _by_rename: bool) -> Result<(), Fault> {
        Ok(())
    }

    /// Reads back an upload whose confirmation was lost. Returns false if the other side does not give it out.
    fn read_back(&mut self, _name: &str, _out: &mut dyn Write) -> Result<bool, Fault> {
        Ok(false)
    }

    /// The pause that the server asked for in its last refusal.
    fn retry_after(&self) -> Option<Duration> {
        None
    }

    /// Returns false if the next transfer needs a new connection.
    fn is_reusable(&self) -> bool {
        true
    }

    /// Returns `None` if an upload appears whole or not at all, and so needs no temporary name.
    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        None
    }

    /// Returns `None` if files cannot be collected from here.
    fn as_source(&mut self) -> Option<&mut dyn Source> {
        None
    }

    fn as_web_service(&self) -> Option<WebService<'_>> {
        None
    }

    /// Checks that the login and the location work, without leaving a file there.
    fn probe(&mut self) -> Result<(), Fault> {
        self.exists("eaglegate-probe").map(drop)
    }
}

/// A short message, in the forms that mail and HTTP take.
pub struct Notice {
    pub subject: String,
    pub text: String,
    pub json: serde_json::Value,
    pub ids: MessageIds,
}

/// A transport whose files can be seen while they are written.
pub trait RemoteFolder {
    /// If `to` exists, some servers overwrite it and others fail.
    fn rename(&mut self, from: &str, to: &str, if_exists: IfExists) -> Result<Published, Fault>;

    fn remove(&mut self, name: &str) -> Result<(), Fault>;

    /// Returns the names in the folder, in no particular order.
    fn list(&mut self) -> Result<Vec<String>, Fault>;

    /// Returns false if there is no such file.
    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Keep,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Done,
    NameTaken,
    /// The temporary file is gone. An earlier rename has published it, or the other side has picked it up or removed
    /// it.
    UploadGone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Absent,
    /// The other side will not say.
    Unknown,
}

impl dyn Transport {
    /// Whether a file has this name. Fails if the other side will not say and a write could overwrite the file.
    pub fn is_taken(&mut self, name: &str, by_rename: bool) -> Result<bool, Fault> {
        match self.look_up(name)? {
            Presence::Unknown => self.require_exclusive_write(by_rename).map(|()| false),
            known => Ok(known == Presence::Present),
        }
    }

    /// Gives an upload its final name. `if_exists` decides about an existing file, whatever the server's own habit is.
    pub fn publish(&mut self, temporary: &str, name: &str, if_exists: IfExists) -> Result<Published, Fault> {
        if if_exists == IfExists::Keep && self.exists(name)? {
            return Ok(if self.exists(temporary)? { Published::NameTaken } else { Published::UploadGone });
        }
        let folder = self.folder()?;
        let renamed = folder.rename(temporary, name, if_exists);
        // Moving the old file aside proves that renames work, before anything of the partner's is removed.
        let aside = format!("{temporary}.old");
        if renamed.is_ok()
            || if_exists == IfExists::Keep
            || !matches!(folder.rename(name, &aside, if_exists), Ok(Published::Done))
        {
            return renamed;
        }
        let renamed = folder.rename(temporary, name, if_exists);
        _ = match renamed {
            Ok(Published::Done) => folder.remove(&aside),
            _ => folder.rename(&aside, name, if_exists).map(drop),
        };
        renamed
    }

    pub fn folder(&mut self) -> Result<&mut dyn RemoteFolder, Fault> {
        self.as_folder().ok_or_else(|| Fault::Permanent("this needs an endpoint of the type FTP, SFTP or FILE".into()))
    }
}

const NO_RENAME_HINT: &str = "If the server allows no rename, set upload_mode to direct or done_file";

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{}/{name}", folder.trim_end_matches('/')) }
}

/// Returns `a`, `a/b` and `a/b/c` for `a/b/c`. It skips a drive, as in `/C:/in`, which cannot be created.
fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    let all = folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder]);
    all.filter(|each| !each.is_empty() && !each.ends_with(':'))
}
