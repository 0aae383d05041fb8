//! What a stream needs of a transport to collect a partner's files.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};

use super::{IfExists, NO_RENAME_HINT, Published, RemoteFolder, Transport, ancestors};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

/// A folder or a bucket whose files can be listed with their sizes and times.
pub trait Source: RemoteFolder {
    /// Lists the files, without folders and links. It costs no request for each file.
    fn list_files(&mut self) -> Result<Listing, Fault>;

    /// Returns a text that changes whenever the file does, or `None` if there is no such file.
    fn version(&mut self, name: &str) -> Result<Option<String>, Fault>;

    /// Tries to create a folder. If that fails, so does the move into it, which then says why.
    fn make_folder(&mut self, name: &str);
}

pub struct Listing {
    pub files: Vec<(String, Stamp)>,
    /// A file that changes twice within this time may keep its stamp.
    pub resolution: Duration,
    /// Whether a file is listed only once all of it is written.
    pub appear_whole: bool,
}

/// What a listing says of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: DateTime<Utc>,
}

impl Stamp {
    /// The time is cut to what Postgres stores, so that a stored stamp equals the listed one.
    pub(super) fn new(size: u64, modified: impl Into<DateTime<Utc>>) -> Self {
        Self { size, modified: modified.into().trunc_subsecs(6) }
    }
}

impl dyn Transport {
    pub fn source(&mut self) -> Result<&mut dyn Source, Fault> {
        self.as_source().ok_or_else(|| Fault::Permanent("this needs the type SFTP, FTP, S3 or FILE".into()))
    }

    /// Moves a file into a folder beside it. If its name is taken there, a token is added, so nothing is overwritten.
    pub fn move_into(&mut self, folder: &str, name: &str) -> Result<(), Fault> {
        let mut target = format!("{folder}/{name}");
        if self.look_up(&target)? != super::Presence::Absent {
            target = format!("{folder}/{}.{}", &name[..name.floor_char_boundary(230)], token());
        }
        let source = self.source()?;
        ancestors(folder).for_each(|each| source.make_folder(each));
        let problem = match source.rename(name, &target, IfExists::Keep) {
            Ok(Published::Done) => return Ok(()),
            Ok(Published::NameTaken) => format!("{target} exists"),
            Ok(Published::UploadGone) => format!("it is gone, or {folder} cannot be made"),
            Err(fault) => fault.to_string().trim_end_matches(NO_RENAME_HINT).trim_end_matches(['.', ' ']).into(),
        };
        Err(Fault::Transient(format!("cannot move it into {folder}: {problem}")))
    }
}
