//! `ActionType=EXTRACT` and `eagle_wrf_generic_extract`.
//!
//! The result is committed as the task's payload first, and copied to its folder afterwards. So it can be fetched
//! whatever becomes of that file, and a retry delivers the same bytes.

mod pipe;
mod query;
mod slots;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use zip::ZipWriter;

pub use pipe::Output;
pub use query::{Query, too_early};

use super::delivery::Delivery;
use super::distribute::{self, Distribution};
use super::{Context, status};
use crate::delivery::profiles::Profile;
use crate::formats::eagleml::{ExtractDetails, Reason, Report};
use crate::formats::export::Format;
use crate::platform::payloads::Payload;
use crate::queue::{End, Fault, Lease, Step};
use crate::records::{self, Filters, Positions, Selection, Tally, marks};
use pipe::Pipe;

#[derive(Debug, Serialize, Deserialize)]
pub struct Extract {
    /// By name, in load order.
    pub feeds: Vec<String>,
    /// Also the object types without a definition that the store has when the task runs.
    pub with_undefined: bool,
    pub filters: Filters,
    pub max_rows: Option<u64>,
    pub delta_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoke_run: Option<SpokeRun>,
    pub format: Format,
    pub zip: bool,
    pub name_pattern: String,
    /// Under `data/msgcenter`.
    pub folder: String,
    pub profile: Option<Profile>,
    /// From acceptance, to be repeated in the TSR.
    pub notes: Vec<Reason>,
}

/// Every run for a spoke has delta marks, since deletions travel in full runs too.
#[derive(Debug, Serialize, Deserialize)]
pub struct SpokeRun {
    pub is_full: bool,
    /// How far a spoke that pulls says that it has come, which counts in place of our marks.
    pub reached: Option<Positions>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    extracted: Option<Extracted>,
    #[serde(default)]
    is_in_folder: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Extracted {
    pub details: ExtractDetails,
    pub caveats: Vec<Reason>,
    /// Where each delta mark moves once the task has succeeded.
    pub marks: Vec<(i64, DateTime<Utc>)>,
    /// The same, as a spoke keeps them.
    pub positions: Positions,
}

impl Extract {
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let progress: Progress = lease.progress()?;
        let (Extracted { details, caveats, marks, .. }, payload) = self.result(context, lease).await?;
        let (name, reasons) = (details.extract_file_name.clone(), [self.notes, caveats].concat());
        let mut report = Report { reasons, extract_details: Some(details), ..Report::default() };
        if let Some(payload) = &payload {
            let sink = context.folder(&self.folder)?;
            if !progress.is_in_folder {
                Delivery { context, sink: &sink, payload, lease: Some(lease) }.under_free_name(&name).await?;
            }
            if let Some(profile) = &self.profile {
                lease.save(&serde_json::json!({ "is_in_folder": true })).await?;
                match distribute::to_sinks(context, lease, profile, &name, &mut report).await? {
                    Distribution::Pending(step) => return Ok(step),
                    Distribution::Ended(false) => return Ok(Step::Finish(status::outcome(End::Failed, &report)?)),
                    Distribution::Ended(true) => {}
                }
            }
        }
        let end = if payload.is_some() { End::Succeeded } else { End::NoData };
        let mut transaction = lease.begin().await?;
        marks::confirm(&mut transaction, &marks).await?;
        Ok(Step::FinishWith(transaction, status::outcome(end, &report)?))
    }

