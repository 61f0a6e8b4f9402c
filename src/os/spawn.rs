//! A child that is made first and runs its program later, once its identity is on record.

use std::ffi::{CString, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use offpeak_core::model::process::Exit;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

use super::c_strings::pointers;
use super::signals::{self, Blocked, Signal};
use super::tree;

/// Everything that the child needs, made beforehand because it may not allocate.
pub struct Program {
    /// Where it may be, in order.
    pub paths: Vec<CString>,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub dir: Option<CString>,
    pub credentials: Option<Credentials>,
    /// Stdin, stdout and stderr. `None` shares this process's.
    pub stdio: [Option<OwnedFd>; 3],
    /// A session of its own, with no terminal and no ignored signals. Otherwise only a group.
    pub detached: bool,
}

#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The step at which a child failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Setup,
    User,
    Dir,
    Exec,
}

pub enum State {
    Running,
    /// It has just stopped. Each stop is reported once.
    Stopped(Signal),
    Ended(Exit),
}

/// The leader of a process group. It is reaped on drop and no sooner, so until then its pid cannot
/// pass to another process or group.
pub struct Child {
    pid: Pid,
    /// Closing this unopened, as the death of this process also does, makes the child exit.
    gate: Option<UnixStream>,
}

impl Child {
    pub fn hold(program: Program) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (argv, env) = (pointers(&program.argv), pointers(&program.env));
        let mut script_argv = [&[c"sh".as_ptr()], &argv[..]].concat();
        tree::adopt_orphans(true);
        let _blocked = Blocked::all();
        // SAFETY: the child calls only async-signal-safe functions, and never returns.
        let Some(pid) = (unsafe { fork()? }) else {
            drop(ours);
            let (step, errno) = match set_up(&program, &theirs) {
                Err(failure) => failure,
                Ok(()) => (Step::Exec, exec(&program, &argv, &mut script_argv, &env)),
            };
            let _ = rustix::io::write(&theirs, &[step as u8, errno as u8]);
            exit_child(127)
        };
        Ok(Self { pid, gate: Some(ours) })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    /// The child does this too, but may not have yet, and only a group can be given the terminal.
    pub fn make_group(&self) {
        let _ = rustix::process::setpgid(Some(self.pid), Some(self.pid));
    }

    /// Lets the program run. An error means that it never began.
    pub fn release(&mut self) -> Result<(), (Step, io::Error)> {
        let Some(mut gate) = self.gate.take() else { return Ok(()) };
        let mut failure = [0; 2];
        // The child's end closes at `exec`. If it was killed instead, `state` will say so.
        let _ = gate.write_all(&[1]);
        if gate.read_exact(&mut failure).is_err() {
            return Ok(());
        }
        let _ = retry_on_intr(|| waitid(WaitId::Pid(self.pid), PEEK));
        let steps = [Step::Setup, Step::User, Step::Dir, Step::Exec];
        let step = steps.get(usize::from(failure[0])).copied().unwrap_or(Step::Setup);
        Err((step, io::Error::from_raw_os_error(failure[1].into())))
    }

    /// Also reaps the orphans that this process has adopted, so that a long job leaves no zombies.
    pub fn state(&self) -> State {
        while let Some(other) = ended_child().filter(|pid| *pid != self.pid) {
            if !matches!(waitpid(Some(other), WaitOptions::NOHANG), Ok(Some(_))) {
                break;
            }
        }
        let ask = |options| waitid(WaitId::Pid(self.pid), options | WaitIdOptions::NOHANG).ok()?;
        let ended = ask(PEEK).and_then(|status| {
            let killed = status.terminating_signal().map(|signal| Exit::Signal(signal as u8));
            status.exit_status().map(|code| Exit::Code(code as u8)).or(killed)
        });
        let stopped = || Signal::from_named_raw(ask(WaitIdOptions::STOPPED)?.stopping_signal()?);
        ended.map(State::Ended).or_else(|| stopped().map(State::Stopped)).unwrap_or(State::Running)
    }

