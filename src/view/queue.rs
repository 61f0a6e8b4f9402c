//! The results of `queue add`, `list`, `cancel` and `wait`.

use std::io::{self, Write};

use offpeak_core::model::cause::Wait;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::QueueId;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::printable;
use offpeak_core::model::zone::Zone;
use offpeak_core::run::admission::Next;
use serde::Serialize;

use super::run::{self, RunView};
use crate::app::queue::{self, Added, Cancelled, Listed, Waited, in_full};
use crate::base::output::style;
use crate::base::output::table::{Table, clip};
use crate::view::View;

const EXCERPT_COLUMNS: usize = 40;

/// A queued run in JSON. Scripts rely on these fields.
#[derive(Serialize)]
pub struct QueuedView<'a> {
    #[serde(flatten)]
    run: RunView<'a>,
    /// Whether it was there before this command.
    existing: bool,
    queue_id: Option<&'a QueueId>,
}

impl<'a> QueuedView<'a> {
    pub fn new(run: &'a Run, zone: &Zone) -> Self {
        let queue_id = run.queued.as_ref().and_then(|queued| queued.id.as_ref());
        Self { run: RunView::new(run, zone), existing: true, queue_id }
    }
}

fn list<'a>(runs: impl IntoIterator<Item = &'a Run>, zone: &Zone) -> Vec<QueuedView<'a>> {
    runs.into_iter().map(|run| QueuedView::new(run, zone)).collect()
}

fn write_line(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    writeln!(out, "run {}: {}", run.id, printable(&run.sentence()))
}

impl View for Added {
    fn json(&self) -> impl Serialize {
        QueuedView { existing: self.next.is_none(), ..QueuedView::new(&self.run, &self.zone) }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { run, zone, .. } = self;
        let (id, job, now) = (run.id, &run.job, self.now);
        let waiting = match &self.next {
            None => {
                let (due, state) = (in_full(run.due, zone), run.outcome);
                return writeln!(
                    out,
                    "run {id} of {job} already has that id, so nothing is added: {state}, due {due}"
                );
            }
            Some(Next::End(_)) => {
                return writeln!(out, "queued run {id} of {job}, due {}", in_full(run.due, zone));
            }
            // A probe has yet to say whether it waits for the network.
            Some(Next::Wait(waiting)) if !matches!(waiting.wait, Wait::Network { .. }) => {
                Some(waiting)
            }
            Some(_) => None,
        };
        write!(out, "queued run {id} of {job}; it can start ")?;
        match waiting.map(|waiting| (&waiting.wait, waiting.until)) {
            None => writeln!(out, "now, {}", in_full(run.due, zone)),
            Some((wait, None)) => {
                writeln!(out, "from {}, and waits {wait}", in_full(run.due, zone))
            }
            Some((wait, Some(until))) => {
                write!(out, "in {}, at {}", rough(between(now, until)), in_full(until, zone))?;
                match wait {
                    Wait::Time(_) => writeln!(out),
                    wait => writeln!(out, ": it waits {wait}"),
                }
            }
        }
    }
}

impl View for Listed {
    fn json(&self) -> impl Serialize {
        list(&self.runs, &self.machine.settings.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.runs.is_empty() {
            return Ok(());
        }
        let settings = &self.machine.settings;
        let shows_host = settings.database.is_some();
        let mut headings = vec!["RUN", "DUE", "JOB", "HOST", "STATE", "WHAT", "DETAIL"];
        headings.retain(|heading| shows_host || *heading != "HOST");
        let mut table = Table::new(&headings);
        for run in &self.runs {
            let state = if run.outcome == Outcome::Running { "running" } else { "waiting" };
            let excerpt = queue::excerpt(&self.machine, run).unwrap_or_default();
            let excerpt = Vec::from_iter(excerpt.split_whitespace()).join(" ");
            let cells = [
                Some(run.id.to_string()),
                Some(settings.zone.civil(run.due).strftime("%Y-%m-%d %H:%M:%S").to_string()),
                Some(run.job.to_string()),
                shows_host.then(|| run.host.to_string()),
                Some(style::outcome(run.outcome, state)),
                Some(clip(&printable(&excerpt), EXCERPT_COLUMNS)),
                Some(run::detail(run)),
            ];
            table.row(cells.into_iter().flatten());
        }
        write!(out, "{table}")
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.runs.is_empty().then(|| "the queue is empty".into()))
    }
}

impl View for Cancelled {
    fn json(&self) -> impl Serialize {
        list(&self.runs, &self.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.runs.iter().try_for_each(|run| write_line(out, run))
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.runs.is_empty().then(|| "the queue is empty".into()))
    }
}

impl View for Waited {
    fn json(&self) -> impl Serialize {
        list(self.runs.iter().map(|attempts| attempts.latest()), &self.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.runs.iter().try_for_each(|attempts| write_line(out, attempts.latest()))
    }
}
