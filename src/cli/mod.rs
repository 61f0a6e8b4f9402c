//! The command line. A command parses, calls `app` and shows the result; it holds no rule.

mod ack;
mod card;
mod completion;
mod control;
mod daemon;
mod digest;
mod doctor;
mod help;
mod job;
mod jobs_file;
mod logs;
mod man;
mod mcp;
mod notify;
mod queue;
mod quota;
mod report;
mod result;
mod retry;
mod run;
mod selection;
mod service;
mod sources;
mod store;
mod supervise;
mod wait;
mod web;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::{files, output};
use crate::config::globals::Globals;
use crate::os;
use crate::view::View;

/// Runs unattended jobs at spread-out times, after the network is back, within their limits.
#[derive(Parser)]
#[command(name = "offpeak", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// Each command has a type for its arguments, whose doc comment is its help, and a function.
macro_rules! commands {
    ($($variant:ident($args:ty) => $run:path,)+) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($variant(Box<$args>),)+
        }

        impl Command {
            fn run(self, globals: &Globals) -> Result<Status> {
                match self {
                    $(Self::$variant(args) => $run(*args, globals),)+
                }
            }
        }
    };
}

commands! {
    Init(jobs_file::Init) => jobs_file::init,
    Job(job::Args) => job::run,
    Check(jobs_file::Check) => jobs_file::check,
    Plan(jobs_file::Plan) => jobs_file::plan,
    Run(run::Args) => run::run,
    Queue(queue::Args) => queue::run,
    Daemon(daemon::Args) => daemon::run,
    Wait(wait::Args) => wait::run,
    Result(result::Args) => result::run,
    Mcp(mcp::Args) => mcp::run,
    Status(report::StatusArgs) => report::status,
    Digest(digest::Args) => digest::run,
    Why(report::Why) => report::why,
    Logs(logs::Args) => logs::run,
    History(report::History) => report::history,
    Web(web::Args) => web::run,
    Doctor(doctor::Args) => doctor::run,
    Pause(control::Pause) => control::pause,
    Resume(control::Resume) => control::resume,
    Stop(control::Stop) => control::stop,
    Retry(retry::Retry) => retry::run,
    Ack(ack::Ack) => ack::run,
    Card(card::Args) => card::run,
    Quota(quota::Args) => quota::run,
    Audit(sources::Audit) => sources::audit,
    Spread(sources::Spread) => sources::spread,
    Import(sources::Import) => sources::import,
    Next(jobs_file::Next) => jobs_file::next,
    Offset(jobs_file::Offset) => jobs_file::offset,
    Service(service::Args) => service::run,
    Notify(notify::Args) => notify::run,
    Apply(store::Apply) => store::apply,
    Release(control::Release) => control::release,
    Migrate(store::Migrate) => store::migrate,
    Backup(store::Backup) => store::backup,
    Prune(store::Prune) => store::prune,
    Supervise(supervise::Args) => supervise::run,
    Completions(completion::Args) => completion::run,
    Man(man::Args) => man::run,
    Schema(jobs_file::Schema) => jobs_file::schema,
}

impl Command {
    fn only_reports(&self) -> bool {
        use Command::*;
        matches!(self, Check(_) | Plan(_) | Next(_) | Offset(_) | Audit(_) | Import(_))
    }
}

pub fn main() -> ExitCode {
    os::signals::survive_file_size_limit();
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // The groups take time to lay out, which a command that parses does not spend.
        let grouped = help::grouped(Cli::command()).try_get_matches();
        exit_with(&grouped.err().unwrap_or(error))
    });
    if cli.command.only_reports() {
        files::accept_open_files();
    }
    ExitCode::from(cli.command.run(&cli.globals).unwrap_or_else(|failure| {
        failure.print();
        failure.kind.status()
    }))
}

/// clap quotes an unexpected argument, and a database's address may hold a password.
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

/// Prints a result, as JSON or as text.
fn show(result: &impl View, globals: &Globals) -> Result<Status> {
    if globals.json {
        output::json(&result.json())?;
    } else {
        output::stream(|out| result.text(out))?;
        result.notes().iter().for_each(output::say);
    }
    Ok(SUCCESS)
}
