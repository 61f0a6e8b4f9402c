use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde_json::json;

use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::{config, files, output};

/// Write a starter jobs file
///
/// It goes where --config says, else to ~/.config/offpeak/offpeak.toml. A file that is already
/// there is never touched.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak init
  offpeak init --config ./offpeak.toml
  offpeak init --print")]
pub struct Args {
    /// Print the starter file and write nothing
    #[arg(long)]
    print: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    if args.print {
        output::raw(|out| out.write_all(config::STARTER.as_bytes()))?;
        return Ok(SUCCESS);
    }
    let file = config::jobs_file(globals)?.ok_or_else(|| {
        Failure::input("there is no home directory to keep the jobs file in")
            .with_hint("set HOME, or give --config")
    })?;
    create(&file).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if file.symlink_metadata().is_ok() => {
            Failure::input(format!("{} already exists, and is left as it is", file.display()))
                .with_hint("edit it, or see the starter file with `offpeak init --print`")
        }
        _ => Failure::new(Kind::Failed, format!("cannot write {}: {error}", file.display()))
            .with_hint("choose another place with --config"),
    })?;
    match globals.json {
        true => output::json(&json!({ "file": file.to_string_lossy() }))?,
        false => output::line(format_args!(
            "wrote {}\nedit it, then run `offpeak check` and `offpeak daemon`",
            file.display()
        ))?,
    }
    Ok(SUCCESS)
}

/// The file is private because it may come to hold secrets.
fn create(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = files::private().write(true).create_new(true).open(path)?;
    file.write_all(config::STARTER.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}
