//! TLS that trusts what curl would: the system's store, and `SSL_CERT_FILE` on top of it.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use offpeak_core::text;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, StreamOwned,
};
use ureq::unversioned::transport::{
    Buffers, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use super::Network;

/// Where Linux systems keep their store. The platform's verifier drops it when `SSL_CERT_FILE`
/// is set; OpenSSL and Go do not.
const LINUX_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// The trust store, loaded by the first handshake and shared by the rest.
#[derive(Default)]
pub struct Trust(OnceLock<Result<Arc<ClientConfig>, String>>);

pub fn handshake(
    network: &Network,
    host: &str,
    mut socket: TransportAdapter,
    buffers: LazyBuffers,
) -> io::Result<Secured> {
    let config = network.trust.0.get_or_init(|| load(network)).clone().map_err(io::Error::other)?;
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut connection = ClientConnection::new(config, name).map_err(io::Error::other)?;
    connection.complete_io(&mut socket)?;
    Ok(Secured { stream: StreamOwned::new(connection, socket), buffers })
}

fn load(network: &Network) -> Result<Arc<ClientConfig>, String> {
    let (mut named, mut system) = (Vec::new(), Vec::new());
    if let Some(file) = network.variable("SSL_CERT_FILE") {
        named = read_roots(file.as_ref()).map_err(|reason| {
            format!("cannot use SSL_CERT_FILE {}: {reason}", text::quoted(&file.to_string_lossy()))
        })?;
        system =
            LINUX_BUNDLES.iter().find_map(|path| read_roots(path.as_ref()).ok()).unwrap_or(system);
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let roots = named.iter().cloned().chain(system);
    let platform =
        rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider.clone())
            .map_err(|_| "there is no trust store; install ca-certificates or set SSL_CERT_FILE")?;
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { platform, named }))
        .with_no_client_auth();
    Ok(Arc::new(config))
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let bytes = crate::files::read_bytes(path).map_err(|error| error.message)?;
    let pem = text::decode(&bytes).map_or(bytes.clone(), |text| text.as_bytes().to_vec());
    let is_usable = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
    let roots: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().filter(is_usable).collect();
    if roots.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(roots) }
}

/// The platform's verifier, with one addition. `openssl req -x509` marks a self-signed certificate
/// as an authority, and webpki refuses an authority as a server's own even when the user has named
/// that very certificate in `SSL_CERT_FILE`.
#[derive(Debug)]
struct Verifier {
    platform: rustls_platform_verifier::Verifier,
    named: Vec<CertificateDer<'static>>,
}

/// webpki says this only of a certificate whose dates it has already found good.
fn is_authority_as_server(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(other))
        if format!("{other:?}").contains("CaUsedAsEndEntity"))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.platform.verify_server_cert(own, chain, name, ocsp, now) {
            Err(error) if is_authority_as_server(&error) && self.named.contains(own) => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.platform.supported_verify_schemes()
    }
}

pub fn describe(error: &rustls::Error) -> String {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "its certificate has expired".into()
        }
        rustls::Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "its certificate is not valid yet; is this machine's clock right?".into()
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "its certificate is for another name".into()
        }
        rustls::Error::InvalidCertificate(Other(why))
            if format!("{why:?}").contains("UnsupportedCertVersion") =>
        {
            "its certificate is X.509 version 1; reissue it with a subjectAltName".into()
        }
        rustls::Error::InvalidCertificate(_) => "its certificate is not trusted".into(),
        rustls::Error::InvalidMessage(_) => "the answer is not TLS".into(),
        other => text::printable(&other.to_string()).into_owned(),
    }
}

pub struct Secured {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl fmt::Debug for Secured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secured")
    }
}

impl Transport for Secured {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
