//! What the readers of apps share: a job's name, its times, and the findings about it.

use std::path::Path;

use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::ScheduleError;
use offpeak_core::model::text::quoted;

use super::times::Times;
use crate::crontab::line::{self, Line};
use crate::crontab::mistakes;
use crate::file::File;
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::naming::job_name;
use crate::source::{Dir, Entry, Prompt, PromptText, State, Work};
use crate::written::Notation;

pub struct Input<'a> {
    pub file: &'a File,
    pub text: &'a str,
    /// Where the file is, as an absolute path.
    pub path: &'a Path,
    pub host: &'a dyn Host,
}

impl Input<'_> {
    pub fn place(&self, line: impl Into<Option<usize>>) -> Place {
        Place::new(&self.file.name, line)
    }

    pub fn place_at(&self, offset: usize) -> Place {
        let before = &self.text.as_bytes()[..offset.min(self.text.len())];
        self.place(1 + before.iter().filter(|byte| **byte == b'\n').count())
    }
}

/// One job, or why it cannot be read.
pub type Read = Result<Entry, Finding>;

/// An error is a file of which nothing can be read.
pub type Reader = fn(&Input) -> Result<Vec<Read>, Finding>;

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A job with its name in the app, or else its id.
pub fn named(place: Place, name: Option<&str>, id: Option<&str>) -> Entry {
    let entry = Entry::new(job_name(&on_one_line(name.or(id).unwrap_or_default())), place);
    Entry { id: id.map(String::from), dir: Dir::Home, ..entry }
}

/// `name`, unless the app made it from the start of the prompt, as it does for a job with no name.
pub fn unless_from_prompt<'a>(name: Option<&'a str>, prompt: Option<&str>) -> Option<&'a str> {
    const SHORTEST_EXCERPT: usize = 40;
    name.filter(|name| {
        let start = name.trim_end_matches(['…', '.']);
        let is_cut = name.ends_with('…') || name.ends_with("...");
        let is_long = is_cut || start.chars().count() >= SHORTEST_EXCERPT;
        let is_excerpt = |prompt: &str| {
            let is_whole_line = prompt.lines().next().map(str::trim) == Some(name);
            is_whole_line || is_long && on_one_line(prompt).starts_with(&on_one_line(start))
        };
        !prompt.is_some_and(is_excerpt)
    })
}

/// `agent` is the client that the app itself runs, if offpeak can run that too.
pub fn prompt(agent: Option<&str>, text: Option<&str>, model: Option<&str>) -> Work {
    match text {
        Some(text) => prompt_of(agent, PromptText::Inline(text.into()), model),
        None => Work::Unavailable("it has no prompt"),
    }
}

pub fn prompt_of(agent: Option<&str>, text: PromptText, model: Option<&str>) -> Work {
    let args = model.into_iter().flat_map(|model| ["--model".into(), model.into()]).collect();
    Work::Prompt(Prompt { agent: agent.map(String::from), text, args })
}

impl Entry {
    pub(super) fn with_times(mut self, times: Result<Times, ScheduleError>) -> Read {
        let Times { written, zone, losses } = times.map_err(|error| match error {
            ScheduleError::Invalid(error) => self.refuse(Kind::InvalidSchedule, error),
            ScheduleError::NeverComes(error) => self.refuse(Kind::NeverRuns, error),
        })?;
        self.schedules.extend(written.schedules.iter().cloned());
        self.written.push(written);
        self.zone = zone.or(self.zone);
        self.losses.extend(losses);
        Ok(self)
    }

    /// Reads the name of the zone that its times are in, if the app gives one.
    pub(super) fn in_zone(mut self, name: Option<&str>) -> Read {
        let zone = name.map(str::parse).transpose();
        self.zone = zone.map_err(|error| self.refuse(Kind::InvalidSchedule, error))?;
        Ok(self)
    }

    pub(super) fn switched_off_if(self, is_off: bool) -> Self {
        Self { state: if is_off { State::Disabled } else { self.state }, ..self }
    }

    /// The note for a job that something other than the time starts.
    pub(super) fn unscheduled(&self) -> Finding {
        let message = format!("{} has no times", quoted(self.name.as_str()));
        self.place.finding(Kind::NotScheduled, message, "no fix is needed")
    }

    fn refuse(&self, kind: Kind, error: InputError) -> Finding {
        let message = format!("{}: {}", quoted(self.name.as_str()), error.message);
        self.place.error(kind, InputError { message, ..error }, "set the schedule again in its app")
    }
}

/// The notes and likely mistakes of a job that was read.
pub fn findings(entry: &Entry) -> Vec<Finding> {
    let place = &entry.place;
    if entry.state == State::Disabled {
        let message = "the job is switched off or has ended, so it is in no count";
        return vec![place.finding(Kind::NotScheduled, message, "remove it if it is not needed")];
    }
    let mut found = Vec::new();
    let in_cron = entry.written.iter().filter(|written| written.notation == Notation::Cron);
    for schedule in in_cron.flat_map(|written| &written.schedules) {
        let text = schedule.to_string();
        let (Some(cron), Line::Job(line)) = (schedule.as_cron(), line::parse(&text)) else {
            continue;
        };
        if let Some(warning) = schedule.day_warning() {
            found.push(place.day_warning(&line.shown(), warning));
        } else if cron.days_combine_with_or() {
            found.push(place.finding(
                Kind::DayOrWeekday,
                format!("{} runs on its days of the month, and also on its weekdays", line.shown()),
                "write `*` for one of them; a jobs file can need both, as in `Sun *-*-1..7 06:00`",
            ));
        }
        found.extend(mistakes::in_times(&line, place));
    }
    found
}
