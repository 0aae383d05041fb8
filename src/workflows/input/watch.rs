//! One loop looks after all tasks that wait for a staged file, so that each round costs one pass over them.
//!
//! The loop wakes a task when its file appears, and gives a turn in the lane to the loads that have taken their files.
//! A load gets no turn before an earlier load whose archive is whole, however long that one needs to copy its archive.
//! Otherwise positions could overtake the securities that were staged before them.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::PgPool;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::{LONGEST_SLEEP, POLL, SLOWEST_POLL};
use crate::platform::failures::FailureStreak;
use crate::platform::home::confine;
use crate::queue::{self, Fault, NotLinedUp, Queue};
use crate::workflows::{Context, Job};

/// How the JSON of a [`Job::Load`] begins.
const LOAD: &str = r#"{"load":"#;
/// The loop pauses this many times as long as a round took. That bounds its share of a core, however many tasks wait.
const PAUSE_FACTOR: u32 = 9;

/// When each task was woken. The key is the task's id and the inode of its file.
type Woken = HashMap<(i64, u64), Instant>;

impl Context {
    pub async fn watch_staging(self: &Arc<Self>, queue: &Queue, pool: &PgPool) {
        let (mut woken, mut failures) = (Woken::new(), FailureStreak::default());
        loop {
            let started = Instant::now();
            let round = self.watch_once(queue, pool, &mut woken).await;
            if let Some(error) = failures.first_error(&round) {
                tracing::warn!(%error, "cannot look after the tasks that wait for a file");
            }
            sleep((started.elapsed() * PAUSE_FACTOR).min(SLOWEST_POLL)).await;
            // Only a task of this node ends the wait early. Other nodes have a loop of their own for theirs.
            _ = timeout(round.unwrap_or(SLOWEST_POLL), queue.task_began_waiting()).await;
        }
    }

    /// Runs one round, and returns how long to wait before the next.
    async fn watch_once(self: &Arc<Self>, queue: &Queue, pool: &PgPool, woken: &mut Woken) -> Result<Duration, Fault> {
        woken.retain(|_, at| at.elapsed() < LONGEST_SLEEP);
        let tasks: Arc<[NotLinedUp]> = queue::not_lined_up(pool, LOAD).await?.into();
        if tasks.is_empty() {
            return Ok(SLOWEST_POLL);
        }

        // Each file wakes its task once. From then on the task decides when to look at an unfinished one again.
        let (context, sleepers) = (self.clone(), tasks.clone());
        let mut appeared = spawn_blocking(move || context.files_of_sleeping_tasks(&sleepers)).await?;
        appeared.retain(|file| !woken.contains_key(file));
        queue.wake(&appeared.iter().map(|&(task, _)| task).collect::<Vec<_>>()).await?;
        woken.extend(appeared.into_iter().map(|file| (file, Instant::now())));

        if let Some(last) = tasks.iter().rfind(|task| task.wants_turn).map(|task| task.id) {
            let first_not_ready = self.first_with_archive(pool, tasks.clone(), last).await?;
            let in_turn =
                tasks.iter().filter(|task| task.wants_turn && first_not_ready.is_none_or(|first| task.id < first));
            queue.line_up(&in_turn.map(|task| task.id).collect::<Vec<_>>()).await?;
        }
        Ok(POLL)
    }

    /// Whether any load has its whole archive, but has no turn in the lane yet.
    pub async fn is_any_load_about_to_line_up(self: &Arc<Self>, pool: &PgPool) -> Result<bool, Fault> {
        let tasks = queue::not_lined_up(pool, LOAD).await?;
        if tasks.iter().any(|task| is_load(task) && task.has_payload) {
            return Ok(true);
        }
        Ok(tasks.iter().any(is_load) && self.first_with_archive(pool, tasks.into(), i64::MAX).await?.is_some())
    }

    /// The first load with an id below `before` that has its archive, but that `tasks` does not list as wanting a turn.
    async fn first_with_archive(
        self: &Arc<Self>,
        pool: &PgPool,
        tasks: Arc<[NotLinedUp]>,
        before: i64,
    ) -> Result<Option<i64>, Fault> {
        let wanting: HashSet<i64> = tasks.iter().filter(|task| task.wants_turn).map(|task| task.id).collect();
        let is_candidate = move |task: &&NotLinedUp| is_load(task) && task.id < before && !wanting.contains(&task.id);
        if !tasks.iter().any(|task| is_candidate(&task)) {
            return Ok(None);
        }
        let (context, is_to_check) = (self.clone(), is_candidate.clone());
        let find_staged = move || {
            let mut loads = tasks.iter().filter(is_to_check);
            loads.find(|load| load.has_payload || context.is_staged_whole(load)).map(|load| load.id)
        };
        let staged = spawn_blocking(find_staged).await?;
        // An archive is committed before it leaves staging. So this query finds any that has just left.
        let now = queue::not_lined_up(pool, LOAD).await?;
        let taken = now.iter().filter(is_candidate).find(|load| load.has_payload).map(|load| load.id);
        Ok(staged.into_iter().chain(taken).min())
    }

    /// Returns the id of each sleeping task whose file is in staging, with the inode of that file.
    fn files_of_sleeping_tasks(&self, tasks: &[NotLinedUp]) -> Vec<(i64, u64)> {
        let sleepers = tasks.iter().filter(|task| task.is_sleeping && !task.has_payload);
        let inode = |task| Some(self.staging_folder.join(staged_name(task)?).symlink_metadata().ok()?.ino());
        sleepers.filter_map(|task| Some((task.id, inode(task)?))).collect()
    }

    fn is_staged_whole(&self, task: &NotLinedUp) -> bool {
        let path = staged_name(task).and_then(|name| confine(&self.staging_folder, &name).ok());
        path.is_some_and(|path| matches!(self.arrivals.wait_for_file(&path), Ok(None)))
    }
}

fn is_load(task: &NotLinedUp) -> bool {
    task.job.starts_with(LOAD)
}

fn staged_name(task: &NotLinedUp) -> Option<String> {
    let job: Job = serde_json::from_str(&task.job).ok()?;
    job.input().filter(|input| input.is_sent_or_staged()).map(|input| input.name.clone())
}
