//! The parameters of a load.

use super::Denied;
use super::draft::Draft;
use crate::formats::eagleml::{Code, Content, Kind, Reason};
use crate::platform::home::relative_parts;
use crate::platform::users::Role;
use crate::queue::{self, End};
use crate::workflows::Job;
use crate::workflows::i2i::links::LinkName;
use crate::workflows::load::Load;
use crate::workflows::place::Place;
use crate::workflows::staging::Input;

impl Draft<'_> {
    pub async fn load(&mut self, ignored: &[String]) -> Result<Option<Job>, Denied> {
        self.require(Role::Load, "load")?;
        let input = self.input(None).await;
        let folder = self.folder("LocalFileFolder", None);
        self.parameters.report_unknown(ignored, |text| Reason::warning(Code::UnknownParameter, text));
        let (Some(mut input), warnings) = (input, self.parameters.reasons.clone()) else { return Ok(None) };
        if let Some(folder) = folder {
            // Any folder may be another task's CustomReplyLocation.
            let name = input.file_name();
            if self.sender.role != Role::Admin
                && ["_ACK.XML", "_TSR.XML"].iter().any(|end| name.to_uppercase().ends_with(end))
            {
                let text = format!("{name} is named like a reply, so LocalFileFolder takes the role admin for it.");
                self.parameters.refuse(Code::NotAllowed, text);
            }
            return Ok(Some(Job::Place(Place { input, folder, warnings })));
        }
        if self.message.content == Content::None && !self.gateway.reuse_archive_names {
            input.name_key = Some(self.name_key(&input.name).await?);
        }
        Ok(Some(Job::Load(Load { input, warnings, from_hub: None })))
    }

    /// A task that failed before it had its archive has not used the name up.
    async fn name_key(&self, name: &str) -> sqlx::Result<String> {
        let (pool, key) = (&self.gateway.pool, format!("archive {name}"));
        if let Some(holder) = queue::key_holder(pool, &key).await?
            && holder.end() == Some(End::Failed)
            && holder.report.is_none()
            && queue::payload(pool, holder.id).await?.is_none()
        {
            queue::release_key(pool, holder.id, &key).await?;
        }
        Ok(key)
    }

    /// The file to work on: the message itself, its `Data`, or a name in staging or on an FTP server.
    pub async fn input(&mut self, link: Option<LinkName>) -> Option<Input> {
        let (message, expires_at, parameters) = (self.message, self.expiry(), &mut self.parameters);
        let (given, other_name) = (parameters.take("WorkflowData"), parameters.take("FileName"));
        parameters.take("Data");
        let method = parameters.choice("DeliveryMethod", &[("FILE", false), ("FTP", true)]);
        let by_ftp = method == Some(true) && message.content == Content::None && message.kind() != Kind::Data;
        if let Content::Broken(problem) = &message.content {
            parameters.refuse(Code::BadParameter, problem);
        }
        let mut input = Input { by_ftp, link, expires_at, ..Input::default() };
        if by_ftp && let Err(fault) = input.server(&self.gateway.context).await {
            parameters.refuse(Code::BadParameter, format!("DeliveryMethod FTP cannot be used: {fault}."));
        }

        input.name = match (given.or(other_name), message.kind()) {
            (None, Kind::Data) => {
                let own = || format!("{}.xml", message.correlation_id.as_deref().unwrap_or_default());
                self.dropped.map(|file| file.name.clone()).or(self.file_name.take()).unwrap_or_else(own)
            }
            (Some(_), Kind::Data) => {
                parameters
                    .refuse(Code::BadParameter, "A data message holds its records, and cannot also name an archive.");
                return None;
            }
            (None, _) => {
                parameters
                    .refuse(Code::MissingParameter, "WorkflowData is missing. It names the archive, also with Data.");
                return None;
            }
            (Some(name), _) => match relative_parts(name) {
                Ok(parts) if !parts.is_empty() => parts.join("/"),
                other => {
                    let problem = other.err().unwrap_or("it is empty");
                    parameters.refuse(
                        Code::BadParameter,
                        format!("WorkflowData \"{name:.200}\" is not a file name: {problem}."),
                    );
                    return None;
                }
            },
        };
        Some(input)
    }
}
