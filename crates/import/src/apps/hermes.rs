//! Hermes's `cron/jobs.json`, in the zone of its settings.

use offpeak_core::model::job::Command;
use offpeak_core::model::zone::Zone;
use serde_json::Value;

use super::job::{self, Input, Read};
use super::json::{self, Field};
use super::{above, name_above, times, yaml};
use crate::finding::{Finding, Place};
use crate::source::{Dir, Entry, Work};

pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    let zone = zone(input);
    json::each_job(input, "jobs", |job, place| read_job(job, place, zone.as_ref(), input))
}

/// Hermes uses the host's zone if its own setting is not a zone.
fn zone(input: &Input) -> Option<Zone> {
    let in_settings = || {
        name_above(input.path, 1).filter(|dir| *dir == "cron")?;
        let file = above(input.path, 2).join("config.yaml");
        let values = yaml::values(&input.host.system_file(&file.to_string_lossy())?.text()).ok()?;
        values.into_iter().find(|value| value.path == ["timezone"])?.text
    };
    input.host.variable("HERMES_TIMEZONE").or_else(in_settings)?.parse().ok()
}

fn read_job(job: &Value, place: Place, zone: Option<&Zone>, input: &Input) -> Read {
    let prompt = job["prompt"].text();
    let name = job::unless_from_prompt(job["name"].text(), prompt);
    let mut entry = job::named(place, name, job["id"].id().as_deref());
    entry.work = match (job["script"].text(), job["no_agent"].flag()) {
        (Some(script), Some(true)) => command(script, &mut entry, input),
        (script, _) => {
            let skills = job["skills"].words().unwrap_or_default();
            if script.is_some() || !skills.is_empty() {
                entry
                    .losses
                    .push("the skills and the script that Hermes adds to its prompt".into());
            }
            job::prompt(None, prompt, None)
        }
    };
    if let Some(dir) = job["workdir"].text() {
        entry.dir = Dir::Path(dir.into());
    }
    (entry.zone, entry.catch_up) = (zone.cloned(), true);
    if job["deliver"].text().is_some_and(|target| target != "local") {
        entry.losses.push("the delivery of its result: output goes to `offpeak logs`".into());
    }
    let schedule = &job["schedule"];
    let kind = schedule["kind"].text();
    if kind != Some("once") && job["repeat"]["times"].number().is_some_and(|times| times > 0.0) {
        entry.losses.push("its number of repeats: the job runs until you remove it".into());
    }
    let times = match kind {
        Some("interval") => times::every(schedule["minutes"].number().map(|it| it * 60.0)),
        Some("once") => times::once(schedule["run_at"].instant(zone.unwrap_or(&input.host.zone()))),
        Some("cron") | None => times::cron(schedule["expr"].text().or(schedule.text())),
        Some(_) => Err(times::invalid("its kind of schedule is not `cron`, `interval` or `once`")),
    };
    let is_off = job["enabled"].flag() == Some(false)
        || matches!(job["state"].text(), Some("paused" | "completed"));
    entry.switched_off_if(is_off).with_times(times)
}

/// Hermes keeps scripts in `scripts`, and runs each with bash or Python, by its ending.
fn command(script: &str, entry: &mut Entry, input: &Input) -> Work {
    let path = above(input.path, 2).join("scripts").join(script);
    let whole = path.to_string_lossy().into_owned();
    if !input.host.exists(&whole) {
        return Work::Unavailable("its script is not in Hermes's `scripts` on this machine");
    }
    entry.dir = Dir::Path(above(&path, 1).to_string_lossy().into_owned());
    let is_shell = script.ends_with(".sh") || script.ends_with(".bash");
    if !is_shell {
        entry.losses.push("Hermes's own Python and its packages: the job runs `python3`".into());
    }
    Work::Command(Command::Argv(vec![if is_shell { "bash" } else { "python3" }.into(), whole]))
}
