//! Installing, inspecting and removing the service.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Definition, Manager, Scope, Service, State, lingers};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, Settings};
use crate::os::{host, power};
use crate::runtime::daemon::wakeup;

pub struct ServiceStatus {
    pub service: Service,
    /// `None` if the service is not installed.
    pub recorded: Option<Definition>,
    /// An error if the manager did not answer.
    pub state: Result<State>,
    pub linger: Option<bool>,
    pub warnings: Vec<String>,
}

pub fn status(service: Service) -> Result<ServiceStatus> {
    let recorded = service.read()?;
    let state = if recorded.is_some() { service.state() } else { Ok(State::default()) };
    let needs_linger =
        recorded.is_some() && (service.manager, service.scope) == (Manager::Systemd, Scope::User);
    let linger = needs_linger.then(lingers).flatten();
    let mut warnings = Vec::new();
    if needs_linger && linger != Some(true) {
        let doubt = if linger.is_none() { "may be" } else { "is" };
        warnings.push(format!(
            "linger {doubt} off, so no job runs while you are logged out; \
             run `loginctl enable-linger`"
        ));
    }
    let needed = recorded.iter().flat_map(|it| [Some(it.program.as_ref()), it.jobs_file()]);
    if let Some(gone) = needed.flatten().find(|path: &&Path| !path.exists()) {
        warnings.push(format!("{} is gone; install the service again", gone.display()));
    }
    Ok(ServiceStatus { service, recorded, state, linger, warnings })
}

/// The definition that [`install`] would write. It needs no jobs file, and changes nothing.
pub fn preview(
    globals: &Globals,
    service: &Service,
    env: &[String],
    warnings: &mut Vec<String>,
) -> Result<Definition> {
    let mut settings = config::load(globals)?.settings;
    if settings.file.is_none() {
        settings.file = config::jobs_file(globals)?;
    }
    let installed = service.read().ok().flatten();
    Ok(Definition::capture(globals, &settings, env, installed.as_ref(), warnings)?)
}

/// Writes the service and starts it. `warnings` is filled even if a later step fails.
pub fn install(
    globals: &Globals,
    service: Service,
    env: &[String],
    warnings: &mut Vec<String>,
) -> Result<ServiceStatus> {
    // The whole file is read, because nobody would see the error of a daemon that cannot start.
    let settings = config::load(globals)?.settings;
    if settings.file.is_none() {
        return Err(Failure::input("there is no jobs file for the service to run")
            .with_hint("make one with `offpeak init`, or name one with --config"));
    }
    let jobs = config::load_for_daemon(globals)?.jobs;
    let host = host::name()?;
    warnings.extend(config::missing_paths(jobs.iter().filter(|job| job.runs_on(&host))));
    let installed = service.read().ok().flatten();
    let definition = Definition::capture(globals, &settings, env, installed.as_ref(), warnings)?;
    if let Some(installed) = &installed {
        require_same_store(installed, &definition, &settings)?;
        let dropped =
            installed.secrets.keys().filter(|name| !definition.secrets.contains_key(*name));
        warnings.extend(
            dropped.map(|name| format!("{name} is not set here, so the service no longer has it")),
        );
    }
    warnings.extend(service.write(&definition)?.map(kept_copy));
    service.start().map_err(|failure| Failure {
        message: format!("wrote {}, but {}", service.file.display(), failure.message),
        ..failure
    })?;
    if service.scope == Scope::System {
        let files = [Some(Path::new(&definition.program)), settings.file.as_deref()];
        warnings.extend(files.into_iter().flatten().filter_map(writable_by_others));
    }
    if jobs.iter().any(|job| job.wake) {
        warnings.extend(power::check_wakeup().err().as_ref().map(wakeup::explain));
    }
    status(service)
}

/// Another store would not know what has been posted.
fn require_same_store(installed: &Definition, new: &Definition, settings: &Settings) -> Result<()> {
    let state_dir = installed.state_dir();
    let is_moved = state_dir.canonicalize().ok() != new.state_dir().canonicalize().ok();
    let left = match installed.names_a_database() {
        _ if settings.database.is_some() => None,
        true => Some(("a database".into(), "--database")),
        false => (is_moved && state_dir.join(offpeak_store::FILE_NAME).exists())
            .then(|| (state_dir.display().to_string(), "--state-dir")),
    };
    if let Some((store, option)) = left {
        let message = format!(
            "the installed service uses {store}, and this one would use {}, which does not know \
             what has been run or posted",
            new.state_dir().display()
        );
        return Err(Failure::input(message).with_hint(format!(
            "give {option} as before; to change the store, run `offpeak service uninstall` first"
        )));
    }
    Ok(())
}

pub struct Uninstalled {
    pub file: PathBuf,
    pub was_installed: bool,
}

/// Stops and removes the service. `warnings` is filled even if a later step fails.
pub fn uninstall(service: Service, warnings: &mut Vec<String>) -> Result<Uninstalled> {
    let was_installed = service.file.symlink_metadata().is_ok();
    // If the manager is missing or does not answer, it cannot stop the service.
    let state = service.state().inspect_err(|failure| {
        if was_installed {
            warnings.push(format!("a running daemon was not stopped: {}", failure.message));
        }
    });
    let is_known = state.as_ref().is_ok_and(|state| *state != State::default());
    if is_known || (was_installed && state.is_ok()) {
        service.stop()?;
    }
    warnings.extend(service.remove()?.map(kept_copy));
    if was_installed && state.is_ok() {
        service.forget()?;
    }
    Ok(Uninstalled { file: service.file, was_installed })
}

fn kept_copy(copy: PathBuf) -> String {
    format!("the old file had other contents; kept as {}", copy.display())
}

fn writable_by_others(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    (file.uid() != 0 || file.mode() & 0o022 != 0).then(|| {
        format!(
            "whoever can write {} can now run commands as root; let only root write it",
            path.display()
        )
    })
}
