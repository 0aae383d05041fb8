//! Starts and stops the entrances that belong to a stream, such as its watched folder and its endpoint.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::entrances::collect::Collector;
use crate::entrances::inbox::Inbox;
use crate::gateway::Gateway;
use crate::workflows::streams::Stream;

/// An entrance that has not stopped after this time is cut off, which is as harmless as a crash.
const CLOSING_TIME: Duration = Duration::from_secs(60);

/// The running entrances of each stream, by its name.
#[derive(Default)]
pub(super) struct StreamEntrances(Mutex<HashMap<String, Open>>);

struct Open {
    closing: CancellationToken,
    entrances: JoinSet<()>,
}

/// Starts all entrances of one stream. Each must end soon after `closing` is cancelled.
fn open(gateway: &Arc<Gateway>, stream: &Stream, closing: &CancellationToken) -> anyhow::Result<JoinSet<()>> {
    let mut entrances = JoinSet::new();
    if let Some(inbox) = Inbox::open(gateway, stream, closing.clone()).context("cannot make a stream's folder")? {
        entrances.spawn(inbox.run());
    }
    entrances.extend(Collector::open(gateway, stream, closing.clone()).map(Collector::run));
    Ok(entrances)
}

impl StreamEntrances {
    /// Opens the entrances of the streams that are defined and not open.
    pub fn open_missing(&self, gateway: &Arc<Gateway>) -> anyhow::Result<()> {
        let mut streams = self.0.lock();
        for stream in gateway.definitions().streams.all() {
            if !streams.contains_key(&stream.name) {
                let closing = gateway.stopping.child_token();
                streams.insert(stream.name.clone(), Open { entrances: open(gateway, stream, &closing)?, closing });
            }
        }
        Ok(())
    }

    /// Stops the entrances of the chosen streams, and waits for them.
    pub async fn close(&self, is_chosen: impl Fn(&str) -> bool) {
        let chosen: Vec<Open> = self.0.lock().extract_if(|name, _| is_chosen(name)).map(|(_, open)| open).collect();
        let closed = chosen.into_iter().map(|Open { closing, entrances }| {
            closing.cancel();
            entrances.join_all()
        });
        _ = tokio::time::timeout(CLOSING_TIME, join_all(closed)).await;
    }
}
