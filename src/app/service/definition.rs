//! What a service records, so that the daemon has the environment of the terminal that installed it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use offpeak_store::Address;

use crate::config::globals::Globals;
use crate::config::{self, Settings, WebhookAddress};
use crate::os::binary;

pub type Variables = BTreeMap<String, String>;

const DATABASE: &str = "OFFPEAK_DATABASE";

/// Recorded whenever they are set, as are those of [`Address::variables`].
const CARRIED: [&str; 14] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "NO_PROXY",
    "OFFPEAK_DATABASE_TIMEOUT",
    "OFFPEAK_HOST",
    "OFFPEAK_WAIT_LIMIT",
    "PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TZ",
    "TZDIR",
    "no_proxy",
];

/// Recorded too, but they may hold a password.
const CARRIED_PRIVATELY: [&str; 7] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "PGPASSWORD",
    "all_proxy",
    "http_proxy",
    "https_proxy",
];

fn carried() -> impl Iterator<Item = &'static str> {
    let all = CARRIED.into_iter().chain(Address::variables());
    all.filter(|name| !CARRIED_PRIVATELY.contains(name))
}

/// The service runs `PROGRAM daemon` with these variables; the global options are among them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Definition {
    pub program: String,
    pub env: Variables,
    /// Never shown, and kept apart in a private file.
    pub secrets: Variables,
}

impl Definition {
    /// The options and environment in force now, and the variables named in `also`. Those that
    /// were named for the `installed` service stay, with this terminal's value if it has one.
    pub fn capture(
        globals: &Globals,
        settings: &Settings,
        also: &[String],
        installed: Option<&Self>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let program = plain("offpeak's own path", own_path()?.as_ref())?;
        let mut definition = Self { program, ..Self::default() };
        let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        for name in carried().chain(CARRIED_PRIVATELY) {
            let Some(mut value) = set(name) else { continue };
            if name == "SSL_CERT_FILE" {
                value = std::path::absolute(&value).map_or(value, Into::into);
            }
            definition.record(name, &value, CARRIED_PRIVATELY.contains(&name))?;
        }
        let is_named = |name: &str| !CARRIED_PRIVATELY.contains(&name) && name != DATABASE;
        for (name, was) in installed.iter().flat_map(|it| &it.secrets) {
            if is_named(name) {
                definition.record(name, &set(name).unwrap_or(was.into()), true)?;
            }
        }
        for name in also {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            if !name.chars().all(is_plain) || name.starts_with(|first: char| first.is_numeric()) {
                return Err(InputError::new("--env takes only a variable's name")
                    .with_hint("export the variable, then write --env NAME"));
            }
            let value = set(name).ok_or_else(|| {
                InputError::new(format!("the variable {} is not set", text::quoted(name)))
                    .with_hint("export it first; sudo drops it without --preserve-env")
            })?;
            definition.record(name, &value, !carried().any(|plain| plain == name))?;
        }
        for webhook in &settings.notify.webhooks {
            let WebhookAddress::Env(name) = &webhook.address else { continue };
            match set(name) {
                Some(url) => definition.record(name, &url, true)?,
                None if definition.secrets.contains_key(name) => {}
                None => warnings
                    .push(format!("{name} is not set, so the service cannot send to that webhook")),
            }
        }
        for (name, value) in config::nested_env(globals, settings, false) {
            definition.record(name, &value, name == DATABASE)?;
        }
        Ok(definition)
    }

    /// Whether an option or a variable gave it a database, as the jobs file may too.
    pub fn names_a_database(&self) -> bool {
        self.secrets.contains_key(DATABASE)
    }

    fn record(&mut self, name: &str, value: &OsStr, is_secret: bool) -> Result<(), InputError> {
        self.secrets.remove(name);
        let variables = if is_secret { &mut self.secrets } else { &mut self.env };
        variables.insert(name.into(), plain(name, value)?);
        Ok(())
    }

    /// Every variable that the daemon is given.
    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter().chain(&self.secrets)
    }

    pub fn jobs_file(&self) -> Option<&Path> {
        self.env.get("OFFPEAK_CONFIG").map(Path::new)
    }

    /// Empty if the file has been edited to name none.
    pub fn state_dir(&self) -> &Path {
        Path::new(self.env.get("OFFPEAK_STATE_DIR").map_or("", String::as_str))
    }
}

/// `value`, if both a unit and a property list can hold it.
pub(super) fn plain(what: &str, value: &OsStr) -> Result<String, InputError> {
    value.to_str().filter(|text| !text.contains(char::is_control)).map(Into::into).ok_or_else(
        || {
            InputError::new(format!("{what} has a control character or is not UTF-8"))
                .with_hint("a service cannot record it: rename or unset it")
        },
    )
}

/// This binary, by a link on PATH or the link that it was called by: a package manager's link
/// survives an upgrade, and the versioned directory behind it does not.
pub fn own_path() -> Result<PathBuf, InputError> {
    let real = env::current_exe().and_then(|path| path.canonicalize()).map_err(|error| {
        InputError::new(format!("cannot find offpeak's own path: {error}"))
            .with_hint("run it again from where it is installed")
    })?;
    let mut names = binary::on_path("offpeak".as_ref()).into_iter().chain(binary::invoked());
    let has_a_link = |name: &PathBuf| name.ancestors().any(Path::is_symlink);
    Ok(names.find(has_a_link).unwrap_or(real))
}
