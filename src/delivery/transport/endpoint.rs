//! Where a transport leads, and how it signs in.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Url;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::certificates::KnownCertificate;
use super::host_keys::Trust;
use super::{Folder, MessageType, PATIENCE, SshAlgorithms, Transport, amqp, ftp, http, join, s3, sftp};
use crate::queue::Fault;

/// It holds secrets, and so has no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Endpoint {
    File { folder: PathBuf, make_dir: bool },
    Sftp { server: Server, login: Login, trust: Trust, algorithms: SshAlgorithms, folder: String, make_dir: bool },
    Ftp { server: Server, login: Login, tls: Option<Tls>, is_implicit: bool, folder: String, make_dir: bool },
    Http { url: Url, login: Login, tls: Tls, post: bool },
    S3 { url: Url, login: Login, tls: Tls, region: String, bucket: String, folder: String },
    Queue { server: Server, login: Login, tls: Option<Tls>, queue: String, message_type: MessageType },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    /// The text of an SSH key.
    pub private_key: Option<String>,
    pub passphrase: Option<String>,
    pub token: Option<String>,
    /// How many connections may be signed in at once.
    pub max_connections: Option<usize>,
}

/// Certificates are always checked: against the system's authorities, against these, or by a fingerprint.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    authorities_pem: Option<Vec<u8>>,
    sha256: Option<Vec<u8>>,
}

impl Endpoint {
    pub fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(match self {
            Self::File { folder, make_dir } => Box::new(Folder::open(folder, *make_dir)?),
            Self::Sftp { server, login, trust, algorithms, folder, make_dir } => {
                Box::new(sftp::connect(server, login, trust, *algorithms, folder, *make_dir)?)
            }
            Self::Ftp { server, login, tls, is_implicit, folder, make_dir } => {
                Box::new(ftp::connect(server, login, tls.as_ref(), *is_implicit, folder, *make_dir)?)
            }
            Self::Http { url, login, tls, post } => Box::new(http::connect(url, login, tls, *post)?),
            Self::S3 { url, login, tls, region, bucket, folder } => {
                Box::new(s3::connect(url, login, tls, region, bucket, folder)?)
            }
            Self::Queue { server, login, tls, queue, message_type } => {
                Box::new(amqp::connect(server, login, tls.as_ref(), queue, *message_type)?)
            }
        })
    }

    /// Whether a file can be seen while it is written.
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Sftp { .. } | Self::Ftp { .. })
    }

    /// Whether an upload is one request that the other side can refuse because its name is taken.
    pub fn has_conditional_put(&self) -> bool {
        matches!(self, Self::Http { post: false, .. } | Self::S3 { .. })
    }

    pub(super) fn max_connections(&self) -> Option<usize> {
        match self {
            Self::File { .. } => None,
            Self::Sftp { login, .. }
            | Self::Ftp { login, .. }
            | Self::Http { login, .. }
            | Self::S3 { login, .. }
            | Self::Queue { login, .. } => login.max_connections,
        }
    }

    pub fn server(&self) -> Option<Server> {
        match self {
            Self::File { .. } => None,
            Self::Sftp { server, .. } | Self::Ftp { server, .. } | Self::Queue { server, .. } => Some(server.clone()),
            Self::Http { url, .. } | Self::S3 { url, .. } => Server::of(url),
        }
    }

    /// Where a file of this name goes, for people to read.
    pub fn location(&self, name: &str) -> String {
        match self {
            Self::File { folder, .. } => folder.join(name).display().to_string(),
            Self::Sftp { server, folder, .. } => format!("sftp://{server}/{}", join(folder, name)),
            Self::Ftp { server, folder, .. } => format!("ftp://{server}/{}", join(folder, name)),
            // A query may hold a token.
            Self::Http { url, post, .. } => {
                http::target(url, *post, name).as_str().split('?').next().unwrap_or_default().into()
            }
            Self::S3 { bucket, folder, .. } => format!("s3://{bucket}/{}", join(folder, name)),
            Self::Queue { server, queue, .. } => format!("amqp://{server}/{queue}"),
        }
    }
}

impl Server {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self { host: url.host_str()?.into(), port: url.port_or_known_default()? })
    }

    /// `listed` is a host, with or without a port.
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
    let stream = TcpStream::connect_timeout(&address, PATIENCE / 3)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE)).map(|()| stream)
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Tls {
    /// Trusts only the certificates in a PEM file, and those that they have signed.
    pub fn trusting(pem: Vec<u8>) -> anyhow::Result<Self> {
        anyhow::ensure!(
            CertificateDer::pem_slice_iter(&pem).any(|certificate| certificate.is_ok()),
            "it holds no PEM certificate; `openssl x509 -inform der -in FILE` converts a binary one"
        );
        Ok(Self { authorities_pem: Some(pem), ..Self::default() })
    }

    /// Trusts only the certificate of a SHA-256 fingerprint, as `openssl x509 -fingerprint` or a browser shows it.
    pub fn with_fingerprint(text: &str) -> Option<Self> {
        let digits = text.rsplit('=').next()?.to_ascii_lowercase().replace([':', ' '], "");
        let digits = digits.trim_start_matches("sha256");
        let byte = |index: usize| u8::from_str_radix(digits.get(2 * index..2 * index + 2)?, 16).ok();
        let sha256 = (0..32).map(byte).collect::<Option<_>>().filter(|_| digits.len() == 64)?;
        Some(Self { sha256: Some(sha256), ..Self::default() })
    }

    pub fn config(&self) -> Result<ClientConfig, Fault> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(|error| Fault::Permanent(error.to_string()))?;
        let known = match (&self.sha256, &self.authorities_pem) {
            (Some(sha256), _) => Some(KnownCertificate::by_fingerprint(sha256, provider)),
            (None, Some(pem)) => Some(KnownCertificate::in_pem(pem, provider)),
            (None, None) => None,
        };
        let builder = match known {
            Some(known) => builder.dangerous().with_custom_certificate_verifier(Arc::new(known)),
            None => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                builder.with_root_certificates(roots)
            }
        };
        Ok(builder.with_no_client_auth())
    }
}

/// A certificate that is refused stays refused. Anything else on the network may pass.
pub fn network_fault(error: impl Into<anyhow::Error>) -> Fault {
    let text = format!("{:#}", error.into());
    match text.contains("invalid peer certificate") {
        true => Fault::Permanent(format!(
            "{text}. If the certificate is self-signed or from a private authority, name its PEM file as ca_file"
        )),
        false => Fault::Transient(text),
    }
}
