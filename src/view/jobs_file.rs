//! The results of `check`, `next` and `offset`.

use std::io::{self, Write};

use offpeak_core::advice;
use offpeak_core::model::job::Job;
use offpeak_core::model::text::{self, counted};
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

/// What `check --json` prints for a file with errors.
pub fn errors(errors: &Errors) -> Value {
    json!({ "ok": false, "errors": errors.0, "warnings": [], "jobs": [] })
}

impl View for Checked {
    /// Commands, variables and addresses are left out: any of them may hold a secret.
    fn json(&self) -> impl Serialize {
        let &Self { config: Config { ref settings, ref jobs }, ref warnings, ref unplayed, now } =
            self;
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
            let next = advice::next_start(job, now).map_or("-".into(), |start| {
                let start = settings.zone.civil(start);
                let form =
                    if start.second() == 0 { "%a %Y-%m-%d %H:%M" } else { "%a %Y-%m-%d %H:%M:%S" };
                start.strftime(form).to_string()
            });
            let mut when = match (job.after.is_empty(), job.timings.is_empty()) {
                (false, _) => format!("after {}", job.after),
                (true, true) => "only by `offpeak run`".into(),
                (true, false) => schedules(job).join("; "),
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

    fn notes(&self) -> Vec<String> {
        let (label, hint) = (style::caution("warning:"), style::accent("hint:"));
        self.warnings
            .iter()
            .map(|it| format!("{label} {}\n   {hint} {}", it.message, it.hint))
            .collect()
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