    pub fn signal_group(&self, signal: Signal) {
        tree::signal_group(self.pid(), signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.gate.is_some() {
            discard(self.pid);
        } else {
            let _ = waitpid(Some(self.pid), WaitOptions::NOHANG);
        }
        tree::adopt_orphans(false);
    }
}

/// Asks about an exit without reaping.
const PEEK: WaitIdOptions = WaitIdOptions::EXITED.union(WaitIdOptions::NOWAIT);

/// Any child that has ended. It is not reaped.
fn ended_child() -> Option<Pid> {
    // SAFETY: all zeros is a valid `siginfo_t`, in which `waitid` sets the pid or leaves it zero.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOWAIT | libc::WNOHANG);
        Pid::from_raw(info.si_pid())
    }
}

/// Kills and reaps a child of this process, unless it has been reaped already.
fn discard(child: Pid) {
    if let Ok(None) = waitpid(Some(child), WaitOptions::NOHANG)
        && rustix::process::kill_process(child, Signal::KILL).is_ok()
    {
        let _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    }
}

/// The child's pid, or `None` in the child.
///
/// # Safety
/// Other threads may hold locks, so the child may call only async-signal-safe functions, and must
/// end in `exec` or [`exit_child`].
pub(super) unsafe fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller answers for what the child does.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Ends a forked child without running the parent's destructors or flushing its buffers.
pub(super) fn exit_child(code: c_int) -> ! {
    // SAFETY: it takes no pointers and does not return.
    unsafe { libc::_exit(code) }
}

fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL)
}

/// In the child: everything up to `exec`, including the wait at the gate.
fn set_up(program: &Program, gate: &UnixStream) -> Result<(), (Step, c_int)> {
    let check = |step, result| if result == -1 { Err((step, errno())) } else { Ok(()) };
    // SAFETY: every descriptor is open, and every pointer is to data in `program`.
    unsafe {
        check(Step::Setup, if program.detached { libc::setsid() } else { libc::setpgid(0, 0) })?;
        signals::reset(!program.detached);
        for (number, fd) in (0..).zip(&program.stdio) {
            if let Some(fd) = fd {
                check(Step::Setup, libc::dup2(fd.as_raw_fd(), number))?;
            }
        }
        let opened: Result<usize, Errno> = retry_on_intr(|| rustix::io::read(gate, &mut [0]));
        if opened != Ok(1) {
            exit_child(127);
        }
        if let Some(Credentials { uid, gid, groups }) = &program.credentials {
            check(Step::User, libc::setgroups(groups.len() as _, groups.as_ptr()))?;
            check(Step::User, libc::setgid(*gid))?;
            check(Step::User, libc::setuid(*uid))?;
        }
        program.dir.as_ref().map_or(Ok(()), |dir| check(Step::Dir, libc::chdir(dir.as_ptr())))
    }
}

/// In the child: tries each path as `execvp` would, and returns why none could be run.
fn exec(
    program: &Program,
    argv: &[*const c_char],
    script_argv: &mut [*const c_char],
    env: &[*const c_char],
) -> c_int {
    let mut reason = libc::ENOENT;
    for path in &program.paths {
        // SAFETY: the lists end in a null pointer, and their strings are alive in `program`.
        unsafe { libc::execve(path.as_ptr(), argv.as_ptr(), env.as_ptr()) };
        match errno() {
            libc::ENOENT | libc::ENOTDIR => {}
            libc::EACCES => reason = libc::EACCES,
            // A script with no `#!` line is run by the shell.
            libc::ENOEXEC if script_argv.len() > 2 => {
                script_argv[1] = path.as_ptr();
                // SAFETY: as above.
                unsafe { libc::execve(c"/bin/sh".as_ptr(), script_argv.as_ptr(), env.as_ptr()) };
                return libc::ENOEXEC;
            }
            other => return other,
        }
    }
    reason
}
