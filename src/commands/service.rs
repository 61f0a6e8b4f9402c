use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use offpeak_core::text;
use serde_json::{Value, json};

use crate::config::{self, Settings};
use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::output::table::Table;
use crate::output::{self, style};
use crate::service::{self, Definition, Manager, Scope, Service, State};

/// Keep the daemon running under launchd or systemd
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak service install
  offpeak service status
  offpeak service uninstall")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Install the service and start it
    ///
    /// The service runs `offpeak daemon` with this terminal's PATH, proxy and language, and with
    /// the jobs file, state directory and other global options in force. Install again when any of
    /// them changes: the daemon restarts, and running jobs go on.
    #[command(after_help = "\
Examples:
  offpeak service install
  offpeak service install --env ANTHROPIC_API_KEY
  offpeak service install --print --manager launchd
  sudo offpeak service install --system --config /etc/offpeak.toml")]
    Install(Install),

    /// Stop the daemon and remove the service; running jobs and the state stay
    #[command(after_help = "\
Examples:
  offpeak service uninstall
  sudo offpeak service uninstall --system")]
    Uninstall(Place),

    /// Show whether the service is running, and what it recorded
    #[command(after_help = "\
Examples:
  offpeak service status
  offpeak service status --system --json")]
    Status(Place),
}

#[derive(clap::Args)]
struct Install {
    #[command(flatten)]
    place: Place,

    /// Print the unit or property list, and change nothing
    #[arg(long)]
    print: bool,

    /// Record this variable too, in a private file; may be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
}

#[derive(clap::Args)]
struct Place {
    /// The machine's service, run by root from boot, in place of this user's
    #[arg(long)]
    system: bool,

    /// The service manager
    #[arg(long, default_value_t = Manager::NATIVE, value_parser = managers())]
    manager: Manager,
}

fn managers() -> impl TypedValueParser<Value = Manager> {
    PossibleValuesParser::new(Manager::ALL.iter().map(|manager| manager.as_str()))
        .try_map(|word| word.parse::<Manager>())
}

impl Place {
    fn service(&self) -> Result<Service> {
        Ok(Service::new(self.manager, if self.system { Scope::System } else { Scope::User })?)
    }
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    match args.action {
        Action::Install(args) => install(&args, globals),
        Action::Uninstall(place) => uninstall(&place.service()?, globals),
        Action::Status(place) => status(&place.service()?, globals),
    }?;
    Ok(SUCCESS)
}

fn install(args: &Install, globals: &Globals) -> Result<()> {
    let service = args.place.service()?;
    // The whole file is read, because a daemon that cannot start would fail out of sight.
    let mut settings = config::load(globals)?.settings;
    if settings.file.is_none() {
        if !args.print {
            return Err(Failure::input("there is no jobs file for the service to run")
                .with_hint("make one with `offpeak init`, or name one with --config"));
        }
        settings.file = config::jobs_file(globals)?;
    } else if !args.print {
        config::load_for_daemon(globals)?;
    }
    let installed = service.read().ok().flatten();
    let definition = Definition::capture(globals, &settings, &args.env, installed.as_ref())?;
    if args.print {
        return print(&service, &definition, globals);
    }
    if let Some(installed) = &installed {
        check_change(installed, &definition, &settings)?;
    }
    mention_copy(service.write(&definition)?);
    service.start().map_err(|failure| Failure {
        message: format!("wrote {}, but {}", service.file.display(), failure.message),
        ..failure
    })?;
    if service.scope == Scope::System {
        warn_unless_roots_alone(Path::new(&definition.program));
        settings.file.iter().for_each(|file| warn_unless_roots_alone(file));
    }
    status(&service, globals)
}

/// A terminal may lack what an earlier one had. Another store would not know what has been posted.
fn check_change(installed: &Definition, new: &Definition, settings: &Settings) -> Result<()> {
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
    let dropped = installed.secrets.keys().filter(|name| !new.secrets.contains_key(*name));
    for name in dropped {
        output::warn(format_args!("{name} is not set here, so the service no longer has it"));
    }
    Ok(())
}

fn print(service: &Service, definition: &Definition, globals: &Globals) -> Result<()> {
    let text = service.render(definition)?;
    if !definition.secrets.is_empty() {
        let (names, file) = (secret_names(definition).join(", "), service.secrets_file.display());
        output::say(format_args!("not shown: {names}, which an install keeps in {file}"));
    }
    match globals.json {
        true => output::json(&json!({
            "manager": service.manager,
            "scope": service.scope,
            "file": service.file.to_string_lossy(),
            "text": text,
        })),
        false => output::raw(|out| out.write_all(text.as_bytes())),
    }
}