    /// The result of an earlier run, or else a new one, which is committed unless it has no record.
    pub(super) async fn result(&self, context: &Context, lease: &Lease) -> Result<(Extracted, Option<Payload>), Fault> {
        if let Some(extracted) = lease.progress::<Progress>()?.extracted {
            return Ok((extracted, lease.task.payload.clone()));
        }
        let selections = self.selections(context, lease).await?;
        let (spool, mut extracted) = (context.arrivals.payloads.spool(), Extracted::default());
        let write = async {
            Ok(if self.zip {
                let (zip, tally) =
                    self.write(context, lease, &selections, ZipWriter::new(spool), &mut extracted).await?;
                (zip.finish().map_err(std::io::Error::from)?, tally)
            } else {
                self.write(context, lease, &selections, spool, &mut extracted).await?
            })
        };
        let (spool, tally) = slots::extract(context, lease, Box::pin(write)).await?;
        if tally.records == 0 {
            extracted.details.extract_file_name = ExtractDetails::NO_DATA.into();
            return Ok((extracted, None));
        }
        let (id, date) =
            (&lease.task.identity.correlation_id, lease.task.now.with_timezone(&context.time_zone).format("%Y%m%d"));
        let extension = if self.zip { "zip" } else { self.format.extension() };
        extracted.details.extract_file_name =
            format!("{id}_{}_{}_{date}.{extension}", self.name_pattern, tally.records);
        (extracted.details.total_records, extracted.caveats) = (tally.records, query::caveats(tally));
        let payload = spool.keep().await?;
        lease.attach(&payload, &Progress { extracted: Some(extracted.clone()), is_in_folder: false }).await?;
        Ok((extracted, Some(payload)))
    }

    async fn selections(&self, context: &Context, lease: &Lease) -> Result<Vec<Selection>, Fault> {
        let mut feeds: Vec<_> = self.feeds.iter().map(|name| context.feeds.of(name)).collect();
        if self.with_undefined {
            let stored = records::stored_feeds(lease.pool()).await?;
            feeds.extend(stored.iter().map(|name| context.feeds.of(name)).filter(|feed| !feed.is_defined));
        }
        let mut selections: Vec<Selection> =
            feeds.into_iter().map(|feed| Selection::new(feed, &self.filters)).collect();
        if let Some(uid) = &self.delta_uid {
            let mut transaction = lease.begin().await?;
            let reached = self.spoke_run.as_ref().and_then(|run| run.reached.as_ref());
            if let Some(reached) = reached {
                marks::confirm_reported(&mut transaction, uid, reached).await?;
            }
            for selection in &mut selections {
                let mut mark = marks::open(&mut transaction, uid, &selection.feed, &self.filters).await?;
                mark.is_full = self.spoke_run.as_ref().is_some_and(|run| run.is_full);
                mark.confirmed = reached.map_or(mark.confirmed, |reached| reached.of(&mark.name));
                selection.mark = Some(mark);
            }
            transaction.commit().await?;
        }
        if self.spoke_run.is_some() {
            Selection::take_securities_along(&mut selections);
        }
        Ok(selections)
    }

    async fn write<W: Output>(
        &self,
        context: &Context,
        lease: &Lease,
        selections: &[Selection],
        output: W,
        extracted: &mut Extracted,
    ) -> Result<(W, Tally), Fault> {
        let mut snapshot = query::snapshot(&context.readers, selections, self.max_rows, self.as_of).await?;
        extracted.positions.taken_at = snapshot.now().await?;
        let (pipe, mut tally) = (Pipe::new(output, self.format), Tally::default());
        let reading = async {
            for selection in selections {
                let file = format!("{}.{}", selection.feed.feed_type(), self.format.extension());
                let mut reached = None;
                if let Some(mark) = &selection.mark {
                    let last_change = snapshot.last_change(selection).await?;
                    extracted.marks.push((mark.id, last_change));
                    extracted.positions.marks.push((mark.name.clone(), last_change));
                    reached = selection.tracks_keys().then_some((mark, last_change));
                }
                let (pipe, file) = (&pipe, file.as_str());
                let take = move |records: Vec<records::Selected>| async move {
                    if let Some((mark, as_of)) = reached {
                        let mut transaction = lease.begin().await?;
                        marks::note_sent(&mut transaction, mark, as_of, &records).await?;
                        transaction.commit().await?;
                    }
                    lease.task.meter.count_records(records.len());
                    pipe.send(file, records).await
                };
                snapshot.read(selection, take).await?;
            }
            tally = snapshot.end().await?;
            Ok(Vec::new())
        };
        let reading = reading.await;
        Ok((pipe.finish(reading, None).await?, tally))
    }
}
