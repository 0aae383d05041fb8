//! Keeps the producer registered with the Information Coordinator Service, and keeps our jobs equal to its jobs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::config::Types;
use super::failure_log::FailureLog;
use super::job::{self, Request};
use super::{Producer, store, successful, unanswered};

/// The timeout is long, because ICS may replay every job before it answers a registration.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_SIZE: usize = 64 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
struct Registration {
    supported_info_types: BTreeSet<String>,
    info_job_callback_url: String,
    info_producer_supervision_callback_url: String,
}

struct Ics {
    producer: Arc<Producer>,
    /// The producer's id. It is the same on all nodes, and equals the id that the adapter would have.
    id: String,
    has_registered: bool,
    /// The jobs in which the last listing differed from our store, by their id. `None` means that ICS did not list the
    /// job.
    differences: HashMap<String, Option<Request>>,
}

pub(super) async fn run(producer: Arc<Producer>) {
    let (mut changes, interval) = (producer.types.subscribe(), producer.config.settings.ics_interval);
    let id = producer.config.application.own_url("").replace('/', "_");
    let mut failures = FailureLog::new("the contact with ICS", &id);
    let mut ics = Ics { producer, id, has_registered: false, differences: HashMap::new() };
    loop {
        let types = changes.borrow_and_update().clone();
        match ics.run_once(&types).await {
            Ok(()) => failures.succeeded(),
            Err(error) => failures.failed(error),
        }
        _ = timeout(interval, changes.changed()).await;
    }
}

impl Ics {
    async fn run_once(&mut self, types: &Types) -> anyhow::Result<()> {
        // The differences are cleared first, so that two listings count as consecutive only if nothing failed between
        // them.
        let earlier = std::mem::take(&mut self.differences);
        let application = &self.producer.config.application;
        let ours = Registration {
            supported_info_types: types.all().map(|info_type| info_type.id.clone()).collect(),
            info_job_callback_url: application.own_url("/dmaap_dataproducer/info_job"),
            info_producer_supervision_callback_url: application.own_url("/dmaap_dataproducer/health_check"),
        };
        if !self.has_registered || self.get(&["info-producers", &self.id]).await?.as_ref() != Some(&ours) {
            self.register(&ours).await?;
            self.has_registered = true;
            return Ok(());
        }
        let Some(listed) = self.get(&["info-producers", &self.id, "info-jobs"]).await? else { return Ok(()) };
        self.differences = self.compare(listed, types).await?;
        // A listing may be older than a callback, so a difference is applied only when two listings in a row show it.
        for (id, theirs) in self.differences.iter().filter(|(id, theirs)| earlier.get(*id) == Some(theirs)) {
            match theirs {
                Some(request) => store::save_job(&self.producer.pool, request).await?,
                None => store::remove_job(&self.producer.pool, id).await?,
            }
        }
        Ok(())
    }

    /// Registers the types and the producer. A type that we no longer have is never deleted, because ICS would delete
    /// its jobs.
    async fn register(&self, registration: &Registration) -> anyhow::Result<()> {
        let schema: Value = serde_json::from_str(job::SCHEMA)?;
        let description = json!({"info_job_data_schema": schema, "info_type_information": {}});
        for id in &registration.supported_info_types {
            self.put(&["info-types", id], &description).await.with_context(|| format!("the type {id}"))?;
        }
        self.put(&["info-producers", &self.id], registration).await?;
        tracing::info!(producer = self.id, types = ?registration.supported_info_types, "registered with ICS");
        Ok(())
    }

    /// Returns the jobs in which the listing differs from our store. A listed job that we would refuse counts as
    /// absent.
    async fn compare(&self, listed: Vec<Request>, types: &Types) -> sqlx::Result<HashMap<String, Option<Request>>> {
        let stored = store::jobs(&self.producer.pool).await?.into_iter();
        let mut ours: HashMap<_, _> = stored.map(|job| (job.request.info_job_identity.clone(), job.request)).collect();
        let mut differences = HashMap::new();
        for theirs in listed {
            let info_type = types.get(&theirs.info_type_identity);
            let is_good = info_type.is_some_and(|each| theirs.check(each, &self.producer.config.settings).is_ok());
            if is_good && ours.remove(&theirs.info_job_identity).as_ref() != Some(&theirs) {
                differences.insert(theirs.info_job_identity.clone(), Some(theirs));
            }
            tokio::task::coop::consume_budget().await;
        }
        differences.extend(ours.into_keys().map(|id| (id, None)));
        Ok(differences)
    }

    async fn put(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<()> {
        let request = self.producer.direct.put(self.url(path)).timeout(TIMEOUT).json(body);
        successful(self.producer.send(request).await?).await?;
        Ok(())
    }

    /// Returns `None` if ICS answers 404.
    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<Option<T>> {
        let response = self.producer.send(self.producer.direct.get(self.url(path)).timeout(TIMEOUT)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (mut response, mut body) = (successful(response).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_ANSWER_SIZE, "its answer has more than {MAX_ANSWER_SIZE} bytes");
        }
        serde_json::from_slice(&body).map(Some).context("its answer cannot be read")
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.producer.config.application.ics_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["data-producer", "v1"]).extend(path);
        }
        url
    }
}
