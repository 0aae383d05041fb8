//! The outside world: senders that repeat a request until it is answered, and a partner that collects its files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::cluster::Cluster;
use super::http::{Client, has};
use super::work::{Kind, Work};
use crate::support::*;

const SENDERS_OF_SMALL_LOADS: usize = 96;
const SENDERS_OF_THE_REST: usize = 4;
const PAUSE_OF_THE_REST: Duration = Duration::from_millis(120);
/// Between two small loads beyond those that are allowed.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Ledger {
    /// Also the files that were dropped, which nothing may lose either.
    pub acknowledged: Vec<Work>,
    pub refusals: Vec<String>,
    /// Requests that got no answer, and were sent again.
    pub unanswered: usize,
    /// The SHA-256 of each file that has appeared at the partner, by name.
    pub collected: HashMap<String, Vec<String>>,
}

pub struct Clients {
    shared: Arc<Shared>,
    senders: Vec<JoinHandle<()>>,
}

struct Shared {
    home: Home,
    partner: PathBuf,
    ledger: Mutex<Ledger>,
    begun: AtomicUsize,
    allowed: AtomicUsize,
    is_over: AtomicBool,
    /// Nobody is left to answer.
    has_failed: AtomicBool,
}

impl Clients {
    pub fn start(cluster: &Cluster, seed: u64) -> Self {
        cluster.nodes[0].load(&entity("EXTRACTED"));
        let shared = Arc::new(Shared {
            home: cluster.home.clone(),
            partner: cluster.sshd.path("files"),
            ledger: Mutex::default(),
            begun: 0.into(),
            allowed: 0.into(),
            is_over: false.into(),
            has_failed: false.into(),
        });
        let sender = |index: usize| {
            let (shared, mut client) = (shared.clone(), Client::new(&cluster.addresses, index));
            let mut random = StdRng::seed_from_u64(seed + index as u64);
            let kinds: &[Kind] = if index < SENDERS_OF_THE_REST { &Kind::RARE } else { &[Kind::Small] };
            thread::spawn(move || {
                while !shared.is_over.load(Relaxed) {
                    let work = Work(*kinds.choose(&mut random).unwrap(), shared.begun.fetch_add(1, Relaxed));
                    shared.send(work, &mut client);
                    if work.0 != Kind::Small {
                        shared.collect();
                        sleep(PAUSE_OF_THE_REST);
                    } else if work.1 >= shared.allowed.load(Relaxed) {
                        sleep(LONGEST_PAUSE.mul_f64(rand::random()));
                    }
                }
            })
        };
        Self { senders: (0..SENDERS_OF_THE_REST + SENDERS_OF_SMALL_LOADS).map(sender).collect(), shared }
    }

    /// Up to this many tasks, small loads come as fast as they are taken. Then they trickle.
    pub fn allow(&self, tasks: usize) {
        self.shared.allowed.store(tasks, Relaxed);
    }

    pub fn acknowledged(&self) -> usize {
        self.shared.ledger.lock().acknowledged.len()
    }

    pub fn await_acknowledged(&self, tasks: usize) {
        eventually("tasks to be acknowledged", || (self.acknowledged() >= tasks).then_some(()));
    }

    /// Waits until a request has got no answer.
    pub fn await_trouble(&self) {
        let before = self.shared.ledger.lock().unanswered;
        eventually("a request to fail", || (self.shared.ledger.lock().unanswered > before).then_some(()));
    }

    pub fn stop_sending(&mut self) {
        self.shared.is_over.store(true, Relaxed);
        self.senders.drain(..).for_each(|sender| assert!(sender.join().is_ok() || thread::panicking()));
    }

    pub fn into_ledger(self) -> Ledger {
        self.shared.collect();
        std::mem::take(&mut self.shared.ledger.lock())
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.has_failed.store(true, Relaxed);
        self.stop_sending();
    }
}

impl Shared {
    fn send(&self, work: Work, client: &mut Client) {
        let stage = || put(&self.home.center("cmw/in"), work, &work.content());
        match work.0 {
            Kind::Dropped => put(&self.home.center("inbound"), work, &work.request()),
            Kind::Polled => put(&self.partner.join("in"), work, &work.request()),
            Kind::Staged => {
                stage();
                self.post(work, client);
            }
            Kind::Late => {
                self.post(work, client);
                stage();
            }
            _ => self.post(work, client),
        }
        self.ledger.lock().acknowledged.push(work);
    }

    fn post(&self, work: Work, client: &mut Client) {
        let (request, mut is_repeat) = (work.request(), false);
        while !self.has_failed.load(Relaxed) {
            match client.call("POST /EagleMLWebService20", &request) {
                Some(answer) if has(&answer, "isNegative>false<") => return,
                Some(answer) if is_repeat && has(&answer, "reasonCode>1<") => return,
                Some(answer) => return self.ledger.lock().refusals.push(format!("{work} was refused: {answer}")),
                None => self.ledger.lock().unanswered += 1,
            }
            is_repeat = true;
            sleep(Duration::from_millis(100));
        }
    }

    /// Takes each file away as soon as it shows, so that one that is partial or comes twice is seen.
    fn collect(&self) {
        let mut ledger = self.ledger.lock();
        for file in fs::read_dir(self.partner.join("out")).into_iter().flatten().flatten() {
            let name = file.file_name().into_string().unwrap();
            if !name.starts_with('.') {
                ledger.collected.entry(name).or_default().push(sha256(&fs::read(file.path()).unwrap()));
                fs::remove_file(file.path()).unwrap();
            }
        }
    }
}

fn put(folder: &Path, work: Work, content: &str) {
    let temporary = folder.join(format!("{work}.tmp"));
    fs::write(&temporary, content).unwrap();
    fs::rename(temporary, folder.join(work.file_name())).unwrap();
}

pub fn sha256(content: &[u8]) -> String {
    digest(&SHA256, content).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
