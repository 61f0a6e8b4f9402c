//! A process that reads a job's output once the supervisor no longer does.
//!
//! Without it, a job whose supervisor was killed, or whatever a job leaves in the background, would
//! die of SIGPIPE at its next line. It sleeps while the supervisor reads, and exits at end of file.
//! It also holds the lock that shows the job to other containers, until the job exits.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, read, write};
use rustix::process::Pid;

use super::capped_file::CappedFile;
use super::signals::Blocked;
use super::{poll, spawn};

/// One of a job's outputs.
#[derive(Clone, Copy)]
pub struct OutputPipe<'a> {
    /// Does not block.
    pub source: BorrowedFd<'a>,
    /// Where it goes besides the log.
    pub copy_to: Option<BorrowedFd<'a>>,
}

/// A lock that is held for as long as a job's process lives.
pub struct JobLock {
    lock: File,
    /// Readable once the job has exited. Where the kernel has none, the lock ends with the output.
    exit: Option<OwnedFd>,
}

impl JobLock {
    pub fn new(lock: File, job: u32) -> Self {
        Self { lock, exit: watch_exit(job) }
    }
}

#[cfg(target_os = "linux")]
fn watch_exit(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(
        super::process_table::pid(pid)?,
        rustix::process::PidfdFlags::empty(),
    )
    .ok()
}

#[cfg(not(target_os = "linux"))]
fn watch_exit(_: u32) -> Option<OwnedFd> {
    None
}

/// Dropping this, or the death of this process, tells the drainer to take over.
pub struct OutputDrainer {
    pid: Pid,
    control: PipeWriter,
}

impl OutputDrainer {
    pub fn start(
        pipes: [Option<OutputPipe<'_>>; 2],
        log: &mut CappedFile,
        job: Option<JobLock>,
    ) -> io::Result<Self> {
        let (requests, control) = io::pipe()?;
        let used =
            pipes.iter().flatten().flat_map(|pipe| [Some(pipe.source), pipe.copy_to]).flatten();
        let of_job = job
            .iter()
            .flat_map(|job| [Some(job.lock.as_fd()), job.exit.as_ref().map(AsFd::as_fd)])
            .flatten();
        let mut keep: Vec<_> =
            used.chain(of_job).chain([requests.as_fd()]).map(|fd| fd.as_raw_fd()).collect();
        keep.sort_unstable();
        log.close();
        // The drainer never unblocks them: it must outlast whatever ends the supervisor.
        let _blocked = Blocked::all();
        // SAFETY: the child makes only system calls, without allocating, and never returns.
        let Some(pid) = (unsafe { spawn::fork()? }) else {
            let _ = rustix::process::setsid();
            close_all_but(&keep);
            // SAFETY: the name is a terminated string.
            #[cfg(target_os = "linux")]
            unsafe {
                libc::prctl(libc::PR_SET_NAME, c"offpeak-output".as_ptr())
            };
            drain(wait_for_takeover(&requests, pipes), log, job.as_ref());
            spawn::exit_child(0)
        };
        Ok(Self { pid, control })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    /// Makes the drainer close one pipe, so that the job's writes to it fail.
    pub fn close(&self, pipe: usize) {
        let _ = write(&self.control, &[pipe as u8]);
    }
}

fn wait_for_takeover<'a>(
    requests: &PipeReader,
    mut pipes: [Option<OutputPipe<'a>>; 2],
) -> [Option<OutputPipe<'a>>; 2] {
    let mut request = [0];
    while rustix::io::retry_on_intr(|| read(requests, &mut request)) == Ok(1) {
        if let Some(pipe) = pipes.get_mut(usize::from(request[0])).and_then(Option::take) {
            close(pipe.source.as_raw_fd());
        }
    }
    pipes
}

fn drain(mut pipes: [Option<OutputPipe<'_>>; 2], log: &mut CappedFile, job: Option<&JobLock>) {
    let mut buffer = [0; 16 * 1024];
    let mut exit = job.and_then(|job| job.exit.as_ref()).map(AsFd::as_fd);
    loop {
        let awaited = [exit, pipes[0].map(|pipe| pipe.source), pipes[1].map(|pipe| pipe.source)];
        let Some(any) = awaited.into_iter().flatten().next() else { return };
        let mut fds = awaited.map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(any), PollFlags::IN));
        poll::until_ready(&mut fds, Duration::MAX);
        if let Some((job, _)) = job.zip(exit.take_if(|_| !fds[0].revents().is_empty())) {
            close(job.lock.as_raw_fd());
        }
        for slot in &mut pipes {
            let Some(pipe) = slot else { continue };
            match read(pipe.source, &mut buffer) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => *slot = None,
                // A failure cannot be reported, and the job must continue.
                Ok(length) => {
                    let _ = log.append(&buffer[..length]);
                    let _ = pipe.copy_to.map(|copy| write(copy, &buffer[..length]));
                }
            }
        }
    }
}

fn close(fd: RawFd) {
    // SAFETY: only the drainer calls this, and it never uses or drops the descriptor's owner.
    unsafe { libc::close(fd) };
}

/// Closes the supervisor's locks, connections and stdio. `keep` is sorted.
fn close_all_but(keep: &[RawFd]) {
    let mut first = 0;
    for kept in keep.iter().copied().chain([RawFd::MAX]) {
        if first < kept {
            close_range(first, kept - 1);
        }
        first = kept.saturating_add(1);
    }
}

fn close_range(first: RawFd, last: RawFd) {
    // SAFETY: as for `close`.
    #[cfg(target_os = "linux")]
    if unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0 {
        return;
    }
    // Descriptors are handed out lowest first, and a supervisor has a few dozen.
    (first..=last.min(1023)).for_each(close);
}
