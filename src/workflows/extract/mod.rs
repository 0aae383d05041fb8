//! `ActionType=EXTRACT` and `eagle_wrf_generic_extract`.
//!
//! The result is committed as the task's payload first, and copied to its folder afterwards. So it can be fetched
//! whatever becomes of that file, and a retry delivers the same bytes.

mod check;
mod feed_types;
mod parameters;
mod pipe;
mod query;
mod result;
mod slots;

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

pub use check::{ACTION, WORKFLOW};
pub(super) use feed_types::{feeds_of_types, take_feed_types};
pub use pipe::Output;
pub use query::{Query, as_of_problem};
pub(super) use result::{Extracted, NamedMarks};

use super::delivery::Delivery;
use super::distribute::{self, Distribution};
use super::hooks::AnyExtractHook;
use super::job::JobKind;
use super::{Context, status};
use crate::delivery::profiles::Profile;
use crate::formats::eagleml::{Code, Reason, Report};
use crate::formats::export::Format;
use crate::queue::{End, Fault, Lease, Step};
use crate::records::{Filters, marks};

#[derive(Debug, Serialize, Deserialize)]
pub struct Extract {
    /// The names of the feeds, in the order in which they load.
    pub feeds: Vec<String>,
    /// Whether to add the types of object that have no feed definition, as the store has them when the task runs.
    pub with_undefined: bool,
    pub filters: Filters,
    pub max_rows: Option<u64>,
    pub delta_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<DateTime<Utc>>,
    #[serde(rename = "spoke_run", skip_serializing_if = "Option::is_none")]
    pub hook: Option<AnyExtractHook>,
    pub format: Format,
    pub zip: bool,
    pub name_pattern: String,
    /// The folder under `data/msgcenter` that gets the file.
    pub folder: String,
    pub profile: Option<Profile>,
    /// For the `file_name` of the profile's sinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub business_date: Option<NaiveDate>,
    /// The reasons of the ACK, which the TSR repeats.
    pub notes: Vec<Reason>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    extracted: Option<Extracted>,
    #[serde(default)]
    is_in_folder: bool,
}

impl JobKind for Extract {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let progress: Progress = lease.progress()?;
        let (Extracted { details, caveats, marks, .. }, payload) = self.result(context, lease).await?;
        let (name, reasons) = (details.extract_file_name.clone(), [self.notes, caveats].concat());
        let mut report = Report { reasons, extract_details: Some(details), ..Report::default() };
        if let Some(payload) = &payload {
            let sink = context.folder_sink(&self.folder)?;
            if !progress.is_in_folder {
                Delivery { context, sink: &sink, payload, lease: Some(lease) }.send_as_new_file(&name).await?;
            }
            if let Some(profile) = &self.profile {
                lease.save(&serde_json::json!({ "is_in_folder": true })).await?;
                match distribute::to_sinks(context, lease, profile, &name, self.business_date, &mut report).await? {
                    Distribution::Pending(step) => return Ok(step),
                    Distribution::Ended(End::Failed) => {
                        return Ok(Step::Finish(status::outcome(End::Failed, &report)?));
                    }
                    Distribution::Ended(_) => {}
                }
            }
        }
        if let Some(profile) = self.profile.as_ref().filter(|_| payload.is_none()) {
            let text = format!("There was no record to extract, so nothing was delivered to {}.", profile.name());
            report.reasons.push(Reason::warning(Code::NothingDelivered, text));
        }
        let end = if payload.is_some() { End::Succeeded } else { End::NoData };
        let mut transaction = lease.begin().await?;
        marks::confirm(&mut transaction, &marks).await?;
        Ok(Step::FinishWith(transaction, status::outcome(end, &report)?))
    }

    fn subject(&self) -> String {
        self.name_pattern.clone()
    }
}
