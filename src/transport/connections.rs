//! Keeps connections for the next delivery, and keeps one slow server from taking every worker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::{Endpoint, Server, Transport};
use crate::queue::Fault;

/// OpenSSH drops connections when more than ten are signing in.
const PER_SERVER: usize = 6;
const LONGEST_IDLE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Connections {
    idle: Mutex<Vec<Idle>>,
    /// Each server's free turns, and when one last began.
    turns: Mutex<HashMap<Server, (Arc<Semaphore>, Instant)>>,
}

struct Idle {
    endpoint: Endpoint,
    since: Instant,
    transport: Box<dyn Transport>,
}

/// A turn at an endpoint. It connects when it is first used.
pub struct Connection {
    connections: Arc<Connections>,
    endpoint: Endpoint,
    transport: Option<Box<dyn Transport>>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Connections {
    pub fn start() -> Arc<Self> {
        let connections = Arc::new(Self::default());
        let weak = Arc::downgrade(&connections);
        tokio::spawn(async move {
            while let Some(connections) = weak.upgrade() {
                let stale: Vec<_> =
                    connections.idle.lock().extract_if(.., |idle| idle.since.elapsed() > LONGEST_IDLE).collect();
                // Closing waits for the server.
                spawn_blocking(|| drop(stale));
                tokio::time::sleep(LONGEST_IDLE / 2).await;
            }
        });
        connections
    }

    pub async fn to(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Connection, Fault> {
        let mut turn = None;
        if let Some(server) = endpoint.server() {
            let fresh = || (Arc::new(Semaphore::new(PER_SERVER)), Instant::now());
            let (free, last_begun) = self.turns.lock().entry(server.clone()).or_insert_with(fresh).clone();
            // Waiting is worth a worker only while turns are coming free.
            let patience = if last_begun.elapsed() < LONGEST_WAIT { LONGEST_WAIT } else { Duration::ZERO };
            let waited = tokio::time::timeout(patience, free.clone().acquire_owned()).await;
            turn = Some(waited.ok().and_then(Result::ok).ok_or(Fault::Busy(2 * LONGEST_WAIT))?);
            self.turns.lock().insert(server, (free, Instant::now()));
        }
        let mut idle = self.idle.lock();
        let transport =
            idle.iter().rposition(|each| each.endpoint == *endpoint).map(|index| idle.remove(index).transport);
        Ok(Connection { connections: self.clone(), endpoint: endpoint.clone(), transport, turn })
    }
}

impl Connection {
    /// Runs `work` on a thread that may block. After a fault the connection is closed.
    pub async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut (dyn Transport + 'static)) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (endpoint, kept) = (self.endpoint.clone(), self.transport.take());
        let run = move || {
            let mut transport = kept.map_or_else(|| endpoint.connect(), Ok)?;
            work(&mut *transport).map(|result| (result, transport))
        };
        let (result, transport) = spawn_blocking(run).await??;
        self.transport = Some(transport);
        Ok(result)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(transport) = self.transport.take().filter(|_| self.turn.is_some()) {
            self.connections.idle.lock().push(Idle {
                endpoint: self.endpoint.clone(),
                since: Instant::now(),
                transport,
            });
        }
    }
}
