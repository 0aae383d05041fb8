//! A query of the data service. It reads records like an extract, but without a task.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool};

use super::pipe::{Output, Pipe};
use crate::formats::eagleml::{Code, Reason};
use crate::formats::export::Format;
use crate::platform::database::with_deadline;
use crate::queue::Fault;
use crate::records::versions::history::{self, History, ListedVersion};
use crate::records::{ReadCounts, Selection, Snapshot, versions};
use crate::workflows::Context;

/// The deadline for look-ups by key and for lists of versions, which take no slot for long reads.
const MAX_QUERY_TIME: Duration = Duration::from_secs(120);

pub struct Query {
    /// There is at least one selection.
    pub selections: Vec<Selection>,
    pub format: Format,
    pub max_rows: Option<u64>,
    pub as_of: Option<DateTime<Utc>>,
}

impl Query {
    /// Look-ups by key run on `lookup_pool`, so that they never wait behind long reads.
    pub async fn run<W: Output>(self, context: Arc<Context>, lookup_pool: sqlx::PgPool, output: W) -> Result<W, Fault> {
        if self.as_of.is_none() && self.selections.iter().all(Selection::is_by_key) {
            return with_deadline("answer a query", MAX_QUERY_TIME, self.read(&lookup_pool, output)).await;
        }
        super::slots::query(&context, &lookup_pool, &self, output).await
    }

    pub(super) async fn read<W: Output>(&self, pool: &sqlx::PgPool, output: W) -> Result<W, Fault> {
        let mut snapshot = snapshot(pool, &self.selections, self.max_rows, self.as_of).await?;
        let pipe = Pipe::new(output, self.format);
        let reading = async {
            for selection in &self.selections {
                snapshot.read(selection, |records| pipe.send("", records)).await?;
            }
            Ok(caveats(snapshot.end().await?))
        };
        let reading = reading.await;
        pipe.finish(reading, self.selections.first().map(|selection| selection.feed.transaction.as_str())).await
    }

    /// Lists the versions of the selected records, the oldest first.
    pub async fn versions(&self, context: &Context) -> Result<Vec<ListedVersion>, history::Error> {
        let reading = async {
            let (mut snapshot, mut history) =
                (Snapshot::begin(&context.readers, None, None).await?, History::default());
            for selection in &self.selections {
                history.add(snapshot.db(), selection).await?;
            }
            snapshot.end().await?;
            Ok(history.into_versions())
        };
        with_deadline("read versions", MAX_QUERY_TIME, reading).await
    }
}

/// Begins a snapshot. It checks `as_of` again, because versions may have been pruned since the request was accepted.
pub(super) async fn snapshot(
    pool: &PgPool,
    selections: &[Selection],
    max_rows: Option<u64>,
    as_of: Option<DateTime<Utc>>,
) -> Result<Snapshot, Fault> {
    let mut snapshot = Snapshot::begin(pool, max_rows, as_of).await?;
    let feeds: Vec<&str> = selections.iter().map(|selection| selection.feed.name.as_str()).collect();
    as_of_problem(snapshot.db(), &feeds, as_of).await?.map_or(Ok(snapshot), |problem| Err(Fault::Permanent(problem)))
}

/// Says why these feeds cannot be read as of that moment, or returns `None` if they can.
pub async fn as_of_problem(
    db: impl PgExecutor<'_>,
    feeds: &[&str],
    as_of: Option<DateTime<Utc>>,
) -> sqlx::Result<Option<String>> {
    let Some(as_of) = as_of else { return Ok(None) };
    let earliest = versions::earliest_moment(db, feeds).await?;
    let written = earliest.to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    Ok((as_of < earliest)
        .then(|| format!("asof is before {written}, and older versions are not kept (setting retention.versions)")))
}

/// Returns the warnings that tell the receiver that a result is incomplete.
pub(super) fn caveats(counts: ReadCounts) -> Vec<Reason> {
    let cut =
        counts.is_cut.then(|| format!("The result was cut at {} records by maxrows. There are more.", counts.records));
    let withheld = (counts.withheld > 0).then(|| {
        format!(
            "The filters left {} records out of batches or transactions that are otherwise in the result. \
             Loading it into this gateway would remove them.",
            counts.withheld
        )
    });
    [(Code::ResultCut, cut), (Code::PartialBatch, withheld)]
        .into_iter()
        .filter_map(|(code, text)| Some(Reason::warning(code, text?)))
        .collect()
}
