//! Runs a notification program, within a time limit.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Stdio};
use std::thread;
use std::time::Duration;

use offpeak_core::model::duration::{SECOND, rough};
use offpeak_core::model::job::Command;
use offpeak_core::notice::delivery::DeliveryError;

use super::Sent;
use super::escape::PLAIN;
use super::message::Message;
use crate::os::{clock, identity};

pub const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Few enough to stay under Linux's 128 KiB for one variable.
const LISTED: usize = 25;
const BODY_BYTES: usize = 32_000;

/// The message goes in the environment and on stdin, never in the command's arguments.
pub fn send(
    words: &Command,
    dir: Option<&Path>,
    nested: &[(&str, OsString)],
    message: &Message<'_>,
) -> Sent {
    let words = match words {
        Command::Shell(text) => vec!["/bin/sh", "-c", text],
        Command::Argv(words) => words.iter().map(String::as_str).collect(),
    };
    let body = message.body(PLAIN, BODY_BYTES);
    let mut command = process::Command::new(words[0]);
    command.args(&words[1..]).current_dir(dir.unwrap_or(Path::new("/")));
    command.envs(nested.iter().cloned()).envs([
        ("OFFPEAK_NOTICE_EVENT", message.event().to_string()),
        ("OFFPEAK_NOTICE_JOB", message.job().map(ToString::to_string).unwrap_or_default()),
        ("OFFPEAK_NOTICE_TITLE", message.title(PLAIN)),
        ("OFFPEAK_NOTICE_TEXT", body.clone()),
        ("OFFPEAK_NOTICE_JSON", message.json(LISTED).to_string()),
    ]);
    run(&mut command, body + "\n", TIME_LIMIT)
}

/// The program inherits stderr, so `notify test` shows its errors and the store never holds them.
pub fn run(command: &mut process::Command, input: String, limit: Duration) -> Sent {
    // A thread writes the input, because the command may read none of it.
    let stdin = io::pipe().and_then(|(reader, mut writer)| {
        thread::Builder::new().spawn(move || writer.write_all(input.as_bytes())).map(|_| reader)
    });
    let spawned =
        stdin.and_then(|stdin| command.stdin(stdin).stdout(Stdio::null()).process_group(0).spawn());
    let mut child = spawned.map_err(|error| {
        let program = command.get_program().display();
        match error.kind() {
            ErrorKind::NotFound => DeliveryError::Refused(format!("{program} is not found")),
            ErrorKind::PermissionDenied => {
                DeliveryError::Refused(format!("{program} may not be run"))
            }
            _ => DeliveryError::Temporary(format!("{program} cannot start: {error}")),
        }
    })?;
    let began = clock::awake();
    let status = loop {
        let spent = clock::awake().since(began);
        match child.try_wait() {
            Ok(Some(status)) => break status,
            Ok(None) if spent < limit => thread::sleep(spent.clamp(SECOND / 500, SECOND / 10)),
            _ => {
                identity::of(child.id()).inspect(|id| identity::end_tree(id, SECOND));
                let _ = child.kill().and_then(|()| child.wait());
                return Err(DeliveryError::Temporary(format!(
                    "it was ended after {}",
                    rough(limit)
                )));
            }
        }
    };
    match status.code() {
        Some(0) => Ok(()),
        Some(code @ (126 | 127)) => Err(DeliveryError::Refused(format!(
            "it exited {code}: a command cannot be run or is not found"
        ))),
        Some(code) => Err(DeliveryError::Temporary(format!("it exited {code}"))),
        None => Err(DeliveryError::Temporary("it was killed by a signal".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_neither_reads_nor_ends_is_ended() {
        let mut command = process::Command::new("sleep");
        let sent = run(command.arg("600"), "x".repeat(1 << 20), SECOND / 10);
        assert!(
            matches!(&sent, Err(DeliveryError::Temporary(why)) if why.contains("was ended")),
            "{sent:?}"
        );
    }
}
