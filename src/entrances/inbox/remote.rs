//! Reads a stream's endpoint, which is a queue, or a folder on an FTP or SFTP server. A message is removed from it only
//! after its task is committed.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::Inbox;
use super::claim::{Claim, scratch_file};
use crate::delivery::transport::{Connection, IfExists, Published, Subscription};
use crate::formats::eagleml::value;
use crate::platform::arrivals::Found;
use crate::workflows::streams::Handler;

/// A file is renamed to `<name>.<token>.claimed`, so that it keeps its token through a crash.
const CLAIMED: &str = ".claimed";
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// For the name of each incomplete file, its size and the time since which it has had that size.
type UnfinishedFiles = HashMap<String, (u64, Instant)>;

impl Inbox {
    pub(super) async fn read_endpoint(self: Arc<Self>) {
        let definitions = self.gateway.definitions();
        let Some(stream) = definitions.streams.named(&self.stream).filter(|each| each.handler() == Handler::Receive)
        else {
            return;
        };
        let (mut unfinished, mut last_problem) = (UnfinishedFiles::new(), None);
        let reading = async {
            while !self.closing.is_cancelled() {
                let problem = self.read_once(&mut unfinished).await.err().map(|problem| format!("{problem:#}"));
                self.note_read(problem.as_deref());
                match &problem {
                    _ if problem == last_problem => {}
                    Some(problem) => tracing::warn!(stream = self.stream, problem, "cannot read the endpoint"),
                    None => tracing::info!(stream = self.stream, "the endpoint can be read again"),
                }
                let pause = if problem.is_some() { RETRY_PAUSE } else { stream.poll_interval() };
                self.closing.run_until_cancelled(tokio::time::sleep(pause)).await;
                last_problem = problem;
            }
        };
        self.gateway.stopping.run_until_cancelled(reading).await;
        self.note_read(None);
    }

    fn note_read(&self, problem: Option<&str>) {
        self.gateway.context.unreadable_endpoints.note(&self.stream, problem);
    }

    async fn read_once(self: &Arc<Self>, unfinished: &mut UnfinishedFiles) -> anyhow::Result<()> {
        let (context, name) = (&self.gateway.context, self.stream.clone());
        let endpoint = context.with_profiles(move |profiles| profiles.endpoint(&name, None)).await?.endpoint;
        match endpoint.queue() {
            Some(queue) => self.read_queue(spawn_blocking(move || Subscription::open(&queue)).await??).await,
            None => self.read_files(&mut context.connections.to(&endpoint).await?, unfinished).await,
        }
    }

    async fn read_queue(self: &Arc<Self>, mut queue: Subscription) -> anyhow::Result<()> {
        self.note_read(None);
        while let Some(message) = self.closing.run_until_cancelled(queue.next()).await.transpose()? {
            // Without an id, a redelivered message looks like a second equal message. It then gets a new token, so that
            // no message is lost.
            let token = message.message_id.as_ref().map_or_else(value::token, |id| {
                let hash = blake3::Hasher::new()
                    .update(self.stream.as_bytes())
                    .update(id.as_bytes())
                    .update(&message.body)
                    .finalize();
                hash.to_hex()[..24].to_ascii_uppercase()
            });
            let mut copy = scratch_file(&self.folder)?;
            copy.write_all(&message.body)?;
            anyhow::ensure!(
                self.offer_copy(&token, &format!("{token}.xml"), copy).await?,
                "another node has the message"
            );
            queue.remove(message).await?;
        }
        Ok(())
    }

    /// Takes the messages in the folder. A file that fails holds up no other. Only `.xml` files are messages, since
    /// archives may lie beside them.
    async fn read_files(
        self: &Arc<Self>,
        server: &mut Connection,
        unfinished: &mut UnfinishedFiles,
    ) -> anyhow::Result<()> {
        let mut names = server.run(|transport| transport.folder()?.list()).await?;
        names.retain(|name| !name.starts_with('.') && !name.contains(['/', '\r', '\n']));
        names.sort();
        unfinished.retain(|name, _| names.binary_search(name).is_ok());
        let mut outcome = Ok(());
        for name in names.into_iter().take_while(|_| !self.closing.is_cancelled()) {
            let taken = async {
                let is_new = name.to_ascii_lowercase().ends_with(".xml");
                let claimed =
                    if is_new { self.claim_file(server, &name, unfinished).await? } else { Some(name.clone()) };
                match claimed {
                    Some(claimed) => self.take_file(server, claimed).await,
                    None => Ok(()),
                }
            };
            outcome = outcome.and(taken.await.map_err(|error| error.context(name)));
        }
        outcome
    }

    /// Claims a file by renaming it, and returns its new name. Returns `None` if the file is incomplete, or if another
    /// node was faster.
    async fn claim_file(
        &self,
        server: &mut Connection,
        name: &str,
        unfinished: &mut UnfinishedFiles,
    ) -> anyhow::Result<Option<String>> {
        let Some(copy) = self.download(server, name).await? else { return Ok(None) };
        let size = copy.as_file().metadata()?.len();
        let since = unfinished
            .remove(name)
            .filter(|(earlier, _)| *earlier == size)
            .map_or_else(Instant::now, |(_, since)| since);
        let arrivals = self.gateway.context.arrivals.clone();
        if let Found::Unfinished = spawn_blocking(move || arrivals.take(copy.path(), Some(since.elapsed()))).await?? {
            unfinished.insert(name.into(), (size, since));
            return Ok(None);
        }
        let (from, claimed) =
            (name.to_owned(), format!("{}.{}{CLAIMED}", &name[..name.floor_char_boundary(220)], value::token()));
        let to = claimed.clone();
        let renamed = server.run(move |transport| transport.folder()?.rename(&from, &to, IfExists::Keep)).await?;
        Ok((renamed == Published::Done).then_some(claimed))
    }

    /// Offers a claimed file, and removes it. It is downloaded again under its new name, because another file may have
    /// taken the old name before the rename.
    async fn take_file(self: &Arc<Self>, server: &mut Connection, claimed: String) -> anyhow::Result<()> {
        let parts = claimed.strip_suffix(CLAIMED).and_then(|rest| rest.rsplit_once('.'));
        let Some((name, token)) =
            parts.filter(|(_, token)| token.len() == 16 && token.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        else {
            return Ok(());
        };
        if let Some(copy) = self.download(server, &claimed).await?
            && self.offer_copy(token, name, copy).await?
        {
            let remove = server.run(move |transport| match transport.folder()?.remove(&claimed) {
                Err(_) if !transport.exists(&claimed)? => Ok(()),
                removed => removed,
            });
            remove.await?;
        }
        Ok(())
    }

    async fn download(&self, server: &mut Connection, name: &str) -> anyhow::Result<Option<NamedTempFile>> {
        let (name, mut copy) = (name.to_owned(), scratch_file(&self.folder)?);
        Ok(server.run(move |transport| Ok(transport.folder()?.download(&name, &mut copy)?.then_some(copy))).await?)
    }

    /// Returns whether the gateway has accepted or refused the message.
    async fn offer_copy(self: &Arc<Self>, token: &str, name: &str, copy: NamedTempFile) -> anyhow::Result<bool> {
        match Claim::adopt(&self.folder, token, name, copy)? {
            Some(claim) => self.offer(claim).await,
            None => Ok(false),
        }
    }
}
