//! TLS, as strict as `sslmode` asks.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest;
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, InconsistentKeys,
    RootCertStore, SignatureScheme, StreamOwned, client, crypto, version,
};

use super::address::{Address, Encryption, Server, SslMode, TlsVersion};
use super::socket::{Socket, Stream};
use super::trouble::Trouble;

pub struct Channel {
    pub stream: Box<dyn Stream>,
    /// The hash of the server's certificate, by which a login is bound to this channel.
    pub end_point: Option<Vec<u8>>,
}

impl Channel {
    pub fn plain(socket: Socket) -> Self {
        Self { stream: Box::new(socket), end_point: None }
    }
}

pub fn negotiate(
    mut socket: Socket,
    address: &Address,
    server: &Server,
) -> Result<Channel, Trouble> {
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    if socket.read(&mut answer)? == 0 {
        return Err(super::connection::hung_up());
    }
    match &answer {
        b"S" => handshake(socket, address, server),
        b"N" if address.encryption.mode == SslMode::Prefer => Ok(Channel::plain(socket)),
        b"N" => Err(Trouble::refused(
            "it offers no TLS, and sslmode asks for it",
            "set ssl = on in the server's postgresql.conf",
        )),
        _ => Err(Trouble::not_postgres()),
    }
}

fn handshake(mut socket: Socket, address: &Address, server: &Server) -> Result<Channel, Trouble> {
    let name = ServerName::try_from(server.host.clone())
        .map_err(|_| Trouble::refused("its host is not a valid name", "check the address"))?;
    let mut session = ClientConnection::new(Arc::new(config(address)?), name).map_err(refusal)?;
    while session.is_handshaking() {
        session.complete_io(&mut socket).map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => Trouble::Link(error),
            _ => Trouble::Tls(error),
        })?;
    }
    let end_point = session.peer_certificates().and_then(<[_]>::first).map(end_point);
    Ok(Channel { stream: Box::new(StreamOwned::new(session, socket)), end_point })
}

/// TLS 1.3 reports a client certificate that it refuses only after the handshake.
pub fn in_login(trouble: Trouble) -> Trouble {
    match trouble {
        Trouble::Link(error) if matches!(cause(&error), Some(rustls::Error::AlertReceived(_))) => {
            Trouble::Tls(error)
        }
        other => other,
    }
}

/// `None` if it was the connection that failed.
pub fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// The problem, and the fix.
pub fn explain(error: &rustls::Error) -> (String, &'static str) {
    let hint = match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(why))
            if format!("{why:?}").contains("UnsupportedCertVersion") =>
        {
            let problem =
                "TLS failed: its certificate is X.509 version 1, which cannot be verified";
            let hint = "reissue it as version 3, which names its host: write \
                        `subjectAltName=DNS:HOST` in a file san.ext, and add `-extfile san.ext` to \
                        the `openssl x509 -req` command that signs it";
            return (problem.into(), hint);
        }
        rustls::Error::AlertReceived(_) => {
            "check that the server trusts any sslcert, and allows TLS 1.2 or 1.3; its log says more"
        }
        _ => {
            "name the server's authority with sslrootcert=FILE, \
             and check that its certificate lists this host in subjectAltName"
        }
    };
    (format!("TLS failed: {error}"), hint)
}

/// For a fault in this host's own set-up, which no second try without TLS should hide.
fn refusal(error: rustls::Error) -> Trouble {
    let (problem, hint) = explain(&error);
    Trouble::refused(problem, hint)
}

/// RFC 5929: SHA-256, unless the certificate was signed with a longer hash.
fn end_point(certificate: &CertificateDer<'_>) -> Vec<u8> {
    const RSA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01";
    const ECDSA: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03";
    let names = |family: &[u8], member: u8| {
        let oid = [family, &[member]].concat();
        certificate.windows(oid.len()).any(|bytes| bytes == oid)
    };
    let hash = match () {
        _ if names(RSA, 12) || names(ECDSA, 3) => &digest::SHA384,
        _ if names(RSA, 13) || names(ECDSA, 4) => &digest::SHA512,
        _ => &digest::SHA256,
    };
    digest::digest(hash, certificate).as_ref().to_vec()
}

fn read_pem<T: PemObject>(
    address: &Address,
    parameter: &str,
    path: &Path,
) -> Result<Vec<T>, Trouble> {
    let path = address.locate(path);
    let unusable = |why: &str, hint: &str| {
        Trouble::refused(format!("cannot use {parameter} {}: {why}", path.display()), hint)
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

fn config(address: &Address) -> Result<ClientConfig, Trouble> {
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
) -> Result<CertifiedKey, Trouble> {
    let key = read_pem::<PrivateKeyDer<'_>>(address, "sslkey", key)?.swap_remove(0);
    let key = provider.key_provider.load_private_key(key).map_err(|error| {
        Trouble::refused(format!("cannot use sslkey: {error}"), "use an RSA, ECDSA or Ed25519 key")
    })?;
    let identity = CertifiedKey::new(read_pem(address, "sslcert", certificate)?, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(Trouble::refused("sslkey is not the key of sslcert", "name the matching pair"))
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
