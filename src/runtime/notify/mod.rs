//! Delivers notices and pings. `offpeak_core::notice` decides what is sent, and when.
//!
//! The daemon and the supervisors do not wait for a delivery. They start a helper, which is this
//! binary in a session of its own, and write its input to a pipe, so that `ps` shows no secret.

pub mod attachments;
mod command;
pub mod delivery;
mod desktop;
mod discord;
mod escape;
mod http;
pub mod message;
pub mod ping;
mod webhook;

use std::ffi::OsString;
use std::path::{self, Path};
use std::process::Stdio;

use offpeak_core::notice::delivery::DeliveryError;

use self::message::Message;
use crate::config::globals::Globals;
use crate::config::{self, Medium, Settings};

/// The result of one attempt to send.
pub type Sent = Result<(), DeliveryError>;

/// The channels of one jobs file.
pub struct Channels<'a> {
    globals: &'a Globals,
    settings: &'a Settings,
    /// Variables that make an offpeak called by the user's command use the same settings.
    nested: Vec<(&'static str, OsString)>,
}

impl<'a> Channels<'a> {
    pub fn new(globals: &'a Globals, settings: &'a Settings) -> Self {
        Self { globals, settings, nested: config::nested_env(globals, settings, false) }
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

/// `offpeak notify ROLE`, which inherits none of its parent's pipes.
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
