//! Delivering notices and pings. What is told, and when, is decided in `offpeak_core::notice`.
//!
//! Nothing here runs in the daemon's or a supervisor's own time: they start a helper, which is this
//! binary in a session of its own, and give it its orders through a pipe, where no secret shows.

mod command;
pub mod courier;
mod desktop;
mod discord;
mod http;
pub mod message;
pub mod ping;
mod webhook;

use std::ffi::OsString;
use std::path::{self, Path};
use std::process::Stdio;

use offpeak_core::notice::delivery::Setback;

use self::message::Message;
use crate::config::{self, Medium, Settings};
use crate::context::Globals;

/// What became of one try.
pub type Sent = Result<(), Setback>;

/// The channels of one jobs file.
pub struct Post<'a> {
    settings: &'a Settings,
    /// Makes an offpeak that the user's command calls agree with this one.
    nested: Vec<(&'static str, OsString)>,
}

impl<'a> Post<'a> {
    pub fn new(globals: &Globals, settings: &'a Settings) -> Self {
        Self { settings, nested: config::nested_env(globals, settings, false) }
    }

    pub fn send(&self, medium: Medium<'_>, message: &Message<'_>) -> Sent {
        match medium {
            Medium::Webhook(hook) => webhook::send(hook, message),
            Medium::Desktop => desktop::show(message),
            Medium::Command(words) => {
                let dir = self.settings.file.as_deref().and_then(Path::parent);
                command::send(words, dir, &self.nested, message)
            }
        }
    }
}

/// `offpeak notify ROLE`, which holds none of its starter's pipes.
fn helper(binary: &Path, role: &str) -> std::process::Command {
    let mut command = std::process::Command::new(binary);
    command.args(["notify", role]).current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    // It runs in another directory, where a relative path would name another file.
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
        let Some(typed) = std::env::var_os(name) else { continue };
        let paths = std::env::split_paths(&typed).map(|path| path::absolute(&path).unwrap_or(path));
        command.env(name, std::env::join_paths(paths).unwrap_or_else(|_| typed.clone()));
    }
    command
}
