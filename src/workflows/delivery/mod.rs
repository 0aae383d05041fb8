//! Puts a file into a sink, whole or not at all.

mod checksum;
mod conditional_put;
mod encoding;
mod rename;

use std::io;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::delivery::pgp::Encryption;
use crate::delivery::profiles::{OnClash, Sink, UploadMode};
use crate::delivery::transport::{Connection, IfExists, MessageIds, Published};
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Lease};
use checksum::{Checksum, ChecksumReader};

/// A file above this size takes a slot for large tasks, and leaves a turn at its server to smaller ones.
const LARGE_FILE: u64 = 4 << 20;

pub(super) struct Delivery<'a> {
    pub context: &'a Context,
    pub sink: &'a Sink,
    pub payload: &'a Payload,
    /// With a lease, each step is committed, so that the file arrives once. Without, it may arrive again.
    pub lease: Option<&'a Lease>,
}

/// What arrived, after compression and encryption.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub location: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Receipt {
    /// Whether nothing was sent, because the name was taken and the sink says to skip such files.
    pub fn is_skipped(&self) -> bool {
        self.sha256.is_empty()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    upload: Option<Upload>,
}

/// An upload of this task. It is committed before the rename, and from then on a retry only renames.
#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    /// `None` if the file is written under its final name. A retry may then overwrite that file.
    temporary: Option<String>,
    /// The fingerprints of the keys that the file is encrypted and signed with.
    keys: String,
    receipt: Receipt,
    /// The temporary file was still there after the last attempt to rename it. If it is gone now, someone else took it.
    #[serde(default, rename = "is_unrenamed")]
    rename_failed: bool,
}

/// The name that an upload is written under.
enum Target {
    Temporary(String),
    Final { if_exists: IfExists, ids: MessageIds, on_end: Option<oneshot::Sender<Checksum>> },
}

