//! Opens the socket to a server. tokio-postgres could do this, but it would drop the zone of an
//! IPv6 address and resolve names on a thread that its runtime waits for.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use offpeak_core::model::clock::Reading;
use offpeak_core::model::duration::rough;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};

use super::address::{Address, Server};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The longest wait for a reply from the server. Time that this host sleeps does not count.
    pub length: Duration,
    pub clock: fn() -> Reading,
}

impl Limit {
    /// Runs `call` until it ends or this limit is reached.
    pub(super) async fn apply<T>(self, call: impl Future<Output = T>) -> io::Result<T> {
        tokio::time::timeout(self.length, call).await.map_err(|_| self.timed_out())
    }

    fn timed_out(self) -> io::Error {
        io::Error::new(ErrorKind::TimedOut, format!("no answer within {}", rough(self.length)))
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type Socket = Box<dyn Stream>;

/// Blocks until the socket is connected, and registers it with the current runtime.
pub fn connect(address: &Address, server: &Server, limit: Limit) -> io::Result<Socket> {
    if server.is_socket() {
        let stream = UnixStream::connect(format!("{}/.s.PGSQL.{}", server.host, server.port))?;
        stream.set_nonblocking(true)?;
        return Ok(Box::new(tokio::net::UnixStream::from_std(stream)?));
    }
    let stream = connect_tcp(server, limit)?;
    set_keepalive(&stream, address)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::TcpStream::from_std(stream)?))
}

fn set_keepalive(stream: &TcpStream, address: &Address) -> io::Result<()> {
    if let Some(keepalive) = address.keepalive {
        sockopt::set_socket_keepalive(stream, true)?;
        keepalive.idle.map(|idle| sockopt::set_tcp_keepidle(stream, idle)).transpose()?;
        keepalive.interval.map(|pause| sockopt::set_tcp_keepintvl(stream, pause)).transpose()?;
        keepalive.count.map(|count| sockopt::set_tcp_keepcnt(stream, count)).transpose()?;
    }
    match address.tcp_user_timeout_ms {
        // Only Linux has this option, in psql too.
        #[cfg(target_os = "linux")]
        Some(limit) => Ok(sockopt::set_tcp_user_timeout(stream, limit)?),
        #[cfg(not(target_os = "linux"))]
        Some(_) => Ok(()),
        None => Ok(()),
    }
}

fn connect_tcp(server: &Server, limit: Limit) -> io::Result<TcpStream> {
    let deadline = (limit.clock)().awake + limit.length;
    let candidates = resolve(server, limit)?;
    let mut failure = io::Error::other("its name did not resolve");
    for (tried, candidate) in candidates.iter().enumerate() {
        // Each address gets a share of the time, so that a dead IPv6 route leaves some for IPv4.
        let share = deadline.since((limit.clock)().awake) / (candidates.len() - tried) as u32;
        if share.is_zero() {
            return Err(limit.timed_out());
        }
        match TcpStream::connect_timeout(candidate, share) {
            Ok(stream) => return Ok(stream),
            Err(error) if error.kind() == ErrorKind::TimedOut => failure = limit.timed_out(),
            Err(error) => failure = io::Error::new(error.kind(), error.kind().to_string()),
        }
    }
    Err(failure)
}

/// The system's resolver cannot be interrupted, so it runs on a thread that ends when it returns.
fn resolve(server: &Server, limit: Limit) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = (&server.host, server.port);
    if let Some(ip) = server.ip.or(host.parse::<IpAddr>().ok()) {
        return Ok(vec![SocketAddr::new(ip, port)]);
    }
    let ((sender, receiver), host) = (mpsc::channel(), host.to_owned());
    std::thread::Builder::new().spawn(move || sender.send((host, port).to_socket_addrs()).ok())?;
    let resolved = receiver.recv_timeout(limit.length).ok().and_then(Result::ok);
    Ok(resolved.into_iter().flatten().collect())
}
