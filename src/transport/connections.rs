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
/// So that a small file does not wait for large ones.
const LARGE_FILES_PER_SERVER: usize = PER_SERVER - 1;
const LONGEST_IDLE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Connections {
    idle: Mutex<Vec<Idle>>,
    turns: Turns,
    /// A large file needs one of these too.
    large_turns: Turns,
}

/// Each server's free turns, and when one last began.
#[derive(Default)]
struct Turns(Mutex<HashMap<Server, (Arc<Semaphore>, Instant)>>);

impl Turns {
    /// `None` for an endpoint without a server.
    async fn take(&self, endpoint: &Endpoint, per_server: usize) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        let Some(server) = endpoint.server() else { return Ok(None) };
        let fresh = || (Arc::new(Semaphore::new(per_server)), Instant::now());
        let (free, last_begun) = self.0.lock().entry(server.clone()).or_insert_with(fresh).clone();
        // Waiting is worth a worker only while turns are coming free.
        let patience = if last_begun.elapsed() < LONGEST_WAIT { LONGEST_WAIT } else { Duration::ZERO };
        let waited = tokio::time::timeout(patience, free.clone().acquire_owned()).await;
        let turn = waited.ok().and_then(Result::ok).ok_or(Fault::Busy(2 * LONGEST_WAIT))?;
        self.0.lock().insert(server, (free, Instant::now()));
        Ok(Some(turn))
    }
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
    large_turn: Option<OwnedSemaphorePermit>,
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
        let turn = self.turns.take(endpoint, PER_SERVER).await?;
        let mut idle = self.idle.lock();
        let transport =
            idle.iter().rposition(|each| each.endpoint == *endpoint).map(|index| idle.remove(index).transport);
        Ok(Connection { connections: self.clone(), endpoint: endpoint.clone(), transport, turn, large_turn: None })
    }

    pub async fn for_large_file(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Connection, Fault> {
        let large_turn = self.large_turns.take(endpoint, LARGE_FILES_PER_SERVER).await?;
        let mut connection = self.to(endpoint).await?;
        connection.large_turn = large_turn;
        Ok(connection)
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
