//! The variables that the daemon has, or will have.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use super::{Examination, is_same_place};
use crate::app::reporter::Reporter;
use crate::app::service::{Installed, Manager};
use crate::base::failure::{Failure, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::os::identity;

offpeak_core::word_enum! {
    /// Whose environment is examined.
    pub enum Origin ("an environment") {
        Daemon = "daemon",
        Service = "service",
        Terminal = "terminal",
    }
}

/// What the first process passes to the second.
pub struct Caller {
    pub origin: Origin,
    /// The PATH of the person who asked, on which a missing program may well be.
    pub path: OsString,
}

/// It holds secrets, so it has no `Debug`.
pub struct Environment {
    pub origin: Origin,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    pub fn choose(globals: &Globals, reporter: Option<&Reporter>, services: &[Installed]) -> Self {
        let settings = reporter.map(|reporter| &reporter.machine.settings);
        let living = reporter.and_then(|reporter| reporter.machine.daemon());
        let definitions = || services.iter().filter_map(|(_, definition)| definition.as_ref().ok());
        let serves_this_store = definitions().find(|definition| {
            settings.is_some_and(|it| is_same_place(definition.state_dir(), &it.state_dir))
        });
        let (origin, mut variables): (_, BTreeMap<_, _>) = match (
            living.and_then(|daemon| identity::environment(&daemon)),
            serves_this_store.or_else(|| definitions().next()),
        ) {
            (Some(variables), _) => (Origin::Daemon, variables.into_iter().collect()),
            (None, Some(definition)) => {
                let recorded =
                    definition.variables().map(|(name, value)| (name.into(), value.into()));
                (Origin::Service, given_by_manager().chain(recorded).collect())
            }
            (None, None) => (Origin::Terminal, std::env::vars_os().collect()),
        };
        // With nothing chosen here, the service's own jobs file and store are the ones to look at.
        let has_chosen = origin != Origin::Service
            || globals.state_dir.is_some()
            || settings.is_none_or(|settings| settings.file.is_some());
        let options = match settings {
            Some(settings) => config::nested_env(globals, settings, false),
            None => {
                let paths = [
                    ("OFFPEAK_CONFIG", &globals.config),
                    ("OFFPEAK_STATE_DIR", &globals.state_dir),
                ];
                let paths = paths.into_iter().chain([("OFFPEAK_QUOTA_FILE", &globals.quota_file)]);
                let database = globals.database.iter().map(|url| ("OFFPEAK_DATABASE", url.into()));
                paths
                    .filter_map(|(name, path)| Some((name, path.clone()?.into())))
                    .chain(database)
                    .collect()
            }
        };
        if has_chosen {
            variables.extend(options.into_iter().map(|(name, value)| (name.into(), value)));
        }
        Self { origin, variables }
    }

    pub fn has(&self, name: &str) -> bool {
        self.variables.contains_key(std::ffi::OsStr::new(name))
    }

    /// Runs the checks in a second process that has these variables and no others.
    pub fn examine(&self, offline: bool) -> Result<Examination> {
        let cannot = |error: &dyn std::fmt::Display| Failure::cannot("run the checks", error);
        let mut command = Command::new(std::env::current_exe().map_err(|error| cannot(&error))?);
        command.args(["doctor", "--inside", self.origin.as_str(), "--caller-path"]);
        command.arg(std::env::var_os("PATH").unwrap_or_default());
        command.args(offline.then_some("--offline")).env_clear().envs(&self.variables);
        let output = command.stdin(Stdio::null()).output().map_err(|error| cannot(&error))?;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            let said = String::from_utf8_lossy(&output.stderr);
            cannot(&said.lines().next().map_or(output.status.to_string(), Into::into))
        })
    }
}

/// What launchd or systemd sets before a service's own variables.
fn given_by_manager() -> impl Iterator<Item = (OsString, OsString)> {
    let path = match Manager::NATIVE {
        Manager::Launchd => "/usr/bin:/bin:/usr/sbin:/sbin",
        Manager::Systemd => "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    };
    let own = ["HOME", "LOGNAME", "USER"].into_iter();
    let own = own.filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    own.chain([("PATH".into(), path.into())])
}
