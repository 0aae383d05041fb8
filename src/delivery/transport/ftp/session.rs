//! Signs in to an FTP server, and works on its files.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::{ClientSessionMemoryCache, ClientSessionStore, Resumption};
use rustls::pki_types::ServerName;
use suppaftp::types::FileType;
use suppaftp::{DataStream, FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status, TlsStream};

use super::FtpSettings;
use super::replies::{code, fault, listed_lines, presence, says_missing};
use crate::delivery::transport::server::dial;
use crate::delivery::transport::{
    IfExists, NO_RENAME_HINT, Presence, Published, RemoteFolder, Server, Source, Tls, Transport, ancestors,
    network_fault,
};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

pub(super) struct Ftp {
    pub(super) stream: RustlsFtpStream,
    /// `None` unless the server resumes sessions by TLS 1.3 tickets.
    tickets: Option<Tickets>,
}

/// TLS 1.3 session tickets. Each lets one data channel resume the session. ProFTPD demands that, but issues only two
/// tickets, at the login.
struct Tickets {
    store: Arc<ClientSessionMemoryCache>,
    server: ServerName<'static>,
}

impl Tickets {
    fn are_left(&self) -> bool {
        let ticket = self.store.take_tls13_ticket(&self.server);
        ticket.map(|ticket| self.store.insert_tls13_ticket(self.server.clone(), ticket)).is_some()
    }
}

