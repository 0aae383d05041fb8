//! The hub's part: an extract that it sends, or that a spoke has asked for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::MARKS;
use super::exchange::{Ended, Exchange};
use crate::formats::eagleml::{Reason, Report};
use crate::queue::{End, Fault, Lease, Step};
use crate::records::marks;
use crate::workflows::extract::{Extract, Extracted};
use crate::workflows::i2i::links::{Handover, Link, LinkName};
use crate::workflows::{Context, status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Push {
    pub extract: Extract,
    pub exchange: Exchange,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Serve {
    pub extract: Extract,
    pub link: LinkName,
    pub handover: Handover,
}

impl Push {
    pub(in crate::workflows) async fn run(mut self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (Extracted { details, caveats, marks, positions }, archive) = self.extract.result(context, lease).await?;
        let (name, mut end) = (details.extract_file_name.clone(), End::NoData);
        let reasons: Vec<Reason> = [self.extract.notes, caveats].concat();
        let mut report = Report { reasons, extract_details: Some(details), ..Report::default() };
        if let Some(archive) = &archive {
            let Some(Ended { end: remote_end, report: remote, .. }) = Exchange::ended(lease).await? else {
                context.keep_copy(context.route(&self.exchange.link).await?.from_folder, &name, archive).await?;
                self.exchange
                    .parameters
                    .extend([("WorkflowData".into(), name.clone()), (MARKS.into(), positions.to_string())]);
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
}

impl Serve {
    /// The marks stay where they are. The spoke's next request says whether it has loaded this.
    pub(in crate::workflows) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (Extracted { mut details, caveats, positions, .. }, archive) = self.extract.result(context, lease).await?;
        if let Some(archive) = &archive {
            let (name, link) = (&details.extract_file_name, self.link.clone());
            context.keep_copy(context.route(&link).await?.from_folder, name, archive).await?;
            if self.handover == Handover::Ftp {
                let sink =
                    context.configured(move |profiles| Link::read(&profiles.home, &link)?.for_archives(profiles));
                context.send_file(&sink.await?, name, archive).await?;
            }
            details.is_inline = self.handover == Handover::Inline;
        }
        details.i2i_marks = Some(positions.to_string());
        let report = Report {
            reasons: [self.extract.notes, caveats].concat(),
            extract_details: Some(details),
            ..Report::default()
        };
        Ok(Step::Finish(status::outcome(if archive.is_some() { End::Succeeded } else { End::NoData }, &report)?))
    }
}
