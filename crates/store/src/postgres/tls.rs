//! TLS, as strict as `sslmode` asks.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest;
use bytes::BytesMut;
use offpeak_tls::Trust;
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ClientConnection, StreamOwned, version};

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
        _ if offpeak_tls::is_version_1(error) => {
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
    let found = offpeak_tls::parse_pem(&bytes);
    match found.is_empty() {
        false => Ok(found),
        true if String::from_utf8_lossy(&bytes).contains("ENCRYPTED") => {
            Err(unusable("it is encrypted", "decrypt it: `openssl pkey -in KEY -out NEW-KEY`"))
        }
        true => Err(unusable("it holds nothing of that kind", "name a file in PEM format")),
    }
}

fn config(address: &Address) -> Result<ClientConfig, Trouble> {
    let encryption = &address.encryption;
    let Encryption { mode, binds_channel, .. } = *encryption;
    let trust = match &encryption.root_certificates {
        _ if mode < SslMode::VerifyCa => Trust::Any { checks_key: binds_channel },
        Some(path) => Trust::Roots {
            roots: read_pem(address, "sslrootcert", path)?,
            checks_name: mode == SslMode::VerifyFull,
        },
        None => Trust::System { extra_roots: Vec::new() },
    };
    let versions = [(TlsVersion::V13, &version::TLS13), (TlsVersion::V12, &version::TLS12)];
    let allowed = versions.into_iter().filter(|(name, _)| encryption.versions.contains(name));
    let allowed: Vec<_> = allowed.map(|(_, version)| version).collect();
    let own = encryption.own_certificate.as_ref();
    let own = own.map(|(certificate, key)| identity(address, certificate, key)).transpose()?;
    let mut config = offpeak_tls::client_config(trust, &allowed, own).map_err(refusal)?;
    config.enable_sni = encryption.sends_name;
    Ok(config)
}

fn identity(address: &Address, certificate: &Path, key: &Path) -> Result<CertifiedKey, Trouble> {
    let key = read_pem(address, "sslkey", key)?.swap_remove(0);
    let chain = read_pem(address, "sslcert", certificate)?;
    offpeak_tls::identity(chain, key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            Trouble::refused("sslkey is not the key of sslcert", "name the matching pair")
        }
        _ => Trouble::refused(
            format!("cannot use sslkey: {error}"),
            "use an RSA, ECDSA or Ed25519 key",
        ),
    })
}
