//! Certificates for the servers of one sandbox.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

/// The certificate that the server presents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Certificate {
    /// Signed by [`Sandbox::ca_pem`](crate::Sandbox::ca_pem).
    #[default]
    Rancher,
    /// What ingress-nginx presents until it knows the host: self-signed, for `ingress.local`.
    IngressDefault,
    /// For the right host, but signed by another authority.
    Untrusted,
}

/// A certificate and its key.
pub(crate) struct Identity {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Identity {
    pub fn authority(name: &str) -> Result<Self> {
        let mut params = params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self::self_signed(params)
    }

    pub fn ingress_default() -> Result<Self> {
        let mut params = params("Kubernetes Ingress Controller Fake Certificate", &["ingress.local"])?;
        params.distinguished_name.push(DnType::OrganizationName, "Acme Co");
        Self::self_signed(params)
    }

    /// A server certificate for loopback, signed by this authority.
    pub fn issue(&self) -> Result<Self> {
        let key = KeyPair::generate()?;
        let params = params("localhost", &["localhost", "127.0.0.1"])?;
        Ok(Self { certificate: params.signed_by(&key, &self.certificate, &self.key)?, key })
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.der().clone()], key.into())?;
        Ok(Arc::new(config).into())
    }

    fn self_signed(params: CertificateParams) -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.self_signed(&key)?, key })
    }
}

fn params(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

/// The authority and every certificate that the server can present.
pub(crate) struct Pki {
    pub authority: Identity,
    rancher: TlsAcceptor,
    ingress_default: TlsAcceptor,
    untrusted: TlsAcceptor,
}

impl Pki {
    pub fn new() -> Result<Self> {
        let authority = Identity::authority("dynamiclistener-ca")?;
        Ok(Self {
            rancher: authority.issue()?.acceptor()?,
            ingress_default: Identity::ingress_default()?.acceptor()?,
            untrusted: Identity::authority("another-ca")?.issue()?.acceptor()?,
            authority,
        })
    }

    pub fn acceptor(&self, certificate: Certificate) -> &TlsAcceptor {
        match certificate {
            Certificate::Rancher => &self.rancher,
            Certificate::IngressDefault => &self.ingress_default,
            Certificate::Untrusted => &self.untrusted,
        }
    }

    pub fn ca_pem(&self) -> String {
        self.authority.certificate.pem()
    }
}
