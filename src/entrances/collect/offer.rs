//! Makes exactly one task of each content that a name has in turn.
//!
//! The tasks of a name are numbered. The number gives the task a key, which Postgres lets only one task have, and the
//! content gives it its correlation id. So the tasks themselves show whatever a crash has kept out of the ledger.

use anyhow::bail;

use super::download::FileCopy;
use super::ledger::{Entry, Ledger};
use crate::delivery::transport::Stamp;
use crate::formats::eagleml::Message;
use crate::gateway::{Dropped, Gateway, Submission};
use crate::platform::users::User;
use crate::workflows::collecting::Names;
use crate::workflows::load;
use crate::workflows::request::ids;
use crate::workflows::streams::Stream;

pub(super) struct Offer<'a> {
    gateway: &'a Gateway,
    ledger: &'a Ledger,
    entry: Entry,
}

impl<'a> Offer<'a> {
    /// Finds the last task of the name. This must precede the download: a copy that is older than the last task then
    /// has a number that is taken, and cannot pass for a correction.
    pub async fn prepare(gateway: &'a Gateway, ledger: &'a Ledger, name: &str) -> anyhow::Result<Self> {
        let entry = ledger.entries(&[name]).await?.remove(name);
        let mut offer =
            Self { gateway, ledger, entry: entry.unwrap_or(Entry { name: name.into(), ..Entry::default() }) };
        while offer.count_next_task().await? {}
        Ok(offer)
    }

    /// Commits a task unless the last one has the same content. Returns false if another node was faster.
    pub async fn commit(mut self, stream: &Stream, stamp: Stamp, copy: FileCopy) -> anyhow::Result<bool> {
        if self.entry.correlation_id != Some(self.correlation_id(self.entry.tasks, copy.hash)) {
            let (id, dropped) = (self.correlation_id(self.entry.tasks + 1, copy.hash), self.next_file());
            let workflow = stream.workflow.as_deref().unwrap_or(load::WORKFLOW.name);
            let message = Message { correlation_id: Some(id.clone()), ..Message::for_file(workflow, &dropped.name) };
            let sender = User { name: format!("collect:{}", stream.name), role: stream.role };
            let definitions = self.gateway.definitions();
            let date = Names::of(stream, &definitions).business_date(&self.entry.name);
            let day = date.map(|date| definitions.today().for_date(date));
            let submission =
                Submission { message, bulk: copy.content, sender, dropped: Some(dropped), file_name: None, day };
            let acknowledgement = self.gateway.accept(submission).await?;
            if let Some(reason) = acknowledgement.reasons.iter().find(|reason| reason.is_error()) {
                bail!("it is refused: {}", reason.description);
            }
            if !self.count_next_task().await? || self.entry.correlation_id != Some(id) {
                return Ok(false);
            }
        }
        self.ledger.save(&self.entry.with_stamp(stamp)).await?;
        Ok(true)
    }

    /// Moves the entry on to the task with the next number, if there is such a task.
    async fn count_next_task(&mut self) -> sqlx::Result<bool> {
        let Some(task) = self.gateway.task_of_file(&self.next_file()).await? else { return Ok(false) };
        (self.entry.tasks, self.entry.correlation_id) = (self.entry.tasks + 1, Some(task.identity.correlation_id));
        Ok(true)
    }

    fn next_file(&self) -> Dropped {
        let token = self.hasher(self.entry.tasks + 1).finalize().to_hex()[..32].into();
        Dropped { stream: self.ledger.stream.clone(), token, name: self.entry.name.replace(char::is_control, "_") }
    }

    fn correlation_id(&self, number: i32, content: blake3::Hash) -> String {
        let hash = self.hasher(number).update(content.as_bytes()).finalize();
        format!("{}_{}", ids::file_stem(&self.entry.name), hash.to_hex()[..16].to_ascii_uppercase())
    }

    fn hasher(&self, number: i32) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{}/{}/{number}/", self.ledger.stream, self.entry.name).as_bytes());
        hasher
    }
}
