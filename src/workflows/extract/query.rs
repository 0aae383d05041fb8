//! A read of the data service: an extract without a task.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool};

use super::pipe::{Output, Pipe};
use crate::formats::eagleml::{Code, Reason};
use crate::formats::export::Format;
use crate::platform::database::with_deadline;
use crate::queue::Fault;
use crate::records::versions::history::{self, History, Listed};
use crate::records::{Selection, Snapshot, Tally, versions};
use crate::workflows::Context;

/// For those that have no slot for long reads.
const LONGEST_QUERY: Duration = Duration::from_secs(120);

pub struct Query {
    /// At least one.
    pub selections: Vec<Selection>,
    pub format: Format,
    pub max_rows: Option<u64>,
    pub as_of: Option<DateTime<Utc>>,
}

impl Query {
    /// `quick` is the pool for look-ups by key, which must not wait behind long reads.
    pub async fn run<W: Output>(self, context: Arc<Context>, quick: sqlx::PgPool, output: W) -> Result<W, Fault> {
        if self.as_of.is_none() && self.selections.iter().all(Selection::is_by_key) {
            return with_deadline("answer a query", LONGEST_QUERY, self.read(&quick, output)).await;
        }
        super::slots::query(&context, &quick, &self, output).await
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

    /// The versions of the selected records, the oldest first.
    pub async fn versions(&self, context: &Context) -> Result<Vec<Listed>, history::Error> {
        let reading = async {
            let (mut snapshot, mut history) =
                (Snapshot::begin(&context.readers, None, None).await?, History::default());
            for selection in &self.selections {
                history.add(snapshot.db(), selection).await?;
            }
            snapshot.end().await?;
            Ok(history.into_versions())
        };
        with_deadline("read versions", LONGEST_QUERY, reading).await
    }
}

/// The versions may have been pruned since the request was checked.
pub(super) async fn snapshot(
    pool: &PgPool,
    selections: &[Selection],
    max_rows: Option<u64>,
    as_of: Option<DateTime<Utc>>,
) -> Result<Snapshot, Fault> {
    let mut snapshot = Snapshot::begin(pool, max_rows, as_of).await?;
    let feeds: Vec<&str> = selections.iter().map(|selection| selection.feed.name.as_str()).collect();
    too_early(snapshot.db(), &feeds, as_of).await?.map_or(Ok(snapshot), |problem| Err(Fault::Permanent(problem)))
}

/// Why these feeds cannot be read as of that moment.
pub async fn too_early(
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

/// What the receiver of a result must know.
pub(super) fn caveats(tally: Tally) -> Vec<Reason> {
    let cut =
        tally.is_cut.then(|| format!("The result was cut at {} records by maxrows. There are more.", tally.records));
    let withheld = (tally.withheld > 0).then(|| {
        format!(
            "The filters left {} records out of batches or transactions that are otherwise in the result. \
             Loading it into this gateway would remove them.",
            tally.withheld
        )
    });
    [(Code::ResultCut, cut), (Code::PartialBatch, withheld)]
        .into_iter()
        .filter_map(|(code, text)| Some(Reason::warning(code, text?)))
        .collect()
}
