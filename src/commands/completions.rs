use clap::CommandFactory;

use super::Cli;
use crate::completion::{self, Shell};
use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::output;

/// Tells the script to complete the word in its usual way.
const NOT_A_JOB: Status = 1;

/// Print a script that completes commands, options and job names
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo 'eval \"$(offpeak completions bash)\"' >> ~/.bashrc
  echo 'eval \"$(offpeak completions zsh)\"' >> ~/.zshrc
  offpeak completions fish > ~/.config/fish/completions/offpeak.fish")]
pub struct Args {
    /// The shell to print it for
    shell: Shell,

    /// From the script: the command line up to the cursor, and for bash the part to be replaced
    #[arg(hide = true, last = true, num_args = 1..=2)]
    typed: Vec<String>,
}

pub fn run(args: Args, _globals: &Globals) -> Result<Status> {
    let text = match args.typed.split_first() {
        None => completion::script(args.shell, Cli::command()),
        Some((line, rest)) => {
            let replaced = rest.first().map_or("", String::as_str);
            match completion::job_names(args.shell, Cli::command(), line, replaced) {
                Some(names) => names.into_iter().map(|name| name + "\n").collect(),
                None => return Ok(NOT_A_JOB),
            }
        }
    };
    output::raw(|out| out.write_all(text.as_bytes()))?;
    Ok(SUCCESS)
}
