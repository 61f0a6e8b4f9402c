//! The system's notifications on macOS, from notify(3), as a descriptor to wait on.

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::BorrowedFd;

use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};

// From `<notify.h>`, which the libc crate lacks.
const NOTIFY_STATUS_OK: u32 = 0;
const NOTIFY_REUSE: c_int = 1;
unsafe extern "C" {
    fn notify_register_file_descriptor(
        name: *const c_char,
        fd: *mut c_int,
        flags: c_int,
        token: *mut c_int,
    ) -> u32;
    fn notify_cancel(token: c_int) -> u32;
}

pub struct Notifications {
    /// The library closes it with its last token.
    fd: c_int,
    tokens: Vec<c_int>,
}

impl Notifications {
    pub fn of(names: &[&CStr]) -> Option<Self> {
        let mut this = Self { fd: -1, tokens: Vec::new() };
        for name in names {
            let (flags, mut token) = (if this.tokens.is_empty() { 0 } else { NOTIFY_REUSE }, 0);
            // SAFETY: the name ends in a NUL, and both integers are valid for a write.
            let status = unsafe {
                notify_register_file_descriptor(name.as_ptr(), &mut this.fd, flags, &mut token)
            };
            if status != NOTIFY_STATUS_OK {
                return None;
            }
            this.tokens.push(token);
        }
        this.tokens.first()?;
        ioctl_fionbio(this.fd(), true).and(fcntl_setfd(this.fd(), FdFlags::CLOEXEC)).ok()?;
        Some(this)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as a token is registered.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }

    /// Whether any has arrived since the last call.
    pub fn take(&self) -> bool {
        rustix::io::read(self.fd(), &mut [0; 4096]).is_ok_and(|length| length > 0)
    }
}

impl Drop for Notifications {
    fn drop(&mut self) {
        for token in &self.tokens {
            // SAFETY: it takes no pointers, and each token is cancelled once.
            unsafe { notify_cancel(*token) };
        }
    }
}
