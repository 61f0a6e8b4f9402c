//! Name lookups and TCP connections that end by a deadline.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offpeak_core::model::clock::Awake;

use crate::os::clock;

/// The time until `deadline`, or an error if it has passed.
pub fn time_left(deadline: Awake) -> io::Result<Duration> {
    let left = deadline.since(clock::awake());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// Gives at least one address. A lookup cannot be cancelled, so it has a thread of its own, which
/// is abandoned at the deadline. A failed lookup is `NotFound`.
pub fn resolve(host: &str, port: u16, deadline: Awake) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![(address, port).into()]);
    }
    let (name, (sender, answer)) = ((host.to_owned(), port), mpsc::channel());
    let lookup = move || sender.send(name.to_socket_addrs()).is_ok();
    let started = thread::Builder::new().name("lookup".into()).spawn(lookup);
    started.map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
    match answer.recv_timeout(time_left(deadline)?).map_err(|_| ErrorKind::TimedOut)? {
        Ok(addresses) if addresses.len() > 0 => Ok(addresses.collect()),
        _ => Err(io::Error::new(ErrorKind::NotFound, "the name did not resolve")),
    }
}

/// Connects to the first of `addresses` that accepts.
pub fn connect(addresses: &[SocketAddr], deadline: Awake) -> io::Result<TcpStream> {
    // An address that drops packets, as broken IPv6 does, must leave time for the others.
    let share = time_left(deadline)? / addresses.len().clamp(1, 4) as u32;
    let mut failure = ErrorKind::NotFound.into();
    for address in addresses {
        match TcpStream::connect_timeout(address, share.min(time_left(deadline)?)) {
            // A socket can connect to itself on a local port that nothing listens on.
            Ok(stream) if stream.local_addr().is_ok_and(|local| local == *address) => {
                failure = ErrorKind::ConnectionRefused.into();
            }
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
