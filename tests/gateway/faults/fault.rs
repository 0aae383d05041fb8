//! What goes wrong. Each fault waits until it has had its effect, and is over when it returns.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::clients::Clients;
use super::cluster::{Cluster, LEASE};
use super::http::has;
use super::link::{Link, Trap};
use crate::support::*;

/// Each commit on the way of each kind of task, as `steps.sql` names it.
const STEPS: [&str; 22] = [
    "Small accepted",
    "Small finished",
    "Large accepted",
    "Large finished",
    "Staged accepted",
    "Late claimed",
    "Late saved",
    "Late lined up",
    "Dropped accepted",
    "Dropped/notify saved",
    "Dropped/notify finished",
    "Polled accepted",
    "Collected accepted",
    "Extract claimed",
    "Extract saved",
    "Extract finished",
    "Distribution claimed",
    "Distribution waiting",
    "Distribution/deliver claimed",
    "Distribution/deliver saved",
    "Distribution/deliver finished",
    "Distribution finished",
];

pub const LOST_LISTENER: Trap = Trap::Silence(|bytes| bytes.starts_with(b"A\0\0\0") && has(bytes, "eaglegate"));
pub const SILENCE_IN_COPY: Trap = Trap::Silence(|bytes| has(bytes, "PGCOPY"));

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    AtStep(&'static str, Blow),
    Kill,
    KillAll,
    Stop,
    Suspend,
    /// As if the database's clock were set forward. The workers go on, and do not know.
    LeasesEnd,
    PostgresRestart,
    PostgresImmediateStop,
    /// To a synchronous standby, which is read-only for a while.
    Failover,
    ConnectionsCut,
    ConnectionsSilent,
    ConnectionsExhausted,
    ListenerLost,
    SilenceInLoad,
    LongTransaction,
    HomeFull,
    DatabaseFull,
    SinkDrops,
}

/// What befalls a node while its commit is under way.
#[derive(Clone, Copy, Debug)]
pub enum Blow {
    KilledBefore,
    KilledAfter,
    AnswerLost,
    Suspended,
}

impl Fault {
    const AT_ANY_MOMENT: [Self; 17] = [
        Self::Kill,
        Self::KillAll,
        Self::Stop,
        Self::Suspend,
        Self::LeasesEnd,
        Self::PostgresRestart,
        Self::PostgresImmediateStop,
        Self::Failover,
        Self::ConnectionsCut,
        Self::ConnectionsSilent,
        Self::ConnectionsExhausted,
        Self::ListenerLost,
        Self::SilenceInLoad,
        Self::LongTransaction,
        Self::HomeFull,
        Self::DatabaseFull,
        Self::SinkDrops,
    ];
    pub const IN_A_ROUND: usize = STEPS.len() + Self::AT_ANY_MOMENT.len();

    /// One blow at each step, and each other fault once.
    pub fn round(random: &mut StdRng) -> Vec<Self> {
        let blows = [(Blow::KilledBefore, 2), (Blow::KilledAfter, 3), (Blow::AnswerLost, 2), (Blow::Suspended, 1)];
        let at_steps = STEPS.map(|step| Self::AtStep(step, blows.choose_weighted(random, |blow| blow.1).unwrap().0));
        let mut round = [&at_steps[..], &Self::AT_ANY_MOMENT].concat();
        round.shuffle(random);
        round
    }

