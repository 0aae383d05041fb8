//! Checks a server's certificate against a sink's `ca_file` or `tls_fingerprint`.
//!
//! rustls alone refuses a certificate from `openssl req -x509`, which is marked as an authority and has no alternative
//! name.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub(super) struct KnownCertificate {
    known: Known,
    provider: Arc<CryptoProvider>,
}

#[derive(Debug)]
enum Known {
    Fingerprint(Vec<u8>),
    File { certificates: Vec<CertificateDer<'static>>, roots: RootCertStore },
}

impl KnownCertificate {
    pub fn by_fingerprint(sha256: &[u8], provider: Arc<CryptoProvider>) -> Self {
        Self { known: Known::Fingerprint(sha256.into()), provider }
    }

    pub fn in_pem(pem: &[u8], provider: Arc<CryptoProvider>) -> Self {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.clone());
        Self { known: Known::File { certificates, roots }, provider }
    }
}

impl ServerCertVerifier for KnownCertificate {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.known {
            Known::Fingerprint(sha256) if digest(&SHA256, shown).as_ref() == sha256 => {}
            Known::Fingerprint(_) => {
                return Err(Error::General("invalid peer certificate: it is not the one of tls_fingerprint".into()));
            }
            Known::File { certificates, roots } => {
                let (parsed, algorithms) =
                    (ParsedCertificate::try_from(shown)?, self.provider.signature_verification_algorithms.all);
                match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms) {
                    // The dates are checked first, so no other error hides this one.
                    Err(error) if is_out_of_date(&error) => return Err(error),
                    _ if certificates.contains(shown) => {}
                    chain => chain.and_then(|()| verify_server_name(&parsed, name))?,
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

fn is_out_of_date(error: &Error) -> bool {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    matches!(
        error,
        Error::InvalidCertificate(Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. })
    )
}
