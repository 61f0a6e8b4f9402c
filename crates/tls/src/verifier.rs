//! Verifies a server's certificate, as strictly as a [`Trust`] asks.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, client,
};

/// Where Linux systems keep their trust store. The platform's verifier ignores the store when
/// `SSL_CERT_FILE` is set; OpenSSL and Go do not.
const LINUX_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// Which server certificates are accepted.
#[derive(Debug)]
pub enum Trust {
    /// Any certificate. Without `checks_key` it is not even parsed: many database servers have one
    /// that is too old for webpki. With it, the server must hold the certificate's key.
    Any { checks_key: bool },
    /// One that is signed by one of `roots`.
    Roots { roots: Vec<CertificateDer<'static>>, checks_name: bool },
    /// One for the server's name, signed by a root in the system's store or in `extra_roots`.
    System { extra_roots: Vec<CertificateDer<'static>> },
}

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    /// Set for [`Trust::System`].
    platform: Option<rustls_platform_verifier::Verifier>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(trust: Trust, provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        let algorithms = provider.signature_verification_algorithms;
        let Trust::System { extra_roots } = &trust else {
            return Ok(Self { trust, platform: None, algorithms });
        };
        let mut roots = extra_roots.clone();
        if !roots.is_empty() {
            let bundle = LINUX_BUNDLES.iter().find_map(|path| std::fs::read(path).ok());
            roots.extend(crate::parse_roots(&bundle.unwrap_or_default()));
        }
        let platform = rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider)?;
        Ok(Self { trust, platform: Some(platform), algorithms })
    }
}

/// rustls has no variant for some of webpki's errors, and passes them on as opaque values.
pub fn is_webpki_error(error: &Error, name: &str) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if format!("{other:?}").contains(name))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (roots, checks_name) = match &self.trust {
            Trust::Any { .. } => return Ok(ServerCertVerified::assertion()),
            Trust::Roots { roots, checks_name } => (roots, *checks_name),
            Trust::System { extra_roots } => (extra_roots, true),
        };
        let refusal = match &self.platform {
            Some(platform) => match platform.verify_server_cert(own, chain, name, ocsp, now) {
                Ok(verified) => return Ok(verified),
                Err(error) if roots.is_empty() => return Err(error),
                Err(error) => Some(error),
            },
            None => None,
        };
        // Apple's verifier refuses a certificate that lasts over 825 days even under a root that the
        // user named, so those roots get a second opinion.
        let (parsed, mut store) = (own.try_into()?, RootCertStore::empty());
        store.add_parsable_certificates(roots.iter().cloned());
        let all = self.algorithms.all;
        let signed =
            client::verify_server_cert_signed_by_trust_anchor(&parsed, &store, chain, now, all);
        match signed {
            // `openssl req -x509` marks a self-signed certificate as an authority, which webpki
            // refuses as a server's own even if the user named it. The dates are checked first.
            Err(error) if is_webpki_error(&error, "CaUsedAsEndEntity") && roots.contains(own) => {}
            signed => signed.map_err(|error| refusal.unwrap_or(error))?,
        }
        if checks_name {
            client::verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Any { checks_key: false } => Ok(HandshakeSignatureValid::assertion()),
            _ => crypto::verify_tls12_signature(message, own, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Any { checks_key: false } => Ok(HandshakeSignatureValid::assertion()),
            _ => crypto::verify_tls13_signature(message, own, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
