//! A stream's endpoint: a folder on an FTP or SFTP server, or a queue. A message leaves it after its task is committed.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::Inbox;
use super::claim::{Claim, scratch_file};
use crate::delivery::transport::{Connection, Endpoint, IfExists, Published, Subscription};
use crate::formats::eagleml::value;
use crate::platform::arrivals::Found;
use crate::workflows::streams::Handler;

/// A file is renamed to `<name>.<token>.claimed`, so that it keeps its token through a crash.
const CLAIMED: &str = ".claimed";
const RETRY: Duration = Duration::from_secs(2);

/// By name: the size of a file that ends early, and since when it has had it.
type Unfinished = HashMap<String, (u64, Instant)>;

impl Inbox {
    pub(super) async fn read_endpoint(self: Arc<Self>) {
        let definitions = self.gateway.definitions();
        let Some(stream) = definitions.streams.named(&self.stream).filter(|each| each.handler() == Handler::Receive)
        else {
            return;
        };
        let (mut unfinished, mut last_problem) = (Unfinished::new(), None);
        let reading = async {
            loop {
                let problem = self.read_once(&mut unfinished).await.err().map(|problem| format!("{problem:#}"));
                match &problem {
                    _ if problem == last_problem => {}
                    Some(problem) => tracing::warn!(stream = self.stream, problem, "cannot read the endpoint"),
                    None => tracing::info!(stream = self.stream, "the endpoint can be read again"),
                }
                tokio::time::sleep(if problem.is_some() { RETRY } else { stream.poll_interval }).await;
                last_problem = problem;
            }
        };
        self.gateway.stopping.run_until_cancelled(reading).await;
    }

    async fn read_once(self: &Arc<Self>, unfinished: &mut Unfinished) -> anyhow::Result<()> {
        let (context, name) = (&self.gateway.context, self.stream.clone());
        match context.with_profiles(move |profiles| profiles.endpoint(&name, None)).await?.endpoint {
            Endpoint::Queue { server, login, tls, queue, .. } => {
                self.read_queue(
                    spawn_blocking(move || Subscription::open(&server, &login, tls.as_ref(), &queue)).await??,
                )
                .await
            }
            folder => self.read_files(&mut context.connections.to(&folder).await?, unfinished).await,
        }
    }

    async fn read_queue(self: &Arc<Self>, mut queue: Subscription) -> anyhow::Result<()> {
        loop {
            let message = queue.next().await?;
            // Without an id, two equal messages cannot be told from one that is delivered again. Neither may be lost.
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
    }

    /// A file that fails holds up no other. Only `.xml` files are messages; archives may lie beside them.
    async fn read_files(self: &Arc<Self>, server: &mut Connection, unfinished: &mut Unfinished) -> anyhow::Result<()> {
        let mut names = server.run(|transport| transport.folder()?.list()).await?;
        names.retain(|name| !name.starts_with('.') && !name.contains(['/', '\r', '\n']));
        names.sort();
        unfinished.retain(|name, _| names.binary_search(name).is_ok());
        let mut outcome = Ok(());
        for name in names {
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

    /// The file's new name, unless it is not whole yet or another node was faster.
    async fn claim_file(
        &self,
        server: &mut Connection,
        name: &str,
        unfinished: &mut Unfinished,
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

    /// The file is read again under its new name, since another may have taken the old one meanwhile.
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

    /// Whether the message has had its answer.
    async fn offer_copy(self: &Arc<Self>, token: &str, name: &str, copy: NamedTempFile) -> anyhow::Result<bool> {
        match Claim::adopt(&self.folder, token, name, copy)? {
            Some(claim) => self.offer(claim).await,
            None => Ok(false),
        }
    }
}
