//! Which certificates a TLS connection trusts.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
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
