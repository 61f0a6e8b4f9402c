//! TLS, as strict as `sslmode` asks.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme, client, crypto, version,
};

use super::address::{Address, Encryption, SslMode, TlsVersion};
use super::error::{PgError, explain_tls};

/// For a fault in this host's own set-up, which no second try without TLS should hide.
fn refusal(error: rustls::Error) -> PgError {
    let (problem, hint) = explain_tls(&error);
    PgError::refused(problem, hint)
}

fn read_pem<T: PemObject>(
    address: &Address,
    parameter: &str,
    path: &Path,
) -> Result<Vec<T>, PgError> {
    let path = address.locate(path);
    let unusable = |why: &str, hint: &str| {
        PgError::refused(format!("cannot use {parameter} {}: {why}", path.display()), hint)
    };
    let bytes = std::fs::read(&path).map_err(|error| {
        let hint = "give its whole path, or keep it beside the jobs file";
        unusable(&error.to_string(), hint)
    })?;
    let text = offpeak_core::text::decode(&bytes).unwrap_or_default();
    let found: Vec<T> = T::pem_slice_iter(text.as_bytes()).flatten().collect();
    match found.is_empty() {
        false => Ok(found),
        true if text.contains("ENCRYPTED") => {
            Err(unusable("it is encrypted", "decrypt it: `openssl pkey -in KEY -out NEW-KEY`"))
        }
        true => Err(unusable("it holds nothing of that kind", "name a file in PEM format")),
    }
}

pub fn config(address: &Address) -> Result<ClientConfig, PgError> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let encryption = &address.encryption;
    let Encryption { mode, binds_channel, .. } = *encryption;
    let own = |roots| Verifier { mode, binds_channel, roots, provider: provider.clone() };
    let verifier: Arc<dyn ServerCertVerifier> = match &encryption.root_certificates {
        _ if mode < SslMode::VerifyCa => Arc::new(own(Vec::new())),
        Some(path) => Arc::new(own(read_pem(address, "sslrootcert", path)?)),
        None => {
            Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(refusal)?)
        }
    };
    let versions = [(TlsVersion::V13, &version::TLS13), (TlsVersion::V12, &version::TLS12)];
    let allowed = versions.into_iter().filter(|(name, _)| encryption.versions.contains(name));
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&allowed.map(|(_, version)| version).collect::<Vec<_>>())
        .map_err(refusal)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match &encryption.own_certificate {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let identity = identity(address, certificate, key, &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    config.enable_sni = encryption.sends_name;
    Ok(config)
}

/// Only the server has to read a client certificate, so one of version 1 will do.
fn identity(
    address: &Address,
    certificate: &Path,
    key: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, PgError> {
    let key = read_pem::<PrivateKeyDer<'_>>(address, "sslkey", key)?.swap_remove(0);
    let key = provider.key_provider.load_private_key(key).map_err(|error| {
        PgError::refused(format!("cannot use sslkey: {error}"), "use an RSA, ECDSA or Ed25519 key")
    })?;
    let identity = CertifiedKey::new(read_pem(address, "sslcert", certificate)?, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(PgError::refused("sslkey is not the key of sslcert", "name the matching pair"))
        }
        _ => Ok(identity),
    }
}

#[derive(Debug)]
struct Verifier {
    mode: SslMode,
    binds_channel: bool,
    roots: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    /// If not, the certificate is not even read: many servers have one too old for webpki.
    fn relies_on_certificate(&self) -> bool {
        self.mode >= SslMode::VerifyCa || self.binds_channel
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode < SslMode::VerifyCa {
            return Ok(ServerCertVerified::assertion());
        }
        let (parsed, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
        roots.add_parsable_certificates(self.roots.iter().cloned());
        let algorithms = self.provider.signature_verification_algorithms.all;
        match client::verify_server_cert_signed_by_trust_anchor(
            &parsed, &roots, chain, now, algorithms,
        ) {
            // `openssl req -x509` marks a self-signed certificate as an authority. webpki says
            // this of it only once it has found its dates good.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(why)))
                if self.roots.contains(own) && format!("{why:?}").contains("CaUsedAsEndEntity") => {
            }
            verdict => verdict?,
        }
        if self.mode == SslMode::VerifyFull {
            client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.relies_on_certificate() {
            true => crypto::verify_tls12_signature(message, own, signed, algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.relies_on_certificate() {
            true => crypto::verify_tls13_signature(message, own, signed, algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
