//! A read of the data service: an extract without a task.

use std::sync::Arc;
use std::time::Duration;

use super::pipe::{Output, Pipe};
use crate::database::with_deadline;
use crate::eagleml::{Code, Reason};
use crate::export::Format;
use crate::queue::Fault;
use crate::records::{Selection, Snapshot, Tally};
use crate::workflow::Context;

pub struct Query {
    /// At least one.
    pub selections: Vec<Selection>,
    pub format: Format,
    pub max_rows: Option<u64>,
}

impl Query {
    /// `quick` is the pool for look-ups by key, which must not wait behind long reads.
    pub async fn run<W: Output>(self, context: Arc<Context>, quick: sqlx::PgPool, output: W) -> Result<W, Fault> {
        if self.selections.iter().all(Selection::is_by_key) {
            return with_deadline("answer a query", Duration::from_secs(120), self.read(&quick, output)).await;
        }
        super::slots::query(&context, &quick, &self, output).await
    }

    pub(super) async fn read<W: Output>(&self, pool: &sqlx::PgPool, output: W) -> Result<W, Fault> {
        let mut snapshot = Snapshot::begin(pool, self.max_rows).await?;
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
