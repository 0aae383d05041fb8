//! Which certificates a TLS connection trusts.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, RootCertStore};

use super::certificates::KnownCertificate;
use crate::queue::Fault;

/// Certificates are always checked: by a fingerprint, against a PEM file, or else against the system's authorities.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tls {
    authorities_pem: Option<Vec<u8>>,
    sha256: Option<Vec<u8>>,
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
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(|error| Fault::Permanent(error.to_string()))?;
        let builder = match self.known_certificate() {
            Some(known) => builder.dangerous().with_custom_certificate_verifier(Arc::new(known)),
            None => builder.with_root_certificates(system_roots()),
        };
        Ok(builder.with_no_client_auth())
    }

    /// Checks the certificates that a server has shown in a handshake which could not use [`Self::config`].
    pub(super) fn verify(&self, host: &str, chain: Vec<Vec<u8>>) -> Result<(), Fault> {
        let verify = || -> anyhow::Result<()> {
            let verifier: Arc<dyn ServerCertVerifier> = match self.known_certificate() {
                Some(known) => Arc::new(known),
                None => WebPkiServerVerifier::builder_with_provider(system_roots().into(), default_provider().into())
                    .build()?,
            };
            let chain: Vec<_> = chain.into_iter().map(CertificateDer::from).collect();
            let (shown, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
            verifier.verify_server_cert(shown, intermediates, &ServerName::try_from(host)?, &[], UnixTime::now())?;
            Ok(())
        };
        verify().map_err(super::network_fault)
    }

    fn known_certificate(&self) -> Option<KnownCertificate> {
        match (&self.sha256, &self.authorities_pem) {
            (Some(sha256), _) => Some(KnownCertificate::by_fingerprint(sha256, default_provider().into())),
            (None, Some(pem)) => Some(KnownCertificate::in_pem(pem, default_provider().into())),
            (None, None) => None,
        }
    }
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
