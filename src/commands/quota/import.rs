use std::collections::BTreeMap;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use offpeak_core::input::InputError;
use offpeak_core::name::{Account, QuotaRef};
use offpeak_core::quota::{Importer, Ledger, QuotaError, Quotas, Recorded};
use offpeak_core::text::{counted, quoted};
use serde_json::json;

use super::record::{moved, warn_of_doubts};
use crate::config::Settings;
use crate::failure::{Failure, Result};
use crate::ledger_file::{Defaults, LedgerFile, Meaning, NamedColumn, Reading, StatusWord};
use crate::output::style;
use crate::{output, stores};

/// Read an existing ledger of posts, in CSV, JSON or JSON Lines
///
/// It needs the columns platform, account, published_at (an instant or a date), and id or source;
/// cost is optional. A row that says it was not posted, by a column such as status, error or
/// dry_run, is left out. Importing again adds nothing twice. If any row is bad, each is named and
/// nothing is imported.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak quota import published.jsonl
  offpeak quota import tweets.json --quota x --column id=tweet_id
  offpeak quota import 投稿台帳.csv --quota qiita --account me --dry-run")]
pub struct Args {
    /// The ledger, or - for stdin
    file: PathBuf,

    /// The quota of the rows that name no platform
    #[arg(long)]
    quota: Option<QuotaRef>,

    /// The account of the rows that name none
    #[arg(long)]
    account: Option<Account>,

    /// Ignore the account column, for quotas that are counted without accounts
    #[arg(long, conflicts_with = "account")]
    no_account: bool,

    /// Leave out the rows whose platform is not a quota
    #[arg(long)]
    skip_unknown: bool,

    /// Read a column from another heading, as in id=tweet_id or id=result.id; may be repeated
    #[arg(long, value_name = "COLUMN=HEADING")]
    column: Vec<NamedColumn>,

    /// Whether the rows with this status count, as in scheduled=yes; may be repeated
    #[arg(long, value_name = "WORD=yes|no")]
    status: Vec<StatusWord>,

    /// Say what would be imported, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, settings: &Settings, json: bool) -> Result<()> {
    let quotas = &settings.policy.quotas;
    let (quota, its_account) = args.quota.map(|to| (to.quota, to.account)).unzip();
    quota.as_ref().map(|name| quotas.get(name)).transpose()?;
    let defaults = Defaults {
        quota,
        account: args.account.or(its_account.flatten()),
        ignore_accounts: args.no_account,
        skip_unknown: args.skip_unknown,
    };
    let reading = Reading::new(quotas, args.column, args.status);
    let file = LedgerFile::open(&args.file, &reading)?;
    if let Some(warning) = file.assumed_encoding() {
        output::warn(format_args!("{}; {}", warning.message, warning.hint));
    }
    let import = |tx: &mut dyn Ledger| import(tx, quotas, &file, &reading, &defaults);
    let (recorded, LeftOut { rows: left_out, reasons }) = match args.dry_run {
        true => stores::open_to_look(settings)?.dry_run(|tx| import(tx)),
        false => stores::open(settings)?.write(|tx| import(tx)),
    }?;
    warn_of_doubts(&recorded);
    if recorded.added + recorded.known + left_out == 0 {
        output::warn(format_args!("{} has no rows", file.name()));
    }
    if json {
        return output::json(&json!({
            "added": recorded.added,
            "existing": recorded.known,
            "left_out": left_out,
            "cards_moved": recorded.moved,
            "dry_run": args.dry_run,
        }));
    }
    let aside = |count: u64, what: &str| match count {
        0 => String::new(),
        _ => format!("; {count} {what}"),
    };
    let reasons = reasons.iter().map(|(why, rows)| format!("\n  {rows} not posted: {why}"));
    output::line(format_args!(
        "{} {}{}{}{}{}",
        if args.dry_run { "would import" } else { "imported" },
        counted(recorded.added, "row"),
        aside(recorded.known, "known already"),
        aside(left_out, "left out"),
        moved(&recorded),
        reasons.collect::<String>()
    ))
}

#[derive(Default)]
struct LeftOut {
    rows: u64,
    /// For the first few reasons why a row was not posted, how many rows gave each.
    reasons: BTreeMap<String, u64>,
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

fn import(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    file: &LedgerFile,
    reading: &Reading<'_>,
    defaults: &Defaults,
) -> Result<(Recorded, LeftOut)> {
    let usable = quotas.rules.iter().filter(|(_, rules)| !rules.is_empty());
    let names: Vec<_> = usable.map(|(name, _)| name.clone()).collect();
    let mut importer = Importer::begin(tx, quotas, &names)?;
    let (mut progress, mut bad, mut left_out) =
        (Progress::new(file), BadRows::default(), LeftOut::default());
    file.each(reading, &mut |line, row| -> Result<()> {
        progress.tick();
        match row.and_then(|row| row.meaning(reading, defaults)) {
            Ok(Meaning::Use(record)) => match importer.add(tx, record) {
                Err(QuotaError::Input(error)) => bad.note(line, error),
                other => other?,
            },
            Ok(Meaning::OtherPlatform) => left_out.rows += 1,
            Ok(Meaning::NotPosted(why)) => left_out.not_posted(why),
            Err(error) => bad.note(line, error),
        }
        Ok(())
    })?;
    if !bad.lines.is_empty() {
        return Err(bad.into_failure(file.name()));
    }
    if let Some(NamedColumn { column, heading }) = reading.never_found()
        && progress.rows > 0
    {
        let message = format!("{} has no column {}", file.name(), quoted(heading));
        return Err(Failure::input(message).with_hint(format!("correct `--column {column}=…`")));
    }
    Ok((importer.finish(tx)?, left_out))
}

/// A bar for a person, and a line now and then for a log. A short import shows neither.
struct Progress<'a> {
    file: &'a LedgerFile,
    rows: u64,
    bar: Option<ProgressBar>,
}

impl<'a> Progress<'a> {
    fn new(file: &'a LedgerFile) -> Self {
        Self { file, rows: 0, bar: None }
    }

    fn tick(&mut self) {
        self.rows += 1;
        if !self.rows.is_multiple_of(10_000) {
            return;
        }
        let (read, size) = self.file.progress();
        if output::is_watched() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("importing [{bar:30}] {percent}%  {msg}");
                let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
                ProgressBar::new(size).with_style(style.progress_chars("#. "))
            });
            bar.set_message(format!("{} rows", self.rows));
            bar.set_position(read);
        } else if self.rows.is_multiple_of(50_000) {
            output::say(format_args!("read {} rows ({}%)", self.rows, read * 100 / size.max(1)));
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
