//! OpenClaw's jobs: what `openclaw automations list --json` prints, the rows of its `cron_jobs`
//! table, and the `cron/jobs.json` of its older versions.

use std::time::Duration;

use offpeak_core::model::job::Command;
use serde_json::Value;

use super::job::{self, Input, Read};
use super::json::{self, Field};
use super::times;
use crate::finding::{Finding, Place};
use crate::source::{Dir, Entry, Work, shell_word};

/// Hermes also keeps a list of `jobs`, and its jobs have none of these.
pub fn is_its_job(job: &Value) -> bool {
    ["payload", "sessionTarget", "createdAtMs", "job_json"].iter().any(|key| !job[key].is_null())
        || !job["schedule"]["tz"].is_null()
        || matches!(job["schedule"]["kind"].text(), Some("every" | "at"))
}

pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    json::each_job(input, "jobs", |job, place| read_job(&of_row(job), place, input))
}

/// A row of the table has the job in `job_json`, and some of its fields in columns too.
fn of_row(row: &Value) -> Value {
    let inner = row["job_json"].text().and_then(|json| serde_json::from_str(json).ok());
    let mut job = row.clone();
    if let (Some(columns), Some(Value::Object(fields))) = (job.as_object_mut(), inner) {
        for (name, value) in fields {
            if columns.get(&name).is_none_or(Value::is_null) {
                columns.insert(name, value);
            }
        }
    }
    job
}

fn read_job(job: &Value, place: Place, input: &Input) -> Read {
    let (payload, schedule) = (&job["payload"], &job["schedule"]);
    let prompt = payload["message"].text().or(payload["text"].text());
    let id = ["id", "job_id", "jobId"].iter().find_map(|key| job[key].id());
    let name = job::unless_from_prompt(job["name"].text(), prompt);
    let mut entry = job::named(place, name, id.as_deref());
    let length =
        |seconds: f64| Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
    entry.work = match payload["kind"].text() {
        _ if !job["trigger"].is_null() => Work::Unavailable("only OpenClaw can ask its trigger"),
        Some("command") => command(payload, &mut entry),
        _ if prompt.is_some() => job::prompt(None, prompt, None),
        _ => Work::Unavailable("only OpenClaw can run it"),
    };
    entry.timeout = payload["timeoutSeconds"].number().and_then(length);
    entry.jitter = schedule["staggerMs"].number().and_then(|it| length(it / 1000.0));
    entry.catch_up = true;
    if job["delivery"]["mode"].text().is_some_and(|mode| mode != "none") {
        entry.losses.push("the delivery of its result: output goes to `offpeak logs`".into());
    }
    let entry = entry.switched_off_if(job["enabled"].flag() == Some(false));
    let entry = entry.in_zone(schedule["tz"].text())?;
    let zone = entry.zone.clone().unwrap_or_else(|| input.host.zone());
    let times = match schedule["kind"].text() {
        Some("every") => times::every(schedule["everyMs"].number().map(|it| it / 1000.0)),
        Some("at") => {
            times::once(schedule["at"].instant(&zone).or(schedule["atMs"].instant(&zone)))
        }
        Some("on-exit" | "stream") => return Err(entry.unscheduled()),
        Some("cron") | None => {
            times::cron_with_seconds(schedule["expr"].text().or(schedule.text()))
        }
        Some(_) => Err(times::invalid("its kind of schedule is not `cron`, `every` or `at`")),
    };
    entry.with_times(times)
}

fn command(payload: &Value, entry: &mut Entry) -> Work {
    let Some(argv) = payload["argv"].words().filter(|argv| !argv.is_empty()) else {
        return Work::UNREADABLE;
    };
    entry.env = payload["env"].variables();
    if let Some(dir) = payload["cwd"].text() {
        entry.dir = Dir::Path(dir.into());
    }
    Work::Command(match payload["input"].as_str() {
        Some(input) => {
            let words: Vec<String> = argv.iter().map(|word| shell_word(word)).collect();
            Command::Shell(format!("printf %s {} | {}", shell_word(input), words.join(" ")))
        }
        None => Command::Argv(argv),
    })
}
