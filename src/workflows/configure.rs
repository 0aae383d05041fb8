//! A call to `/eagle/v2/configurations` that came tunnelled in an RTR.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Context, status};
use crate::delivery::credentials::{self, Name};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::platform::audit;
use crate::queue::{End, Fault, Lease, Step};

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
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let change = match &self {
            Self::Save(name, _) => Some(("saved the credential", name.to_string())),
            Self::Remove(name) => Some(("removed the credential", name.to_string())),
            Self::List(_) => None,
        };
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
        let mut transaction = lease.begin().await?;
        if let Some((action, name)) = change {
            audit::record(&mut *transaction, &lease.task.identity.owner, action, &name).await?;
        }
        Ok(Step::FinishWith(transaction, status::outcome(End::Succeeded, &Report { reasons, ..Report::default() })?))
    }
}
