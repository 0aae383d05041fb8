//! A host and port, and the TCP connection to it.

use std::net::{TcpStream, ToSocketAddrs};

use reqwest::Url;

use super::TIMEOUT;
use crate::queue::Fault;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    pub host: String,
    pub port: u16,
}

impl Server {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self { host: url.host_str()?.into(), port: url.port_or_known_default()? })
    }

    /// Whether `listed`, which is a host with or without a port, names this server.
    pub fn is_named_by(&self, listed: &str) -> bool {
        [self.host.clone(), self.to_string()].iter().any(|name| name.eq_ignore_ascii_case(listed.trim()))
    }

    pub(super) fn dial(&self) -> Result<TcpStream, Fault> {
        let mut connected = Err(std::io::Error::other("it has no address"));
        let addresses = (self.host.as_str(), self.port).to_socket_addrs();
        for address in addresses.map_err(|error| Fault::Transient(format!("cannot find {}: {error}", self.host)))? {
            connected = connected.or_else(|_| dial(address));
        }
        connected.map_err(|error| Fault::Transient(format!("cannot connect to {self}: {error}")))
    }
}

pub(super) fn dial(address: std::net::SocketAddr) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT / 3)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT)).map(|()| stream)
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A refused certificate is a permanent fault. Any other network error is transient.
pub(super) fn network_fault(error: impl Into<anyhow::Error>) -> Fault {
    let text = format!("{:#}", error.into());
    match text.contains("invalid peer certificate") {
        true => Fault::Permanent(format!(
            "{text}. If the certificate is self-signed or from a private authority, name its PEM file as ca_file"
        )),
        false => Fault::Transient(text),
    }
}