    pub fn strike(self, cluster: &mut Cluster, clients: &Clients, random: &mut StdRng) {
        let (home, all) = (cluster.home.clone(), 0..cluster.nodes.len());
        let node = random.random_range(all.clone());
        let await_more_tasks = || clients.await_acknowledged(clients.acknowledged() + 50);
        sleep(Duration::from_millis(random.random_range(0..200)));
        match self {
            Self::AtStep(step, blow) => blow.strike(cluster, step, || {}),
            Self::Kill => cluster.restart(node, Signal::SIGKILL),
            Self::KillAll => {
                cluster.nodes.iter().for_each(|node| node.signal(Signal::SIGKILL));
                all.for_each(|node| cluster.restart(node, Signal::SIGKILL));
            }
            Self::Stop => cluster.restart(node, Signal::SIGTERM),
            Self::Suspend => suspend(cluster, node, || {}),
            Self::LeasesEnd => end_leases(cluster),
            Self::PostgresRestart => outlast_postgres(&home, |server| kill(server, Signal::SIGINT).unwrap()),
            Self::PostgresImmediateStop => outlast_postgres(&home, |server| kill(server, Signal::SIGQUIT).unwrap()),
            Self::ConnectionsCut => cluster.database_links.iter().for_each(Link::cut),
            Self::Failover => {
                let standby = cluster.start_standby();
                await_more_tasks();
                cluster.switch_to(standby);
                clients.await_trouble();
                cluster.promote();
            }
            Self::ConnectionsSilent => {
                cluster.database_links[node].silence();
                await_more_tasks();
                cluster.await_tasks_so_far();
            }
            Self::ConnectionsExhausted => {
                let limit =
                    |most| all.clone().map(|node| format!("ALTER ROLE node{node} CONNECTION LIMIT {most};")).collect();
                let [few, any]: [String; 2] = [1, -1].map(limit);
                home.sql(&few);
                cluster.database_links.iter().for_each(Link::cut);
                clients.await_trouble();
                home.sql(&any);
            }
            Self::ListenerLost => Link::spring(&cluster.database_links, LOST_LISTENER, || {}),
            Self::SilenceInLoad => {
                Link::spring(&cluster.database_links, SILENCE_IN_COPY, || {});
                cluster.await_tasks_so_far();
            }
            Self::LongTransaction => {
                let _held = home.hold("SELECT pg_current_xact_id()");
                await_more_tasks();
                cluster.await_tasks_so_far();
            }
            Self::HomeFull => {
                cluster.nodes.iter().for_each(|node| limit_files(node.pid(), "100"));
                clients.await_trouble();
                await_more_tasks();
                cluster.nodes.iter().for_each(|node| limit_files(node.pid(), "unlimited"));
            }
            Self::DatabaseFull => outlast_postgres(&home, |server| {
                limit_files(server, "8192");
                let children = fs::read_to_string(format!("/proc/{server}/task/{server}/children")).unwrap();
                children
                    .split_whitespace()
                    .for_each(|child| limit_files(Pid::from_raw(child.parse().unwrap()), "8192"));
            }),
            Self::SinkDrops => {
                Link::spring(std::slice::from_ref(&cluster.sink_link), Trap::Cut(|bytes| bytes.len() > 10_000), || {})
            }
        }
    }
}

impl Blow {
    pub fn strike(self, cluster: &mut Cluster, step: &str, cause: impl FnOnce()) {
        let caught = cluster.catch(step, cause);
        let node = caught.node;
        match self {
            Self::KilledBefore | Self::KilledAfter => {
                cluster.nodes[node].signal(Signal::SIGKILL);
                if matches!(self, Self::KilledBefore) {
                    cluster.home.sql(&format!("SELECT pg_terminate_backend({}, 60000)", caught.backend));
                }
                drop(caught);
                cluster.restart(node, Signal::SIGKILL);
            }
            Self::AnswerLost => cluster.database_links[node].cut(),
            Self::Suspended => suspend(cluster, node, || drop(caught)),
        }
    }
}

/// The node sleeps past its leases, and until the others have done its work.
fn suspend(cluster: &Cluster, node: usize, then: impl FnOnce()) {
    cluster.nodes[node].signal(Signal::SIGSTOP);
    then();
    sleep(LEASE);
    cluster.await_tasks_so_far();
    cluster.nodes[node].signal(Signal::SIGCONT);
}

/// The sink stalls, so that the old and the new worker of a delivery are both alive when it answers again.
fn end_leases(cluster: &Cluster) {
    let _stalled = cluster.sink_link.stall();
    let running = "SELECT id FROM open_tasks WHERE stream = 'eaglegate_deliver' AND state = 'running'";
    let end = format!(
        "UPDATE tasks SET due_at = now() WHERE id = ANY (ARRAY ({running})) AND state = 'running' RETURNING attempt > 2;
         NOTIFY eaglegate"
    );
    eventually("a delivery to change hands", || cluster.home.sql(&end).contains('t').then_some(()));
}

fn outlast_postgres(home: &Home, end: impl FnOnce(Pid)) {
    let server = home.postmaster().unwrap();
    end(server);
    eventually("a new Postgres", || home.postmaster().filter(|&new| new != server));
    eventually("its recovery", || home.psql().args(["-c", "SELECT"]).output().unwrap().status.success().then_some(()));
}

/// Makes writes past this offset fail, which needs no file system of our own. The process may have ended.
pub fn limit_files(process: Pid, bytes: &str) {
    let Ok(owner) = fs::metadata(format!("/proc/{process}/task")) else { return };
    let mut prlimit = Command::new("prlimit");
    prlimit.args([format!("--pid={process}"), format!("--fsize={bytes}:")]).uid(owner.uid()).gid(owner.gid());
    prlimit.output().expect("prlimit is installed");
}
