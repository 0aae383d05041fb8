//! Puts a file into a sink, whole or not at all.

use std::io::{self, Read};

use aws_lc_rs::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Context, encoding};
use crate::eagleml::value::token;
use crate::payloads::Payload;
use crate::pgp::Encryption;
use crate::profiles::{OnClash, Sink, UploadMode};
use crate::queue::{Fault, Lease, Meter};
use crate::transport::{Connection, Endpoint, IfExists, Published};

/// Each costs a round trip, and a wait for a turn at a busy server is an attempt too.
const ATTEMPTS_TO_CLEAN: usize = 20;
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
    /// The name was taken, and the sink says to leave it at that.
    pub fn is_skipped(&self) -> bool {
        self.sha256.is_empty()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    upload: Option<Upload>,
}

/// Committed before the rename. From then on a retry only renames, and an upload that is gone means done.
#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    /// `None` if it is written under its final name, which is then ours to overwrite.
    temporary: Option<String>,
    /// The keys that it is encrypted and signed with.
    keys: String,
    receipt: Receipt,
}

impl Delivery<'_> {
    /// Fails if the name is taken. Whoever watches the folder may be about to take that file, so a retry can help.
    pub async fn under_free_name(&self, name: &str) -> Result<Receipt, Fault> {
        let taken = || {
            Fault::Transient(format!("{} exists already, and is not overwritten", self.sink.endpoint.location(name)))
        };
        self.under(name).await?.ok_or_else(taken)
    }

    /// `None` if the name is taken and the sink does not replace files.
    pub async fn under(&self, name: &str) -> Result<Option<Receipt>, Fault> {
        let name = format!("{name}{}", self.sink.endings());
        // After the profile was corrected, what an earlier attempt left somewhere else counts for nothing.
        let earlier = self.lease.map(Lease::progress::<Progress>).transpose()?.and_then(|progress| progress.upload);
        let earlier = earlier.filter(|upload| upload.receipt.location == self.sink.endpoint.location(&name));
        let (connections, endpoint) = (&self.context.connections, &self.sink.endpoint);
        let mut connection = if self.context.arrivals.payloads.size(self.payload)? > LARGE_FILE {
            self.lease.map_or(Ok(()), Lease::take_large_slot)?;
            connections.for_large_file(endpoint).await?
        } else {
            connections.to(endpoint).await?
        };
        match self.sink.upload_mode {
            UploadMode::Rename if self.sink.endpoint.is_folder() => {
                self.by_rename(&mut connection, name, earlier).await
            }
            _ => self.directly(&mut connection, name, earlier.is_some_and(|upload| upload.temporary.is_none())).await,
        }
    }

    async fn by_rename(
        &self,
        connection: &mut Connection,
        name: String,
        earlier: Option<Upload>,
    ) -> Result<Option<Receipt>, Fault> {
        let (temporary, receipt) = match earlier {
            Some(Upload { temporary: Some(temporary), keys, receipt })
                if keys == self.keys() || !self.withdraw(connection, &temporary).await? =>
            {
                (temporary, receipt)
            }
            _ => {
                let temporary = self.fresh_temporary(connection, &name).await?;
                let Some(receipt) = self.upload(connection, &temporary, &name, self.if_exists()).await? else {
                    return Ok(None);
                };
                let upload = Upload { temporary: Some(temporary.clone()), keys: self.keys(), receipt: receipt.clone() };
                let saved = self.save(Some(upload)).await;
                if matches!(saved, Err(Fault::LeaseLost)) {
                    remove(connection, temporary.clone()).await;
                }
                saved?;
                (temporary, receipt)
            }
        };
        let (from, if_exists) = (temporary.clone(), self.if_exists());
        let outcome = match connection.run(move |transport| transport.publish(&from, &name, if_exists)).await {
            Ok(Published::Done | Published::UploadGone) => return Ok(Some(receipt)),
            Ok(Published::NameTaken) => Ok(None),
            Err(Fault::Permanent(problem)) => Err(Fault::Permanent(problem)),
            Err(fault) => return Err(fault),
        };
        self.discard(connection, temporary).await?;
        outcome
    }

    /// A name for this attempt alone, because some servers append to a file that is opened again.
    ///
    /// What earlier attempts have left is removed. None of them has committed its upload, and now none can.
    async fn fresh_temporary(&self, connection: &mut Connection, name: &str) -> Result<String, Fault> {
        let marked = |mark: &str| format!(".{}.{mark}.part", &name[..name.floor_char_boundary(200)]);
        let Some(Lease { task, .. }) = self.lease else { return Ok(marked(&token())) };
        let of_attempt = |attempt: i32| {
            let hash = blake3::hash(format!("{} {} {attempt} {name}", task.id, task.accepted_at).as_bytes());
            marked(&hash.to_hex()[..16].to_ascii_uppercase())
        };
        for earlier in (1..task.attempt).rev().take(ATTEMPTS_TO_CLEAN).map(of_attempt) {
            if self.exists(connection, &earlier).await? {
                remove(connection, earlier).await;
            }
        }
        Ok(of_attempt(task.attempt))
    }

    /// Takes back an upload that was made for other keys. False if it has been published already.
    async fn withdraw(&self, connection: &mut Connection, temporary: &str) -> Result<bool, Fault> {
        let is_there = self.exists(connection, temporary).await?;
        if is_there {
            self.discard(connection, temporary.into()).await?;
        }
        Ok(is_there)
    }

    async fn discard(&self, connection: &mut Connection, temporary: String) -> Result<(), Fault> {
        // Forgotten before it is removed, or its absence would pass for success.
        self.save(None).await?;
        remove(connection, temporary).await;
        Ok(())
    }

    async fn exists(&self, connection: &mut Connection, name: &str) -> Result<bool, Fault> {
        let name = name.to_owned();
        connection.run(move |transport| transport.exists(&name)).await
    }

    async fn directly(
        &self,
        connection: &mut Connection,
        name: String,
        is_ours: bool,
    ) -> Result<Option<Receipt>, Fault> {
        let if_exists = if is_ours { IfExists::Replace } else { self.if_exists() };
        if if_exists == IfExists::Keep && self.exists(connection, &name).await? {
            return Ok(None);
        }
        // An HTTP server decides for itself whether the name is free, and must be asked each time.
        if !matches!(self.sink.endpoint, Endpoint::Http { .. }) {
            let receipt = Receipt { location: self.sink.endpoint.location(&name), ..Receipt::default() };
            self.save(Some(Upload { temporary: None, keys: self.keys(), receipt })).await?;
        }
        let receipt = self.upload(connection, &name, &name, if_exists).await;
        // The name stays ours only while something of ours may stand under it.
        if receipt.is_err() && matches!(self.exists(connection, &name).await, Ok(false)) {
            self.save(None).await?;
        }
        let receipt = receipt?;
        if receipt.is_some() && self.sink.upload_mode == UploadMode::DoneFile {
            connection
                .run(move |transport| transport.upload(&format!("{name}.done"), &mut io::empty(), IfExists::Replace))
                .await?;
        }
        Ok(receipt)
    }

    /// Uploads as `written`, unless `name` is taken.
    async fn upload(
        &self,
        connection: &mut Connection,
        written: &str,
        name: &str,
        if_exists: IfExists,
    ) -> Result<Option<Receipt>, Fault> {
        let (location, abandoned) = (self.sink.endpoint.location(name), CancellationToken::new());
        let _stops_the_thread = abandoned.clone().drop_guard();
        let (content, sink) = (self.context.arrivals.payloads.open(self.payload)?, self.sink.clone());
        let (written, name) = (written.to_owned(), name.to_owned());
        let meter = self.lease.map(|lease| lease.task.meter.clone()).unwrap_or_default();
        let upload = connection.run(move |transport| {
            if written != name && if_exists == IfExists::Keep && transport.exists(&name)? {
                return Ok(None);
            }
            let content = encoding::encode(content, &sink)?;
            let mut measured =
                Measured { content, hash: digest::Context::new(&SHA256), bytes: 0, is_begun: false, meter, abandoned };
            let uploaded = transport.upload(&written, &mut measured, if_exists);
            // A transport opens the file before it reads. If that failed, a file of this name is not ours.
            if uploaded.is_err() && measured.is_begun {
                _ = transport.folder().and_then(|folder| folder.remove(&written));
            }
            let sha256 = measured.hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            Ok((uploaded? == Published::Done).then_some(Receipt { location, bytes: measured.bytes, sha256 }))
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

async fn remove(connection: &mut Connection, temporary: String) {
    _ = connection.run(move |transport| transport.folder()?.remove(&temporary)).await;
}

struct Measured {
    content: Box<dyn Read + Send>,
    hash: digest::Context,
    bytes: u64,
    is_begun: bool,
    meter: Meter,
    abandoned: CancellationToken,
}

impl Read for Measured {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.is_begun = true;
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("the task was handed back"));
        }
        let length = self.content.read(into)?;
        self.hash.update(&into[..length]);
        self.bytes += length as u64;
        self.meter.count_bytes(length);
        Ok(length)
    }
}