fn uninstall(service: &Service, globals: &Globals) -> Result<()> {
    let was_installed = service.file.symlink_metadata().is_ok();
    // A manager that is not there, or will not answer, can have no enabled service to stop.
    let state = service.state().inspect_err(|failure| {
        if was_installed {
            output::warn(format_args!("a running daemon was not stopped: {}", failure.message));
        }
    });
    let is_known = state.as_ref().is_ok_and(|state| *state != State::default());
    if is_known || (was_installed && state.is_ok()) {
        service.stop()?;
    }
    mention_copy(service.remove()?);
    if was_installed && state.is_ok() {
        service.forget()?;
    }
    let file = service.file.to_string_lossy();
    match (globals.json, was_installed) {
        (true, _) => output::json(&json!({ "file": file, "removed": was_installed })),
        (false, true) => output::line(format_args!("removed {file}; the state is kept")),
        (false, false) => output::line(format_args!("not installed: there is no {file}")),
    }
}

fn status(service: &Service, globals: &Globals) -> Result<()> {
    let recorded = service.read()?;
    let state = match recorded {
        Some(_) => service.state().inspect_err(|failure| output::warn(&failure.message)).ok(),
        None => Some(State::default()),
    };
    let needs_linger =
        recorded.is_some() && (service.manager, service.scope) == (Manager::Systemd, Scope::User);
    let linger = needs_linger.then(service::lingers).flatten();
    match (globals.json, &recorded) {
        (true, _) => output::json(&report(service, recorded.as_ref(), state, linger))?,
        (false, Some(recorded)) => {
            output::stream(|out| write!(out, "{}", table(service, recorded, state)))?;
        }
        (false, None) => {
            let flag = if service.scope == Scope::System { " --system" } else { "" };
            output::line(format_args!("not installed; run `offpeak service install{flag}`"))?;
        }
    }
    if needs_linger && linger != Some(true) {
        let doubt = if linger.is_none() { "may be" } else { "is" };
        output::warn(format_args!(
            "linger {doubt} off, so no job runs while you are logged out; \
             run `loginctl enable-linger`"
        ));
    }
    let mut needed = recorded.iter().flat_map(|it| [Some(it.program.as_ref()), it.jobs_file()]);
    if let Some(gone) = needed.find_map(|path| path.filter(|path| !path.exists())) {
        output::warn(format_args!("{} is gone; install the service again", gone.display()));
    }
    Ok(())
}

fn table(service: &Service, recorded: &Definition, state: Option<State>) -> Table {
    let condition = match state {
        Some(State { enabled: true, pid: Some(pid) }) => style::good(format!("running, pid {pid}")),
        Some(State { pid: Some(pid), .. }) => {
            style::caution(format!("running, pid {pid}, but not enabled"))
        }
        Some(State { enabled: true, .. }) => style::bad("enabled, but not running"),
        Some(_) => style::bad("not running, and not enabled"),
        None => style::caution("unknown"),
    };
    let mut table = Table::default();
    table.row(["service".into(), format!("{condition} ({}, {})", service.manager, service.scope)]);
    let recorded_as = |name: &str| recorded.env.get(name).cloned().unwrap_or_default();
    for (label, value) in [
        ("file", service.file.display().to_string()),
        ("program", recorded.program.clone()),
        ("jobs file", recorded_as("OFFPEAK_CONFIG")),
        ("state", recorded_as("OFFPEAK_STATE_DIR")),
        ("PATH", recorded_as("PATH")),
        ("private", secret_names(recorded).join(", ")),
        ("messages", service.log_command(recorded)),
    ] {
        if !value.is_empty() {
            table.row([label.into(), text::printable(&value).into_owned()]);
        }
    }
    table
}

fn report(
    service: &Service,
    recorded: Option<&Definition>,
    state: Option<State>,
    linger: Option<bool>,
) -> Value {
    json!({
        "manager": service.manager,
        "scope": service.scope,
        "file": service.file.to_string_lossy(),
        "installed": recorded.is_some(),
        "enabled": state.map(|state| state.enabled),
        "running": state.map(|state| state.pid.is_some()),
        "pid": state.and_then(|state| state.pid),
        "linger": linger,
        "program": recorded.map(|recorded| &recorded.program),
        "config": recorded.and_then(Definition::jobs_file),
        "state_dir": recorded.map(Definition::state_dir),
        "env": recorded.map(|recorded| &recorded.env),
        "private": recorded.map(secret_names),
    })
}

fn secret_names(definition: &Definition) -> Vec<&str> {
    definition.secrets.keys().map(String::as_str).collect()
}

fn mention_copy(copy: Option<PathBuf>) {
    if let Some(copy) = copy {
        output::warn(format_args!("the old file had other contents; kept as {}", copy.display()));
    }
}

fn warn_unless_roots_alone(path: &Path) {
    if path.metadata().is_ok_and(|file| file.uid() != 0 || file.mode() & 0o022 != 0) {
        output::warn(format_args!(
            "whoever can write {} can now run commands as root; let only root write it",
            path.display()
        ));
    }
}
