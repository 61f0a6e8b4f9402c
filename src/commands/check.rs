use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::advice::{self, Warning};
use offpeak_core::job::Job;
use offpeak_core::text::{self, counted};
use serde_json::{Value, json};

use crate::child::Prepared;
use crate::config::{self, Config};
use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::os;
use crate::output::table::{self, Table};
use crate::output::{self, style};

/// Check the jobs file, and show when each job next starts
///
/// Every error is reported at once, with its line, and the exit code is 2. What is allowed but
/// cannot work, such as more scheduled runs than a quota has room for, is a warning and leaves the
/// exit code 0. Nothing is run or recorded.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak check
  offpeak check --config ./offpeak.toml
  offpeak check --json | jq -e '.warnings == []'")]
pub struct Args {}

pub fn run(_args: Args, globals: &Globals) -> Result<Status> {
    let now = os::clock::now();
    let (config, mut warnings) = match config::review(globals, now) {
        Ok(reviewed) => reviewed,
        Err(errors) => {
            if globals.json {
                output::json(
                    &json!({ "ok": false, "errors": errors.0, "warnings": [], "jobs": [] }),
                )?;
            }
            return Err(errors.into());
        }
    };
    warnings.extend(env_file_warnings(&config.jobs));
    if globals.json {
        output::json(&as_json(&config, &warnings, now))?;
        return Ok(SUCCESS);
    }
    output::stream(|out| summarise(out, &config, warnings.len(), now))?;
    for warning in &warnings {
        output::warn(format_args!(
            "{}\n   {} {}",
            warning.message,
            style::accent("hint:"),
            warning.hint
        ));
    }
    Ok(SUCCESS)
}

/// Each file is read once, however many jobs name it. A pipe is left for the run to read.
fn env_file_warnings(jobs: &[Job]) -> Vec<Warning> {
    let paths: BTreeSet<_> = jobs.iter().flat_map(|job| &job.launch.env_files).collect();
    let files = paths.into_iter().filter(|path| path.is_file());
    files.flat_map(|path| Prepared::review_env_file(path)).collect()
}

fn schedules(job: &Job) -> Vec<String> {
    job.timings.iter().map(|timing| timing.schedule().to_string()).collect()
}

/// Commands, variables and addresses are left out: any of them may hold a secret.
fn as_json(Config { settings, jobs }: &Config, warnings: &[Warning], now: Timestamp) -> Value {
    let job = |job: &Job| {
        json!({
            "name": job.name,
            "schedule": schedules(job),
            "after": job.after,
            "timezone": job.zone(),
            "next": advice::next_start(job, now).map(|start| job.zone().rfc3339(start)),
        })
    };
    json!({
        "ok": true,
        "errors": [],
        "warnings": warnings,
        "file": settings.file.as_ref().map(|file| file.to_string_lossy()),
        "state_dir": settings.state_dir.to_string_lossy(),
        "timezone": settings.zone,
        "pools": settings.policy.pools,
        "quotas": settings.policy.quotas.rules.keys().collect::<Vec<_>>(),
        "jobs": jobs.iter().map(job).collect::<Vec<_>>(),
    })
}

fn summarise(
    out: &mut dyn Write,
    config: &Config,
    warnings: usize,
    now: Timestamp,
) -> io::Result<()> {
    let Config { settings, jobs } = config;
    let Some(first) = settings.sources.first() else {
        return writeln!(out, "there is no jobs file yet; `offpeak init` writes one");
    };
    let verdict = match warnings {
        0 => style::good("ok"),
        _ => style::caution(format_args!("ok, with {}", counted(warnings, "warning"))),
    };
    writeln!(out, "{}: {verdict}", text::printable(&first.to_string_lossy()))?;
    writeln!(
        out,
        "{}, {}, {}; times are in {}",
        counted(jobs.len(), "job"),
        counted(settings.policy.pools.len(), "pool"),
        counted(settings.policy.quotas.rules.len(), "quota"),
        settings.zone
    )?;
    if jobs.is_empty() {
        return Ok(());
    }
    let mut rows = Table::new(&["JOB", "NEXT START", "SCHEDULE"]);
    for job in jobs {
        let next = advice::next_start(job, now).map_or("-".into(), |start| {
            let start = settings.zone.civil(start);
            let form =
                if start.second() == 0 { "%a %Y-%m-%d %H:%M" } else { "%a %Y-%m-%d %H:%M:%S" };
            start.strftime(form).to_string()
        });
        let mut when = match &job.after {
            Some(leader) => format!("after {leader}"),
            None if job.timings.is_empty() => "only by `offpeak run`".into(),
            None => schedules(job).join("; "),
        };
        if !job.timings.is_empty() && *job.zone() != settings.zone {
            when = format!("{when} ({})", job.zone());
        }
        rows.row([
            table::clip(job.name.as_str(), 40),
            next,
            table::clip(&text::printable(&when), 40),
        ]);
    }
    write!(out, "\n{rows}")
}
