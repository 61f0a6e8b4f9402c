use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::{config, files, output, stores};

/// Copy the store to one file, while everything runs
///
/// The copy holds the history, the quota ledger and the cards, but not the logs. To restore it,
/// stop the daemon, move offpeak.db* out of the state directory, and put the copy there as
/// offpeak.db. A copy of a PostgreSQL store is such a file too: `offpeak migrate` then takes it
/// to an empty database.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak backup ~/backups/offpeak-$(date +%F).db")]
pub struct Args {
    /// Where to write the copy
    #[arg(value_name = "FILE")]
    file: PathBuf,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let settings = config::settings_or_saved(globals)?;
    let shown = args.file.display();
    let cannot = |error| {
        Failure::input(format!("cannot write {shown}: {error}")).with_hint("check its directory")
    };
    // Opening would make an empty store, and its copy could replace a good one.
    if settings.database.is_none() && !stores::has_file(&settings.state_dir) {
        let message = format!("there is no store in {}", settings.state_dir.display());
        return Err(Failure::input(message).with_hint("check --state-dir and --config"));
    }
    let mut store = stores::open(&settings)?;
    if is_in(&args.file, &settings.state_dir) {
        return Err(Failure::input(format!("{shown} is in the state directory"))
            .with_hint("choose a file elsewhere"));
    }
    if args.file.is_dir() {
        return Err(
            Failure::input(format!("{shown} is a directory")).with_hint("name a file in it")
        );
    }
    if args.file.exists() && !(args.force && args.file.is_file()) {
        return Err(Failure::input(format!("{shown} exists"))
            .with_hint("choose another file, or replace it with --force"));
    }
    // The name appears only once the copy is whole.
    let draft = files::draft_of(&args.file);
    files::private().write(true).create_new(true).open(&draft).map_err(cannot)?;
    let copied = store
        .backup(&draft)
        .map_err(Failure::from)
        .and_then(|()| publish(&draft, &args.file).map_err(cannot));
    if copied.is_err() {
        for suffix in ["", "-wal", "-shm"] {
            let _ = fs::remove_file(beside(&draft, suffix));
        }
    }
    copied?;
    let bytes = fs::metadata(&args.file).map_err(cannot)?.len();
    if globals.json {
        output::json(&serde_json::json!({ "file": args.file.to_string_lossy(), "bytes": bytes }))?;
    } else if output::is_watched() {
        output::say(format_args!("wrote {shown} ({} KiB)", bytes.div_ceil(1024)));
    }
    Ok(SUCCESS)
}

fn beside(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Renames `draft` to `file`, so that a power cut leaves the old copy or the whole new one.
fn publish(draft: &Path, file: &Path) -> io::Result<()> {
    File::open(draft)?.sync_all()?;
    fs::rename(draft, file)?;
    File::open(std::path::absolute(file)?.with_file_name("."))?.sync_all()
}

/// Whether `file`, which need not exist, is directly in `dir`.
fn is_in(file: &Path, dir: &Path) -> bool {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file)).ok();
    let parent = file.and_then(|file| file.parent()?.canonicalize().ok());
    parent.is_some() && parent == dir.canonicalize().ok()
}
