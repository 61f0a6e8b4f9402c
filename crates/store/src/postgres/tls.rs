//! TLS, as strict as `sslmode` asks.

use std::io::{Read, Write};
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
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, StreamOwned, client, crypto,
};

use super::address::{Address, SslMode};
use super::socket::{Socket, Stream};
use super::trouble::Trouble;

pub struct Channel {
    pub stream: Box<dyn Stream>,
    /// The hash of the server's certificate, by which a login is bound to this channel.
    pub end_point: Option<Vec<u8>>,
}

pub fn negotiate(mut socket: Socket, address: &Address) -> Result<Channel, Trouble> {
    let plain = |socket| Ok(Channel { stream: Box::new(socket), end_point: None });
    if address.is_socket() || address.ssl_mode == SslMode::Disable {
        return plain(socket);
    }
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    if socket.read(&mut answer)? == 0 {
        return Err(super::connection::hung_up());
    }
    match &answer {
        b"S" => handshake(socket, address),
        b"N" if address.ssl_mode == SslMode::Prefer => plain(socket),
        b"N" => Err(Trouble::refused(
            "it offers no TLS, and sslmode asks for it",
            "set ssl = on in the server's postgresql.conf",
        )),
        _ => Err(Trouble::not_postgres()),
    }
}

fn handshake(mut socket: Socket, address: &Address) -> Result<Channel, Trouble> {
    let name = ServerName::try_from(address.host.clone())
        .map_err(|_| Trouble::refused("its host is not a valid name", "check the address"))?;
    let mut session = ClientConnection::new(Arc::new(config(address)?), name).map_err(refusal)?;
    while session.is_handshaking() {
        session.complete_io(&mut socket).map_err(|error| match error.downcast() {
            Ok(error) => refusal(error),
            Err(error) => Trouble::Link(error),
        })?;
    }
    let end_point = session.peer_certificates().and_then(<[_]>::first).map(end_point);
    Ok(Channel { stream: Box::new(StreamOwned::new(session, socket)), end_point })
}

fn refusal(error: rustls::Error) -> Trouble {
    let hint = "name the server's authority with sslrootcert=FILE, \
                and check that its certificate lists this host in subjectAltName";
    Trouble::refused(format!("TLS failed: {error}"), hint)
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

fn read_pem<T: PemObject>(parameter: &str, path: &Path) -> Result<Vec<T>, Trouble> {
    let unusable = |why: String| {
        let problem = format!("cannot use {parameter} {}: {why}", path.display());
        Trouble::refused(problem, "name a file in PEM format")
    };
    let bytes = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let text = offpeak_core::text::decode(&bytes).unwrap_or_default();
    let found: Vec<T> = T::pem_slice_iter(text.as_bytes()).flatten().collect();
    if found.is_empty() { Err(unusable("it holds nothing of that kind".into())) } else { Ok(found) }
}

fn config(address: &Address) -> Result<ClientConfig, Trouble> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let (mode, binds_channel) = (address.ssl_mode, address.binds_channel);
    let own = |roots| Verifier { mode, binds_channel, roots, provider: provider.clone() };
    let verifier: Arc<dyn ServerCertVerifier> = match &address.root_certificates {
        _ if mode < SslMode::VerifyCa => Arc::new(own(Vec::new())),
        Some(path) => Arc::new(own(read_pem("sslrootcert", path)?)),
        None => {
            Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(refusal)?)
        }
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(refusal)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let Some((certificate, key)) = &address.own_certificate else {
        return Ok(builder.with_no_client_auth());
    };
    let key = read_pem::<PrivateKeyDer<'_>>("sslkey", key)?.swap_remove(0);
    builder.with_client_auth_cert(read_pem("sslcert", certificate)?, key).map_err(refusal)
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
