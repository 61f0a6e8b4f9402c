//! Shell completion. clap writes the part that is fixed; for job names, the script asks the binary.
//!
//! A name is passed as one line of output that the shell never evaluates.

use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config;
use crate::config::globals::Globals;

/// A placeholder for the word under the cursor, to see which argument takes it.
const CURSOR: &str = "offpeak-cursor";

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
        None => script(args.shell, Cli::command()),
        Some((line, rest)) => {
            let replaced = rest.first().map_or("", String::as_str);
            match job_names(args.shell, Cli::command(), line, replaced) {
                Some(names) => names.into_iter().map(|name| name + "\n").collect(),
                None => return Ok(NOT_A_JOB),
            }
        }
    };
    output::raw(|out| out.write_all(text.as_bytes()))?;
    Ok(SUCCESS)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

fn script(shell: Shell, mut command: Command) -> String {
    let (generator, own_part) = match shell {
        Shell::Bash => (clap_complete::Shell::Bash, include_str!("jobs.bash")),
        Shell::Zsh => (clap_complete::Shell::Zsh, include_str!("jobs.zsh")),
        Shell::Fish => (clap_complete::Shell::Fish, include_str!("jobs.fish")),
    };
    let mut fixed = Vec::new();
    clap_complete::generate(generator, &mut command, "offpeak", &mut fixed);
    let fixed = String::from_utf8_lossy(&fixed);
    match shell {
        Shell::Fish => format!("{fixed}\n{own_part}"),
        // Our function takes the place of clap's, and falls back on it.
        Shell::Bash | Shell::Zsh => {
            fixed.replacen("_offpeak() {", &format!("{own_part}\n_offpeak_fixed() {{"), 1)
        }
    }
}

/// What to offer at the end of `line`, or `None` if no job's name goes there. bash gets shell text
/// to put in place of `replaced`; the others do their own matching and quoting.
fn job_names(shell: Shell, command: Command, line: &str, replaced: &str) -> Option<Vec<String>> {
    let (mut words, quote) = [None, Some('\''), Some('"')].into_iter().find_map(|quote| {
        Some((shlex::split(&format!("{line}{CURSOR}{}", String::from_iter(quote)))?, quote))
    })?;
    let word = words.pop()?;
    let word = word.strip_suffix(CURSOR)?;
    let (option, begun) =
        word.split_at(if word.starts_with('-') { word.find('=')? + 1 } else { 0 });
    words.push(format!("{option}{CURSOR}"));

    let mut command = command.ignore_errors(true);
    let matches = command.try_get_matches_from_mut(words).ok()?;
    if !cursor_is_on_job(&command, &matches) {
        return None;
    }
    let config = Globals::from_arg_matches(&matches).ok().and_then(|it| config::load(&it).ok());
    let names = config.into_iter().flat_map(|config| config.jobs).map(|job| job.name.to_string());
    let offer = |name: String| match shell {
        Shell::Bash => Some(format!("{replaced}{}", for_bash(name.strip_prefix(begun)?, quote))),
        Shell::Zsh => Some(name),
        Shell::Fish => Some(format!("{option}{name}")),
    };
    Some(names.filter_map(offer).collect())
}

fn cursor_is_on_job(command: &Command, matches: &ArgMatches) -> bool {
    if let Some((name, matches)) = matches.subcommand() {
        return command.find_subcommand(name).is_some_and(|inner| cursor_is_on_job(inner, matches));
    }
    command.get_arguments().any(|argument| {
        let given = matches.try_get_raw(argument.get_id().as_str()).ok().flatten();
        argument.get_value_names().is_some_and(|names| names == ["JOB"])
            && given.into_iter().flatten().any(|value| value == CURSOR)
    })
}

/// `text` as it must be typed after an open `quote`, or after none.
fn for_bash(text: &str, quote: Option<char>) -> String {
    let escape = |letter: char| match (quote, letter) {
        (Some('\''), '\'') => r"'\''".into(),
        (Some('"'), '!') => r#""\!""#.into(),
        (Some('"'), '"' | '$' | '`' | '\\') => format!("\\{letter}"),
        (None, _)
            if letter.is_ascii_punctuation() && !"-_./,+%".contains(letter) || letter == ' ' =>
        {
            format!("\\{letter}")
        }
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}
