//! One poll: it lists the folder, and takes the files that are ready, oldest first.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};

use super::download::{self, Download, Ending};
use super::ledger::{Hold, Ledger};
use super::offer::Offer;
use super::watchlist::{State, Watched, Watchlist};
use crate::delivery::pgp::Keyring;
use crate::delivery::transport::{Connection, Listing, Stamp};
use crate::gateway::Gateway;
use crate::platform::arrivals::is_temporary;
use crate::workflows::Definitions;
use crate::workflows::collecting::{After, Names};
use crate::workflows::streams::Stream;

/// A sender marks a whole file with another one that has this ending, as our sinks do with `upload_mode = done_file`.
const DONE: &str = ".done";
/// A file with one of these endings probably shows by itself that it is whole, so it is worth an early download.
const SHOW_THEIR_END: [&str; 7] = [".xml", ".zip", ".gz", ".xlsx", ".gpg", ".pgp", ".asc"];

pub(super) struct Poll<'a> {
    pub gateway: &'a Gateway,
    pub ledger: &'a Ledger,
    pub stream: &'a Stream,
    pub watchlist: &'a mut Watchlist,
    /// The time until the next poll. It is shortened if a file will be ready earlier.
    pub pause: Duration,
}

/// What the files of one poll share.
struct Round<'a> {
    gateway: &'a Gateway,
    ledger: &'a Ledger,
    stream: &'a Stream,
    server: Connection,
    listed_at: Instant,
    resolution: Duration,
    appear_whole: bool,
    /// When each file's marker was written, by the name of the file.
    markers: HashMap<String, DateTime<Utc>>,
}

impl Poll<'_> {
    pub async fn run(&mut self, definitions: &Arc<Definitions>, hold: &mut Hold) -> anyhow::Result<()> {
        let Self { gateway, ledger, stream, .. } = *self;
        let (name, signer) = (stream.name.clone(), stream.signed_by.clone());
        let sink = definitions.with_profiles(move |profiles| {
            if let Some(signer) = signer {
                Keyring::read(&profiles.home.certificates()).check_name(&signer).context("signed_by")?;
            }
            profiles.endpoint(&name, None)
        });
        let endpoint = sink.await?.endpoint;
        let (location, mut server) = (endpoint.location(""), gateway.context.connections.to(&endpoint).await?);
        let listing = server.run(|transport| transport.source()?.list_files()).await;
        let (Listing { mut files, resolution, appear_whole }, listed_at) =
            (listing.with_context(|| location.clone())?, Instant::now());
        // A line break in a name would be read as a further FTP command.
        files.retain(|(name, _)| !name.contains(['/', '\r', '\n', '\0']) && !is_temporary(name));

        let cutoff = stream.since.unwrap_or_default().cutoff(hold.began_at, definitions.time_zone);
        // Only what is there at first can be too old. A file that comes later is new, whatever time it bears.
        if hold.location.as_ref() != Some(&location) {
            let old: Vec<_> = files.iter().filter(|(_, stamp)| stamp.modified < cutoff).collect();
            ledger.note_old_files(&location, &old).await?;
            (hold.location, *self.watchlist) = (Some(location), Watchlist::default());
        }
        let markers = files.extract_if(.., |(name, _)| name.ends_with(DONE));
        let markers = markers.map(|(name, stamp)| (name[..name.len() - DONE.len()].into(), stamp.modified)).collect();
        let names = Names::of(stream, definitions);
        files.retain(|(name, _)| names.fit(name));
        self.watch(files, cutoff, listed_at).await?;
        self.take_all(Round { gateway, ledger, stream, server, listed_at, resolution, appear_whole, markers }).await
    }

    async fn watch(&mut self, files: Vec<(String, Stamp)>, cutoff: DateTime<Utc>, now: Instant) -> sqlx::Result<()> {
        let unknown = self.watchlist.compare(files);
        let entries = self.ledger.entries(&unknown.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>()).await?;
        for (name, stamp) in unknown {
            let state = State::of(stamp, entries.get(&name), cutoff, self.stream.after != After::Keep);
            self.watchlist.add(name, Watched { stamp, unchanged_since: now, state });
        }
        Ok(())
    }

    /// A file that is not ready or cannot be read holds up the newer ones, since they must not load before it.
    async fn take_all(&mut self, mut round: Round<'_>) -> anyhow::Result<()> {
        let mut cleared = Ok(());
        for (name, file) in self.watchlist.open_files() {
            if let Some(wait) = round.take(name, file).await.with_context(|| name.to_owned())? {
                self.pause = self.pause.min(wait);
                break;
            }
            cleared = cleared.and(round.clear(name, file).await.with_context(|| format!("{name} is collected")));
        }
        cleared
    }
}

