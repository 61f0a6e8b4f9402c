//! Signals, turned into events that a loop can wait for.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{mem, ptr};

use rustix::event::{PollFd, PollFlags};
pub use rustix::process::Signal;

use super::{clock, poll};

const STOPS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];

/// One bit for each signal that has arrived and has not been taken.
static PENDING: AtomicU32 = AtomicU32::new(0);
/// The handler writes a byte here, which ends a `poll` on any thread.
static BELL: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// URG: something that this process waits for may have changed.
    Nudge,
    /// TERM, INT or QUIT.
    Stop(Signal),
    /// HUP: a daemon reads its file again, and anything else stops.
    Hangup,
}

impl Event {
    /// The signal, if it asks a run to end.
    pub fn ends_run(self) -> Option<Signal> {
        match self {
            Self::Nudge => None,
            Self::Stop(signal) => Some(signal),
            Self::Hangup => Some(Signal::HUP),
        }
    }
}

/// Proof that the handlers are in place. One thread at a time may wait on it.
pub struct Signals {
    bell: &'static PipeReader,
}

impl Signals {
    /// A stop signal that was ignored on entry, as under `nohup`, stays ignored.
    pub fn install() -> io::Result<Self> {
        let signals = Self::without_handlers()?;
        for signal in STOPS.into_iter().chain([Signal::HUP]) {
            catch_unless_ignored(signal);
        }
        set_action(Signal::URG.as_raw(), recording_handler());
        set_action(Signal::CHILD.as_raw(), recording_handler());
        survive_file_size_limit();
        unblock_all();
        Ok(signals)
    }

    pub(super) fn without_handlers() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        Ok(Self { bell: &BELL.get_or_init(|| (reader, writer)).0 })
    }

    /// The next event, or `None` once `timeout` of awake time has passed.
    pub fn wait(&self, timeout: Duration) -> Option<Event> {
        let deadline = clock::awake() + timeout;
        loop {
            let (event, left) = (self.poll(), deadline.since(clock::awake()));
            if event.is_some() || left.is_zero() {
                return event;
            }
            self.sleep(Vec::new(), left);
        }
    }

    /// An event that has already arrived. Stops come first.
    pub fn poll(&self) -> Option<Event> {
        match self.take_stop() {
            Some(Signal::HUP) => Some(Event::Hangup),
            Some(signal) => Some(Event::Stop(signal)),
            None => self.take(Signal::URG).then_some(Event::Nudge),
        }
    }

    /// TERM, INT, QUIT or HUP, if one has arrived. A pending URG stays pending.
    pub fn take_stop(&self) -> Option<Signal> {
        STOPS.into_iter().chain([Signal::HUP]).find(|signal| self.take(*signal))
    }

    /// Whether `signal` has arrived since it was last taken.
    pub fn take(&self, signal: Signal) -> bool {
        let bit = bit(signal.as_raw());
        PENDING.fetch_and(!bit, Ordering::SeqCst) & bit != 0
    }

    /// Waits up to `limit` for a signal or for one of `fds`, and says which of those are ready.
    /// It may return early. Take the signals of interest before each call.
    pub fn sleep(&self, mut fds: Vec<PollFd<'_>>, limit: Duration) -> Vec<bool> {
        fds.push(PollFd::from_borrowed_fd(self.bell.as_fd(), PollFlags::IN));
        poll::until_ready(&mut fds, limit);
        let mut ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        if ready.pop() == Some(true) {
            let _ = rustix::io::read(self.bell, &mut [0; 256]);
        }
        ready
    }
}

/// Makes a write past `ulimit -f` fail as it would on a full disk, instead of ending the process.
pub fn survive_file_size_limit() {
    catch_unless_ignored(Signal::XFSZ);
}

/// A change in how one signal is handled, undone on drop.
pub struct Override {
    signal: c_int,
    before: libc::sighandler_t,
}

impl Override {
    /// Lets [`Signals::take`] see the signal, unless it is ignored.
    pub fn catch(signal: Signal) -> Self {
        Self { signal: signal.as_raw(), before: catch_unless_ignored(signal) }
    }

    pub(super) fn ignore(signal: Signal) -> Self {
        Self { signal: signal.as_raw(), before: set_action(signal.as_raw(), libc::SIG_IGN) }
    }

    pub(super) fn default_action(signal: Signal) -> Self {
        Self { signal: signal.as_raw(), before: set_action(signal.as_raw(), libc::SIG_DFL) }
    }
}

impl Drop for Override {
    fn drop(&mut self) {
        set_action(self.signal, self.before);
    }
}

/// Blocks every signal on this thread until dropped, so that no handler runs in a forked child.
pub(super) struct Blocked(libc::sigset_t);

impl Blocked {
    pub(super) fn all() -> Self {
        // SAFETY: all zeros is a valid signal set, and both sets outlive the calls.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self(before)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set was filled in by `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Gives a forked child the signals of a fresh process. Async-signal-safe.
pub(super) fn reset(keep_ignored: bool) {
    for signal in 1..32 {
        // It is Rust's runtime that ignores PIPE, not whoever started this process.
        if !keep_ignored || signal == libc::SIGPIPE || action(signal) != libc::SIG_IGN {
            set_action(signal, libc::SIG_DFL);
        }
    }
    unblock_all();
}

fn unblock_all() {
    // SAFETY: all zeros is a valid signal set, and it outlives the calls.
    unsafe {
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}

fn bit(signal: c_int) -> u32 {
    1u32.checked_shl(signal as u32).unwrap_or(0)
}

fn recording_handler() -> libc::sighandler_t {
    extern "C" fn note(signal: c_int) {
        #[cfg(target_os = "linux")]
        use libc::__errno_location as errno;
        #[cfg(target_os = "macos")]
        use libc::__error as errno;

        PENDING.fetch_or(bit(signal), Ordering::SeqCst);
        if let Some((_, bell)) = BELL.get() {
            // SAFETY: the pointer is to this thread's `errno`, which the interrupted code may need.
            unsafe {
                let saved = *errno();
                let _ = rustix::io::write(bell, &[0]);
                *errno() = saved;
            }
        }
    }
    note as extern "C" fn(c_int) as libc::sighandler_t
}

/// Returns the action that was in force.
fn catch_unless_ignored(signal: Signal) -> libc::sighandler_t {
    match action(signal.as_raw()) {
        libc::SIG_IGN => libc::SIG_IGN,
        _ => set_action(signal.as_raw(), recording_handler()),
    }
}

fn action(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current);
        current.sa_sigaction
    }
}

/// Returns the action that was in force.
fn set_action(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`. `handler` is a default, `recording_handler`, which is
    // async-signal-safe, or one that this function returned for the same signal.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = (mem::zeroed(), mem::zeroed());
        new.sa_sigaction = handler;
        new.sa_flags = libc::SA_RESTART;
        libc::sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}
