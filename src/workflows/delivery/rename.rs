//! Uploads a file under a temporary name and then renames it, so that nobody sees a part of it.

use super::{Delivery, Receipt, Target, Upload};
use crate::delivery::transport::{Connection, Published};
use crate::formats::eagleml::value::token;
use crate::queue::{Fault, Lease};

/// The most earlier attempts whose temporary files are looked for. Each look costs a round trip, and there can be many
/// attempts, because each wait for a turn at a busy server counts as one.
const ATTEMPTS_TO_CLEAN: usize = 20;

impl Delivery<'_> {
    pub(super) async fn by_rename(
        &self,
        connection: &mut Connection,
        name: String,
        earlier: Option<Upload>,
    ) -> Result<Option<Receipt>, Fault> {
        let (temporary, receipt, may_be_renamed) = match earlier {
            Some(Upload { temporary: Some(temporary), keys, receipt, rename_failed })
                if keys == self.keys() || !self.withdraw(connection, &temporary).await? =>
            {
                if rename_failed {
                    self.save(Some(self.pending_rename(&temporary, &receipt))).await?;
                }
                (temporary, receipt, !rename_failed)
            }
            _ => {
                let temporary = self.fresh_temporary(connection, &name).await?;
                let Some(receipt) = self.upload(connection, &name, Target::Temporary(temporary.clone())).await? else {
                    return Ok(None);
                };
                let saved = self.save(Some(self.pending_rename(&temporary, &receipt))).await;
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
            // The file is not sent again, because the partner may have it.
            Ok(Published::UploadGone) => Err(Fault::Permanent(format!(
                "the upload {temporary} was gone before its rename, so the file may not have arrived. If the other side \
                 takes each file as it is closed, set upload_mode to direct; if it clears hidden files away, retry"
            ))),
            Ok(Published::NameTaken) => Ok(None),
            Err(Fault::Permanent(problem)) => Err(Fault::Permanent(problem)),
            Err(fault) => {
                if self.lease.is_some() && matches!(self.exists(connection, &temporary).await, Ok(true)) {
                    self.save(Some(Upload { rename_failed: true, ..self.pending_rename(&temporary, &receipt) }))
                        .await?;
                }
                return Err(fault);
            }
        };
        self.discard(connection, temporary).await?;
        outcome
    }

    fn pending_rename(&self, temporary: &str, receipt: &Receipt) -> Upload {
        Upload { temporary: Some(temporary.into()), keys: self.keys(), receipt: receipt.clone(), rename_failed: false }
    }

    /// Returns a name that only this attempt uses, because some servers append to a file that is opened again.
    ///
    /// The files of earlier attempts are removed. None of them has committed its upload, and none can any more.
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

    /// Removes an upload that was encrypted for other keys. Returns false if it has been renamed already.
    async fn withdraw(&self, connection: &mut Connection, temporary: &str) -> Result<bool, Fault> {
        let is_there = self.exists(connection, temporary).await?;
        if is_there {
            self.discard(connection, temporary.into()).await?;
        }
        Ok(is_there)
    }

    async fn discard(&self, connection: &mut Connection, temporary: String) -> Result<(), Fault> {
        // The upload is forgotten before it is removed. Otherwise a retry would take its absence for a finished rename.
        self.save(None).await?;
        remove(connection, temporary).await;
        Ok(())
    }
}

async fn remove(connection: &mut Connection, temporary: String) {
    _ = connection.run(move |transport| transport.folder()?.remove(&temporary)).await;
}
