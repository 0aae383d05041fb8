//! The task table on its own, with workers that misbehave on demand.

use std::sync::Arc;
use std::time::Duration;

use eaglegate::platform::database::Database;
use eaglegate::queue::*;
use sqlx::{PgConnection, PgPool};
use tokio::sync::{Notify, mpsc};

struct Rig {
    pool: PgPool,
    _database: Database,
    _home: tempfile::TempDir,
}

impl Rig {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = eaglegate::platform::home::Home::at(Some(folder.path().into())).unwrap();
        home.create().unwrap();
        let database = Database::open(&home, None).await.unwrap();
        Self { pool: database.pool(16), _database: database, _home: folder }
    }

    /// A node with one slot.
    fn node(&self, lease: Duration) -> Arc<Queue> {
        let (time_limit, first_delay) = (Duration::from_secs(5), Duration::from_millis(10));
        let policy = Policy { concurrency: 1, attempts: 3, time_limit, first_delay, ..Policy::default() };
        let options = Options {
            policies: [("s".into(), policy)].into(),
            lease,
            max_pending_tasks: 100,
            max_pending_bytes: 1 << 20,
        };
        Queue::start(self.pool.clone(), options)
    }

    async fn end_of(&self, id: i64) -> TaskStatus {
        for _ in 0..3_000 {
            match status(&self.pool, id).await.unwrap() {
                status if status.end().is_some() => return status,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        panic!("task {id} did not end");
    }
}

const LONG: Duration = Duration::from_secs(600);

fn task(job: &str) -> NewTask {
    NewTask { stream: "s".into(), job: job.into(), ..NewTask::default() }
}

fn report(text: impl ToString) -> Result<Step, Fault> {
    Ok(Step::Finish(Outcome::new(End::Succeeded, Some(text.to_string()))))
}

/// Does what its job says.
#[derive(Default)]
struct Scripted {
    /// If set, `pause` reports that it has begun, waits to be resumed, and reports whether it could still write.
    pausing: Option<(mpsc::UnboundedSender<bool>, Arc<Notify>)>,
}

impl Worker for Scripted {
    async fn run(&self, lease: &Lease) -> Result<Step, Fault> {
        let task = &lease.task;
        match (task.job.as_str(), &self.pausing) {
            ("parent", _) if task.progress.is_none() => {
                Ok(Step::AwaitChildren(["flaky", "doomed", "fine"].map(self::task).into(), "{}".into()))
            }
            ("parent", _) => {
                let states =
                    sqlx::query_scalar("SELECT string_agg(state, ' ' ORDER BY id) FROM tasks WHERE parent_id = $1");
                let states: String = states.bind(task.id).fetch_one(lease.pool()).await?;
                report(states)
            }
            ("flaky", _) if task.failures < 2 => Err(Fault::Transient("not yet".into())),
            ("doomed", _) => Err(Fault::Permanent("the server said \0\u{1b}".into())),
            ("panic", _) => panic!("a deliberate panic"),
            ("endless", _) => std::future::pending().await,
            ("outlast", _) => {
                tokio::time::sleep(Duration::from_millis(2_500)).await;
                report(task.attempt)
            }
            ("pause", Some((events, resume))) => {
                events.send(true).unwrap();
                resume.notified().await;
                events.send(lease.save(&"late").await.is_ok()).unwrap();
                report("paused")
            }
            _ => report(task.attempt),
        }
    }

    async fn apply(&self, lane: &mut PgConnection, _: &sqlx::PgPool, tasks: &[Task]) -> Result<Vec<Outcome>, Fault> {
        for task in tasks {
            match task.job.as_str() {
                "panic" => panic!("a deliberate panic"),
                "outlast" => {
                    for _ in 0..10 {
                        sqlx::query("SELECT pg_sleep(0.2)").execute(&mut *lane).await?;
                    }
                }
                "end the session" => {
                    _ = sqlx::query("SELECT pg_terminate_backend(pg_backend_pid())").execute(&mut *lane).await?
                }
                _ => {}
            }
        }
        Ok(tasks.iter().map(|_| Outcome::new(End::Succeeded, None)).collect())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_parent_waits_for_its_children_without_holding_the_only_slot() {
    let rig = Rig::new().await;
    let queue = rig.node(LONG);
    let _workers = queue.work(Scripted::default());
    let parent = queue.submit(task("parent")).await.unwrap();
    assert_eq!(rig.end_of(parent).await.report.unwrap(), "succeeded failed succeeded");
    assert_eq!(rig.end_of(parent + 1).await.report.unwrap(), "3");
    assert_eq!(rig.end_of(parent + 2).await.error.unwrap(), "the server said   ");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_panics_or_never_ends_still_fails() {
    let rig = Rig::new().await;
    let queue = rig.node(LONG);
    let _workers = queue.work(Scripted::default());
    for (job, error) in [("panic", "after 3 attempts"), ("endless", "time_limit of 5s")] {
        let id = queue.submit(task(job)).await.unwrap();
        crate::support::assert_has(&rig.end_of(id).await.error.unwrap(), error);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_panics_or_ends_its_session_each_time_fails_alone() {
    let rig = Rig::new().await;
    let queue = rig.node(Duration::from_secs(2));
    let loads = ["fine", "panic", "fine", "end the session", "fine"].map(|job| NewTask { in_lane: true, ..task(job) });
    let ids = queue.submit_all(loads.into()).await;
    let _workers = queue.work(Scripted::default());
    for (id, error) in ids.into_iter().zip(["", "hit a bug", "", "lost the database", ""]) {
        let status = rig.end_of(id.unwrap()).await;
        assert_eq!(status.end() == Some(End::Succeeded), error.is_empty(), "{status:?}");
        crate::support::assert_has(&status.error.unwrap_or_default(), error);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_healthy_load_may_outlast_the_lease() {
    let rig = Rig::new().await;
    let queue = rig.node(Duration::from_secs(1));
    let _workers = queue.work(Scripted::default());
    let status = rig.end_of(queue.submit(NewTask { in_lane: true, ..task("outlast") }).await.unwrap()).await;
    assert_eq!((status.end(), status.failures), (Some(End::Succeeded), 0), "{status:?}");
}

#[tokio::test]
async fn a_loop_that_panics_starts_again() {
    let mut starts = 0;
    eaglegate::platform::supervisor::supervise("a loop", || {
        starts += 1;
        let is_first = starts == 1;
        async move { assert!(!is_first, "a deliberate panic") }
    })
    .await;
    assert_eq!(starts, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_is_renewed_while_its_worker_lives() {
    let rig = Rig::new().await;
    let nodes = [(); 2].map(|()| rig.node(Duration::from_millis(1_500)));
    let _workers = nodes.each_ref().map(|node| node.work(Scripted::default()));
    let id = nodes[0].submit(task("outlast")).await.unwrap();
    assert_eq!(rig.end_of(id).await.report.unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_lost_its_lease_writes_nothing() {
    let rig = Rig::new().await;
    let ((sender, mut events), resume) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
    let slow = rig.node(LONG);
    let slow_workers = slow.work(Scripted { pausing: Some((sender, resume.clone())) });
    let id = slow.submit(task("pause")).await.unwrap();
    events.recv().await;
    sqlx::query("UPDATE tasks SET due_at = now()").execute(&rig.pool).await.unwrap();
    let _other = rig.node(LONG).work(Scripted::default());
    assert_eq!(rig.end_of(id).await.report.unwrap(), "2");

    resume.notify_one();
    assert_eq!(events.recv().await, Some(false));
    slow_workers.stop(LONG).await;
    assert_eq!(rig.end_of(id).await.report.unwrap(), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_hands_a_task_back_without_counting_a_failure() {
    let rig = Rig::new().await;
    let (sender, mut events) = mpsc::unbounded_channel();
    let queue = rig.node(LONG);
    let workers = queue.work(Scripted { pausing: Some((sender, Arc::default())) });
    queue.submit(task("pause")).await.unwrap();
    events.recv().await;
    workers.stop(Duration::from_millis(50)).await;
    let row: (String, i32) = sqlx::query_as("SELECT state, failures FROM tasks").fetch_one(&rig.pool).await.unwrap();
    assert_eq!(row, ("ready".into(), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_share_commits_and_a_bad_one_fails_alone() {
    let rig = Rig::new().await;
    let queue = rig.node(LONG);
    let submit_all = async |bad: usize| {
        let submissions = (0..50).map(|index| queue.submit(task(if index == bad { "NUL \0" } else { "fine" })));
        futures_util::future::join_all(submissions).await.iter().map(Result::is_ok).collect::<Vec<_>>()
    };
    assert_eq!(submit_all(50).await, [true; 50]);
    let commits: i64 =
        sqlx::query_scalar("SELECT count(DISTINCT xmin::text) FROM tasks").fetch_one(&rig.pool).await.unwrap();
    assert!(commits < 25, "{commits}");
    assert_eq!(submit_all(7).await, (0..50).map(|index| index != 7).collect::<Vec<_>>());
}
