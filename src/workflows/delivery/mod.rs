//! Puts a file into a sink, whole or not at all.

use std::io;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::measuring::{Measure, Measured};
use super::{Context, encoding};
use crate::delivery::pgp::Encryption;
use crate::delivery::profiles::{OnClash, Sink, UploadMode};
use crate::delivery::transport::{Connection, IfExists, MessageIds, Published};
use crate::formats::eagleml::value::token;
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Lease};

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

/// What conditional PUTs have sent. One of them may have arrived although its answer did not.
#[derive(Default, Serialize, Deserialize)]
struct PutProgress {
    #[serde(default)]
    unconfirmed: Vec<Receipt>,
}

/// Committed before the rename. From then on a retry only renames.
#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    /// `None` if it is written under its final name, which is then ours to overwrite.
    temporary: Option<String>,
    /// The keys that it is encrypted and signed with.
    keys: String,
    receipt: Receipt,
    /// It was still there after our last rename. So if it is gone, that was not our doing.
    #[serde(default)]
    is_unrenamed: bool,
}

/// The name that an upload is written under.
enum Target {
    Temporary(String),
    Final { if_exists: IfExists, ids: MessageIds, on_end: Option<oneshot::Sender<Measure>> },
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
        let ids = self.lease.map(|Lease { task, .. }| {
            MessageIds::new(&task.identity.correlation_id, &format!("{} {} {name}", task.id, task.accepted_at))
        });
        self.with_ids(name, ids.unwrap_or_default()).await
    }

    /// Like [`Self::under`]. If the sink is a queue, the message carries these ids.
    pub async fn with_ids(&self, name: &str, ids: MessageIds) -> Result<Option<Receipt>, Fault> {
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

    async fn by_rename(
        &self,
        connection: &mut Connection,
        name: String,
        earlier: Option<Upload>,
    ) -> Result<Option<Receipt>, Fault> {
        let (temporary, receipt, may_be_renamed) = match earlier {
            Some(Upload { temporary: Some(temporary), keys, receipt, is_unrenamed })
                if keys == self.keys() || !self.withdraw(connection, &temporary).await? =>
            {
                if is_unrenamed {
                    self.save(Some(self.to_rename(&temporary, &receipt))).await?;
                }
                (temporary, receipt, !is_unrenamed)
            }
            _ => {
                let temporary = self.fresh_temporary(connection, &name).await?;
                let Some(receipt) = self.upload(connection, &name, Target::Temporary(temporary.clone())).await? else {
                    return Ok(None);
                };
                let saved = self.save(Some(self.to_rename(&temporary, &receipt))).await;
                if matches!(saved, Err(Fault::LeaseLost)) {
                    remove(connection, temporary.clone()).await;
                }
                saved?;
                (temporary, receipt, false)
            }
        };
        let (from, if_exists) = (temporary.clone(), self.if_exists());
        let outcome = match connection.run(move |transport| transport.publish(&from, &name, if_exists)).await {
            Ok(Published::Done) => return Ok(Some(receipt)),
            Ok(Published::UploadGone) if may_be_renamed => return Ok(Some(receipt)),
            // It is not sent again, because the partner may have it.
            Ok(Published::UploadGone) => Err(Fault::Permanent(format!(
                "the upload {temporary} was gone before its rename, so the file may not have arrived. If the other side \
                 takes each file as it is closed, set upload_mode to direct; if it clears hidden files away, retry"
            ))),
            Ok(Published::NameTaken) => Ok(None),
            Err(Fault::Permanent(problem)) => Err(Fault::Permanent(problem)),
            Err(fault) => {
                if self.lease.is_some() && matches!(self.exists(connection, &temporary).await, Ok(true)) {
                    self.save(Some(Upload { is_unrenamed: true, ..self.to_rename(&temporary, &receipt) })).await?;
                }
                return Err(fault);
            }
        };
        self.discard(connection, temporary).await?;
        outcome
    }

    fn to_rename(&self, temporary: &str, receipt: &Receipt) -> Upload {
        Upload { temporary: Some(temporary.into()), keys: self.keys(), receipt: receipt.clone(), is_unrenamed: false }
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
        self.save(Some(Upload { temporary: None, keys: self.keys(), receipt, is_unrenamed: false })).await?;
        let target = Target::Final { if_exists, ids: MessageIds::default(), on_end: None };
        let receipt = self.upload(connection, name, target).await;
        // The name stays ours only while something of ours may stand under it.
        if matches!(receipt, Ok(None)) || receipt.is_err() && matches!(self.exists(connection, name).await, Ok(false)) {
            self.save(None).await?;
        }
        receipt
    }

    /// Never overwrites. A file under the name counts as ours only if it has the bytes that an earlier attempt sent.
    async fn by_conditional_put(&self, connection: &mut Connection, name: &str) -> Result<Option<Receipt>, Fault> {
        let location = self.sink.endpoint.location(name);
        let mut earlier = self.lease.map(Lease::progress::<PutProgress>).transpose()?.unwrap_or_default().unconfirmed;
        earlier.retain(|receipt| receipt.location == location);
        // The look saves an upload, and is the only guard on a store that ignores the condition.
        if !self.exists(connection, name).await? {
            // Encryption makes other bytes each time, so their hash is committed while the last of them are on the way.
            let (on_end, ended) = oneshot::channel::<Measure>();
            let remember = async {
                let (Some(lease), Ok(sent)) = (self.lease, ended.await) else { return Ok(()) };
                let unconfirmed = earlier.iter().cloned().chain([sent.receipt(&location)]).collect();
                lease.save(&PutProgress { unconfirmed }).await
            };
            let target = Target::Final { if_exists: IfExists::Keep, ids: MessageIds::default(), on_end: Some(on_end) };
            let (receipt, remembered) = tokio::join!(self.upload(connection, name, target), remember);
            if let Some(receipt) = receipt? {
                return Ok(Some(receipt));
            }
            remembered?;
        }
        if earlier.is_empty() {
            return Ok(None);
        }
        let name = name.to_owned();
        let read_back = connection.run(move |transport| {
            let mut found = Measure::default();
            Ok(transport.read_back(&name, &mut found)?.then_some(found))
        });
        match read_back.await? {
            Some(found) => Ok(earlier.into_iter().find(|sent| sent.sha256 == found.sha256())),
            None => Err(Fault::Permanent(format!(
                "{location} exists already, and may be from an attempt of ours that was not confirmed. The server does \
                 not let us read it, so ask the partner, or set if_exists to replace and retry"
            ))),
        }
    }

    /// `None` if `name` is taken.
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
            let mut measured =
                Measured { content, measure: Measure::default(), is_begun: false, meter, abandoned, on_end };
            let uploaded = transport.upload(&written, &mut measured, if_exists);
            // A transport opens the file before it reads. If that failed, a file of this name is not ours.
            if uploaded.is_err() && measured.is_begun {
                _ = transport.folder().and_then(|folder| folder.remove(&written));
            }
            Ok((uploaded? == Published::Done).then(|| measured.measure.receipt(&location)))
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
