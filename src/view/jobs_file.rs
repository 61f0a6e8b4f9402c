//! The results of `check`, `next` and `offset`.

use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::advice::{self, Warning};
use offpeak_core::model::job::Job;
use offpeak_core::model::text::{self, counted};
use offpeak_core::model::zone::Zone;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::jobs_file::{Checked, NextTimes, Offset};
use crate::base::output::style;
use crate::base::output::table::{self, Table};
use crate::config::{Config, Errors};
use crate::view::View;

fn schedules(job: &Job) -> Vec<String> {
    job.timings.iter().map(|timing| timing.schedule().to_string()).collect()
}

pub(super) fn job_json(job: &Job, next: Option<Timestamp>) -> Value {
    json!({
        "name": job.name,
        "schedule": schedules(job),
        "after": job.after,
        "timezone": job.zone(),
        "next": next.map(|start| job.zone().rfc3339(start)),
    })
}

pub(super) fn start_text(start: Timestamp, zone: &Zone) -> String {
    let start = zone.civil(start);
    let form = if start.second() == 0 { "%a %Y-%m-%d %H:%M" } else { "%a %Y-%m-%d %H:%M:%S" };
    start.strftime(form).to_string()
}

/// What starts the job, for a reader whose times are in `zone`.
pub(super) fn trigger_text(job: &Job, zone: &Zone) -> String {
    match job.timings.is_empty() {
        _ if !job.after.is_empty() => format!("after {}", job.after),
        true => "only by `run` or `queue add`".into(),
        false if job.zone() != zone => format!("{} ({})", schedules(job).join("; "), job.zone()),
        false => schedules(job).join("; "),
    }
}

pub(super) fn warning_text(Warning { message, hint, .. }: &Warning) -> String {
    format!("{} {message}\n   {} {hint}", style::caution("warning:"), style::accent("hint:"))
}

/// What `check --json` prints for a file with errors.
pub fn errors(errors: &Errors) -> Value {
    json!({ "ok": false, "errors": errors.0, "warnings": [], "jobs": [] })
}

impl View for Checked {
    /// Commands, variables and addresses are left out: any of them may hold a secret.
    fn json(&self) -> impl Serialize {
        let &Self { config: Config { ref settings, ref jobs }, ref warnings, ref unplayed, now } =
            self;
        let job = |job| job_json(job, advice::next_start(job, now));
        json!({
            "ok": true,
            "errors": [],
            "warnings": warnings,
            "unplayed": unplayed,
            "file": settings.file.as_ref().map(|file| file.to_string_lossy()),
            "state_dir": settings.state_dir.to_string_lossy(),
            "timezone": settings.zone,
            "pools": settings.policy.pools,
            "quotas": settings.policy.quotas.rules.keys().collect::<Vec<_>>(),
            "jobs": jobs.iter().map(job).collect::<Vec<_>>(),
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (Config { settings, jobs }, warnings, now) =
            (&self.config, self.warnings.len(), self.now);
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
        if !self.unplayed.is_empty() {
            let names = text::listed(self.unplayed.iter().map(|job| job.as_str()));
            writeln!(out, "too many runs to look for lost ones here: {names}; see `offpeak plan`")?;
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let mut rows = Table::new(&["JOB", "NEXT START", "SCHEDULE"]);
        for job in jobs {
            let next = advice::next_start(job, now);
            let next = next.map_or("-".into(), |start| start_text(start, &settings.zone));
            let when = trigger_text(job, &settings.zone);
            rows.row([
                table::clip(job.name.as_str(), 40),
                next,
                table::clip(&text::printable(&when), 40),
            ]);
        }
        write!(out, "\n{rows}")
    }

    fn notes(&self) -> Vec<String> {
        self.warnings.iter().map(warning_text).collect()
    }
}

impl View for NextTimes {
    fn json(&self) -> impl Serialize {
        let Self { schedule, name, zone, slots, .. } = self;
        let show = |instant| zone.rfc3339(instant);
        let runs = slots.iter().map(|slot| json!({"slot": show(slot.at), "due": show(slot.due)}));
        json!({ "schedule": schedule, "name": name, "timezone": zone, "runs": Vec::from_iter(runs) })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.slots.iter().try_for_each(|slot| writeln!(out, "{}", self.zone.rfc3339(slot.due)))
    }
}

fn time(Offset { hour, minute, .. }: &Offset) -> Option<String> {
    hour.map(|hour| format!("{hour:02}:{minute:02}"))
}

impl View for Offset {
    fn json(&self) -> impl Serialize {
        json!({"name": self.name, "minute": self.minute, "hour": self.hour, "time": time(self)})
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", time(self).unwrap_or_else(|| self.minute.to_string()))
    }
}
