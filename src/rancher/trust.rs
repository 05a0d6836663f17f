//! Deciding whether to trust the server's certificate.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, Error};

pub const PLACEHOLDER: &str = "the ingress still serves its default certificate";
const PLACEHOLDER_SUBJECTS: [&[u8]; 2] = [b"Kubernetes Ingress Controller Fake Certificate", b"TRAEFIK DEFAULT CERT"];

/// Trusts `authorities` if there are any, and else the system's.
pub fn config(authorities: &[CertificateDer<'static>], insecure: bool) -> Result<ClientConfig, Error> {
    let provider = Arc::new(crate::crypto::provider());
    let chain: Option<Arc<dyn ServerCertVerifier>> = if insecure {
        None
    } else if authorities.is_empty() {
        Some(Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?))
    } else {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        Some(verifier.map_err(|error| Error::General(error.to_string()))?)
    };
    let algorithms = provider.signature_verification_algorithms;
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chain, given: authorities.to_vec(), algorithms }))
        .with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    /// `None` under `insecure`.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let holds = |subject: &&[u8]| leaf.windows(subject.len()).any(|window| window == *subject);
        match chain.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // Go accepts a server that presents the very certificate it was told to trust, even one marked as a CA.
            // Dates are checked before either of these errors can arise.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if self.given.iter().any(|given| given == leaf) =>
            {
                rustls::client::verify_server_name(&leaf.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            Err(_) if PLACEHOLDER_SUBJECTS.iter().any(holds) => Err(Error::General(PLACEHOLDER.to_owned())),
            verdict => verdict,
        }
    }

    crate::crypto::signature_checks!();
}
