//! The state of the whole gateway, across its nodes.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::platform::database::with_short_deadline;
use crate::queue::history::{self, Bucket, StreamState};
use crate::workflows::streams::Streams;

/// The period that a chart covers, and its division into bars.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Period {
    pub name: &'static str,
    pub bucket_seconds: i32,
    buckets: i32,
}

impl Period {
    pub const DAY: Self = Self { name: "24h", bucket_seconds: 1_800, buckets: 48 };
    pub const ALL: [Self; 3] = [
        Self { name: "1h", bucket_seconds: 60, buckets: 60 },
        Self::DAY,
        Self { name: "7d", bucket_seconds: 10_800, buckets: 56 },
    ];
}

#[derive(sqlx::FromRow)]
pub struct SinkState {
    /// The name has the form `profile/sink`.
    pub name: String,
    pub last_success: Option<DateTime<Utc>>,
    pub last_failure: Option<DateTime<Utc>>,
    /// The correlation id of the last delivery.
    pub correlation_id: String,
}

/// How the polls of a stream that collects are going.
#[derive(sqlx::FromRow)]
pub struct CollectorState {
    pub stream: String,
    pub last_success: Option<DateTime<Utc>>,
    /// This and `error` are set while the polls fail.
    pub failing_since: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

pub async fn buckets(pool: &PgPool, period: Period) -> sqlx::Result<Vec<Bucket>> {
    history::buckets(pool, period.bucket_seconds, period.buckets).await
}

pub async fn streams(pool: &PgPool, streams: &Streams) -> sqlx::Result<Vec<StreamState>> {
    let names: Vec<&str> = streams.all().iter().map(|stream| stream.name.as_str()).collect();
    history::streams(pool, &names).await
}

pub async fn sinks(pool: &PgPool) -> sqlx::Result<Vec<SinkState>> {
    with_short_deadline("read the sinks", sqlx::query_as("SELECT * FROM sinks ORDER BY name").fetch_all(pool)).await
}

pub async fn collectors(pool: &PgPool, streams: &Streams) -> sqlx::Result<Vec<CollectorState>> {
    let names: Vec<&str> = streams.collecting().map(|stream| stream.name.as_str()).collect();
    let query = "SELECT stream, last_success, failing_since, error
                 FROM unnest($1::text[]) AS stream LEFT JOIN collecting_streams USING (stream) ORDER BY stream";
    with_short_deadline("read the collectors", sqlx::query_as(query).bind(names).fetch_all(pool)).await
}
