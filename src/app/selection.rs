//! Several jobs, by name and by pattern.

use std::collections::BTreeSet;

use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text;
use unicode_normalization::UnicodeNormalization;
use wildmatch::WildMatch;

use crate::app::jobs;
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub names: Vec<JobName>,
    /// In these, `*` is any text and `?` is any one letter.
    pub patterns: Vec<String>,
}

impl From<Option<JobName>> for Selection {
    fn from(name: Option<JobName>) -> Self {
        Self { names: name.into_iter().collect(), patterns: Vec::new() }
    }
}

impl Selection {
    /// Whether it names nothing, which most commands take for every job.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }

    /// Whether it could stand for more than one job, whatever it matches today.
    pub fn is_plural(&self) -> bool {
        self.names.len() > 1 || !self.patterns.is_empty()
    }

    /// The jobs, each once and in name order. A name that is not known is an error.
    pub fn resolve(&self, machine: &LocalMachine, globals: &Globals) -> Result<Vec<JobName>> {
        self.names.iter().try_for_each(|name| jobs::require_known(machine, globals, name))?;
        self.expand(machine, globals)
    }

    /// As [`Self::resolve`], but takes any name. A pattern that matches no job is still an error.
    pub fn expand(&self, machine: &LocalMachine, globals: &Globals) -> Result<Vec<JobName>> {
        let mut chosen: BTreeSet<_> = self.names.iter().cloned().collect();
        let known =
            if self.patterns.is_empty() { BTreeSet::new() } else { known(machine, globals)? };
        for typed in &self.patterns {
            let pattern = WildMatch::new(&typed.nfc().collect::<String>());
            let mut matches = known.iter().filter(|name| pattern.matches(name.as_str())).peekable();
            if matches.peek().is_none() {
                return Err(Failure::input(format!("no job matches {}", text::quoted(typed)))
                    .with_hint("a pattern covers the whole name, as 'blog-*' does; `offpeak status` lists the jobs"));
            }
            chosen.extend(matches.cloned());
        }
        Ok(chosen.into_iter().collect())
    }
}

/// The jobs of the jobs file, and those that the store knows of.
fn known(machine: &LocalMachine, globals: &Globals) -> Result<BTreeSet<JobName>> {
    let mut names = machine.look(|txn| {
        let mut names = BTreeSet::from_iter(txn.tx.jobs_with_cursors()?);
        names.extend(txn.tx.latest_of_each_job(Outcome::ALL)?.into_iter().map(|run| run.job));
        names.extend(txn.tx.pauses()?.into_iter().filter_map(|pause| pause.job));
        Ok(names)
    })?;
    names.extend(Reporter::open(globals)?.jobs.into_iter().map(|job| job.name));
    Ok(names)
}
