//! The results of `offpeak job`.

use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::advice;
use offpeak_core::model::job::Job;
use offpeak_core::model::text::printable;
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::jobs_file::{job_json, start_text, trigger_text, warning_text};
use crate::app::job_edit::{Action, Edited, Reload};
use crate::app::job_list::{JobList, ShownJob, Upcoming};
use crate::base::output::style;
use crate::base::output::table::{self, Table};
use crate::view::View;

fn starts_json(upcoming: Option<&Upcoming>) -> Vec<String> {
    let of = |Upcoming { job, starts }: &Upcoming| -> Vec<_> {
        starts.iter().map(|start| job.zone().rfc3339(*start)).collect()
    };
    upcoming.map(of).unwrap_or_default()
}

fn starts_text(Upcoming { job, starts }: &Upcoming) -> String {
    if job.timings.is_empty() {
        return format!("it runs {}", printable(&trigger_text(job, job.zone())));
    }
    let shown: Vec<_> = starts.iter().map(|start| start_text(*start, job.zone())).collect();
    match shown.is_empty() {
        true if job.timings.iter().any(|it| it.schedule().is_reboot()) => {
            "it runs after each boot".into()
        }
        true => "its schedule has no start left".into(),
        false => format!("next starts ({}): {}", job.zone(), shown.join(", ")),
    }
}

impl Edited {
    /// With the file's own line endings, so that `patch` takes it.
    fn diff(&self) -> String {
        let (name, (before, after)) = (self.file.to_string_lossy(), &self.texts);
        let name = printable(&name);
        TextDiff::from_lines(before, after).unified_diff().header(&name, &name).to_string()
    }

    fn summary(&self) -> String {
        let (name, file) = (&self.name, self.file.to_string_lossy());
        let file = printable(&file);
        let verb = |done, planned| if self.is_dry_run { planned } else { done };
        match &self.action {
            _ if !self.is_change() => format!("{name} is already so in {file}"),
            Action::Add => format!("{} {name} to {file}", verb("added", "would add")),
            Action::Set => format!("{} {name} in {file}", verb("changed", "would change")),
            Action::Rename { from } => {
                format!("{} {from} to {name} in {file}", verb("renamed", "would rename"))
            }
            Action::Remove => format!("{} {name} from {file}", verb("removed", "would remove")),
        }
    }

    fn report(&self) -> Vec<String> {
        let job = self.upcoming.as_ref().map(|upcoming| &upcoming.job);
        let dir =
            job.and_then(|job| job.launch.dir.as_ref()).filter(|_| self.action == Action::Add);
        let dir = dir.map(|dir| format!("its directory is {}", printable(&dir.to_string_lossy())));
        [Some(self.summary()), dir, self.upcoming.as_ref().map(starts_text)]
            .into_iter()
            .flatten()
            .collect()
    }
}

impl View for Edited {
    fn json(&self) -> impl Serialize {
        let (action, was) = match &self.action {
            Action::Add => ("add", None),
            Action::Set => ("set", None),
            Action::Rename { from } => ("rename", Some(from)),
            Action::Remove => ("remove", None),
        };
        let starts = starts_json(self.upcoming.as_ref());
        json!({
            "action": action,
            "name": self.name,
            "renamed_from": was,
            "file": self.file.to_string_lossy(),
            "dir": self.upcoming.as_ref().and_then(|it| Some(it.job.launch.dir.as_ref()?.to_string_lossy())),
            "changed": self.is_change(),
            "dry_run": self.is_dry_run,
            // The lines around a change may hold a secret, so they are shown only when asked for.
            "diff": self.is_dry_run.then(|| self.diff()),
            "next": starts.first(),
            "next_starts": starts,
            "daemon": self.reload.map(|reload| match reload {
                Reload::Done => "reloaded",
                Reload::NotYet => "not_yet",
                Reload::NoDaemon => "not_running",
                Reload::OtherFile => "other_file",
            }),
            "store_problem": self.store_problem.as_ref().map(|problem| &problem.message),
            "warnings": self.warnings,
        })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.is_dry_run {
            true => write!(out, "{}", self.diff()),
            false => writeln!(out, "{}", self.report().join("\n")),
        }
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = if self.is_dry_run { self.report() } else { Vec::new() };
        notes.extend(self.warnings.iter().map(warning_text));
        let is_scheduled = self.upcoming.as_ref().is_some_and(|it| !it.job.timings.is_empty());
        let daemon = match self.reload {
            Some(Reload::NoDaemon) if is_scheduled && self.action == Action::Add => {
                Some("no daemon is running to start it; `offpeak service install` starts one")
            }
            Some(Reload::NotYet) => {
                Some("the daemon has not read the edit yet; see `offpeak status`")
            }
            Some(Reload::OtherFile) => Some("the daemon that is running follows another jobs file"),
            _ => None,
        };
        let store = self.store_problem.as_ref().map(|problem| {
            format!("its history moves when the store can be used: {}", problem.message)
        });
        let warnings = daemon.map(String::from).into_iter().chain(store);
        notes.extend(warnings.map(|text| format!("{} {text}", style::caution("warning:"))));
        notes
    }
}

