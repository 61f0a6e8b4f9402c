use std::collections::HashSet;

use offpeak_core::text::{counted, printable};
use offpeak_import::jobs_file::{self, SwitchOff};
use serde_json::json;

use crate::context::Globals;
use crate::failure::{Result, Status};
use crate::{output, sources};

/// Print a jobs file that does what your crontab, plists or timers do
///
/// The sources are never run or changed. What a jobs file cannot do is named in a comment and on
/// stderr, with the way to switch each source off.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak import >> ~/.config/offpeak/offpeak.toml
  offpeak import /etc/systemd/system/backup.timer
  ssh web1 crontab -l | offpeak import --timezone UTC -")]
pub struct Args {
    #[command(flatten)]
    files: sources::Files,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let found = args.files.read();
    let file =
        jobs_file::write(&found.sources, &found.refused, globals.timezone.as_ref(), &found.machine);
    if globals.json {
        output::json(&json!({
            "jobs_file": file.text,
            "jobs": file.jobs,
            "not_carried": file.not_carried,
            "switch_off": file.switch_off,
        }))?;
    } else {
        output::raw(|out| out.write_all(file.text.as_bytes()))?;
    }
    let mut said = HashSet::new();
    let is_of_a_source =
        |loss: &&jobs_file::Loss| found.refused.iter().all(|file| file.place != loss.place);
    for loss in file.not_carried.iter().filter(is_of_a_source) {
        if said.insert((&loss.place.source, &loss.message)) {
            output::warn(format_args!(
                "{}: not carried over: {}",
                loss.place,
                printable(&loss.message)
            ));
        }
    }
    output::audit::warn_once(file.cautions.iter());
    if file.jobs.is_empty() {
        output::say("no job was imported");
    } else {
        let jobs = counted(file.jobs.len(), "job");
        output::say(format_args!("imported {jobs}; before the daemon starts, switch off:"));
        for SwitchOff { source, how } in &file.switch_off {
            output::say(format_args!("  {}: {}", printable(source), printable(how)));
        }
    }
    Ok(found.finish())
}
