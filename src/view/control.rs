//! The results of `pause`, `resume`, `stop` and `release`.

use std::io::{self, Write};

use offpeak_core::model::name::JobName;
use serde::Serialize;
use serde_json::json;

use super::run;
use crate::app::control::{Paused, Released, Resumed, Stopped};
use crate::view::View;

impl View for Paused {
    fn json(&self) -> impl Serialize {
        let each = self.pauses.iter().map(|pause| json!(run::pause(pause, &self.zone)));
        let mut each: Vec<_> = each.collect();
        if self.is_plural { each.into() } else { each.remove(0) }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.pauses.iter().try_for_each(|pause| {
            let who = pause.job.as_ref().map_or("every job", JobName::as_str);
            let until = pause.until.map(|until| self.zone.brief(until, pause.since));
            writeln!(
                out,
                "{who} is paused until {}",
                until.as_deref().unwrap_or("`offpeak resume`")
            )
        })
    }
}

impl View for Resumed {
    fn json(&self) -> impl Serialize {
        Vec::from_iter(self.lifted.iter().map(|pause| run::pause(pause, &self.zone)))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.lifted.is_empty() {
            return writeln!(out, "there was no pause to lift");
        }
        let jobs = self.lifted.iter().map(|pause| pause.job.as_ref());
        let names = Vec::from_iter(jobs.map(|job| job.map_or("every job", JobName::as_str)));
        writeln!(out, "resumed {}", names.join(", "))
    }
}

impl View for Stopped {
    fn json(&self) -> impl Serialize {
        run::list(&self.runs, &self.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        for job in self.jobs.iter().filter(|job| self.runs.iter().all(|run| run.job != **job)) {
            writeln!(out, "{job} is not running")?;
        }
        self.runs.iter().try_for_each(|run| writeln!(out, "{}", run.sentence()))
    }
}

impl View for Released {
    fn json(&self) -> impl Serialize {
        run::list(&self.runs, &self.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.runs.is_empty() {
            writeln!(out, "no such run is held; `offpeak status` shows what each host holds")?;
        }
        self.runs.iter().try_for_each(|run| writeln!(out, "{}", run.sentence()))
    }

    fn notes(&self) -> Vec<String> {
        let cards = self.runs.iter().flat_map(|run| &run.card);
        Vec::from_iter(cards.map(|(quota, card)| {
            format!(
                "card {card} may have gone out: settle it with \
                 `offpeak card done|requeue|cancel {quota} --id {card}`"
            )
        }))
    }
}