/// It has no command, variable or address: any of them may hold a secret.
fn listed(job: &Job, next: Option<Timestamp>) -> Value {
    let mut listed = job_json(job, next);
    listed["description"] = json!(job.description);
    listed["agent"] = json!(job.agent.as_ref().map(|agent| &agent.name));
    listed["was"] = json!(job.was);
    listed
}

impl View for JobList {
    fn json(&self) -> impl Serialize {
        let jobs = self.config.jobs.iter();
        Vec::from_iter(jobs.map(|job| listed(job, advice::next_start(job, self.now))))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (jobs, zone) = (&self.config.jobs, &self.config.settings.zone);
        if jobs.is_empty() {
            return writeln!(out, "there are no jobs; `offpeak job add` adds one");
        }
        let is_described = jobs.iter().any(|job| job.description.is_some());
        let headings = ["JOB", "NEXT START", "SCHEDULE", "DESCRIPTION"];
        let mut rows = Table::new(&headings[..3 + usize::from(is_described)]);
        for job in jobs {
            let next = advice::next_start(job, self.now);
            let about = job.description.as_deref().and_then(|text| text.trim().lines().next());
            rows.row([
                job.name.to_string(),
                next.map_or("-".into(), |start| start_text(start, zone)),
                table::clip(&printable(&trigger_text(job, zone)), 40),
                table::clip(&printable(about.unwrap_or_default()), 60),
            ]);
        }
        write!(out, "{rows}")
    }
}

impl View for ShownJob {
    fn json(&self) -> impl Serialize {
        let Upcoming { job, starts } = &self.upcoming;
        let mut shown = listed(job, starts.first().copied());
        shown["next_starts"] = json!(starts_json(Some(&self.upcoming)));
        shown["command"] = json!(job.command);
        shown["followers"] = json!(job.followers);
        shown["file"] = json!(self.file.to_string_lossy());
        shown["keys"] = self.written.own.json().into();
        shown["defaults"] = self.written.defaults.json().into();
        shown
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (job, file) = (&self.upcoming.job, self.file.to_string_lossy());
        writeln!(out, "{} in {}", style::heading(&job.name), printable(&file))?;
        let own = self.written.own.lines().into_iter().map(|line| (line, String::new()));
        let mark = || style::faint("  # from [defaults]");
        let defaults = self.written.defaults.lines().into_iter().map(|line| (line, mark()));
        for (assignment, mark) in own.chain(defaults) {
            let lines: Vec<_> = assignment.lines().map(printable).collect();
            writeln!(out, "  {}{mark}", lines.join("\n  "))?;
        }
        writeln!(out, "{}", starts_text(&self.upcoming))?;
        if !job.followers.is_empty() {
            let names: Vec<_> = job.followers.iter().map(|it| it.name().as_str()).collect();
            writeln!(out, "followed by {}", names.join(", "))?;
        }
        Ok(())
    }
}
