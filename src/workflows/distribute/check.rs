//! The parameters of a distribution.

use super::Distribute;
use crate::delivery::profiles::Profile;
use crate::formats::eagleml::Code;
use crate::platform::users::Role;
use crate::workflows::Job;
use crate::workflows::input::Input;
use crate::workflows::request::{Checked, Denied, Request, Workflow};

pub static WORKFLOW: Workflow = Workflow { name: "eagle_wrf_distribute", check: |request| Box::pin(check(request)) };

async fn check(request: &mut Request<'_>) -> Checked {
    request.require(Role::Submit, "distribute")?;
    let input = Input::take(request).await;
    request.take_business_date();
    let profile = take_profile(request).await?;
    if profile.is_none() {
        let text = "DistributionProfileName or DistributionProfileJsonDefinition is missing.";
        request.parameters.refuse(Code::MissingParameter, text);
    }
    request.refuse_unknown_parameters();
    let (business_date, notes) = (Some(request.day.date()), request.notes());
    Ok(input.zip(profile).map(|(input, profile)| Job::Distribute(Distribute { input, profile, business_date, notes })))
}

/// Takes the profile that the request names or holds, and checks each of its sinks.
pub async fn take_profile(request: &mut Request<'_>) -> Result<Option<Profile>, Denied> {
    let name = request.parameters.take("DistributionProfileName");
    let inline = request.parameters.take("DistributionProfileJsonDefinition");
    if name.is_some() && inline.is_some() {
        let text = "Give DistributionProfileName or DistributionProfileJsonDefinition, not both.";
        request.parameters.refuse(Code::BadParameter, text);
    }
    let profile = match (name, inline) {
        (_, Some(json)) => Profile::Inline(request.seal(json).await?),
        (Some(name), None) => Profile::Named(name.into()),
        (None, None) => return Ok(None),
    };
    let checked = profile.clone();
    let sinks = request.definitions.with_profiles(move |profiles| {
        Ok(profiles.sink_definitions(&checked)?.iter().map(|sink| profiles.sink(sink)).collect())
    });
    for sink in sinks.await.unwrap_or_else(|fault| vec![Err(fault.into())]) {
        match sink.map(|sink| sink.endpoint) {
            Err(problem) => request.parameters.refuse(Code::BadProfile, format!("{problem:#}")),
            Ok(endpoint) if inline.is_some() => {
                if let Some(problem) = endpoint.local_folder().and_then(|folder| request.folder_problem(folder)) {
                    let text = format!("The location of an inline FILE sink {problem}.");
                    request.parameters.refuse(Code::NotAllowed, text);
                }
            }
            Ok(_) => {}
        }
    }
    Ok(Some(profile))
}
