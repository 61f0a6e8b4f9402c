use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use offpeak_core::model::text;

use super::Cli;
use crate::base::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;

/// Print a manual page, or write one for every command
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak man --dir ~/.local/share/man/man1 && man offpeak-wait
  offpeak man service install > offpeak-service-install.1")]
pub struct Args {
    /// The command whose page to print [default: offpeak itself]
    #[arg(value_name = "COMMAND", conflicts_with = "dir")]
    command: Vec<String>,

    /// Write every page into this directory, and list them
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let Some(dir) = args.dir else {
        let command = args.command.iter().try_fold(&root, |parent, name| find(parent, name))?;
        return output::raw(|out| render(command, out)).map(|()| SUCCESS);
    };
    let mut pages = Vec::new();
    fs::create_dir_all(&dir).and_then(|()| write_all(&root, &dir, &mut pages)).map_err(
        |error| {
            Failure::new(Kind::Failed, format!("cannot write into {}: {error}", dir.display()))
                .with_hint("choose a directory of your own, such as ~/.local/share/man/man1")
        },
    )?;
    match globals.json {
        true => output::json(&pages)?,
        false => output::line(pages.join("\n"))?,
    }
    Ok(SUCCESS)
}

fn shown_subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| !command.is_hide_set())
}

fn find<'a>(parent: &'a Command, name: &str) -> Result<&'a Command> {
    parent.find_subcommand(name).ok_or_else(|| {
        let hint = match text::closest(name, shown_subcommands(parent).map(Command::get_name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`offpeak --help` lists the commands".into(),
        };
        Failure::input(format!("there is no command {}", text::quoted(name))).with_hint(hint)
    })
}

fn write_all(command: &Command, dir: &Path, pages: &mut Vec<String>) -> io::Result<()> {
    let (path, mut page) = (dir.join(Man::new(command.clone()).get_filename()), Vec::new());
    render(command, &mut page)?;
    fs::write(&path, page)?;
    pages.push(path.to_string_lossy().into_owned());
    shown_subcommands(command).try_for_each(|command| write_all(command, dir, pages))
}

fn render(command: &Command, out: &mut dyn Write) -> io::Result<()> {
    // clap_mangen would run the lines of the examples together as one paragraph.
    let bare = command.clone().after_help(None::<&str>).after_long_help(None::<&str>);
    let source = concat!("offpeak ", env!("CARGO_PKG_VERSION"));
    Man::new(bare).source(source).manual("offpeak manual").render(out)?;

    let closing = command.get_after_long_help().or(command.get_after_help());
    for (index, line) in closing.map(ToString::to_string).unwrap_or_default().lines().enumerate() {
        let heading = line.strip_suffix(':').filter(|_| !line.starts_with(' '));
        if heading.is_some() || index == 0 {
            writeln!(out, ".SH \"{}\"\n.nf", heading.unwrap_or("Notes").to_uppercase())?;
        }
        if heading.is_none() {
            writeln!(out, "\\&{}", literal(line.strip_prefix("  ").unwrap_or(line)))?;
        }
    }
    if command.get_name() != "offpeak" {
        writeln!(out, ".fi\n.SH \"SEE ALSO\"\noffpeak(1)")?;
    }
    Ok(())
}

/// Text that can be pasted from the page into a shell: roff would curl its quotes and dashes.
fn literal(line: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' => r"\e".into(),
        '-' => r"\-".into(),
        '\'' => r"\(aq".into(),
        '`' => r"\(ga".into(),
        '~' => r"\(ti".into(),
        '^' => r"\(ha".into(),
        _ if letter.is_ascii() => letter.to_string(),
        _ => format!(r"\[u{:04X}]", u32::from(letter)),
    };
    line.chars().map(escape).collect()
}
