use std::io::{self, Read, Write};
use std::path::PathBuf;

use ssh2::{ErrorCode, KeyboardInteractivePrompt, MethodType, OpenFlags, OpenType, Prompt, Session};

use super::host_keys::Trust;
use super::{IfExists, Login, NO_RENAME, Published, RemoteFolder, Server, Transport, ancestors, join};
use crate::queue::Fault;

/// Twice OpenSSH's channel window, so that a link with delay never waits for us.
const IN_FLIGHT: usize = 4 << 20;

const UNREADABLE_KEY: ErrorCode = ErrorCode::Session(-16);
const WRONG_PASSPHRASE: ErrorCode = ErrorCode::Session(-48);
const NO_SUCH_FILE: ErrorCode = ErrorCode::SFTP(2);
const PERMISSION_DENIED: ErrorCode = ErrorCode::SFTP(3);
const UNSUPPORTED: ErrorCode = ErrorCode::SFTP(8);
const NO_SUCH_PATH: ErrorCode = ErrorCode::SFTP(10);

/// A delivery never lists, and never sets attributes: many servers that take files allow neither.
pub(super) struct Sftp {
    sftp: ssh2::Sftp,
    session: Session,
    folder: String,
    make_dir: bool,
}

pub(super) fn connect(
    server: &Server,
    login: &Login,
    trust: &Trust,
    folder: &str,
    make_dir: bool,
) -> Result<Sftp, Fault> {
    let session = trust.handshake(server)?;
    let user = login.user.as_deref().unwrap_or_default();
    let mut outcome = Ok(());
    if let Some(key) = &login.private_key {
        outcome = session.userauth_pubkey_memory(user, None, key, login.passphrase.as_deref());
    }
    // After a key, a server may want the password too.
    if let Some(password) = login.password.as_deref().filter(|_| !session.authenticated()) {
        let methods = session.auth_methods(user).map_err(|error| fault("sign in", &error))?;
        outcome = match methods.contains("password") {
            true => session.userauth_password(user, password),
            false => session.userauth_keyboard_interactive(user, &mut Answer(password)),
        };
    }
    match outcome {
        // The codes of a lost connection and of a timeout.
        Err(error) if matches!(error.code(), ErrorCode::Session(-7 | -9 | -13 | -30 | -43)) => {
            Err(fault("sign in", &error))
        }
        Err(error) if matches!(error.code(), UNREADABLE_KEY | WRONG_PASSPHRASE) => Err(unusable_key(&session)),
        Err(error) => Err(Fault::Permanent(format!(
            "{server} refused the sign-in of {user} ({}); check the password, or the key and its passphrase",
            error.message()
        ))),
        Ok(()) => {
            let sftp = session.sftp().map_err(|error| fault("start SFTP", &error))?;
            Ok(Sftp { sftp, session, folder: folder.into(), make_dir })
        }
    }
}

/// libssh2 knows DSA only if it was compiled with the flag in `.cargo/config.toml`, which `cargo install` skips.
fn unusable_key(session: &Session) -> Fault {
    let mut text = "private_key is not a private SSH key in OpenSSH or PEM form, or its passphrase is wrong".to_owned();
    if session.supported_algs(MethodType::HostKey).is_ok_and(|kinds| !kinds.contains(&"ssh-dss")) {
        text += ". If it is a DSA key, install eaglegate again with CFLAGS=-DLIBSSH2_DSA_ENABLE: this build has no DSA";
    }
    Fault::Permanent(text)
}

struct Answer<'a>(&'a str);

impl KeyboardInteractivePrompt for Answer<'_> {
    fn prompt(&mut self, _: &str, _: &str, prompts: &[Prompt<'_>]) -> Vec<String> {
        prompts.iter().map(|_| self.0.to_owned()).collect()
    }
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

    fn create(&self, name: &str) -> Result<ssh2::File, Fault> {
        let open =
            || self.sftp.open_mode(self.path(name), OpenFlags::WRITE | OpenFlags::TRUNCATE, 0o644, OpenType::File);
        let opened = match open() {
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => {
                if !self.make_dir {
                    return Err(Fault::Permanent(format!(
                        "the folder {} does not exist, and make_dir is false",
                        self.folder
                    )));
                }
                ancestors(&self.folder).for_each(|folder| _ = self.sftp.mkdir(folder.as_ref(), 0o755));
                open()
            }
            opened => opened,
        };
        opened.map_err(|error| fault(&format!("create a file in \"{}\"", self.folder), &error))
    }
}

impl Transport for Sftp {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let mut file = self.create(name)?;
        // The library sends all that it is given, returns at the first confirmation, and wants the rest again.
        let (mut window, mut confirmed, mut has_more) = (Vec::new(), 0, true);
        while has_more || confirmed < window.len() {
            if has_more && window.len() - confirmed < IN_FLIGHT * 3 / 4 {
                window.drain(..std::mem::take(&mut confirmed));
                has_more = content.take((IN_FLIGHT / 4) as u64).read_to_end(&mut window)? > 0;
            }
            if confirmed < window.len() {
                confirmed += file.write(&window[confirmed..]).map_err(|error| {
                    // Or closing the file and the session would each wait as long again.
                    self.session.set_timeout(1_000);
                    Fault::Transient(format!("the server did not take the file: {error}"))
                })?;
            }
        }
        file.close().map(|()| Published::Done).map_err(|error| fault("close the file", &error))
    }

    fn exists(&mut self, name: &str) -> Result<bool, Fault> {
        match self.sftp.stat(&self.path(name)) {
            Err(error) if matches!(error.code(), ErrorCode::Session(_)) => Err(fault("look for the file", &error)),
            found => Ok(found.is_ok()),
        }
    }

    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        Some(self)
    }
}

impl RemoteFolder for Sftp {
    fn rename(&mut self, from: &str, to: &str, _: IfExists) -> Result<Published, Fault> {
        match self.sftp.rename(&self.path(from), &self.path(to), None) {
            Ok(()) => Ok(Published::Done),
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(Published::UploadGone),
            Err(error) if matches!(error.code(), ErrorCode::Session(_)) => Err(fault("rename the file", &error)),
            Err(error) => Err(Fault::Permanent(format!("cannot rename the file: {}. {NO_RENAME}", error.message()))),
        }
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        self.sftp.unlink(&self.path(name)).map_err(|error| fault(&format!("remove {name}"), &error))
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        let entries = match self.sftp.readdir(self.path(".")) {
            Err(error) if self.make_dir && matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Vec::new(),
            listed => listed.map_err(|error| fault(&format!("list \"{}\"", self.folder), &error))?,
        };
        Ok(entries.iter().filter_map(|(path, _)| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        match self.sftp.open(self.path(name)) {
            Ok(file) => Ok(io::copy(&mut io::BufReader::with_capacity(1 << 20, file), out).map(|_| true)?),
            Err(error) if matches!(error.code(), NO_SUCH_FILE | NO_SUCH_PATH) => Ok(false),
            Err(error) => Err(fault(&format!("read {name}"), &error)),
        }
    }
}
