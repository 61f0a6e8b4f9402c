//! Sharing the terminal with a job, as a shell does.

use std::ffi::CString;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, getpgrp, kill_current_process_group};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    OptionalActions, OutputModes, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
    tcsetpgrp, tcsetwinsize, ttyname,
};

use super::process_table;
use super::signals::{Override, Signal};

fn open_terminal(path: CString, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(open(path, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?)
}

/// The controlling terminal, while a job runs. Dropping it takes the terminal back.
pub struct Terminal {
    tty: OwnedFd,
    job: Pid,
    /// The modes from before the job first had the terminal.
    modes: Option<Termios>,
    /// Lets this process print, and take the terminal back, from the background.
    _quiet: Override,
}

impl Terminal {
    /// `None` if there is no terminal, as under cron.
    pub fn share_with(job_group: u32) -> Option<Self> {
        let tty = open_terminal(c"/dev/tty".into(), OFlags::RDWR | OFlags::NONBLOCK).ok()?;
        let job = process_table::pid(job_group)?;
        Some(Self { tty, job, modes: None, _quiet: Override::ignore(Signal::TTOU) })
    }

    /// Whether the job is the only foreground command. In a pipeline, or in the background of a script,
    /// others may need the terminal, so the job gets it only by asking.
    pub fn is_all_ours() -> bool {
        io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    pub fn is_lent(&self) -> bool {
        tcgetpgrp(&self.tty) == Ok(self.job)
    }

    /// Puts the job in the foreground if this process is there, and says whether it did.
    pub fn lend(&mut self) -> bool {
        if tcgetpgrp(&self.tty) != Ok(getpgrp()) {
            return false;
        }
        self.modes = self.modes.take().or_else(|| tcgetattr(&self.tty).ok());
        tcsetpgrp(&self.tty, self.job).is_ok()
    }

    /// Undoes what a killed job could not, such as turning echo off.
    pub fn restore_modes(&self) {
        if let Some(modes) = self.modes.as_ref().filter(|_| self.is_lent()) {
            let _ = tcsetattr(&self.tty, OptionalActions::Now, modes);
        }
    }

    /// Stops this process's group as the job was stopped, so that the shell gives its prompt back.
    /// Returns after `fg` or `bg`, or at once if no shell is there to give either.
    pub fn suspend(&self, signal: Signal) {
        self.take_back();
        let _default = Override::default_action(signal);
        let _ = kill_current_process_group(signal);
    }

    fn take_back(&self) {
        if self.is_lent() {
            let _ = tcsetpgrp(&self.tty, getpgrp());
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}

/// Opens a terminal anew, so that its writes can be made not to block without affecting the shell.
pub fn reopen_nonblocking(tty: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    open_terminal(ttyname(tty, Vec::new())?, OFlags::WRONLY | OFlags::NONBLOCK)
}

/// A pseudo-terminal that replaces a real one, so that a job whose output is copied to the log
/// still sees a terminal there.
pub struct StandIn {
    /// The pseudo-terminal's modes when they were last compared.
    modes: String,
}

impl StandIn {
    /// Also returns the end to read, and the end for the job.
    pub fn open(real: BorrowedFd<'_>) -> io::Result<(Self, OwnedFd, OwnedFd)> {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
        grantpt(&ours)?;
        unlockpt(&ours)?;
        let theirs = open_terminal(ptsname(&ours, Vec::new())?, OFlags::RDWR)?;
        // The real terminal adds the carriage returns, so the log does not get them.
        let mut modes = tcgetattr(real)?;
        modes.output_modes -= OutputModes::OPOST;
        tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        Self::copy_size(real, theirs.as_fd());
        Ok((Self { modes: format!("{:?}", tcgetattr(&theirs)?) }, ours, theirs))
    }

    /// Whether the size had changed.
    pub fn copy_size(real: BorrowedFd<'_>, stand_in: BorrowedFd<'_>) -> bool {
        tcgetwinsize(real).is_ok_and(|size| {
            tcgetwinsize(stand_in) != Ok(size) && tcsetwinsize(stand_in, size).is_ok()
        })
    }

    /// Passes on a change of modes: curses sets them through its output, but reads the real terminal.
    pub fn copy_modes(&mut self, stand_in: BorrowedFd<'_>, real: BorrowedFd<'_>) {
        let Ok(mut modes) = tcgetattr(stand_in) else { return };
        // `Termios` cannot be compared, but its description can.
        let described = format!("{modes:?}");
        if described != self.modes {
            self.modes = described;
            modes.output_modes |= OutputModes::OPOST;
            let _ = tcsetattr(real, OptionalActions::Now, &modes);
        }
    }
}
