//! The hub's part: an extract that it sends, or that a spoke has asked for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::exchange::{Exchange, ExchangeResult};
use super::{MARKS, keep_copy, read_route, send_file};
use crate::formats::eagleml::{Reason, Report};
use crate::queue::{End, Fault, Lease, Step};
use crate::records::{RemoteMarks, Selection, marks};
use crate::workflows::extract::{Extract, Extracted, NamedMarks};
use crate::workflows::hooks::{ExtractHook, InputServer};
use crate::workflows::i2i::links::{ArchiveDelivery, LinkName};
use crate::workflows::job::JobKind;
use crate::workflows::{Context, status};

/// Extracts for a spoke, and asks the spoke to load the archive.
#[derive(Debug, Serialize, Deserialize)]
pub struct Push {
    pub extract: Extract,
    pub exchange: Exchange,
}

/// Extracts for a spoke that has asked for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Serve {
    pub extract: Extract,
    pub link: LinkName,
    #[serde(rename = "handover")]
    pub archive_delivery: ArchiveDelivery,
}

impl JobKind for Push {
    async fn run(mut self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (Extracted { details, caveats, marks, named_marks }, archive) = self.extract.result(context, lease).await?;
        let (name, mut end) = (details.extract_file_name.clone(), End::NoData);
        let reasons: Vec<Reason> = [self.extract.notes, caveats].concat();
        let mut report = Report { reasons, extract_details: Some(details), ..Report::default() };
        if let Some(archive) = &archive {
            let Some(ExchangeResult { end: remote_end, report: remote, .. }) = Exchange::result(lease).await? else {
                keep_copy(context, read_route(context, &self.exchange.link).await?.from_folder, &name, archive).await?;
                self.exchange
                    .parameters
                    .extend([("WorkflowData".into(), name.clone()), (MARKS.into(), marks_text(named_marks))]);
                self.exchange.archive = Some(name);
                return self.exchange.start(lease).await;
            };
            (end, report.load_details) = (remote_end, remote.load_details);
            report.reasons.splice(0..0, remote.reasons);
        }
        let mut transaction = lease.begin().await?;
        if end != End::Failed {
            marks::confirm(&mut transaction, &marks).await?;
        }
        Ok(Step::FinishWith(transaction, status::outcome(end, &report)?))
    }

    fn subject(&self) -> String {
        self.exchange.subject()
    }
}

impl JobKind for Serve {
    /// The delta marks do not move here. The spoke's next request says whether it has loaded this archive.
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (Extracted { mut details, caveats, named_marks, .. }, archive) =
            self.extract.result(context, lease).await?;
        if let Some(archive) = &archive {
            let (name, link) = (&details.extract_file_name, self.link.clone());
            keep_copy(context, read_route(context, &link).await?.from_folder, name, archive).await?;
            if self.archive_delivery == ArchiveDelivery::Ftp {
                let sink = context.with_profiles(move |profiles| link.folder(profiles));
                send_file(context, &sink.await?, name, archive).await?;
            }
            details.is_inline = self.archive_delivery == ArchiveDelivery::Inline;
        }
        details.i2i_marks = Some(marks_text(named_marks));
        let report = Report {
            reasons: [self.extract.notes, caveats].concat(),
            extract_details: Some(details),
            ..Report::default()
        };
        Ok(Step::Finish(status::outcome(if archive.is_some() { End::Succeeded } else { End::NoData }, &report)?))
    }

    fn subject(&self) -> String {
        self.link.sid.clone().unwrap_or_default()
    }
}

/// Writes the marks that an archive reaches, as they are sent to the spoke.
fn marks_text(NamedMarks { taken_at, marks }: NamedMarks) -> String {
    RemoteMarks { taken_at, marks }.to_string()
}

/// The hook of an extract for a spoke. Every such extract has delta marks, because a full run sends deletions too.
#[derive(Debug, Serialize, Deserialize)]
pub struct SpokeRun {
    pub(super) is_full: bool,
    /// The marks that a spoke reports when it pulls. They count instead of the hub's own marks.
    pub(super) reached: Option<RemoteMarks>,
}

impl ExtractHook for SpokeRun {
    async fn before_marks(&self, db: &mut PgConnection, delta_uid: &str) -> sqlx::Result<()> {
        let Some(reached) = &self.reached else { return Ok(()) };
        marks::confirm_reported(db, delta_uid, reached).await
    }

    fn adjust_selections(&self, selections: &mut [Selection]) {
        for mark in selections.iter_mut().filter_map(|selection| selection.mark.as_mut()) {
            mark.is_full = self.is_full;
            if let Some(reached) = &self.reached {
                mark.confirmed = reached.of(&mark.name);
            }
        }
        Selection::include_referenced_securities(selections);
    }
}
