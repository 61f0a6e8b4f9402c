//! A socket on which no call outlasts its limit.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use offpeak_core::clock::{Awake, Reading};
use offpeak_core::duration::rough;
use rustix::net::sockopt;

use super::address::{Address, Server};

/// How often a blocked call looks at the clock.
const TICK: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The longest that the server may stay silent.
    pub length: Duration,
    pub clock: fn() -> Reading,
}

impl Limit {
    pub(super) fn end(&self) -> Awake {
        (self.clock)().awake + self.length
    }

    pub(super) fn left_until(&self, end: Awake) -> io::Result<Duration> {
        let left = end.since((self.clock)().awake);
        if left.is_zero() { Err(self.ran_out()) } else { Ok(left) }
    }

    fn ran_out(&self) -> io::Error {
        io::Error::new(ErrorKind::TimedOut, format!("no answer within {}", rough(self.length)))
    }
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Socket {
    stream: Box<dyn Stream>,
    /// The limit until `usual` is set, which the login does.
    first: Limit,
    usual: Arc<OnceLock<Limit>>,
}

impl Socket {
    pub fn connect(
        address: &Address,
        server: &Server,
        first: Limit,
        usual: Arc<OnceLock<Limit>>,
    ) -> io::Result<Self> {
        let stream: Box<dyn Stream> = if server.is_socket() {
            let stream = UnixStream::connect(format!("{}/.s.PGSQL.{}", server.host, server.port))?;
            stream.set_read_timeout(Some(TICK))?;
            stream.set_write_timeout(Some(TICK))?;
            Box::new(stream)
        } else {
            let stream = connect_tcp(server, first)?;
            set_keepalive(&stream, address)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(TICK))?;
            stream.set_write_timeout(Some(TICK))?;
            Box::new(stream)
        };
        Ok(Self { stream, first, usual })
    }

    fn patiently(
        &mut self,
        mut call: impl FnMut(&mut dyn Stream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        const NOT_YET: [ErrorKind; 2] = [ErrorKind::WouldBlock, ErrorKind::Interrupted];
        let limit = *self.usual.get().unwrap_or(&self.first);
        let end = limit.end();
        loop {
            match call(&mut *self.stream) {
                Err(error) if NOT_YET.contains(&error.kind()) => limit.left_until(end)?,
                result => return result,
            };
        }
    }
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
    let end = limit.end();
    let places = resolve(server, limit)?;
    let mut failure = io::Error::other("its name did not resolve");
    for (tried, place) in places.iter().enumerate() {
        // Each gets a share, so that a dead IPv6 route leaves time for IPv4.
        let share = limit.left_until(end)? / (places.len() - tried) as u32;
        match TcpStream::connect_timeout(place, share) {
            Ok(stream) => return Ok(stream),
            Err(error) if error.kind() == ErrorKind::TimedOut => failure = limit.ran_out(),
            Err(error) => failure = io::Error::new(error.kind(), error.kind().to_string()),
        }
    }
    Err(failure)
}

/// The system's resolver cannot be interrupted, so a thread that is too slow is left behind.
fn resolve(server: &Server, limit: Limit) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = (&server.host, server.port);
    if let Some(ip) = server.ip.or(host.parse::<IpAddr>().ok()) {
        return Ok(vec![SocketAddr::new(ip, port)]);
    }
    let ((sender, receiver), host) = (mpsc::channel(), host.to_owned());
    std::thread::Builder::new().spawn(move || sender.send((host, port).to_socket_addrs()).ok())?;
    let places = receiver.recv_timeout(limit.length).ok().and_then(Result::ok);
    Ok(places.into_iter().flatten().collect())
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
