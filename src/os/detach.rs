//! Starting a process that outlives this one and its terminal.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};

use rustix::process::{WaitOptions, wait};

use super::c_strings::{assignments, c_string, pointers};

#[cfg(target_os = "linux")]
const NEW_SESSION: libc::c_short = libc::POSIX_SPAWN_SETSID;
/// `POSIX_SPAWN_SETSID` of `<sys/spawn.h>`, which the libc crate lacks.
#[cfg(target_os = "macos")]
const NEW_SESSION: libc::c_short = 0x0400;

/// Starts `command` in a session of its own, and returns its pid.
///
/// Only the program, its arguments and its changes to the environment count: stdout, and stdin if
/// none is given, are `/dev/null`, and `stderr` is as given. `Command::spawn` can make a session only by
/// a full fork, whose cost grows with the daemon's memory.
pub fn spawn(
    command: &mut Command,
    stdin: Option<BorrowedFd<'_>>,
    stderr: BorrowedFd<'_>,
) -> io::Result<u32> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words = words.map(c_string).collect::<Result<Vec<_>, _>>()?;
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    let variables = assignments(variables)?;
    let (argv, envp) = (pointers(&words), pointers(&variables));
    let (mut attributes, mut actions) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (attributes, actions) = (attributes.as_mut_ptr(), actions.as_mut_ptr());
    let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
    let mut pid = 0;
    // SAFETY: each of the two objects is used only between its `init` and its `destroy`. Both lists
    // end in a null pointer, and their strings outlive the call.
    unsafe {
        check(libc::posix_spawnattr_init(attributes))?;
        let spawned = check(libc::posix_spawn_file_actions_init(actions)).and_then(|()| {
            let silence = |fd| {
                let null = c"/dev/null".as_ptr();
                check(libc::posix_spawn_file_actions_addopen(actions, fd, null, libc::O_RDWR, 0))
            };
            let give = |fd: BorrowedFd<'_>, number| {
                check(libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), number))
            };
            let spawned = check(libc::posix_spawnattr_setflags(attributes, NEW_SESSION))
                .and_then(|()| stdin.map_or_else(|| silence(0), |fd| give(fd, 0)))
                .and_then(|()| silence(1))
                .and_then(|()| give(stderr, 2))
                .and_then(|()| {
                    let (words, envp) = (argv.as_ptr().cast(), envp.as_ptr().cast());
                    check(libc::posix_spawnp(&mut pid, argv[0], actions, attributes, words, envp))
                });
            libc::posix_spawn_file_actions_destroy(actions);
            spawned
        });
        libc::posix_spawnattr_destroy(attributes);
        spawned?;
    }
    Ok(pid.unsigned_abs())
}

/// Starts `command` in a session of its own, and returns the pipe to its stdin.
///
/// It gets none of the descriptors that this process inherited: a caller's `flock` or pipe must not
/// stay open after this process exits.
pub fn spawn_fed(command: &mut Command) -> io::Result<ChildStdin> {
    let leave_caller = || {
        for fd in 3..1024 {
            // SAFETY: it takes no pointer, and on a descriptor that is not open it only fails.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(rustix::process::setsid().map(drop)?)
    };
    // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(leave_caller) };
    command.stdin(Stdio::piped()).spawn()?.stdin.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
}

/// Collects every child that has ended, without waiting.
pub fn reap() -> Vec<(u32, ExitStatus)> {
    std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?)
        .map(|(pid, status)| {
            (pid.as_raw_pid().unsigned_abs(), ExitStatus::from_raw(status.as_raw()))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use rustix::process::{Signal, getsid, kill_process, waitpid};
    use rustix::stdio::stderr;

    use super::*;

    #[test]
    fn the_process_leads_a_session() {
        let pid = spawn(Command::new("sleep").arg("600"), None, stderr()).unwrap();
        let pid = crate::os::process_table::pid(pid).unwrap();
        let session = getsid(Some(pid));
        kill_process(pid, Signal::KILL).unwrap();
        waitpid(Some(pid), WaitOptions::empty()).unwrap();
        assert_eq!(session, Ok(pid));
    }

    #[test]
    fn a_missing_program_is_an_error() {
        let error = spawn(&mut Command::new("/no/such/program"), None, stderr()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
    }
}
