use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::show;
use crate::app::service::{self, Manager, Scope, Service, ServiceStatus};
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::view;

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
        Action::Install(Install { place, env, print: true }) => {
            print(&place.service()?, &env, globals)
        }
        Action::Install(Install { place, env, .. }) => {
            let installed = with_warnings(|warnings| {
                service::install(globals, place.service()?, &env, warnings)
            });
            show_status(&installed?, globals)
        }
        Action::Uninstall(place) => show(
            &with_warnings(|warnings| service::uninstall(place.service()?, warnings))?,
            globals,
        ),
        Action::Status(place) => show_status(&service::status(place.service()?)?, globals),
    }
}

/// Prints the warnings of `work`, whether or not it fails.
fn with_warnings<T>(work: impl FnOnce(&mut Vec<String>) -> Result<T>) -> Result<T> {
    let mut warnings = Vec::new();
    let result = work(&mut warnings);
    warnings.iter().for_each(output::warn);
    result
}

fn show_status(status: &ServiceStatus, globals: &Globals) -> Result<Status> {
    if let Err(failure) = &status.state {
        output::warn(&failure.message);
    }
    show(status, globals).inspect(|_| status.warnings.iter().for_each(output::warn))
}

fn print(service: &Service, env: &[String], globals: &Globals) -> Result<Status> {
    let definition = &with_warnings(|warnings| service::preview(globals, service, env, warnings))?;
    let text = service.render(definition)?;
    if !definition.secrets.is_empty() {
        let (names, file) =
            (view::service::secret_names(definition).join(", "), service.secrets_file.display());
        output::say(format_args!("not shown: {names}, which an install keeps in {file}"));
    }
    match globals.json {
        true => output::json(&view::service::preview(service, &text)),
        false => output::raw(|out| out.write_all(text.as_bytes())),
    }
    .map(|()| SUCCESS)
}
