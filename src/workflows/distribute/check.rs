//! The parameters of a distribution, and of a REST call in an RTR.

use super::Denied;
use super::draft::Draft;
use crate::delivery::credentials::{self, Name};
use crate::delivery::profiles::Profile;
use crate::delivery::transport::Endpoint;
use crate::formats::eagleml::{Code, Reason};
use crate::platform::users::Role;
use crate::workflows::Job;
use crate::workflows::configure::Configure;
use crate::workflows::distribute::Distribute;

const CONFIGURATIONS: &str = "/eagle/v2/configurations";

impl Draft<'_> {
    pub async fn distribute(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        self.require(Role::Submit, "distribute")?;
        let input = self.input(None).await;
        let profile = self.profile().await?;
        if profile.is_none() {
            self.parameters.refuse(
                Code::MissingParameter,
                "DistributionProfileName or DistributionProfileJsonDefinition is missing.",
            );
        }
        self.parameters.report_unknown(ignored, |text| Reason::error(Code::UnknownParameter, text));
        let notes = self.parameters.reasons.clone();
        Ok(input.zip(profile).map(|(input, profile)| Job::Distribute(Distribute { input, profile, notes })))
    }

    /// The profile that the message gives, with each of its sinks checked.
    pub async fn profile(&mut self) -> Result<Option<Profile>, Denied> {
        let (name, inline) = (
            self.parameters.take("DistributionProfileName"),
            self.parameters.take("DistributionProfileJsonDefinition"),
        );
        if name.is_some() && inline.is_some() {
            self.parameters.refuse(
                Code::BadParameter,
                "Give DistributionProfileName or DistributionProfileJsonDefinition, not both.",
            );
        }
        let profile = match (name, inline) {
            (_, Some(json)) => Profile::Inline(self.seal(json).await?),
            (Some(name), None) => Profile::Named(name.into()),
            (None, None) => return Ok(None),
        };
        let (context, checked) = (&self.gateway.context, profile.clone());
        let sinks = context.configured(move |profiles| {
            Ok(profiles.entries(&checked)?.iter().map(|entry| profiles.sink(entry)).collect())
        });
        for sink in sinks.await.unwrap_or_else(|fault| vec![Err(fault.into())]) {
            match sink.map(|sink| sink.endpoint) {
                Err(problem) => self.parameters.refuse(Code::BadProfile, format!("{problem:#}")),
                Ok(Endpoint::File { folder, .. }) if inline.is_some() => {
                    if let Some(problem) = self.why_not_into(&folder) {
                        self.parameters
                            .refuse(Code::NotAllowed, format!("The location of an inline FILE sink {problem}."));
                    }
                }
                Ok(_) => {}
            }
        }
        Ok(Some(profile))
    }

    pub async fn rest_call(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        self.require(Role::Admin, "change or list credentials")?;
        let (call, body) =
            (self.parameters.take("REST").unwrap_or_default(), self.parameters.take("rest_body").unwrap_or_default());
        self.parameters.report_unknown(ignored, |text| Reason::error(Code::UnknownParameter, text));
        let (method, path) = call.split_once(char::is_whitespace).unwrap_or_default();
        let target = path.trim().strip_prefix(CONFIGURATIONS).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let configure = match (method.to_ascii_uppercase().as_str(), target.map(|target| target.trim_matches('/'))) {
            ("GET", Some(group)) => Ok(Configure::List(Some(group.to_owned()).filter(|group| !group.is_empty()))),
            ("DELETE", Some(name)) => Name::parse(name).map(Configure::Remove),
            ("POST" | "PUT", Some(name)) => match credentials::parse_object(body).and_then(|_| Name::parse(name)) {
                Ok(name) => Ok(Configure::Save(name, self.seal(body).await?)),
                Err(problem) => Err(problem),
            },
            _ => Err(anyhow::anyhow!("it must be POST, DELETE or GET, and then {CONFIGURATIONS}/<group>/<name>")),
        };
        let configure = configure
            .map_err(|problem| self.parameters.refuse(Code::BadParameter, format!("REST cannot be run: {problem:#}.")));
        Ok(configure.ok().map(Job::Configure))
    }

    async fn seal(&self, secret: &str) -> Result<String, Denied> {
        let secret = secret.to_owned();
        let sealed = self.gateway.context.configured(move |profiles| profiles.credentials.seal(&secret)).await;
        sealed.map_err(|fault| Denied::Unavailable(fault.to_string()))
    }
}
