//! Searches the finished loads for one that meets an expectation.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::Expectation;
use crate::formats::eagleml::Report;
use crate::platform::arrivals::decoded_name;
use crate::platform::database::with_deadline;
use crate::queue::history::{FinishedJob, Position, finished_in_lane};
use crate::queue::{End, Fault, State};
use crate::records::journal;
use crate::workflows::{Context, Job, undo};

/// A search may read through much history.
pub(super) const SEARCH_DEADLINE: Duration = Duration::from_secs(600);
pub(super) const SUCCEEDED: State = State::Finished(End::Succeeded);

/// A load whose name fits.
pub(super) struct Candidate {
    pub correlation_id: String,
    pub state: State,
    pub finished_at: DateTime<Utc>,
    pub is_undone: bool,
}

impl Candidate {
    pub fn has_loaded(&self) -> bool {
        self.state == SUCCEEDED && !self.is_undone
    }
}

impl Expectation {
    /// Finds the load that comes closest to meeting the expectation. Success counts most, then being in time, and among
    /// equals the latest load wins.
    pub(super) async fn best_load(&self, context: &Context, may_be_late: bool) -> Result<Option<Candidate>, Fault> {
        let (_slot, pool) = (context.read_slots.any().await, &context.readers);
        let rank = |load: &Candidate| (load.has_loaded(), may_be_late || load.finished_at <= self.due);
        let search = async {
            let (undone, mut best) = (journal::undone_tasks(pool).await?, None::<Candidate>);
            let mut loads = Loads { since: self.from, before: None };
            // The pages go back in time, so no further load can beat one that succeeded in time.
            while best.as_ref().map(rank) != Some((true, true))
                && let Some(page) = loads.next_page(pool).await?
            {
                for load in page.into_iter().filter(|load| names(load).iter().any(|name| self.name.matches(name))) {
                    let FinishedJob { id, correlation_id, state, finished_at, .. } = load;
                    let candidate = Candidate { correlation_id, state, finished_at, is_undone: undone.contains(&id) };
                    if Some(rank(&candidate)) > best.as_ref().map(rank) {
                        best = Some(candidate);
                    }
                }
            }
            Ok(best)
        };
        with_deadline("look for an expected load", SEARCH_DEADLINE, search).await
    }
}

/// The loads that finished in a period, the latest first.
pub(super) struct Loads {
    pub since: DateTime<Utc>,
    pub before: Option<Position>,
}

impl Loads {
    pub async fn next_page(&mut self, pool: &PgPool) -> sqlx::Result<Option<Vec<FinishedJob>>> {
        let mut page = finished_in_lane(pool, self.since, self.before).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.before = Some((last.finished_at, last.id));
        page.retain(|task| task.stream != undo::STREAM);
        Ok(Some(page))
    }
}

/// The names that a load goes by: its correlation id, and its file with and without folders and a base64 ending. A
/// dry run has none.
pub(super) fn names(task: &FinishedJob) -> Vec<String> {
    let (mut names, job) = (vec![task.correlation_id.clone()], serde_json::from_str(&task.job).ok());
    if let Some(job @ Job::Load(load)) = &job {
        if job.loaded_file(&Report::default()).is_none() {
            return Vec::new();
        }
        let path = &load.input.name;
        for path in std::iter::once(path.as_str()).chain(decoded_name(path)) {
            names.push(path.into());
            names.extend(path.match_indices('/').map(|(slash, _)| path[slash + 1..].to_owned()));
        }
    }
    names
}
