//! Running the daemon under launchd or systemd.
//!
//! Nothing here depends on the system that it is compiled for, so both managers are tested on
//! either.

mod control;
mod definition;
mod launchd;
mod operations;
mod secrets;
mod systemd;

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use control::{State, lingers};
pub use definition::{Definition, Variables, own_path};
use offpeak_core::model::input::InputError;
pub use operations::{ServiceStatus, Uninstalled, install, preview, status, uninstall};
pub use secrets::restart_with;

use crate::base::failure::{Failure, Kind, Result};
use crate::base::files;

offpeak_core::word_enum! {
    pub enum Manager ("a service manager") {
        Launchd = "launchd",
        Systemd = "systemd",
    }
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };
}

offpeak_core::word_enum! {
    pub enum Scope ("a scope") {
        User = "user",
        System = "system",
    }
}

/// One of the places where the service can be installed.
#[derive(Clone, Debug)]
pub struct Service {
    pub manager: Manager,
    pub scope: Scope,
    /// The unit or the property list, which anyone may read.
    pub file: PathBuf,
    /// The variables that only the owner may read.
    pub secrets_file: PathBuf,
}

pub type Installed = (Service, Result<Definition>);

/// Each service of this system's manager that is installed, with what it recorded.
pub fn installed() -> Vec<Installed> {
    let places = Scope::ALL.iter().filter_map(|scope| Service::new(Manager::NATIVE, *scope).ok());
    places.filter_map(|service| Some((service.clone(), service.read().transpose()?))).collect()
}

impl Service {
    pub fn new(manager: Manager, scope: Scope) -> Result<Self, InputError> {
        let home = || {
            std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(|| {
                InputError::new("there is no home directory for the service").with_hint("set HOME")
            })
        };
        let (file, secrets_file) = match manager {
            Manager::Systemd => {
                let xdg = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
                let units = match (scope, xdg.filter(|dir| dir.is_absolute())) {
                    (Scope::System, _) => "/etc/systemd/system".into(),
                    (Scope::User, Some(config)) => config.join("systemd/user"),
                    (Scope::User, None) => home()?.join(".config/systemd/user"),
                };
                (units.join(systemd::UNIT), units.join("offpeak.env"))
            }
            Manager::Launchd => {
                let (library, folder) = match scope {
                    Scope::System => ("/Library".into(), "LaunchDaemons"),
                    Scope::User => (home()?.join("Library"), "LaunchAgents"),
                };
                let plist = library.join(folder).join(format!("{}.plist", launchd::LABEL));
                (plist, library.join("Application Support/offpeak/service.env"))
            }
        };
        Ok(Self { manager, scope, file, secrets_file })
    }

    /// The text of the unit or property list. It holds no secret.
    pub fn render(&self, definition: &Definition) -> Result<String> {
        let secrets_file = match definition.secrets.is_empty() {
            true => None,
            false => Some(definition::plain("the service's path", self.secrets_file.as_ref())?),
        };
        match self.manager {
            Manager::Systemd => {
                Ok(systemd::render(definition, self.scope, secrets_file.as_deref()))
            }
            Manager::Launchd => launchd::render(definition, secrets_file.as_deref()),
        }
    }

    /// What the installed service recorded, or `None` if it is not installed. Secrets that this
    /// user may not read are left out.
    pub fn read(&self) -> Result<Option<Definition>> {
        if self.file.symlink_metadata().is_err() {
            return Ok(None);
        }
        let parsed = match self.manager {
            Manager::Systemd => systemd::parse(&files::read_text(&self.file)?),
            Manager::Launchd => launchd::parse(&files::read_bytes(&self.file)?),
        };
        let mut definition = parsed.ok_or_else(|| {
            Failure::input(format!("{} does not run `offpeak daemon`", self.file.display()))
                .with_hint("`offpeak service install` replaces it and keeps a copy")
        })?;
        definition.secrets =
            secrets::parse(&files::read_text(&self.secrets_file).unwrap_or_default());
        Ok(Some(definition))
    }

    pub fn is_throttled(&self) -> bool {
        self.manager == Manager::Launchd
            && files::read_bytes(&self.file).is_ok_and(|bytes| launchd::is_throttled(&bytes))
    }

    /// Writes the files. Returns where the old one was kept, if someone had edited it.
    pub fn write(&self, definition: &Definition) -> Result<Option<PathBuf>> {
        let text = self.render(definition)?;
        let kept = self.keep_edits()?;
        if self.manager == Manager::Launchd {
            // launchd makes no directory for the log, and would let anyone read the file.
            let log = launchd::log_file(definition);
            let create = || files::private().create(true).append(true).open(&log).map(drop);
            let made = files::create_private_dir(definition.state_dir()).and_then(|()| create());
            self.explain(&log, made)?;
        }
        let secrets = match definition.secrets.is_empty() {
            true => remove_if_there(&self.secrets_file),
            false => put(&self.secrets_file, &secrets::render(&definition.secrets), 0o600),
        };
        self.explain(&self.secrets_file, secrets)?;
        self.explain(&self.file, put(&self.file, &text, 0o644))?;
        Ok(kept)
    }

    /// Removes the files, and returns as [`Self::write`] does.
    pub fn remove(&self) -> Result<Option<PathBuf>> {
        let kept = self.keep_edits()?;
        self.explain(&self.file, remove_if_there(&self.file))?;
        self.explain(&self.secrets_file, remove_if_there(&self.secrets_file))?;
        Ok(kept)
    }

    /// Copies the installed file aside unless it is just what offpeak would write.
    fn keep_edits(&self) -> Result<Option<PathBuf>> {
        let Ok(bytes) = files::read_bytes(&self.file) else { return Ok(None) };
        let own = self.read().ok().flatten().and_then(|recorded| self.render(&recorded).ok());
        if own.is_some_and(|own| own.as_bytes() == bytes) {
            return Ok(None);
        }
        let mut copy = self.file.with_added_extension("old");
        while copy.symlink_metadata().is_ok() {
            copy.add_extension("old");
        }
        self.explain(&copy, files::replace_private(&copy, &bytes))?;
        Ok(Some(copy))
    }

    fn explain(&self, path: &Path, result: io::Result<()>) -> Result<()> {
        result.map_err(|error| {
            let hint = match (self.scope, error.kind()) {
                (Scope::System, io::ErrorKind::PermissionDenied) => "--system needs root: use sudo",
                _ => "check the directory and its permissions",
            };
            Failure::new(Kind::Failed, format!("cannot write {}: {error}", path.display()))
                .with_hint(hint)
        })
    }
}

fn put(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    files::replace_private(path, text.as_bytes())?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
