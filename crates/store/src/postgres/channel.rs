//! The TLS connector for tokio-postgres, with channel binding.
//!
//! The handshake is done before tokio-postgres gets the socket. That way the certificate files are
//! read only if the server offers TLS, and a failed handshake has an error of its own.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use aws_lc_rs::digest;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_rustls::TlsConnector;

use super::address::{Address, Server, SslMode};
use super::error::PgError;
use super::socket::Socket;
use super::tls;

/// PostgreSQL's `SSLRequest` message: its length and its code.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// The hash of the server's certificate, which binds a login to one TLS session. `None` without TLS.
pub struct EndPoint(pub Option<Vec<u8>>);

/// Asks the server for TLS. With `sslmode=prefer`, the socket stays plain if it offers none.
pub async fn encrypt(
    mut socket: Socket,
    address: &Address,
    server: &Server,
) -> Result<(Socket, EndPoint), PgError> {
    socket.write_all(&SSL_REQUEST).await?;
    match socket.read_u8().await? {
        b'S' => {}
        b'N' if address.encryption.mode == SslMode::Prefer => return Ok((socket, EndPoint(None))),
        b'N' => {
            let hint = "set ssl = on in the server's postgresql.conf";
            return Err(PgError::refused("it offers no TLS, and sslmode asks for it", hint));
        }
        _ => return Err(PgError::not_postgres()),
    }
    let name = ServerName::try_from(server.host.clone())
        .map_err(|_| PgError::refused("its host is not a valid name", "check the address"))?;
    let connector = TlsConnector::from(Arc::new(tls::config(address)?));
    let stream = connector.connect(name, socket).await.map_err(PgError::Tls)?;
    let hash = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(certificate_hash);
    Ok((Box::new(stream), EndPoint(hash)))
}

/// RFC 5929: SHA-256, unless the certificate was signed with a longer hash.
fn certificate_hash(certificate: &CertificateDer<'_>) -> Vec<u8> {
    const RSA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01";
    const ECDSA: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03";
    let has_oid = |family: &[u8], member: u8| {
        let oid = [family, &[member]].concat();
        certificate.windows(oid.len()).any(|bytes| bytes == oid)
    };
    let hash = match () {
        _ if has_oid(RSA, 12) || has_oid(ECDSA, 3) => &digest::SHA384,
        _ if has_oid(RSA, 13) || has_oid(ECDSA, 4) => &digest::SHA512,
        _ => &digest::SHA256,
    };
    digest::digest(hash, certificate).as_ref().to_vec()
}

/// A socket that is ready for the login, with or without TLS.
pub struct Channel {
    socket: Socket,
    end_point: EndPoint,
}

impl TlsConnect<Socket> for EndPoint {
    type Stream = Channel;
    type Error = Infallible;
    type Future = Ready<Result<Channel, Infallible>>;

    fn connect(self, socket: Socket) -> Self::Future {
        ready(Ok(Channel { socket, end_point: self }))
    }
}

impl TlsStream for Channel {
    fn channel_binding(&self) -> ChannelBinding {
        let hash = self.end_point.0.clone();
        hash.map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl AsyncRead for Channel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Channel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
