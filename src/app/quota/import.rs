//! Importing a ledger file: every row, or none.

use std::collections::BTreeMap;
use std::path::PathBuf;

use offpeak_core::advice::Warning;
use offpeak_core::model::error::{CoreError, CoreResult};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{counted, quoted};
use offpeak_core::quota::{Importer, Recorded};

use crate::app::store::change_or_try;
use crate::base::failure::{Failure, Result};
use crate::base::ledger_file::{Defaults, LedgerFile, Meaning, NamedColumn, Reading, StatusWord};
use crate::base::output::style;
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

pub struct ImportRequest {
    pub file: PathBuf,
    pub defaults: Defaults,
    pub columns: Vec<NamedColumn>,
    pub statuses: Vec<StatusWord>,
    pub dry_run: bool,
}

pub enum ImportEvent {
    /// Comes before the result, because it may explain a failure.
    AssumedEncoding(Warning),
    /// Comes every 10,000 rows. `read` and `size` are in bytes.
    Progress { rows: u64, read: u64, size: u64 },
}

pub struct Imported {
    pub file: String,
    pub recorded: Recorded,
    pub left_out: LeftOut,
    pub dry_run: bool,
}

pub fn import(
    globals: &Globals,
    request: ImportRequest,
    notify: &mut dyn FnMut(ImportEvent),
) -> Result<Imported> {
    let ImportRequest { file, defaults, columns, statuses, dry_run } = request;
    let open = if dry_run { LocalMachine::to_look } else { LocalMachine::new };
    let machine = open(config::settings(globals)?)?;
    let quotas = &machine.settings.policy.quotas;
    defaults.quota.as_ref().map(|name| quotas.get(name)).transpose()?;
    let reading = Reading::new(quotas, columns, statuses);
    let file = LedgerFile::open(&file, &reading)?;
    if let Some(warning) = file.assumed_encoding() {
        notify(ImportEvent::AssumedEncoding(warning));
    }
    let usable = quotas.rules.iter().filter(|(_, rules)| !rules.is_empty());
    let names: Vec<_> = usable.map(|(name, _)| name.clone()).collect();
    let mut refusal = None;
    let imported = change_or_try(&machine, dry_run, |txn| {
        let mut importer = Importer::begin(txn.tx, quotas, &names)?;
        let (mut rows, mut bad, mut left_out) = (0_u64, BadRows::default(), LeftOut::default());
        file.each(&reading, &mut |line, row| -> CoreResult<()> {
            rows += 1;
            if rows.is_multiple_of(10_000) {
                let (read, size) = file.progress();
                notify(ImportEvent::Progress { rows, read, size });
            }
            match row.and_then(|row| row.meaning(&reading, &defaults)) {
                Ok(Meaning::Use(record)) => match importer.add(txn.tx, record) {
                    Err(CoreError::Input(error)) => bad.note(line, error),
                    other => other?,
                },
                Ok(Meaning::OtherPlatform) => left_out.rows += 1,
                Ok(Meaning::NotPosted(why)) => left_out.not_posted(why),
                Err(error) => bad.note(line, error),
            }
            Ok(())
        })?;
        if !bad.lines.is_empty() {
            // The error rolls the transaction back, and `refusal` then takes its place.
            return Err(
                InputError::new(&refusal.insert(bad.into_failure(file.name())).message).into()
            );
        }
        if let Some(NamedColumn { column, heading }) = reading.never_found()
            && rows > 0
        {
            let message = format!("{} has no column {}", file.name(), quoted(heading));
            return Err(InputError::new(message)
                .with_hint(format!("correct `--column {column}=…`"))
                .into());
        }
        Ok((importer.finish(txn.tx)?, left_out))
    });
    let (recorded, left_out) = imported.map_err(|error| refusal.unwrap_or(error.into()))?;
    Ok(Imported { file: file.name().into(), recorded, left_out, dry_run })
}

#[derive(Default)]
pub struct LeftOut {
    pub rows: u64,
    /// For the first few reasons why a row was not posted, how many rows gave each.
    pub reasons: BTreeMap<String, u64>,
}

impl LeftOut {
    const REASONS: usize = 10;

    fn not_posted(&mut self, why: String) {
        self.rows += 1;
        if self.reasons.len() < Self::REASONS || self.reasons.contains_key(&why) {
            *self.reasons.entry(why).or_default() += 1;
        }
    }
}

#[derive(Default)]
struct BadRows {
    lines: Vec<u64>,
    /// What is wrong with the first few of `lines`.
    errors: Vec<InputError>,
}

impl BadRows {
    const EXPLAINED: usize = 50;

    fn note(&mut self, line: u64, error: InputError) {
        self.lines.push(line);
        if self.errors.len() < Self::EXPLAINED {
            self.errors.push(error);
        }
    }

    fn into_failure(self, file: &str) -> Failure {
        let mut report = Vec::new();
        let mut hints = Vec::new();
        for (line, error) in self.lines.iter().zip(&self.errors) {
            report.push(format!("{} {file}, line {line}: {}", style::bad("error:"), error.message));
            if let Some(hint) = error.hint.as_ref().filter(|hint| !hints.contains(hint)) {
                report.push(format!("{} {hint}", style::accent("hint:")));
                hints.push(hint);
            }
        }
        let runs = self.lines[self.errors.len()..].chunk_by(|line, next| line + 1 >= *next);
        let runs: Vec<_> = runs
            .map(|run| match run {
                [first, .., last] if first == last => first.to_string(),
                [first, .., last] => format!("{first}-{last}"),
                _ => run.iter().map(u64::to_string).collect(),
            })
            .collect();
        if !runs.is_empty() {
            report.push(format!("{} also bad: lines {}", style::bad("error:"), runs.join(", ")));
        }
        let summary =
            format!("nothing was imported: {file} has {}", counted(self.lines.len(), "bad row"));
        report.push(summary.clone());
        Failure { report: Some(report.join("\n")), ..Failure::input(summary) }
    }
}
