//! The gateway's own TLS certificate, which a reload can replace while the listeners run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use parking_lot::RwLock;
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, RootCertStore, SignatureScheme};

pub type Certificate = Arc<CurrentCertificate>;

/// A certificate with its key. Each handshake takes the pair that is current.
#[derive(Debug)]
pub struct CurrentCertificate(RwLock<Arc<CertifiedKey>>);

pub fn read_certificate(certificate: &Path, key: &Path) -> anyhow::Result<Certificate> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read the PEM certificate {}", certificate.display()))?;
    let key =
        PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read the PEM key {}", key.display()))?;
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    let pair = pair.context("tls_certificate and tls_key do not fit together")?;
    Ok(Arc::new(CurrentCertificate(RwLock::new(Arc::new(pair)))))
}

impl CurrentCertificate {
    pub fn replace(&self, new: &Self) {
        *self.0.write() = new.pair();
    }

    /// A hash of the whole chain.
    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(&self.pair().cert.iter().flat_map(|each| each.iter().copied()).collect::<Vec<u8>>())
    }

    /// The last moment at which the certificate is valid.
    pub fn expires(&self) -> Option<DateTime<Utc>> {
        // rustls gives the date away only when it refuses a certificate, so it is asked about the end of time.
        let (pair, far_future) = (self.pair(), UnixTime::since_unix_epoch(Duration::from_secs(u64::MAX)));
        let (certificate, roots) = (ParsedCertificate::try_from(pair.cert.first()?).ok()?, RootCertStore::empty());
        match verify_server_cert_signed_by_trust_anchor(&certificate, &roots, &[], far_future, &[]) {
            Err(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => {
                DateTime::from_timestamp(not_after.as_secs().try_into().ok()?, 0)
            }
            _ => None,
        }
    }

    fn pair(&self) -> Arc<CertifiedKey> {
        self.0.read().clone()
    }
}

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.pair())
    }
}

impl ResolvesClientCert for CurrentCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.pair())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
