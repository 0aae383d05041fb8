//! Reads and discards the rest of a request's body, so that its client gets to see the answer.

use std::time::Duration;

use actix_web::http::StatusCode;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;

use super::Problem;
use super::body_limiter::BodyLimiter;
use crate::formats::limits::Limits;

/// A client that is silent for this long is taken to be waiting for its 401.
const SILENCE_BEFORE_401: Duration = Duration::from_secs(5);

/// Reads on for up to a second. Most clients read a refusal only after they have sent everything, and see a reset if we
/// hang up before that.
pub(super) async fn drain<E>(mut payload: impl Stream<Item = Result<Bytes, E>> + Unpin) {
    _ = timeout(Duration::from_secs(1), async { while let Some(Ok(_)) = payload.next().await {} }).await;
}

/// Reads the rest of the body before a problem is reported. Many clients sign in only after a 401, which they read once
/// they have sent the whole request. So before a 401, this reads for as long as the client sends.
pub(super) async fn drain_before<E>(
    problem: &Problem,
    mut payload: impl Stream<Item = Result<Bytes, E>> + Unpin,
    limits: &Limits,
    limiter: &BodyLimiter,
) {
    if problem.status != StatusCode::UNAUTHORIZED {
        return drain(payload).await;
    }
    let mut drained = 0;
    while drained <= limits.request_size
        && let Ok(Ok(Some(Ok(chunk)))) = timeout(SILENCE_BEFORE_401, limiter.await_client(payload.next())).await
    {
        drained += chunk.len() as u64;
    }
}
