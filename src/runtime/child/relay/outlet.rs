//! This process's stdout or stderr, written without blocking.
//!
//! They are shared with the caller, so they cannot simply be switched to non-blocking.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;

use crate::os::terminal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Or a socket. Once it is ready, it takes `PIPE_BUF` bytes without blocking.
    Pipe,
    Terminal,
    /// A file that is appended to, or that takes stderr.
    Messages,
    /// A file that takes stdout alone, from its start.
    Result,
}

pub struct Outlet {
    fd: OwnedFd,
    kind: Kind,
    queued: Vec<u8>,
    sent: usize,
}

impl Outlet {
    /// Stdout, and stderr unless it leads to the same place and the two may be merged.
    pub fn standard(may_merge: bool) -> io::Result<(Self, Option<Self>)> {
        let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
        let (out, err) = (fstat(stdout)?, fstat(stderr)?);
        // macOS gives some pipes and sockets no inode.
        if out.st_ino != 0 && (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino) {
            let second = (!may_merge).then(|| Self::new(stderr, Kind::Messages)).transpose()?;
            return Ok((Self::new(stdout, Kind::Messages)?, second));
        }
        let appends = fcntl_getfl(stdout)?.contains(OFlags::APPEND);
        let stdout = Self::new(stdout, if appends { Kind::Messages } else { Kind::Result })?;
        Ok((stdout, Some(Self::new(stderr, Kind::Messages)?)))
    }

    fn new(fd: BorrowedFd<'_>, kind_if_file: Kind) -> io::Result<Self> {
        let kind = match FileType::from_raw_mode(fstat(fd)?.st_mode) {
            FileType::Fifo | FileType::Socket => Kind::Pipe,
            FileType::CharacterDevice if rustix::termios::isatty(fd) => Kind::Terminal,
            _ => kind_if_file,
        };
        let own = (kind == Kind::Terminal).then(|| terminal::reopen_nonblocking(fd).ok()).flatten();
        let fd = own.map_or_else(|| fd.try_clone_to_owned(), Ok)?;
        Ok(Self { fd, kind, queued: Vec::new(), sent: 0 })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn is_pipe(&self) -> bool {
        self.kind == Kind::Pipe
    }

    pub fn is_terminal(&self) -> bool {
        self.kind == Kind::Terminal
    }

    pub fn holds_result(&self) -> bool {
        self.kind == Kind::Result
    }

    pub fn is_backed_up(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.queued.extend_from_slice(bytes);
    }

    /// Writes as much as will go at once.
    pub fn flush(&mut self) -> io::Result<()> {
        let may_stall = self.is_pipe() || self.is_terminal();
        let most = if may_stall { rustix::pipe::PIPE_BUF } else { usize::MAX };
        while self.sent < self.queued.len() {
            let mut fds = [PollFd::new(&self.fd, PollFlags::OUT)];
            if may_stall && poll(&mut fds, Some(&Timespec::default())) != Ok(1) {
                return Ok(());
            }
            let rest = &self.queued[self.sent..];
            match rustix::io::write(&self.fd, &rest[..rest.len().min(most)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => self.sent += length,
                Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
        self.queued.clear();
        self.sent = 0;
        Ok(())
    }
}
