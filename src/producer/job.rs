//! An information job. A [`Request`] is the job as ICS sends it, and a [`Job`] has been checked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config::{Delivery, InfoType, Settings, is_id};
use super::filter::{self, Filter};
use crate::delivery::transport::Server;
use crate::delivery::transport::http::parse_url;

/// The JSON Schema that tells ICS which fields a [`Definition`] takes.
pub(super) const SCHEMA: &str = include_str!("job_schema.json");
/// The concurrency is limited, because each POST in flight holds a connection and its body.
const MAX_CONCURRENCY: usize = 64;
const MAX_BUFFERING_MS: u64 = 160_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Request {
    pub info_job_identity: String,
    #[serde(default)]
    pub info_type_identity: String,
    info_job_data: Option<Map<String, Value>>,
    target_uri: Option<String>,
    owner: Option<String>,
    last_updated: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Definition {
    filter: Option<String>,
    filter_type: Option<filter::Kind>,
    max_concurrency: Option<usize>,
    buffer_timeout: Option<Buffering>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Buffering {
    pub max_size: usize,
    #[serde(alias = "maxTimeMiliseconds")]
    max_time_milliseconds: u64,
}

pub(super) struct Job {
    pub id: String,
    pub info_type: Arc<InfoType>,
    pub target: Url,
    pub filter: Option<Filter>,
    pub concurrency: usize,
    pub buffering: Option<Buffering>,
}

impl Request {
    pub fn check(&self, info_type: &Arc<InfoType>, settings: &Settings) -> anyhow::Result<Job> {
        let id = self.info_job_identity.clone();
        ensure!(is_id(&id), "info_job_identity must have 1 to 500 bytes, and no control character");
        let target = self.target(&[&settings.allowed_hosts, &info_type.allowed_hosts])?;
        let data = Value::Object(self.info_job_data.clone().unwrap_or_default());
        let Definition { filter, filter_type, max_concurrency, buffer_timeout } =
            serde_json::from_value(data).context("info_job_data")?;
        ensure!(max_concurrency != Some(0), "maxConcurrency must be at least 1");
        ensure!(buffer_timeout.is_none_or(|buffering| buffering.max_size > 0), "maxSize must be at least 1");
        ensure!(
            buffer_timeout.is_none_or(|buffering| buffering.max_time_milliseconds <= MAX_BUFFERING_MS),
            "maxTimeMilliseconds must be at most {MAX_BUFFERING_MS}"
        );
        Ok(Job {
            id,
            info_type: info_type.clone(),
            target,
            filter: filter.map(|text| Filter::new(filter_type.unwrap_or_default(), &text)).transpose()?,
            concurrency: max_concurrency.unwrap_or(1).min(MAX_CONCURRENCY),
            // As in the adapter, a waiting time of zero turns buffering off.
            buffering: buffer_timeout.filter(|buffering| buffering.max_time_milliseconds > 0),
        })
    }

    fn target(&self, allow_lists: &[&Option<Vec<String>>]) -> anyhow::Result<Url> {
        let target = self.target_uri.as_deref().and_then(parse_url).and_then(|url| Some((Server::of(&url)?, url)));
        let (server, url) = target.context("target_uri must be an http:// or https:// URL")?;
        let mut lists = allow_lists.iter().copied().flatten();
        ensure!(
            lists.all(|hosts| hosts.iter().any(|host| server.is_named_by(host))),
            "target_uri leads to {server}, which is not among the allowed hosts"
        );
        Ok(url)
    }
}

impl Job {
    pub fn sends_arrays(&self) -> bool {
        self.info_type.delivery == Delivery::Batch || self.buffering.is_some()
    }

    pub fn takes_whole_batches(&self) -> bool {
        self.info_type.delivery == Delivery::Batch && self.buffering.is_none() && self.filter.is_none()
    }

    pub fn content_type(&self) -> &'static str {
        if self.sends_arrays() || self.info_type.is_json { "application/json" } else { "text/plain; charset=utf-8" }
    }
}

impl Buffering {
    pub fn max_time(self) -> Duration {
        Duration::from_millis(self.max_time_milliseconds)
    }
}
