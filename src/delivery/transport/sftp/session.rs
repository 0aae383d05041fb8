//! The file operations of an open SFTP session.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use chrono::DateTime;
use ssh2::{ErrorCode, FileStat, OpenFlags, OpenType, RenameFlags, Session};

use super::SftpSettings;
use super::sign_in::sign_in;
use crate::delivery::transport::{
    IfExists, Listing, NO_RENAME_HINT, Presence, Published, RemoteFolder, Source, Stamp, Transport, ancestors, join,
};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

/// How many bytes may be sent but unconfirmed. This is twice OpenSSH's channel window, so that a link with high latency
/// stays full.
const MAX_IN_FLIGHT: usize = 4 << 20;

const NO_SUCH_FILE: ErrorCode = ErrorCode::SFTP(2);
const PERMISSION_DENIED: ErrorCode = ErrorCode::SFTP(3);
/// Most servers have no other status for a name that is taken.
const FAILURE: ErrorCode = ErrorCode::SFTP(4);
const UNSUPPORTED: ErrorCode = ErrorCode::SFTP(8);
const NO_SUCH_PATH: ErrorCode = ErrorCode::SFTP(10);
const ALREADY_EXISTS: ErrorCode = ErrorCode::SFTP(11);

/// A delivery never lists the folder and never sets attributes, because many servers that take files allow neither.
pub(super) struct Sftp {
    sftp: ssh2::Sftp,
    session: Session,
    folder: String,
    make_dir: bool,
    /// Whether a rename was seen to leave an existing file alone.
    is_rename_exclusive: bool,
}

pub(super) fn connect(settings: &SftpSettings) -> Result<Sftp, Fault> {
    let SftpSettings { server, login, trusted_keys, algorithms, folder, make_dir, .. } = settings;
    let session = trusted_keys.handshake(server, *algorithms)?;
    sign_in(&session, server, login, *algorithms)?;
    let sftp = session.sftp().map_err(|error| fault("start SFTP", &error))?;
    Ok(Sftp { sftp, session, folder: folder.into(), make_dir: *make_dir, is_rename_exclusive: false })
}

fn fault(action: &str, error: &ssh2::Error) -> Fault {
    let text = format!("cannot {action}: {}", error.message());
    if matches!(error.code(), PERMISSION_DENIED | UNSUPPORTED) {
        Fault::Permanent(text)
    } else {
        Fault::Transient(text)
    }
}

impl Sftp {
    fn path(&self, name: &str) -> PathBuf {
        join(&self.folder, name).into()
    }

    fn missing_folder(&self) -> Fault {
        Fault::Permanent(format!("the folder {} does not exist, and make_dir is false", self.folder))
    }

    fn entries(&self) -> Result<Vec<(PathBuf, FileStat)>, Fault> {
        match self.sftp.readdir(self.path(".")) {
            Err(error) if self.make_dir && matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(Vec::new()),
            listed => listed.map_err(|error| fault(&format!("list \"{}\"", self.folder), &error)),
        }
    }

    /// Opens a file for writing, or returns `None` if its name is taken.
    fn create(&mut self, name: &str, if_exists: IfExists) -> Result<Option<ssh2::File>, Fault> {
        let flags = if if_exists == IfExists::Keep { OpenFlags::EXCLUSIVE } else { OpenFlags::TRUNCATE };
        let open = || self.sftp.open_mode(self.path(name), OpenFlags::WRITE | flags, 0o644, OpenType::File);
        let opened = match open() {
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => {
                if !self.make_dir {
                    return Err(self.missing_folder());
                }
                ancestors(&self.folder).for_each(|folder| _ = self.sftp.mkdir(folder.as_ref(), 0o755));
                open()
            }
            opened => opened,
        };
        match opened {
            Err(error) if if_exists == IfExists::Keep && error.code() == ALREADY_EXISTS => Ok(None),
            Err(error) if if_exists == IfExists::Keep && matches!(error.code(), FAILURE | UNSUPPORTED) => {
                match self.look_up(name)? {
                    Presence::Present => Ok(None),
                    // Not every server has exclusive writes.
                    Presence::Absent => self.create(name, IfExists::Replace),
                    Presence::Unknown => Err(may_exist("create", name, &error)),
                }
            }
            opened => opened.map(Some).map_err(|error| fault(&format!("create a file in \"{}\"", self.folder), &error)),
        }
    }

    /// Renames one empty file onto another, and returns whether the server refused. The protocol says that it must, but
    /// many servers overwrite.
    fn refuses_rename_onto_file(&mut self) -> Result<bool, Fault> {
        let names = [token(), token()].map(|mark| format!(".eaglegate.{mark}.part"));
        for name in &names {
            self.upload(name, &mut io::empty(), IfExists::Replace)?;
        }
        let renamed = self.sftp.rename(&self.path(&names[0]), &self.path(&names[1]), Some(RenameFlags::empty()));
        names.iter().for_each(|name| _ = self.remove(name));
        match renamed {
            Err(error) if matches!(error.code(), ErrorCode::Session(_)) => Err(fault("rename a file", &error)),
            Err(error) => Ok(!matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH)),
            Ok(()) => Ok(false),
        }
    }
}

fn may_exist(action: &str, name: &str, error: &ssh2::Error) -> Fault {
    Fault::Permanent(format!(
        "cannot {action} {name}: {}. It may exist already, which the server will not say",
        error.message()
    ))
}