impl Round<'_> {
    /// Makes a task of a new file. If the file is not ready, this returns when to look at it again.
    async fn take(&mut self, name: &str, file: &mut Watched) -> anyhow::Result<Option<Duration>> {
        let (State::New { needs_rest, was_missed }, stream) = (&mut file.state, self.stream) else { return Ok(None) };
        let marked_at = self.markers.get(name).filter(|_| stream.done_file);
        if stream.done_file && marked_at.is_none() {
            return Ok(None);
        }
        // A marker that is older than its file was left for an earlier version.
        let is_whole = self.appear_whole || marked_at.is_some_and(|at| *at >= file.stamp.modified);
        let lower_case = name.to_ascii_lowercase();
        let least_rest = match is_whole || SHOW_THEIR_END.iter().any(|ending| lower_case.ends_with(ending)) {
            true => self.resolution.min(stream.settle_time()),
            false => stream.settle_time(),
        };
        let rested = self.listed_at.saturating_duration_since(file.unchanged_since);
        let time_left = |needed: Duration| (rested < needed).then(|| needed - rested);
        if let Some(wait) = time_left(least_rest.max(*needs_rest)) {
            return Ok(Some(wait));
        }

        let (arrivals, offer) =
            (&self.gateway.context.arrivals, Offer::prepare(self.gateway, self.ledger, name).await?);
        let copy = match download::run(&mut self.server, arrivals, name, file.stamp.size).await? {
            Download::Whole(copy) => copy,
            // The file has probably changed, and the next listing then shows that.
            Download::Missed(_) if !std::mem::replace(was_missed, true) => return Ok(Some(Duration::from_secs(1))),
            Download::Missed(problem) => bail!(problem),
        };
        *needs_rest = match copy.ending {
            // Some servers give a file out only once.
            _ if is_whole || copy.version.is_none() => Duration::ZERO,
            Ending::Proven => Duration::ZERO,
            Ending::Plausible => stream.settle_time(),
            Ending::Missing => stream.settle_time().max(arrivals.quiet_period),
        };
        if let Some(wait) = time_left(*needs_rest) {
            return Ok(Some(wait));
        }
        let version = copy.version.clone().filter(|_| stream.after != After::Keep);
        if !offer.commit(stream, file.stamp, *copy).await? {
            return Ok(Some(Duration::from_secs(1)));
        }
        file.state = version.map_or(State::Done, State::ToClear);
        Ok(None)
    }

    /// Deletes or moves a collected file, unless the partner has replaced it since.
    async fn clear(&mut self, name: &str, file: &mut Watched) -> anyhow::Result<()> {
        let State::ToClear(version) = file.state.clone() else { return Ok(()) };
        let (name, after, has_marker) = (name.to_owned(), self.stream.after.clone(), self.stream.done_file);
        let clearing = self.server.run(move |transport| {
            if transport.source()?.version(&name)? != Some(version) {
                return Ok(());
            }
            let mut clear = |name: &str| match &after {
                After::Keep => Ok(()),
                After::Delete => transport.source()?.remove(name),
                After::Move(folder) => transport.move_into(folder, name),
            };
            clear(&name)?;
            if has_marker { clear(&format!("{name}{DONE}")) } else { Ok(()) }
        });
        clearing.await?;
        // If the name is listed again, even with the same stamp, it is another file.
        (file.state, file.unchanged_since) = (State::NEW, Instant::now());
        Ok(())
    }
}
