//! Limits the memory of the requests that are still being received or parsed.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, web};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use super::Problem;
use crate::formats::limits::Exceeded;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Few large bodies are parsed at a time, because each may hold several times `max_record_size` in memory.
const MAX_LARGE_PARSES: usize = 4;

pub(super) struct BodyLimiter {
    /// The requests that wait for more data from their client, the one that has waited longest first. Removing an entry
    /// makes its request fail with 503.
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<()>>>,
    next_number: AtomicU64,
    max_waiting: u64,
    parsers: Arc<Semaphore>,
}

struct Waiter<'a>(&'a BodyLimiter, u64);

impl BodyLimiter {
    pub fn of(request: &HttpRequest) -> &Self {
        request.app_data::<web::Data<Self>>().expect("the routes are served with a body limiter")
    }

    pub fn new(max_waiting: u64) -> Self {
        let parsers = Arc::new(Semaphore::new(MAX_LARGE_PARSES));
        Self { waiting: Mutex::default(), next_number: AtomicU64::new(0), max_waiting, parsers }
    }

    /// Waits for more of a body. If too many requests are waiting, the one that has waited longest gets a 503, so that
    /// slow clients cannot keep others out.
    pub async fn await_client<T>(&self, read: impl Future<Output = T>) -> Result<T, Problem> {
        let mut read = pin!(read);
        if let Some(read) = read.as_mut().now_or_never() {
            return Ok(read);
        }
        let (_waiter, evicted) = self.enter();
        tokio::select! {
            biased;
            read = read => Ok(read),
            _ = evicted => Err(Problem::unavailable(Exceeded::SlowRequests(self.max_waiting))),
            () = sleep(TIMEOUT) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming")),
        }
    }

    /// Runs `parse` on another thread, as soon as a permit is free.
    pub async fn parse_large<T: Send + 'static>(
        &self,
        parse: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let permit = timeout(TIMEOUT, self.parsers.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Problem::unavailable("too many large requests are waiting to be read"))?;
        // The thread holds the permit, because it goes on even if the client hangs up.
        web::block(move || (parse(), permit).0).await.map_err(Problem::unavailable)
    }

    fn enter(&self) -> (Waiter<'_>, oneshot::Receiver<()>) {
        let (number, (keep, evicted)) = (self.next_number.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let mut waiting = self.waiting.lock();
        if waiting.len() as u64 >= self.max_waiting {
            waiting.pop_first();
        }
        waiting.insert(number, keep);
        (Waiter(self, number), evicted)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}
