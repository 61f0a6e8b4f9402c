//! A run at a real terminal, started from a shell with job control.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use offpeak::os::clock;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::processes::{UNTIL_GO, log_text, outcomes, run};
use crate::sandbox::{PATIENCE, Sandbox};

/// Runs a command on a new pseudo-terminal, as a terminal window does.
/// Safe Rust cannot give a child a controlling terminal.
const LOGIN: &str = r#"
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>
int main(int count, char **words) {
    for (int number = 1; number < 32; number++) signal(number, SIG_DFL);
    if (count < 3 || setsid() < 0) return 1;
    int tty = open(words[1], O_RDWR);
    if (tty < 0 || ioctl(tty, TIOCSCTTY, 0) < 0) return 1;
    for (int fd = 0; fd < 3; fd++) dup2(tty, fd);
    close(tty);
    return execvp(words[2], words + 2);
}
"#;

struct Window {
    shell: Child,
    keyboard: File,
    unread: Arc<Mutex<String>>,
    sandbox: Sandbox,
}

impl Window {
    /// An interactive shell, at its prompt.
    fn open() -> Self {
        use rustix::fs::{Mode, OFlags, open};
        use rustix::pty::{grantpt, ptsname, unlockpt};

        let sandbox = Sandbox::new();
        sandbox.write("login.c", LOGIN);
        assert!(sandbox.program("cc").args(["-o", "login", "login.c"]).status().unwrap().success());
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let keyboard = File::from(open("/dev/ptmx", flags, Mode::empty()).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let tty = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        let mut login = sandbox.program(sandbox.path("login").to_str().unwrap());
        login.args([&tty, "sh", "-i"]).env("PS1", "ready> ").env("NO_COLOR", "1");
        let shell = login.spawn().unwrap();

        let unread = Arc::new(Mutex::new(String::new()));
        let (mut screen, seen) = (keyboard.try_clone().unwrap(), unread.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                seen.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..length]));
            }
        });
        let window = Self { shell, keyboard, unread, sandbox };
        window.shows("ready> ");
        window
    }

    fn press(&self, keys: &str) -> &Self {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Starts a job whose script is in a file, so that the echo of the line shows none of it.
    fn start(&self, flags: &str, script: &str, rest_of_line: &str) -> &Self {
        self.sandbox.write("job", script);
        self.press(&format!("offpeak {} {rest_of_line}\n", run(flags, ". ./job")))
    }

    /// Waits for `text`, and forgets everything up to its end.
    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        let deadline = clock::awake() + PATIENCE;
        loop {
            let mut unread = self.unread.lock().unwrap();
            if let Some((_, rest)) = unread.split_once(text) {
                *unread = rest.to_owned();
                return self;
            }
            assert!(clock::awake() < deadline, "no {text:?} in {unread:?}");
            drop(unread);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    #[track_caller]
    fn ends_with(&self, status: u8) {
        self.shows("ready> ").press("echo status-$?.\n").shows(&format!("status-{status}."));
    }

    fn resize(&self, ws_row: u16, ws_col: u16) {
        tcsetwinsize(&self.keyboard, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn a_job_sees_a_terminal_reads_the_keyboard_and_is_logged() {
    let window = Window::open();
    let job = "test -t 0 && test -t 1 && test -t 2 && echo name?; read name; echo hello $name";
    window.start("j", job, "").shows("name?\r\n").press("world\n").shows("hello world\r\n");
    window.ends_with(0);
    assert!(log_text(&window.sandbox).contains("name?\nhello world\n"));
}

#[test]
fn ctrl_c_ends_the_job_and_nothing_is_tried_again() {
    for rest_of_line in ["", "< /dev/null"] {
        let window = Window::open();
        window.start("j --retries 3 --retry-delay 0", "echo begun; exec sleep 600", rest_of_line);
        window.shows("begun").press("\x03").ends_with(130);
        assert_eq!(outcomes(&window.sandbox).len(), 1);
    }
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_resumes_it() {
    for rest_of_line in ["", "< /dev/null"] {
        let window = Window::open();
        window.start("j", "echo begun; read word < /dev/tty; echo got-$word", rest_of_line);
        window.shows("begun").press("\x1a").shows("ready> ");
        window.press("fg\n").shows("offpeak").press("on\n").shows("got-on").ends_with(0);
    }
}

#[test]
fn a_job_in_the_background_waits_for_fg_to_read() {
    let window = Window::open();
    window.start("j", "echo begun; read word; echo got-$word", "&");
    window
        .shows("ready> ")
        .press("fg\n")
        .shows("offpeak")
        .press("on\n")
        .shows("got-on")
        .ends_with(0);
}

#[test]
fn the_rest_of_a_pipeline_keeps_the_keyboard() {
    let window = Window::open();
    let pager = "| (read first; echo $first; read key < /dev/tty; echo got-$key; touch go)";
    window.start("j", &format!("echo begun; {UNTIL_GO}"), pager);
    window.shows("begun").press("q\n").shows("got-q").ends_with(0);
}

#[test]
fn a_script_has_its_terminal_back_as_it_was_after_a_job_is_killed() {
    let window = Window::open();
    let script =
        "offpeak run j -- sh -c 'stty -echo; kill -KILL $$'\necho next?; read key; echo got-$key";
    window.sandbox.write("script", script);
    window.press("sh script\n").shows("next?");
    assert!(tcgetattr(&window.keyboard).unwrap().local_modes.contains(LocalModes::ECHO));
    window.press("y\n").shows("got-y");
}

#[test]
fn the_size_and_the_modes_of_the_terminal_are_shared() {
    let window = Window::open();
    window.resize(30, 100);
    let job =
        "stty -icanon <&1; stty size <&1; head -c 1 > /dev/null; stty icanon <&1; echo pressed
               exec 3<&1; until [ \"$(stty size <&3)\" = '40 120' ]; do sleep 0.05; done";
    window.start("j", job, "").shows("30 100").press("x").shows("pressed");
    window.resize(40, 120);
    window.ends_with(0);
}
