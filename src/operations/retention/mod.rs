//! Removes what is older than its period, in small batches. Any number of nodes may do so at once.

mod files;
mod settings;

use std::path::PathBuf;
use std::time::Instant;

use chrono::{DateTime, Utc};
use sqlx::PgPool;

pub use settings::Settings;

use crate::operations::history::tally;
use crate::platform::audit;
use crate::platform::home::Home;
use crate::platform::payloads::Payloads;
use crate::queue;
use crate::queue::history::{PruneStage, prune_tally};
use crate::records::{journal, prune, stored_feeds, versions};

pub struct Retention {
    pub settings: Settings,
    pub pool: PgPool,
    pub home: Home,
    pub payloads: Payloads,
}

impl Retention {
    pub async fn prune_tasks(&self) -> anyhow::Result<()> {
        let (Self { settings, pool, .. }, now) = (self, self.now().await?);
        let stages = [
            (PruneStage::Payloads, settings.payloads),
            (PruneStage::FailedPayloads, settings.failed_payloads),
            (PruneStage::History, settings.history),
            (PruneStage::Ids, settings.ids),
        ];
        for (stage, period) in stages {
            in_batches(|| self.prune_batch(stage, now - period)).await?;
        }
        in_batches(|| prune_tally(pool, now - settings.history)).await?;
        tally::prune_sinks(pool, now - settings.history).await?;
        Ok(audit::prune(pool, now - settings.audit).await?)
    }

    /// Takes one batch of tasks through a stage, and returns whether there may be more.
    async fn prune_batch(&self, stage: PruneStage, before: DateTime<Utc>) -> sqlx::Result<bool> {
        let Some(batch) = stage.next_batch(&self.pool, before).await? else { return Ok(false) };
        if stage == PruneStage::History {
            // One load may have millions of failed records, so they are deleted in commits of their own.
            let task_ids = batch.task_ids();
            let delete = || sqlx::query(include_str!("sql/drop_failed_records.sql")).bind(&task_ids);
            while delete().execute(&self.pool).await?.rows_affected() > 0 {}
        }
        let (files, payloads) = (batch.prune().await?, self.payloads.clone());
        // If the process dies here, `sweep_payloads` finds the files later.
        _ = tokio::task::spawn_blocking(move || files.iter().for_each(|file| payloads.discard(file))).await;
        Ok(true)
    }

    pub async fn prune_records(&self) -> anyhow::Result<()> {
        let now = self.now().await?;
        // A record's versions are found through its row, so the row of a deleted record is kept at least as long as
        // they are.
        let (versions_before, before) =
            (now - self.settings.versions, now - self.settings.deleted_records.max(self.settings.versions));
        let earliest_retry =
            queue::retryable_turns(&self.pool).await?.into_iter().map(|(_, turn)| turn).min().unwrap_or(i64::MAX);
        prune::idle_marks(&self.pool, now - self.settings.idle_deltas).await?;
        for feed in stored_feeds(&self.pool).await? {
            in_batches(|| versions::prune::blocks(&self.pool, &feed, versions_before)).await?;
            in_batches(|| journal::prune(&self.pool, &feed, versions_before, earliest_retry)).await?;
            in_batches(|| prune::deleted_records(&self.pool, &feed, before)).await?;
        }
        Ok(in_batches(|| prune::delta_keys(&self.pool)).await?)
    }

    /// `watched` are the folders of the streams. Each has a `processed/` to prune.
    pub async fn prune_files(&self, watched: Vec<PathBuf>) -> anyhow::Result<()> {
        let (home, period) = (self.home.clone(), self.settings.files);
        tokio::task::spawn_blocking(move || files::prune_folders(&home, &watched, period)).await?;
        files::sweep_payloads(&self.pool, self.payloads.folder()).await
    }

    async fn now(&self) -> sqlx::Result<DateTime<Utc>> {
        sqlx::query_scalar("SELECT now()").fetch_one(&self.pool).await
    }
}

/// Runs batches until one returns false. After each it rests for as long as the batch took, so that tasks keep most of
/// the database's time.
async fn in_batches<F: Future<Output = sqlx::Result<bool>>>(batch: impl Fn() -> F) -> sqlx::Result<()> {
    loop {
        let started = Instant::now();
        if !batch().await? {
            return Ok(());
        }
        tokio::time::sleep(started.elapsed()).await;
    }
}
