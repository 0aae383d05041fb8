//! A REST call to `/eagle/v2/configurations` that is sent inside an RTR. It saves, removes or lists credentials.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::job::JobKind;
use super::request::{Checked, Request, Workflow};
use super::{Context, Job, status};
use crate::delivery::credentials::{self, Name};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::platform::audit;
use crate::platform::users::Role;
use crate::queue::{End, Fault, Lease, Step};

/// A request asks for this with the parameter `REST` or by its stream, and not by `WorkflowName`.
pub static REST_CALL: Workflow = Workflow { name: "REST", check: |request| Box::pin(check(request)) };

const CONFIGURATIONS: &str = "/eagle/v2/configurations";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Configure {
    /// Holds the credential's JSON, sealed.
    Save(Name, String),
    Remove(Name),
    /// Lists the credentials of one group, or all.
    List(Option<String>),
}

async fn check(request: &mut Request<'_>) -> Checked {
    request.require(Role::Admin, "change or list credentials")?;
    let call = request.parameters.take("REST").unwrap_or_default();
    let body = request.parameters.take("rest_body").unwrap_or_default();
    request.refuse_unknown_parameters();
    let (method, path) = call.split_once(char::is_whitespace).unwrap_or_default();
    let target = path.trim().strip_prefix(CONFIGURATIONS).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let configure = match (method.to_ascii_uppercase().as_str(), target.map(|target| target.trim_matches('/'))) {
        ("GET", Some(group)) => Ok(Configure::List(Some(group.to_owned()).filter(|group| !group.is_empty()))),
        ("DELETE", Some(name)) => Name::parse(name).map(Configure::Remove),
        ("POST" | "PUT", Some(name)) => match credentials::parse_object(body).and_then(|_| Name::parse(name)) {
            Ok(name) => Ok(Configure::Save(name, request.seal(body).await?)),
            Err(problem) => Err(problem),
        },
        _ => Err(anyhow::anyhow!("it must be POST, DELETE or GET, and then {CONFIGURATIONS}/<group>/<name>")),
    };
    let refuse = |problem| request.parameters.refuse(Code::BadParameter, format!("REST cannot be run: {problem:#}."));
    Ok(configure.map_err(refuse).ok().map(Job::Configure))
}

impl JobKind for Configure {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let change = match &self {
            Self::Save(name, _) => Some(("saved the credential", name.to_string())),
            Self::Remove(name) => Some(("removed the credential", name.to_string())),
            Self::List(_) => None,
        };
        let done = context.with_profiles(move |profiles| {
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

    fn subject(&self) -> String {
        String::new()
    }
}
