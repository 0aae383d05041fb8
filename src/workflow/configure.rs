//! A call to `/eagle/v2/configurations` that came tunnelled in an RTR.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Context, status};
use crate::credentials::{self, Name};
use crate::eagleml::{Code, Reason, Report};
use crate::queue::{End, Fault, Step};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Configure {
    /// With the JSON, sealed.
    Save(Name, String),
    Remove(Name),
    /// Those of a group, or all.
    List(Option<String>),
}

impl Configure {
    pub(super) async fn run(self, context: &Arc<Context>) -> Result<Step, Fault> {
        let done = context.configured(move |profiles| {
            let store = &profiles.credentials;
            Ok(match self {
                Self::Save(name, sealed) => {
                    store.set(&name, &credentials::parse_object(&store.unseal(&sealed)?)?)?;
                    vec![format!("Saved {name}.")]
                }
                Self::Remove(name) => vec![if store.remove(&name)? {
                    format!("Removed {name}.")
                } else {
                    format!("There was no {name}.")
                }],
                Self::List(group) => store.list(group.as_deref())?,
            })
        });
        let reasons = done.await?.into_iter().map(|text| Reason::info(Code::Configured, text)).collect();
        Ok(Step::Finish(status::outcome(End::Succeeded, &Report { reasons, ..Report::default() })?))
    }
}
