//! One loop on each node wakes the steps that wait for a load. It reads each finished load once, and finds the steps
//! that the load may meet by the start of its name. So the work does not grow with the number of waiting steps, and a
//! load does nothing for them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::time::{sleep, timeout};

use super::STREAM;
use super::search::{Loads, SEARCH_DEADLINE, SUCCEEDED, names};
use crate::platform::calendar::placeholders::{NamePattern, fold};
use crate::platform::database::with_deadline;
use crate::platform::failures::FailureStreak;
use crate::queue::history::settled_time;
use crate::queue::{self, Queue, Sleeper};
use crate::workflows::Context;

/// Makes up for a lost hint from another node.
const POLL: Duration = Duration::from_secs(1);
/// The loop pauses this many times as long as it has read, so that loads gather while they come fast.
const PAUSE_FACTOR: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The progress of a sleeping step. No load that finished before `since` meets its expectation.
#[derive(Serialize, Deserialize)]
pub(super) struct Watched {
    pub name: NamePattern,
    pub since: DateTime<Utc>,
}

#[derive(Default)]
struct Watch {
    /// The progress of each step, as text, and what it holds.
    steps: HashMap<i64, (String, Watched)>,
    /// The steps by the length of their name's prefix, and by that prefix.
    by_prefix: BTreeMap<usize, HashMap<String, HashSet<i64>>>,
    /// The loads that finished before this have been compared with all steps.
    read_until: Option<DateTime<Utc>>,
}

impl Context {
    pub async fn watch_expectations(&self, queue: &Queue, pool: &PgPool) {
        let (mut watch, mut failures, mut next_listing) = (Watch::default(), FailureStreak::default(), Instant::now());
        loop {
            let round = async {
                queue.take_new_sleepers().into_iter().for_each(|sleeper| watch.add(sleeper));
                // A listing finds the steps of a node that has died, and drops those that have ended.
                if next_listing <= Instant::now() {
                    watch.keep_only(queue::sleepers(pool, STREAM).await?);
                    next_listing = Instant::now() + self.heartbeat * 2;
                }
                watch.wake_met_steps(queue, pool).await
            };
            let round = with_deadline("look for expected loads", SEARCH_DEADLINE, round).await;
            if let Some(error) = failures.first_error(&round) {
                tracing::warn!(%error, "cannot look after the steps that wait for a load");
            }
            sleep(round.map_or(POLL, |reading| LONGEST_PAUSE.min(reading * PAUSE_FACTOR))).await;
            _ = timeout(POLL, queue.news_for_sleepers()).await;
        }
    }
}

impl Watch {
    fn add(&mut self, Sleeper { id, progress }: Sleeper) {
        if self.steps.get(&id).is_some_and(|(known, _)| *known == progress) {
            return;
        }
        let Ok(watched) = serde_json::from_str::<Watched>(&progress) else { return };
        self.read_until = Some(self.read_until.map_or(watched.since, |until| until.min(watched.since)));
        let prefix = watched.name.prefix();
        self.by_prefix.entry(prefix.len()).or_default().entry(prefix).or_default().insert(id);
        self.steps.insert(id, (progress, watched));
    }

    fn remove(&mut self, id: i64) {
        let Some(prefix) = self.steps.remove(&id).map(|(_, watched)| watched.name.prefix()) else { return };
        let of_length = self.by_prefix.entry(prefix.len()).or_default();
        if of_length.get_mut(&prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            of_length.remove(&prefix);
        }
    }

    fn keep_only(&mut self, sleepers: Vec<Sleeper>) {
        let listed: HashSet<i64> = sleepers.iter().map(|sleeper| sleeper.id).collect();
        let ended: Vec<i64> = self.steps.keys().copied().filter(|id| !listed.contains(id)).collect();
        ended.into_iter().for_each(|id| self.remove(id));
        sleepers.into_iter().for_each(|sleeper| self.add(sleeper));
    }

    fn met_by<'a>(&'a self, name: &'a str, finished_at: DateTime<Utc>) -> impl Iterator<Item = i64> {
        let folded = fold(name);
        let alike = self.by_prefix.iter().filter_map(move |(length, steps)| steps.get(folded.get(..*length)?));
        alike.flatten().copied().filter(move |id| {
            self.steps.get(id).is_some_and(|(_, step)| step.since <= finished_at && step.name.matches(name))
        })
    }

    /// Returns how long it took to read the loads.
    async fn wake_met_steps(&mut self, queue: &Queue, pool: &PgPool) -> sqlx::Result<Duration> {
        let Some(since) = self.read_until.filter(|_| !self.steps.is_empty()) else {
            *self = Self::default();
            return Ok(Duration::ZERO);
        };
        let (until, started) = (settled_time(pool).await?, Instant::now());
        let (mut loads, mut reading) = (Loads { since, before: Some((until, i64::MIN)) }, Duration::ZERO);
        while !self.steps.is_empty()
            && let Some(page) = loads.next_page(pool).await?
        {
            let mut met = HashSet::new();
            for load in page.iter().filter(|load| load.state == SUCCEEDED) {
                names(load).iter().for_each(|name| met.extend(self.met_by(name, load.finished_at)));
            }
            // A few loads cost next to nothing, so they cause no pause.
            reading = if page.len() > 8 { started.elapsed() } else { reading };
            queue.wake(&met.iter().copied().collect::<Vec<_>>()).await?;
            met.into_iter().for_each(|id| self.remove(id));
        }
        self.read_until = Some(until);
        Ok(reading)
    }
}