impl Transport for Sftp {
    fn upload(&mut self, name: &str, content: &mut dyn Read, if_exists: IfExists) -> Result<Published, Fault> {
        let Some(mut file) = self.create(name, if_exists)? else { return Ok(Published::NameTaken) };
        // libssh2 sends all the bytes that it is given, but returns at the first confirmation. The next call must pass
        // the unconfirmed bytes again.
        let (mut window, mut confirmed, mut has_more) = (Vec::new(), 0, true);
        while has_more || confirmed < window.len() {
            if has_more && window.len() - confirmed < MAX_IN_FLIGHT * 3 / 4 {
                window.drain(..std::mem::take(&mut confirmed));
                has_more = content.take((MAX_IN_FLIGHT / 4) as u64).read_to_end(&mut window)? > 0;
            }
            if confirmed < window.len() {
                confirmed += file.write(&window[confirmed..]).map_err(|error| {
                    // Without this, closing the file and closing the session would each wait for the full timeout
                    // again.
                    self.session.set_timeout(1_000);
                    Fault::Transient(format!("the server did not take the file: {error}"))
                })?;
            }
        }
        file.close().map(|()| Published::Done).map_err(|error| fault("close the file", &error))
    }

    fn look_up(&mut self, name: &str) -> Result<Presence, Fault> {
        match self.sftp.stat(&self.path(name)) {
            Ok(_) => Ok(Presence::Present),
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(Presence::Absent),
            Err(error) if matches!(error.code(), ErrorCode::Session(_)) => Err(fault("look for the file", &error)),
            Err(_) => Ok(Presence::Unknown),
        }
    }

    fn require_exclusive_write(&mut self, by_rename: bool) -> Result<(), Fault> {
        if by_rename && !self.is_rename_exclusive {
            if !self.refuses_rename_onto_file()? {
                return Err(Fault::Permanent(
                    "the server will not say whether the file exists, and a rename may overwrite it. Set upload_mode to \
                     direct or done_file, or if_exists to replace"
                        .into(),
                ));
            }
            self.is_rename_exclusive = true;
        }
        Ok(())
    }

    fn probe(&mut self) -> Result<(), Fault> {
        let is_missing = self.look_up(".")? == Presence::Absent && !self.folder.is_empty();
        if is_missing && !self.make_dir { Err(self.missing_folder()) } else { Ok(()) }
    }

    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        Some(self)
    }

    fn as_source(&mut self) -> Option<&mut dyn Source> {
        Some(self)
    }
}

impl RemoteFolder for Sftp {
    fn rename(&mut self, from: &str, to: &str, if_exists: IfExists) -> Result<Published, Fault> {
        let flags = (if_exists == IfExists::Keep).then(RenameFlags::empty);
        let Err(error) = self.sftp.rename(&self.path(from), &self.path(to), flags) else { return Ok(Published::Done) };
        match error.code() {
            ErrorCode::Session(_) => return Err(fault("rename the file", &error)),
            // This status can also refer to the new name, so check that the upload is really gone.
            NO_SUCH_FILE | NO_SUCH_PATH if !self.exists(from)? => return Ok(Published::UploadGone),
            ALREADY_EXISTS if if_exists == IfExists::Keep => return Ok(Published::NameTaken),
            FAILURE if if_exists == IfExists::Keep => match self.look_up(to)? {
                Presence::Present => return Ok(Published::NameTaken),
                Presence::Unknown => return Err(may_exist("rename the file to", to, &error)),
                Presence::Absent => {}
            },
            _ => {}
        }
        Err(Fault::Permanent(format!("cannot rename the file: {}. {NO_RENAME_HINT}", error.message())))
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        self.sftp.unlink(&self.path(name)).map_err(|error| fault(&format!("remove {name}"), &error))
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        Ok(self.entries()?.iter().filter_map(|(path, _)| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        match self.sftp.open(self.path(name)) {
            Ok(file) => Ok(io::copy(&mut io::BufReader::with_capacity(1 << 20, file), out).map(|_| true)?),
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(false),
            Err(error) => Err(fault(&format!("read {name}"), &error)),
        }
    }
}

impl Source for Sftp {
    fn list_files(&mut self) -> Result<Listing, Fault> {
        // A server need not say of which type an entry is.
        let files = self.entries()?.into_iter().filter(|(_, stat)| stat.is_file() || stat.perm.unwrap_or(0) >> 12 == 0);
        let files = files.filter_map(|(path, stat)| {
            let modified = DateTime::from_timestamp(stat.mtime.unwrap_or(0).cast_signed(), 0).unwrap_or_default();
            Some((path.file_name()?.to_string_lossy().into(), Stamp::new(stat.size.unwrap_or(0), modified)))
        });
        Ok(Listing { files: files.collect(), resolution: Duration::from_secs(1), appear_whole: false })
    }

    fn version(&mut self, name: &str) -> Result<Option<String>, Fault> {
        match self.sftp.stat(&self.path(name)) {
            Ok(stat) => Ok(Some(format!("{:?} {:?}", stat.size, stat.mtime))),
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(None),
            Err(error) if matches!(error.code(), ErrorCode::Session(_)) => Err(fault("look at the file", &error)),
            // The server will not say, so only the size in its listing can show a change.
            Err(_) => Ok(Some(String::new())),
        }
    }

    fn make_folder(&mut self, name: &str) {
        _ = self.sftp.mkdir(&self.path(name), 0o755);
    }
}
