//! Which folders under `data/msgcenter` a sender may have the gateway write into.

use std::path::{Path, PathBuf};

use super::Request;
use crate::formats::eagleml::Code;
use crate::platform::home::{EXTRACT_FOLDER, REPLY_FOLDER, confine, relative_parts};
use crate::platform::users::Role;

impl Request<'_> {
    /// Takes a parameter that names such a folder. Any sender may write under `default`, although all users share it.
    pub fn take_folder(&mut self, name: &'static str, default: Option<&str>) -> Option<String> {
        let (given, center) = (self.parameters.take(name)?, self.context.home.message_center());
        let problem_with = |path: PathBuf| {
            let is_default = default.is_some_and(|default| path.starts_with(center.join(default)));
            if is_default { self.watched_folder_problem(&path) } else { self.folder_problem(&path) }
        };
        let (code, problem) = match confine(&center, given).map(problem_with) {
            Err(problem) => (Code::BadParameter, format!("is not a folder under data/msgcenter: {problem}")),
            Ok(Some(problem)) => (Code::NotAllowed, problem),
            Ok(None) => return Some(relative_parts(given).ok()?.join("/")),
        };
        self.parameters.refuse(code, format!("{name} \"{given:.200}\" {problem}."));
        None
    }

    /// Says why the sender may not write into `folder`.
    ///
    /// In a shared folder, a file would pass for the reply, the result or the input of another user's task.
    pub fn folder_problem(&self, folder: &Path) -> Option<String> {
        let center = self.context.home.message_center();
        let shared = [
            (center.join(REPLY_FOLDER), "replies"),
            (center.join(EXTRACT_FOLDER), "extracts"),
            (self.context.staging_folder.clone(), "staged files"),
        ];
        let shared = shared.iter().find(|(path, _)| folder.starts_with(path) && self.sender.role != Role::Admin);
        let problem = shared.map(|(_, what)| format!("holds the {what} of all users, and takes the role admin"));
        problem.or_else(|| self.watched_folder_problem(folder))
    }

    /// A file in a watched folder acts with the role of that stream, so the sender must have that role too.
    fn watched_folder_problem(&self, folder: &Path) -> Option<String> {
        let stream = self.definitions.streams.watching(&self.context.home, folder)?;
        let lacks_role = !self.sender.role.includes(stream.role);
        lacks_role.then(|| format!("belongs to the stream {}, which takes the role {}", stream.name, stream.role))
    }
}
