//! Notices a change of the machine's links, addresses or routes.

use std::sync::{LazyLock, Mutex, PoisonError};

/// A number that has gone up if the network has changed since the last call on any thread. It stays
/// at 0 where the system reports no changes.
pub fn count() -> u64 {
    static SEEN: LazyLock<Mutex<(Option<system::Listener>, u64)>> =
        LazyLock::new(|| Mutex::new((system::listen(), 0)));
    let (listener, count) = &mut *SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    *count += u64::from(listener.as_ref().is_some_and(system::Listener::take));
    *count
}

pub fn are_reported() -> bool {
    system::listen().is_some()
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::OwnedFd;

    use rustix::io::Errno;
    use rustix::net::netlink::SocketAddrNetlink;
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};

    pub struct Listener(OwnedFd);

    pub fn listen() -> Option<Listener> {
        let groups = libc::RTMGRP_LINK
            | libc::RTMGRP_IPV4_IFADDR
            | libc::RTMGRP_IPV4_ROUTE
            | libc::RTMGRP_IPV6_IFADDR
            | libc::RTMGRP_IPV6_ROUTE;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        // The default protocol is `NETLINK_ROUTE`.
        let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None).ok()?;
        bind(&socket, &SocketAddrNetlink::new(0, groups.unsigned_abs())).ok()?;
        Some(Listener(socket))
    }

    impl Listener {
        /// Whether any message has arrived since the last call. `NOBUFS` means that many have.
        pub fn take(&self) -> bool {
            let read = || matches!(rustix::io::read(&self.0, &mut [0]), Ok(_) | Err(Errno::NOBUFS));
            (0..1000).take_while(|_| read()).count() > 0
        }
    }
}

#[cfg(target_os = "macos")]
mod system {
    pub use crate::os::notifications::Notifications as Listener;

    pub fn listen() -> Option<Listener> {
        Listener::of(&[c"com.apple.system.config.network_change"])
    }
}