impl Delivery<'_> {
    /// Fails if the name is taken. Whoever watches the folder may be about to take that file, so a retry can help.
    pub async fn send_as_new_file(&self, name: &str) -> Result<Receipt, Fault> {
        let taken = || {
            Fault::Transient(format!("{} exists already, and is not overwritten", self.sink.endpoint.location(name)))
        };
        self.send(name).await?.ok_or_else(taken)
    }

    /// Returns `None` if the name is taken and the sink does not replace files.
    pub async fn send(&self, name: &str) -> Result<Option<Receipt>, Fault> {
        let ids = self.lease.map(|Lease { task, .. }| {
            MessageIds::new(&task.identity.correlation_id, &format!("{} {} {name}", task.id, task.accepted_at))
        });
        self.send_with_ids(name, ids.unwrap_or_default()).await
    }

    /// Like [`Self::send`]. If the sink is a queue, the message carries these ids.
    pub async fn send_with_ids(&self, name: &str, ids: MessageIds) -> Result<Option<Receipt>, Fault> {
        let name = format!("{name}{}", self.sink.endings());
        // An earlier upload does not count if the profile has been changed to another location since.
        let earlier = self.lease.map(Lease::progress::<Progress>).transpose()?.and_then(|progress| progress.upload);
        let earlier = earlier.filter(|upload| upload.receipt.location == self.sink.endpoint.location(&name));
        let (connections, endpoint) = (&self.context.connections, &self.sink.endpoint);
        let mut connection = if self.context.arrivals.payloads.size(self.payload)? > LARGE_FILE {
            self.lease.map_or(Ok(()), Lease::take_large_slot)?;
            connections.for_large_file(endpoint).await?
        } else {
            connections.to(endpoint).await?
        };
        if endpoint.is_folder() && self.sink.upload_mode == UploadMode::Rename {
            return self.by_rename(&mut connection, name, earlier).await;
        }
        let is_ours = earlier.is_some_and(|upload| upload.temporary.is_none());
        let if_exists = if is_ours { IfExists::Replace } else { self.if_exists() };
        let receipt = match if_exists {
            IfExists::Keep if endpoint.has_conditional_put() => self.by_conditional_put(&mut connection, &name).await?,
            _ if endpoint.is_folder() => self.directly(&mut connection, &name, if_exists).await?,
            _ => self.upload(&mut connection, &name, Target::Final { if_exists, ids, on_end: None }).await?,
        };
        if receipt.is_some() && self.sink.upload_mode == UploadMode::DoneFile {
            connection
                .run(move |transport| transport.upload(&format!("{name}.done"), &mut io::empty(), IfExists::Replace))
                .await?;
        }
        Ok(receipt)
    }

    async fn exists(&self, connection: &mut Connection, name: &str) -> Result<bool, Fault> {
        let name = name.to_owned();
        connection.run(move |transport| transport.exists(&name)).await
    }

    /// Writes into a folder under the final name.
    async fn directly(
        &self,
        connection: &mut Connection,
        name: &str,
        if_exists: IfExists,
    ) -> Result<Option<Receipt>, Fault> {
        let wanted = name.to_owned();
        if if_exists == IfExists::Keep && connection.run(move |transport| transport.is_taken(&wanted, false)).await? {
            return Ok(None);
        }
        let receipt = Receipt { location: self.sink.endpoint.location(name), ..Receipt::default() };
        self.save(Some(Upload { temporary: None, keys: self.keys(), receipt, rename_failed: false })).await?;
        let target = Target::Final { if_exists, ids: MessageIds::default(), on_end: None };
        let receipt = self.upload(connection, name, target).await;
        // A retry may overwrite the name only as long as the file there can be ours.
        if matches!(receipt, Ok(None)) || receipt.is_err() && matches!(self.exists(connection, name).await, Ok(false)) {
            self.save(None).await?;
        }
        receipt
    }

    /// Returns `None` if `name` is taken.
    async fn upload(&self, connection: &mut Connection, name: &str, target: Target) -> Result<Option<Receipt>, Fault> {
        let (location, abandoned) = (self.sink.endpoint.location(name), CancellationToken::new());
        let _stops_the_thread = abandoned.clone().drop_guard();
        let (content, sink) = (self.context.arrivals.payloads.open(self.payload)?, self.sink.clone());
        let (name, keeps_existing) = (name.to_owned(), self.if_exists() == IfExists::Keep);
        let meter = self.lease.map(|lease| lease.task.meter.clone()).unwrap_or_default();
        let upload = connection.run(move |transport| {
            let (written, if_exists, on_end) = match target {
                Target::Temporary(_) if keeps_existing && transport.is_taken(&name, true)? => return Ok(None),
                Target::Temporary(temporary) => (temporary, IfExists::Replace, None),
                Target::Final { if_exists, ids, on_end } => {
                    transport.label_next_message(ids);
                    (name.clone(), if_exists, on_end)
                }
            };
            let content = encoding::encode(content, &sink, name)?;
            let mut reader =
                ChecksumReader { content, checksum: Checksum::default(), is_begun: false, meter, abandoned, on_end };
            let uploaded = transport.upload(&written, &mut reader, if_exists);
            // A transport opens the file before it reads. If that failed, a file of this name is not ours.
            if uploaded.is_err() && reader.is_begun {
                _ = transport.folder().and_then(|folder| folder.remove(&written));
            }
            Ok((uploaded? == Published::Done).then(|| reader.checksum.receipt(&location)))
        });
        upload.await
    }

    fn keys(&self) -> String {
        self.sink.encryption.as_ref().map(Encryption::fingerprints).unwrap_or_default()
    }

    fn if_exists(&self) -> IfExists {
        if self.sink.on_clash == OnClash::Replace { IfExists::Replace } else { IfExists::Keep }
    }

    async fn save(&self, upload: Option<Upload>) -> Result<(), Fault> {
        match self.lease {
            Some(lease) => lease.save(&Progress { upload }).await,
            None => Ok(()),
        }
    }
}
