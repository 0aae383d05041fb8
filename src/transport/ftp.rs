use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use suppaftp::types::FileType;
use suppaftp::{DataStream, FtpError, Mode, RustlsConnector, RustlsFtpStream, Status, TlsStream};

use super::endpoint::{dial, network_fault};
use super::{IfExists, Login, NO_RENAME, Published, RemoteFolder, Server, Tls, Transport, ancestors};
use crate::queue::Fault;

pub(super) struct Ftp(RustlsFtpStream);

pub(super) fn connect(
    server: &Server,
    login: &Login,
    tls: Option<&Tls>,
    folder: &str,
    make_dir: bool,
) -> Result<Ftp, Fault> {
    let control = server.dial()?;
    let peer = control.peer_addr()?;
    // Data goes to the host that we chose, whichever address the server names.
    let to_peer =
        move |named: std::net::SocketAddr| dial((peer.ip(), named.port()).into()).map_err(FtpError::ConnectionError);
    let mut ftp = RustlsFtpStream::connect_with_stream(control).map_err(fault)?.passive_stream_builder(to_peer);
    if let Some(tls) = tls {
        // One configuration for both channels lets the data channel resume the session, which servers demand.
        ftp = ftp.into_secure(RustlsConnector::from(Arc::new(tls.config()?)), &server.host).map_err(
            |error| match error {
                FtpError::UnexpectedResponse(_) => Fault::Permanent(format!(
                    "{server} offers no TLS ({}); set tls to false to send in the clear",
                    words(&error)
                )),
                other => fault(other),
            },
        )?;
    }
    ftp.set_mode(if peer.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
    ftp.login(login.user.as_deref().unwrap_or("anonymous"), login.password.as_deref().unwrap_or_default())
        .map_err(fault)?;
    ftp.transfer_type(FileType::Binary).map_err(fault)?;
    if !folder.is_empty() && ftp.cwd(folder).is_err() {
        ancestors(folder).filter(|_| make_dir).for_each(|each| _ = ftp.mkdir(each));
        ftp.cwd(folder).map_err(|error| match fault(error) {
            Fault::Permanent(said) => {
                Fault::Permanent(format!("cannot enter the folder {folder} (make_dir is {make_dir}): {said}"))
            }
            other => other,
        })?;
    }
    Ok(Ftp(ftp))
}

/// The server's own words, if it said any.
fn words(error: &FtpError) -> String {
    match error {
        FtpError::UnexpectedResponse(response) => String::from_utf8_lossy(&response.body).trim().to_owned(),
        other => other.to_string(),
    }
}

fn code(error: &FtpError) -> Option<u32> {
    if let FtpError::UnexpectedResponse(response) = error { Some(response.status.code()) } else { None }
}

fn fault(error: FtpError) -> Fault {
    match code(&error) {
        // 552 is a full quota, which someone may clear.
        Some(code @ 500..) if code != 552 => Fault::Permanent(format!("the server said: {}", words(&error))),
        Some(_) => Fault::Transient(format!("the server said: {}", words(&error))),
        None => network_fault(error),
    }
}

/// Servers answer 550 both for a file that is missing and for one that we may not touch.
fn says_missing(error: &FtpError) -> bool {
    let words = words(error).to_lowercase();
    code(error) == Some(550)
        && !["permission", "denied", "privilege", "not allowed"].iter().any(|each| words.contains(each))
}

impl Transport for Ftp {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let mut data = self.0.put_with_stream(name).map_err(fault)?;
        let copied = io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut data);
        if let (Ok(_), DataStream::Ssl(secure)) = (&copied, data.get_mut()) {
            // A TLS 1.3 ticket resumes one session. The ticket for the next upload waits unread on this channel.
            let tls = secure.mut_ref();
            _ = tls.flush();
            tls.conn.send_close_notify();
            _ = tls
                .flush()
                .and_then(|()| tls.sock.shutdown(Shutdown::Write))
                .and_then(|()| io::copy(tls, &mut io::sink()));
        }
        // If the server cut the transfer off, its reply says why.
        data.finish().map_err(fault)?;
        copied.map(|_| Published::Done).map_err(network_fault)
    }

    fn exists(&mut self, name: &str) -> Result<bool, Fault> {
        match self.0.size(name) {
            Err(error) if code(&error).is_none() => Err(fault(error)),
            found => Ok(found.is_ok()),
        }
    }

    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        Some(self)
    }
}

impl RemoteFolder for Ftp {
    fn rename(&mut self, from: &str, to: &str, _: IfExists) -> Result<Published, Fault> {
        let renamed = match self.0.custom_command(format!("RNFR {from}"), &[Status::RequestFilePending]) {
            Err(error) if says_missing(&error) && !self.exists(from)? => return Ok(Published::UploadGone),
            named => named.and_then(|_| self.0.custom_command(format!("RNTO {to}"), &[Status::RequestedFileActionOk])),
        };
        renamed.map(|_| Published::Done).map_err(|error| match fault(error) {
            Fault::Permanent(said) => Fault::Permanent(format!("cannot rename the file; {said}. {NO_RENAME}")),
            other => other,
        })
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        self.0.rm(name).map_err(fault)
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        match self.0.nlst(None) {
            // Some servers call an empty folder an error.
            Err(error) if says_missing(&error) || code(&error) == Some(450) => Ok(Vec::new()),
            listed => listed.map_err(fault),
        }
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        match self.0.retr(name, |data| io::copy(data, out).map_err(FtpError::ConnectionError)) {
            Err(error) if says_missing(&error) => Ok(false),
            fetched => fetched.map(|_| true).map_err(fault),
        }
    }
}
