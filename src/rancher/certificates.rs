//! Certificates as people paste them: PEM, with CRLF or indentation, or in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum CertificateError {
    #[error("it holds no certificate; give the PEM text (-----BEGIN CERTIFICATE-----), or that or DER in base64")]
    Missing,
    #[error("certificate {0} in it is damaged or incomplete")]
    Damaged(usize),
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    // A PEM text that has passed through JSON or an environment file can keep its line breaks as escapes.
    let packed: String = text.replace("\\n", "").replace("\\r", "").split_whitespace().collect();
    STANDARD.decode(packed).ok()
}

fn checked(der: Vec<u8>) -> Option<CertificateDer<'static>> {
    let certificate = CertificateDer::from(der);
    rustls::RootCertStore::empty().add(certificate.clone()).is_ok().then_some(certificate)
}

fn from_pem(text: &str) -> Result<Vec<CertificateDer<'static>>, CertificateError> {
    let read = |(at, block): (usize, &str)| {
        let body = block.split_once("-----END CERTIFICATE-----").map(|(body, _)| body);
        body.and_then(from_base64).and_then(checked).ok_or(CertificateError::Damaged(at + 1))
    };
    text.split("-----BEGIN CERTIFICATE-----").skip(1).enumerate().map(read).collect()
}

/// Every certificate in `text`; there is at least one.
pub fn parse(text: &str) -> Result<Vec<CertificateDer<'static>>, CertificateError> {
    let mut found = from_pem(text)?;
    if let Some(bytes) = from_base64(text) {
        found = from_pem(&String::from_utf8_lossy(&bytes))?;
        found.extend(checked(bytes));
    }
    if found.is_empty() { Err(CertificateError::Missing) } else { Ok(found) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        let certificate = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert;
        let pem = certificate.pem();
        let spellings = [
            pem.replace('\n', "\r\n"),
            pem.replace('\n', "\n    "),
            pem.replace('\n', "\\n"),
            format!("\u{feff}subject=ca\n{pem}"),
            STANDARD.encode(&pem),
            STANDARD.encode(certificate.der()) + "\n",
        ];
        for text in spellings {
            assert_eq!(parse(&text).unwrap(), [certificate.der().clone()], "{text}");
        }
        assert_eq!(parse(&pem.repeat(2)).unwrap().len(), 2);
        assert_eq!(parse(&pem[..100]), Err(CertificateError::Damaged(1)));
        assert_eq!(parse("/etc/ssl/ca.pem"), Err(CertificateError::Missing));
    }
}
