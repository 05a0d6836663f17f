//! What the TLS connections to the CLI and to Rancher have in common.

use rustls::crypto::{CryptoProvider, aws_lc_rs, ring};

/// ring, with aws-lc's signature checks because the CLI's key is P-521. aws-lc alone would do, but one apply starts the
/// provider several times, and aws-lc takes tens of milliseconds to seed its random numbers.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, which neither the CLI nor Rancher requires")]
pub fn provider() -> CryptoProvider {
    let signature_verification_algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
    CryptoProvider { signature_verification_algorithms, ..ring::default_provider() }
}

/// The methods that check a handshake with `self.algorithms`. rustls asks for them in two unrelated traits.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}
pub(crate) use signature_checks;
