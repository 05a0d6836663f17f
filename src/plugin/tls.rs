//! Mutual TLS with the CLI, pinned to the certificate that it hands over.

use std::sync::Arc;

use base64::Engine;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DistinguishedName, Error};
use tokio_rustls::TlsAcceptor;

pub struct Identity {
    pub acceptor: TlsAcceptor,
    /// Ours, as the handshake line wants it.
    pub certificate: String,
}

impl Identity {
    pub fn pinned_to(client_pem: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let provider = crate::crypto::provider();
        let client = CertificateDer::from_pem_slice(client_pem.as_bytes())?;
        let verifier = Pinned { client, algorithms: provider.signature_verification_algorithms };
        let ours = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(ours.key_pair.serialize_der());
        let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(vec![ours.cert.der().clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        let certificate = base64::engine::general_purpose::STANDARD_NO_PAD.encode(ours.cert.der());
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }
}

/// The stock verifier refuses the CLI's certificate because it is marked as a CA.
#[derive(Debug)]
struct Pinned {
    client: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        (*presented == self.client).then(ClientCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    crate::crypto::signature_checks!();
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn admits(identity: &Identity, client: Option<&rcgen::CertifiedKey>) -> bool {
        let server = base64::engine::general_purpose::STANDARD_NO_PAD.decode(&identity.certificate).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(server.into()).unwrap();
        let config =
            rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots);
        let config = match client {
            Some(client) => {
                let key = PrivatePkcs8KeyDer::from(client.key_pair.serialize_der());
                config.with_client_auth_cert(vec![client.cert.der().clone()], key.into()).unwrap()
            }
            None => config.with_no_client_auth(),
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        tokio::join!(identity.acceptor.accept(far), connector.connect("localhost".try_into().unwrap(), near)).0.is_ok()
    }

    #[tokio::test]
    async fn admits_only_the_pinned_client() {
        let [cli, stranger] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
        let identity = Identity::pinned_to(&cli.cert.pem()).unwrap();
        assert!(admits(&identity, Some(&cli)).await);
        assert!(!admits(&identity, Some(&stranger)).await);
        assert!(!admits(&identity, None).await);
    }
}
