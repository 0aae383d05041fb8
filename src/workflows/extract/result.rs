//! Reads the selected records into a file, and commits that file as the task's payload.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use zip::ZipWriter;

use super::pipe::{Output, Pipe};
use super::{Extract, Progress, query, slots};
use crate::formats::eagleml::{ExtractDetails, Reason};
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Lease};
use crate::records::{self, Feeds, ReadCounts, Selection, marks};
use crate::workflows::Context;
use crate::workflows::hooks::ExtractHook;

/// What is known of a result, apart from the file itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extracted {
    pub details: ExtractDetails,
    pub caveats: Vec<Reason>,
    /// The id of each delta mark, and where it moves once the task has succeeded.
    pub marks: Vec<(i64, DateTime<Utc>)>,
    #[serde(rename = "positions")]
    pub named_marks: NamedMarks,
}

/// The new delta marks by name, for a consumer that keeps its own copy of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NamedMarks {
    /// When the records were read.
    pub taken_at: DateTime<Utc>,
    pub marks: Vec<(String, DateTime<Utc>)>,
}

impl Extract {
    /// Returns the result of an earlier attempt, or else makes one. A result without records has no payload.
    pub async fn result(&self, context: &Context, lease: &Lease) -> Result<(Extracted, Option<Payload>), Fault> {
        if let Some(extracted) = lease.progress::<Progress>()?.extracted {
            return Ok((extracted, lease.task.payload.clone()));
        }
        let definitions = context.definitions();
        let selections = self.selections(&definitions.feeds, lease).await?;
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
        let (id, date) = (
            &lease.task.identity.correlation_id,
            lease.task.now.with_timezone(&definitions.time_zone).format("%Y%m%d"),
        );
        let extension = if self.zip { "zip" } else { self.format.extension() };
        extracted.details.extract_file_name =
            format!("{id}_{}_{}_{date}.{extension}", self.name_pattern, tally.records);
        (extracted.details.total_records, extracted.caveats) = (tally.records, query::caveats(tally));
        let payload = spool.keep().await?;
        lease.attach(&payload, &Progress { extracted: Some(extracted.clone()), is_in_folder: false }).await?;
        Ok((extracted, Some(payload)))
    }

    async fn selections(&self, defined: &Feeds, lease: &Lease) -> Result<Vec<Selection>, Fault> {
        let mut feeds: Vec<_> = self.feeds.iter().map(|name| defined.of(name)).collect();
        if self.with_undefined {
            let stored = records::stored_feeds(lease.pool()).await?;
            feeds.extend(stored.iter().map(|name| defined.of(name)).filter(|feed| !feed.is_defined));
        }
        let mut selections: Vec<Selection> =
            feeds.into_iter().map(|feed| Selection::new(feed, &self.filters)).collect();
        if let Some(uid) = &self.delta_uid {
            let mut transaction = lease.begin().await?;
            if let Some(hook) = &self.hook {
                hook.before_marks(&mut transaction, uid).await?;
            }
            for selection in &mut selections {
                selection.mark = Some(marks::open(&mut transaction, uid, &selection.feed, &self.filters).await?);
            }
            transaction.commit().await?;
        }
        if let Some(hook) = &self.hook {
            hook.adjust_selections(&mut selections);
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
    ) -> Result<(W, ReadCounts), Fault> {
        let mut snapshot = query::snapshot(&context.readers, selections, self.max_rows, self.as_of).await?;
        extracted.named_marks.taken_at = snapshot.now().await?;
        let (pipe, mut tally) = (Pipe::new(output, self.format), ReadCounts::default());
        let reading = async {
            for selection in selections {
                let file = format!("{}.{}", selection.feed.feed_type(), self.format.extension());
                let mut reached = None;
                if let Some(mark) = &selection.mark {
                    let last_change = snapshot.last_change(selection).await?;
                    extracted.marks.push((mark.id, last_change));
                    extracted.named_marks.marks.push((mark.name.clone(), last_change));
                    reached = selection.tracks_keys().then_some((mark, last_change));
                }
                let (pipe, file) = (&pipe, file.as_str());
                let take = move |records: Vec<records::SelectedRecord>| async move {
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
