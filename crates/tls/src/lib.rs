//! Builds the rustls client configuration for probes, webhooks, pings and PostgreSQL.

mod verifier;

use std::sync::Arc;

use offpeak_core::model::text;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, Error, InconsistentKeys, RootCertStore,
    SupportedProtocolVersion,
};
pub use verifier::Trust;
use verifier::{Verifier, is_webpki_error};

fn provider() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}

/// `identity` is the client certificate, if there is one.
pub fn client_config(
    trust: Trust,
    versions: &[&'static SupportedProtocolVersion],
    identity: Option<CertifiedKey>,
) -> Result<ClientConfig, Error> {
    let provider = Arc::new(provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(trust, provider)?));
    Ok(match identity {
        None => builder.with_no_client_auth(),
        Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
    })
}

/// Trusts what curl does: the system's store, and the contents of `SSL_CERT_FILE` if that is set.
pub fn https_config(extra_roots: Vec<CertificateDer<'static>>) -> Result<ClientConfig, String> {
    client_config(Trust::System { extra_roots }, rustls::DEFAULT_VERSIONS, None)
        .map_err(|_| "there is no trust store; install ca-certificates or set SSL_CERT_FILE".into())
}

/// A client certificate with its key. Only the server verifies it, so X.509 version 1 is accepted.
pub fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<CertifiedKey, Error> {
    let identity = CertifiedKey::new(chain, provider().key_provider.load_private_key(key)?);
    match identity.keys_match() {
        Err(error @ Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(error),
        _ => Ok(identity),
    }
}

/// The objects of one kind in a PEM file, in any text encoding that offpeak reads.
pub fn parse_pem<T: PemObject>(file: &[u8]) -> Vec<T> {
    let decoded = text::decode(file);
    T::pem_slice_iter(decoded.as_ref().map_or(file, |text| text.as_bytes())).flatten().collect()
}

/// The certificates in a PEM file that can serve as roots.
pub fn parse_roots(file: &[u8]) -> Vec<CertificateDer<'static>> {
    let is_usable = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
    parse_pem(file).into_iter().filter(is_usable).collect()
}

/// Whether the server's certificate was refused for being X.509 version 1.
pub fn is_version_1(error: &Error) -> bool {
    is_webpki_error(error, "UnsupportedCertVersion")
}

/// Why a handshake failed, as the end of a sentence about the server.
pub fn describe(error: &Error) -> String {
    use CertificateError::*;
    match error {
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "its certificate has expired",
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "its certificate is not valid yet; is this machine's clock right?"
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "its certificate is for another name"
        }
        _ if is_version_1(error) => {
            "its certificate is X.509 version 1; reissue it with a subjectAltName"
        }
        Error::InvalidCertificate(_) => "its certificate is not trusted",
        Error::InvalidMessage(_) => "the answer is not TLS",
        other => return text::printable(&other.to_string()).into_owned(),
    }
    .into()
}
