//! One file for each command. A command parses, calls and prints; it holds no rule.

use std::io::Write as _;
use std::process::ExitCode;

use clap::{Args as _, FromArgMatches as _, Parser};

use crate::context::Globals;
use crate::failure::{Result, Status};

/// Runs unattended jobs at spread-out times, after the network is back, within their limits.
#[derive(Parser)]
#[command(name = "offpeak", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// Each module has an `Args`, whose doc comment is its help, and a `run`.
macro_rules! commands {
    ($($variant:ident => $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($variant(Box<$module::Args>),)+
        }

        impl Command {
            fn run(self, globals: &Globals) -> Result<Status> {
                match self {
                    $(Self::$variant(args) => $module::run(*args, globals),)+
                }
            }
        }

        /// Describing every command to clap takes longer than a short job. So a line that begins
        /// with a command is first read with that one alone; help and errors get the whole.
        fn parse() -> Cli {
            let alone = match std::env::args_os().nth(1).as_ref().and_then(|word| word.to_str()) {
                $(Some(name @ stringify!($module)) => parse_alone(name, Command::$variant),)+
                _ => None,
            };
            alone.unwrap_or_else(|| Cli::try_parse().unwrap_or_else(|error| exit_with(&error)))
        }
    };
}

/// clap quotes a word that is out of place, and a database's address may hold a password.
fn exit_with(error: &clap::Error) -> ! {
    let said = error.render().ansi().to_string();
    let hidden = std::env::args_os().fold(said.clone(), |said, word| {
        match word.to_string_lossy().split_once("://") {
            Some((scheme, rest)) if scheme.contains("postgres") && rest.contains(['@', '?']) => {
                said.replace(&format!("://{rest}"), "://…")
            }
            _ => said,
        }
    });
    if hidden == said || !error.use_stderr() {
        error.exit();
    }
    let _ = write!(anstream::stderr(), "{hidden}");
    std::process::exit(error.exit_code())
}

fn parse_alone<A: clap::Args>(name: &str, variant: fn(Box<A>) -> Command) -> Option<Cli> {
    let alone = A::augment_args(clap::Command::new(name.to_owned()));
    let root = Globals::augment_args(clap::Command::new("offpeak").subcommand(alone));
    let matches = root.try_get_matches().ok()?;
    let args = A::from_arg_matches(matches.subcommand()?.1).ok()?;
    Some(Cli { command: variant(args.into()), globals: Globals::from_arg_matches(&matches).ok()? })
}

mod apply;
mod audit;
mod backup;
mod card;
mod check;
mod completions;
mod daemon;
mod doctor;
mod history;
mod import;
mod init;
mod logs;
mod man;
mod migrate;
mod next;
mod notify;
mod offset;
mod pause;
mod plan;
mod prune;
mod quota;
mod release;
mod resume;
mod run;
mod schema;
mod service;
mod spread;
mod status;
mod stop;
mod supervise;
mod wait;
mod web;
mod why;

commands! {
    Init => init,
    Check => check,
    Plan => plan,
    Run => run,
    Daemon => daemon,
    Wait => wait,
    Status => status,
    Why => why,
    Logs => logs,
    History => history,
    Web => web,
    Doctor => doctor,
    Pause => pause,
    Resume => resume,
    Stop => stop,
    Card => card,
    Quota => quota,
    Audit => audit,
    Spread => spread,
    Import => import,
    Next => next,
    Offset => offset,
    Service => service,
    Notify => notify,
    Apply => apply,
    Release => release,
    Migrate => migrate,
    Backup => backup,
    Prune => prune,
    Supervise => supervise,
    Completions => completions,
    Man => man,
    Schema => schema,
}

impl Command {
    fn only_reports(&self) -> bool {
        use Command::*;
        matches!(self, Check(_) | Plan(_) | Next(_) | Offset(_) | Audit(_) | Import(_))
    }
}

pub fn main() -> ExitCode {
    crate::os::signals::survive_file_size_limit();
    let cli = parse();
    if cli.command.only_reports() {
        crate::files::accept_open_files();
    }
    ExitCode::from(cli.command.run(&cli.globals).unwrap_or_else(|failure| {
        failure.print();
        failure.kind.status()
    }))
}