pub(super) fn connect(settings: &FtpSettings) -> Result<Ftp, Fault> {
    let FtpSettings { server, login, tls, is_implicit, folder, make_dir } = settings;
    let control = server.dial()?;
    let peer = control.peer_addr()?;
    // Data connections go to the host of the control connection, whichever address the server names.
    let to_peer = move |named: std::net::SocketAddr| dial((peer.ip(), named.port()).into()).map_err(FtpError::Io);
    // One configuration for both channels lets the data channel resume the session, which servers demand.
    let store = Arc::new(ClientSessionMemoryCache::new(32));
    let connector = tls.as_ref().map(Tls::config).transpose()?.map(|mut config| {
        config.resumption = Resumption::store(store.clone());
        RustlsConnector::from(Arc::new(config))
    });
    let ftp = match connector {
        Some(connector) if *is_implicit => begin_in_tls(control, connector, server).map_err(fault)?,
        Some(connector) => read_greeting(control)?.into_secure(connector, &server.host).map_err(|error| {
            match (code(&error), fault(error)) {
                (Some(_), Fault::Permanent(reply)) => {
                    Fault::Permanent(format!("{server} offers no TLS ({reply}); set tls to false to send in the clear"))
                }
                (_, other) => other,
            }
        })?,
        None => read_greeting(control)?,
    };
    let mut ftp = ftp.passive_stream_builder(to_peer);
    ftp.set_mode(if peer.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
    ftp.login(login.user.as_deref().unwrap_or("anonymous"), login.password.as_deref().unwrap_or_default())
        .map_err(fault)?;
    ftp.transfer_type(FileType::Binary).map_err(fault)?;
    if !folder.is_empty() && ftp.cwd(folder).is_err() {
        ancestors(folder).filter(|_| *make_dir).for_each(|each| _ = ftp.mkdir(each));
        ftp.cwd(folder).map_err(|error| match fault(error) {
            Fault::Permanent(reply) => {
                Fault::Permanent(format!("cannot enter the folder {folder} (make_dir is {make_dir}): {reply}"))
            }
            other => other,
        })?;
    }
    let tickets = server.host.clone().try_into().ok().map(|server| Tickets { store, server });
    Ok(Ftp { stream: ftp, tickets: tickets.filter(Tickets::are_left) })
}

fn read_greeting(control: TcpStream) -> Result<RustlsFtpStream, Fault> {
    RustlsFtpStream::connect_with_stream(control).map_err(|error| match error {
        FtpError::Io(error) if error.kind() == io::ErrorKind::WouldBlock => Fault::Transient(
            "the server sent no greeting in time. If it speaks implicit FTPS, set tls to implicit".into(),
        ),
        other => fault(other),
    })
}

fn begin_in_tls(control: TcpStream, connector: RustlsConnector, server: &Server) -> FtpResult<RustlsFtpStream> {
    let mut ftp = RustlsFtpStream::connect_secure_implicit_with_stream(control, connector, &server.host)?;
    // Some servers encrypt data only after these commands. Others always encrypt it, and refuse both commands.
    for command in ["PBSZ 0", "PROT P"] {
        match ftp.custom_command(command, &[Status::CommandOk]) {
            Err(error) if !matches!(code(&error), Some(500..)) => return Err(error),
            _ => {}
        }
    }
    Ok(ftp)
}

impl Ftp {
    /// Runs a command that opens a data channel. If the server refuses PASV, the session switches to EPSV.
    pub(super) fn with_data_channel<T>(
        &mut self,
        mut command: impl FnMut(&mut RustlsFtpStream) -> FtpResult<T>,
    ) -> FtpResult<T> {
        let is_refusal = |error: &FtpError| matches!(code(error), Some(500..));
        let result = command(&mut self.stream);
        // The library does not say which of its commands was refused.
        if result.as_ref().is_err_and(is_refusal)
            && self.stream.custom_command("PASV", &[Status::PassiveMode]).as_ref().is_err_and(is_refusal)
        {
            self.stream.set_mode(Mode::ExtendedPassive);
            return command(&mut self.stream);
        }
        result
    }

    /// Looks for a file with RNFR, which is the first half of a rename and changes nothing.
    fn look_up_by_rename(&mut self, name: &str) -> Result<Presence, Fault> {
        let found = presence(self.begin_rename(name))?;
        if found == Presence::Present {
            // ProFTPD accepts no other command until RNTO follows. An RNTO without a name is refused, so nothing is
            // renamed.
            presence(self.stream.custom_command("RNTO", &[Status::RequestedFileActionOk]))?;
        }
        Ok(found)
    }

    fn begin_rename(&mut self, name: &str) -> FtpResult<()> {
        self.stream.custom_command(format!("RNFR {name}"), &[Status::RequestFilePending]).map(drop)
    }
}

impl Drop for Ftp {
    /// Sends QUIT, so that a server that limits logins knows that this one has ended before the next begins.
    fn drop(&mut self) {
        _ = self.stream.get_ref().set_read_timeout(Some(Duration::from_secs(1)));
        _ = self.stream.quit();
    }
}

impl Transport for Ftp {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let mut data = self.with_data_channel(|ftp| ftp.put_with_stream(name)).map_err(fault)?;
        let copied = io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut data);
        if let (Ok(_), DataStream::Ssl(secure)) = (&copied, data.get_mut()) {
            // Read the channel to its end. A TLS 1.3 ticket works only once, and the ticket for the next upload arrives
            // here.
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

    fn look_up(&mut self, name: &str) -> Result<Presence, Fault> {
        let by_size = presence(self.stream.size(name))?;
        if by_size != Presence::Unknown {
            return Ok(by_size);
        }
        Ok(match self.look_up_by_rename(name)? {
            // Some servers accept RNFR for any name, so try a random name too.
            Presence::Present if self.look_up_by_rename(&token())? != Presence::Absent => Presence::Unknown,
            by_rename => by_rename,
        })
    }

    fn require_exclusive_write(&mut self, _by_rename: bool) -> Result<(), Fault> {
        Err(Fault::Permanent(
            "the server will not say whether the file exists, and FTP would overwrite it. Ask its owner to allow SIZE, \
             or set if_exists to replace"
                .into(),
        ))
    }

    fn is_reusable(&self) -> bool {
        self.tickets.as_ref().is_none_or(Tickets::are_left)
    }

    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        Some(self)
    }

    fn as_source(&mut self) -> Option<&mut dyn Source> {
        Some(self)
    }
}

impl RemoteFolder for Ftp {
    fn rename(&mut self, from: &str, to: &str, _: IfExists) -> Result<Published, Fault> {
        let renamed = match self.begin_rename(from) {
            Err(error) if says_missing(&error) && !self.exists(from)? => return Ok(Published::UploadGone),
            named => {
                named.and_then(|()| self.stream.custom_command(format!("RNTO {to}"), &[Status::RequestedFileActionOk]))
            }
        };
        renamed.map(|_| Published::Done).map_err(|error| match fault(error) {
            Fault::Permanent(reply) => Fault::Permanent(format!("cannot rename the file; {reply}. {NO_RENAME_HINT}")),
            other => other,
        })
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        self.stream.rm(name).map_err(fault)
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        listed_lines(self.with_data_channel(|ftp| ftp.nlst(None)))
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        match self.with_data_channel(|ftp| ftp.retr(name, |data| io::copy(data, out).map_err(FtpError::Io))) {
            Err(error) if says_missing(&error) => Ok(false),
            fetched => fetched.map(|_| true).map_err(fault),
        }
    }
}
