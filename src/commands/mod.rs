//! One file for each command. A command parses, calls and prints; it holds no rule.

use std::process::ExitCode;

use clap::Parser;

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
    };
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

pub fn main() -> ExitCode {
    crate::os::signals::survive_file_size_limit();
    let cli = Cli::parse();
    ExitCode::from(cli.command.run(&cli.globals).unwrap_or_else(|failure| {
        failure.print();
        failure.kind.status()
    }))
}
