use std::ffi::OsString;
use std::io::{self, Write};

use offpeak_core::report::Level;
use offpeak_core::text::counted;
use serde_json::json;

use crate::context::Globals;
use crate::doctor::{self, Caller, Examination, Finding, Origin};
use crate::failure::{Result, SUCCESS, Status};
use crate::output::prose::wrapped;
use crate::output::{self, style};

/// How many jobs a finding names.
const NAMED: usize = 5;

/// Find what would break tonight, in the environment that the daemon really has
///
/// It runs no job and changes nothing. It tries each `needs` target once, and no other address.
/// It exits 1 if it finds an error.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak doctor
  offpeak doctor --offline
  offpeak doctor --json | jq -r '.findings[].fix'")]
pub struct Args {
    /// Do not try the jobs' destinations
    #[arg(long)]
    offline: bool,

    /// This process has been given that environment, and reports to the one that started it
    #[arg(long, hide = true)]
    inside: Option<Origin>,

    #[arg(long, hide = true, allow_hyphen_values = true)]
    caller_path: Option<OsString>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    if let Some(origin) = args.inside {
        let caller = Caller { origin, path: args.caller_path.unwrap_or_default() };
        output::json(&doctor::examine_here(globals, &caller, args.offline))?;
        return Ok(SUCCESS);
    }
    let (origin, examination) = doctor::examine(globals, args.offline)?;
    let is_well = examination.findings.iter().all(|finding| finding.level != Level::Error);
    match globals.json {
        true => output::json(&json!({
            "ok": is_well,
            "environment": origin,
            "jobs_file": examination.jobs_file,
            "state_dir": examination.state_dir,
            "checked": examination.checked,
            "findings": examination.findings,
        }))?,
        false => output::stream(|out| print(out, origin, &examination))?,
    }
    Ok(if is_well { SUCCESS } else { 1 })
}

fn print(out: &mut dyn Write, origin: Origin, examination: &Examination) -> io::Result<()> {
    let Examination { jobs_file, state_dir, checked, findings, .. } = examination;
    let whose = match origin {
        Origin::Daemon => "the running daemon's",
        Origin::Service => "the installed service's",
        Origin::Terminal => "this terminal's",
    };
    writeln!(out, "environment  {whose}")?;
    if let Some(state_dir) = state_dir {
        writeln!(out, "jobs file    {}", jobs_file.as_deref().unwrap_or("none"))?;
        writeln!(out, "state        {state_dir}")?;
    }
    for finding in findings {
        write!(out, "\n{}", paragraph(finding))?;
    }
    writeln!(out)?;
    let sound = checked.iter().filter(|check| findings.iter().all(|found| found.check != **check));
    let sound: Vec<_> = sound.map(|check| check.as_str().replace('_', " ")).collect();
    if !sound.is_empty() {
        write!(out, "{}", wrapped(&sound.join(", "), &format!("{} ", style::good("ok:")), "    "))?;
    }
    let count = |level: Level| {
        counted(findings.iter().filter(|finding| finding.level == level).count(), level.as_str())
    };
    match findings.is_empty() {
        true => writeln!(out, "no problems found"),
        false => writeln!(out, "{}, {}", count(Level::Error), count(Level::Warning)),
    }
}

fn paragraph(finding: &Finding) -> String {
    let label = match finding.level {
        Level::Error => style::bad("error:"),
        Level::Warning => style::caution("warning:"),
    };
    let mut text = wrapped(&finding.message, &format!("{label} "), "  ");
    let is_named =
        matches!(&finding.jobs[..], [only] if finding.message.starts_with(&format!("{only} ")));
    if !finding.jobs.is_empty() && !is_named {
        let names: Vec<_> = finding.jobs.iter().take(NAMED).map(|job| job.as_str()).collect();
        let rest = finding.jobs.len() - names.len();
        let rest = if rest == 0 { String::new() } else { format!(" and {rest} more") };
        text += &wrapped(&(names.join(", ") + &rest), "  for: ", "       ");
    }
    text + &wrapped(&finding.fix, "  fix: ", "       ")
}
