//! Collects a partner's files from a server or a folder, for a stream with the handler `collect`.
//!
//! One node holds the stream and [polls](poll) it. The [watchlist] says which files are new and have stopped changing.
//! Each of them is [downloaded](download), [offered](offer) to the gateway, and noted in the [ledger].
//!
//! The hold only saves work. What makes a file one task is a key in that task's commit, so neither a crash nor a node
//! that has lost its hold without knowing can load a file twice.

mod download;
mod ledger;
mod offer;
mod poll;
mod watchlist;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;
use crate::platform::supervisor::supervise;
use crate::queue::Fault;
use crate::workflows::streams::{Handler, Stream};
use ledger::{Hold, Ledger};
use poll::Poll;
use watchlist::Watchlist;

/// A hold lasts this many heartbeats, as a task's lease does.
const HEARTBEATS_PER_HOLD: u32 = 4;
/// After a failure the next poll comes no later than this, however long `poll_interval` is.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(300);

pub struct Collector {
    gateway: Arc<Gateway>,
    ledger: Ledger,
    /// Is cancelled when the node stops or the stream changes.
    closing: CancellationToken,
}

impl Collector {
    /// Returns the stream's collector, if it is a stream that collects.
    pub fn open(gateway: &Arc<Gateway>, stream: &Stream, closing: CancellationToken) -> Option<Self> {
        (stream.handler() == Handler::Collect).then(|| {
            let ledger = Ledger::new(gateway.pool.clone(), &stream.name);
            Self { gateway: gateway.clone(), ledger, closing }
        })
    }

    /// Runs until the collector is closed. It may be cut off at any point.
    pub async fn run(self) {
        let name = format!("the collector of {}", self.ledger.stream);
        self.closing.run_until_cancelled(supervise(name, || self.poll_whenever_held())).await;
        _ = self.ledger.release().await;
    }

    async fn poll_whenever_held(&self) {
        let heartbeat = self.gateway.context.heartbeat;
        let hold = || self.ledger.hold(heartbeat * HEARTBEATS_PER_HOLD);
        loop {
            if let Ok(Some(held)) = hold().await {
                let renewing = async {
                    while !matches!(hold().await, Ok(None)) {
                        sleep(heartbeat).await;
                    }
                };
                tokio::select! { () = self.keep_polling(held) => {}, () = renewing => {} }
            }
            sleep(heartbeat).await;
        }
    }

    async fn keep_polling(&self, mut hold: Hold) {
        let (gateway, ledger) = (&*self.gateway, &self.ledger);
        let (mut watchlist, mut last_problem) = (Watchlist::default(), None);
        loop {
            let definitions = gateway.definitions();
            let Some(stream) = definitions.streams.named(&ledger.stream) else { return };
            let mut poll = Poll { gateway, ledger, stream, watchlist: &mut watchlist, pause: stream.poll_interval() };
            let outcome = poll.run(&definitions, &mut hold).await;
            if let Some(Fault::Busy(pause)) = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
                sleep(*pause).await;
                continue;
            }
            let problem =
                outcome.err().map(|problem| format!("{:.1000}", format!("{problem:#}").replace(char::is_control, " ")));
            match &problem {
                _ if problem == last_problem => {}
                Some(problem) => tracing::warn!(stream = stream.name, problem, "cannot collect"),
                None => tracing::info!(stream = stream.name, "collecting works again"),
            }
            _ = ledger.note_health(problem.as_deref()).await;
            sleep(if problem.is_some() { poll.pause.min(LONGEST_RETRY_PAUSE) } else { poll.pause }).await;
            last_problem = problem;
        }
    }
}
