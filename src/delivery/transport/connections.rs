//! Keeps connections open for the next delivery, and limits them for each server, so that a slow one cannot occupy
//! every worker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::{Endpoint, Server, Transport};
use crate::queue::Fault;

/// OpenSSH drops connections when more than ten are signing in.
const DEFAULT_MAX_CONNECTIONS: usize = 6;
const MAX_IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Connections {
    idle: Mutex<Vec<Idle>>,
    permits: Permits,
    /// A large file needs a permit from here as well.
    large_permits: Permits,
    /// The endpoints whose servers have asked for a pause, and when each pause ends.
    paused: Mutex<Vec<(Endpoint, Instant)>>,
}

/// Endpoints share one limit on connections if they have the same server and the same `max_connections`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pool {
    server: Server,
    max_connections: usize,
}

impl Pool {
    fn of(endpoint: &Endpoint) -> Option<Self> {
        let max_connections = endpoint.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS);
        Some(Self { server: endpoint.server()?, max_connections })
    }
}

/// Each pool's free permits, and when one was last taken.
#[derive(Default)]
struct Permits(Mutex<HashMap<Pool, (Arc<Semaphore>, Instant)>>);

impl Permits {
    /// Takes a permit, or returns `None` for an endpoint without a server. The pool has `reserved` fewer permits than
    /// connections, but at least one.
    async fn take(&self, endpoint: &Endpoint, reserved: usize) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        let Some(pool) = Pool::of(endpoint) else { return Ok(None) };
        let fresh = || (Arc::new(Semaphore::new(pool.max_connections.saturating_sub(reserved).max(1))), Instant::now());
        let (free, last_taken) = self.0.lock().entry(pool.clone()).or_insert_with(fresh).clone();
        // Waiting occupies a worker, so wait only if a permit was handed out recently.
        let wait = if last_taken.elapsed() < MAX_WAIT { MAX_WAIT } else { Duration::ZERO };
        let waited = tokio::time::timeout(wait, free.clone().acquire_owned()).await;
        let permit = waited.ok().and_then(Result::ok).ok_or(Fault::Busy(2 * MAX_WAIT))?;
        self.0.lock().insert(pool, (free, Instant::now()));
        Ok(Some(permit))
    }
}

struct Idle {
    endpoint: Endpoint,
    since: Instant,
    transport: Box<dyn Transport>,
}

/// A permit to use one connection to an endpoint. It connects when it is first used.
pub struct Connection {
    connections: Arc<Connections>,
    endpoint: Endpoint,
    transport: Option<Box<dyn Transport>>,
    /// An idle connection that must be closed before this one opens, to stay within the limit.
    evicted: Option<Idle>,
    permit: Option<OwnedSemaphorePermit>,
    large_permit: Option<OwnedSemaphorePermit>,
}

impl Connections {
    pub fn start() -> Arc<Self> {
        let connections = Arc::new(Self::default());
        let weak = Arc::downgrade(&connections);
        tokio::spawn(async move {
            while let Some(connections) = weak.upgrade() {
                let stale: Vec<_> =
                    connections.idle.lock().extract_if(.., |idle| idle.since.elapsed() > MAX_IDLE_TIME).collect();
                // Closing a connection blocks until the server answers.
                spawn_blocking(|| drop(stale));
                tokio::time::sleep(MAX_IDLE_TIME / 2).await;
            }
        });
        connections
    }

    /// Fails with [`Fault::Busy`] if the server has asked for a pause, or if all its connections are in use.
    pub async fn to(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Connection, Fault> {
        if let Some(rest) = self.remaining_pause(endpoint) {
            return Err(Fault::Busy(rest));
        }
        let permit = self.permits.take(endpoint, 0).await?;
        let mut idle = self.idle.lock();
        let transport =
            idle.iter().rposition(|each| each.endpoint == *endpoint).map(|index| idle.remove(index).transport);
        // Idle connections count against the limit, so there may be no more of them than there are free permits.
        let evicted = permit.as_ref().filter(|_| transport.is_none()).and_then(|permit| {
            let pool = Pool::of(endpoint);
            let in_pool = (0..idle.len()).filter(|&index| Pool::of(&idle[index].endpoint) == pool);
            let surplus = in_pool.rev().nth(permit.semaphore().available_permits())?;
            Some(idle.remove(surplus))
        });
        let (connections, endpoint) = (self.clone(), endpoint.clone());
        Ok(Connection { connections, endpoint, transport, evicted, permit, large_permit: None })
    }

    fn remaining_pause(&self, endpoint: &Endpoint) -> Option<Duration> {
        let (mut paused, now) = (self.paused.lock(), Instant::now());
        paused.retain(|(_, until)| *until > now);
        paused.iter().find(|(each, _)| each == endpoint).map(|(_, until)| *until - now)
    }

    /// Large files never get the last connection, so that small files need not wait for them.
    pub async fn for_large_file(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Connection, Fault> {
        let large_permit = self.large_permits.take(endpoint, 1).await?;
        let mut connection = self.to(endpoint).await?;
        connection.large_permit = large_permit;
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
        let (connections, evicted) = (self.connections.clone(), self.evicted.take());
        let run = move || {
            drop(evicted);
            let mut transport = kept.map_or_else(|| endpoint.connect(), Ok)?;
            let result = work(&mut *transport);
            if let (Err(_), Some(pause)) = (&result, transport.retry_after()) {
                let mut paused = connections.paused.lock();
                paused.retain(|(each, _)| *each != endpoint);
                paused.push((endpoint, Instant::now() + pause));
            }
            result.map(|result| (result, Some(transport).filter(|transport| transport.is_reusable())))
        };
        let (result, transport) = spawn_blocking(run).await??;
        self.transport = transport;
        Ok(result)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.connections.idle.lock().extend(self.evicted.take());
        if let Some(transport) = self.transport.take().filter(|_| self.permit.is_some()) {
            self.connections.idle.lock().push(Idle {
                endpoint: self.endpoint.clone(),
                since: Instant::now(),
                transport,
            });
        }
    }
}
