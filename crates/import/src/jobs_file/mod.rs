//! Writing sources out as a jobs file.

mod table;
mod value;

use std::fmt::Write;

use offpeak_core::model::text::printable;
use offpeak_core::model::zone::Zone;
use serde::Serialize;

use self::table::{Defaults, Table};
use crate::finding::{Finding, Place, Severity};
use crate::host::Host;
use crate::source::{Entry, Source, State};

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// The zone that the sources' own host is in, if it is not this host's.
    pub zone: Option<&'a Zone>,
    /// The agent for the prompts of apps whose own agent offpeak cannot run.
    pub agent: Option<&'a str>,
    /// Whether what the jobs share goes in `[defaults]`. Without that, the text has only tables of
    /// jobs, and can be added to the end of another jobs file.
    pub has_defaults: bool,
}

#[derive(Default)]
pub struct JobsFile {
    pub text: String,
    /// The names of the jobs that it runs.
    pub jobs: Vec<String>,
    pub not_carried: Vec<Loss>,
    /// Only of the sources whose jobs it runs: any other must stay on.
    pub switch_off: Vec<SwitchOff>,
    /// Likely mistakes that were carried over as they are.
    pub cautions: Vec<Finding>,
    /// Whether the jobs share keys that could go in `[defaults]`, written there or not.
    pub shares_keys: bool,
}

/// Something that a source does, or was meant to do, and the jobs file does not.
#[derive(Serialize)]
pub struct Loss {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Serialize)]
pub struct SwitchOff {
    pub source: String,
    pub how: String,
}

pub fn write(
    sources: &[Source],
    refused: &[Finding],
    options: Options,
    host: &dyn Host,
) -> JobsFile {
    let tables = |source: &Source| -> Vec<Table> {
        source.entries.iter().map(|entry| Table::of(entry, options, host)).collect()
    };
    let tables: Vec<Vec<Table>> = sources.iter().map(tables).collect();
    let shared = Defaults::shared_by(tables.iter().flatten());
    let mut file = JobsFile { shares_keys: !shared.is_empty(), ..JobsFile::default() };
    let defaults = if options.has_defaults { shared } else { Defaults::default() };
    for finding in refused {
        file.lose(&finding.place, format!("the whole file: {}", finding.message));
    }
    if !defaults.is_empty() {
        file.gap();
        file.comment("These also apply to any job that you add to this file.");
        file.text += &defaults.text();
    }
    for (source, tables) in sources.iter().zip(&tables) {
        file.gap();
        file.source(source, tables, &defaults);
    }
    file
}

/// The losses that each of several jobs has.
fn common_losses(tables: &[Table]) -> Vec<&String> {
    let [first, _, ..] = tables else { return Vec::new() };
    first.losses.iter().filter(|loss| tables.iter().all(|it| it.losses.contains(loss))).collect()
}

/// The findings that belong to each entry, and the errors that kept something from becoming one.
fn notes(source: &Source) -> (Vec<Vec<&Finding>>, Vec<&Finding>) {
    let mut beside = vec![Vec::new(); source.entries.len()];
    let mut alone = Vec::new();
    for finding in &source.findings {
        let entry = source.entries.binary_search_by(|entry| entry.place.cmp(&finding.place));
        match entry {
            _ if finding.kind.loses_something() || source.entries.is_empty() => alone.push(finding),
            Ok(index) => beside[index].push(finding),
            Err(_) if finding.severity == Severity::Error => alone.push(finding),
            Err(next) => beside[next.min(source.entries.len() - 1)].push(finding),
        }
    }
    (beside, alone)
}

impl JobsFile {
    fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    fn comment(&mut self, text: &str) {
        let _ = writeln!(self.text, "# {}", printable(text));
    }

    fn lose(&mut self, place: &Place, message: String) {
        self.comment(&format!("Not carried over ({place}): {message}"));
        self.not_carried.push(Loss { place: place.clone(), message });
    }

    fn source(&mut self, source: &Source, tables: &[Table], defaults: &Defaults) {
        self.comment(&format!("From {}.", source.name));
        if tables.iter().any(|table| table.obstacle.is_none()) {
            let how = source.switch_off.clone();
            self.comment("Switch it off before the daemon starts, or each job will run twice:");
            self.comment(&format!("  {how}"));
            self.switch_off.push(SwitchOff { source: source.name.clone(), how });
        }
        source.assumption.iter().for_each(|assumption| self.comment(assumption));
        let common = common_losses(tables);
        common
            .iter()
            .for_each(|loss| self.comment(&format!("Not carried over (every job): {loss}")));
        let (beside_a_job, alone) = notes(source);
        for finding in alone {
            self.lose(&finding.place, format!("{}; {}", finding.message, finding.fix));
        }
        for ((entry, table), findings) in source.entries.iter().zip(tables).zip(beside_a_job) {
            self.gap();
            self.heading(entry, &findings);
            for loss in &table.losses {
                if !common.contains(&loss) {
                    self.comment(&format!("Not carried over: {loss}"));
                }
                self.not_carried.push(Loss { place: entry.place.clone(), message: loss.clone() });
            }
            self.job(entry, table, defaults);
        }
    }

    fn heading(&mut self, entry: &Entry, findings: &[&Finding]) {
        let id = entry.id.as_ref().filter(|id| *id != entry.name.as_str());
        let id = id.map(|id| format!(", id {id}")).unwrap_or_default();
        self.comment(&format!("{}{id}", entry.place));
        entry.comments.iter().for_each(|comment| self.comment(comment));
        for finding in findings.iter().filter(|_| entry.state == State::Active) {
            self.comment(&format!("Note: {}; {}", finding.message, finding.fix));
            self.cautions.push((*finding).clone());
        }
    }

    fn job(&mut self, entry: &Entry, table: &Table, defaults: &Defaults) {
        let text = table.text(&entry.name, defaults);
        match table.obstacle {
            Some(why) => {
                self.lose(&entry.place, format!("{} is commented out: {why}", entry.name));
                text.lines().for_each(|line| self.comment(line));
            }
            None => {
                self.text += &text;
                self.jobs.push(entry.name.to_string());
            }
        }
    }
}
