//! Reads the new rows of a ledger that other programs write. It never waits, since it runs in a
//! transaction: it says when a later scan may do better.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use encoding_rs::Encoding;
use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::error::{CoreError, CoreResult, StoreResult};
use offpeak_core::model::input::InputError;
use offpeak_core::model::live_ledger::{LiveLedger, PATIENCE, Scan, Scanned, Unreadable};
use offpeak_core::model::name::QuotaName;
use offpeak_core::model::quota::Quotas;
use offpeak_core::model::text::{self, counted, quoted};
use offpeak_core::quota::Record;

use super::bookmark::{Bookmark, Rows, Stamp};
use super::status::RowStatus;
use super::{Defaults, Layout, LedgerFile, Meaning, NamedColumn, Reading, Row, layout_of};
use crate::base::files;

/// A file that grows while it is read is read on, but not for ever.
const PASSES: usize = 3;
const MOST_OTHER_PLATFORMS: usize = 100;

type Take<'a> = &'a mut dyn FnMut(Record) -> CoreResult<()>;

/// Gives `take` each post that has come since the bookmark. It may give earlier ones again.
pub fn scan(request: &Scan<'_>, take: Take<'_>) -> StoreResult<Scanned> {
    Scanner::new(request, take).scan()
}

/// What `check` says about the whole file.
pub fn review(ledger: &LiveLedger, quotas: &Quotas) -> Vec<Warning> {
    let mut covered = BTreeSet::from_iter(ledger.quotas.iter().map(|it| it.quota.clone()));
    if covered.is_empty() {
        covered.clone_from(&ledger.of_jobs);
    }
    if covered.is_empty() {
        // Only the store knows which have cards.
        covered.extend(quotas.rules.keys().next().cloned());
    }
    let request = Scan { ledger, quotas, covered: &covered, bookmark: None, is_thorough: true };
    let mut ignore = |_| Ok(());
    let mut scanner = Scanner::new(&request, &mut ignore);
    let problem = scanner.scan().ok().and_then(|scanned| scanned.unreadable);
    let problem = problem.map(|Unreadable { error, .. }| {
        Warning::new(Kind::Ledger, error.message, error.hint.unwrap_or_default())
    });
    let misspelt = scanner.other_platforms.iter().filter_map(|platform| {
        let (names, lower) = (|| covered.iter().map(QuotaName::as_str), platform.to_lowercase());
        let is_in_it = |name: &&str| {
            lower.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| word == *name)
        };
        let meant = text::closest(platform, names()).or_else(|| names().find(is_in_it))?;
        let message = format!("the ledger's rows of {} are not counted", quoted(platform));
        Some(Warning::new(Kind::Ledger, message, format!("did you mean `{meant}`?")))
    });
    problem.into_iter().chain(misspelt).collect()
}

struct Scanner<'a> {
    request: &'a Scan<'a>,
    take: Take<'a>,
    bookmark: Option<Bookmark>,
    /// Whether the latest pass found more than rows added at the end.
    was_rewritten: bool,
    /// Those that are no quota.
    other_platforms: BTreeSet<String>,
}

/// The file, as one pass finds it.
struct Opened {
    file: File,
    stamp: Stamp,
    /// The time since it was written.
    age: std::time::Duration,
}

impl Opened {
    fn is_line_end_at(&self, place: u64) -> bool {
        let mut byte = [0];
        self.file.read_exact_at(&mut byte, place).is_ok() && matches!(byte, [b'\n' | b'\r'])
    }
}

impl<'a> Scanner<'a> {
    fn new(request: &'a Scan<'a>, take: Take<'a>) -> Self {
        let bookmark = request.bookmark.and_then(|saved| serde_json::from_str(saved).ok());
        Self { request, take, bookmark, was_rewritten: false, other_platforms: BTreeSet::new() }
    }

    fn scan(&mut self) -> StoreResult<Scanned> {
        let path = &self.request.ledger.file;
        let mut unreadable = None;
        for pass in 1..=PASSES {
            unreadable = self.pass()?.err();
            let stamp = path.metadata().ok().map(|file| Stamp::from(&file));
            if unreadable.is_some() || stamp == self.bookmark.as_ref().map(|it| it.stamp) {
                break;
            }
            unreadable = (pass == PASSES && self.was_rewritten).then(|| self.unfinished(true));
        }
        let bookmark = self.bookmark.as_ref().and_then(|it| serde_json::to_string(it).ok());
        Ok(Scanned { bookmark, unreadable })
    }

    fn problem(&self, error: InputError, may_pass: bool) -> Unreadable {
        let path = self.request.ledger.file.to_string_lossy();
        let message =
            format!("the ledger {} cannot be read: {}", text::printable(&path), error.message);
        Unreadable { error: InputError { message, hint: error.hint.map(with_keys) }, may_pass }
    }

    fn unfinished(&self, may_pass: bool) -> Unreadable {
        let error = InputError::new("it is still being written")
            .with_hint("have its writer write whole lines, or write another file and rename that");
        self.problem(error, may_pass)
    }

    fn failed(&mut self, error: io::Error) -> Unreadable {
        let hint = match error.kind() {
            // It was cut short during the read.
            io::ErrorKind::UnexpectedEof => return self.unfinished(true),
            io::ErrorKind::NotFound => {
                "check `file`, or make an empty file if nothing is published yet"
            }
            _ => "check `file` and its permissions",
        };
        self.bookmark = None;
        self.problem(InputError::new(error.to_string()).with_hint(hint), false)
    }

    fn open(&self) -> io::Result<Opened> {
        let path = &self.request.ledger.file;
        // Opening a FIFO may block for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let age = files::age(&metadata).unwrap_or(PATIENCE);
        Ok(Opened { file, stamp: Stamp::from(&metadata), age })
    }

    fn has_writer(&self, opened: &Opened) -> bool {
        files::is_being_written(&opened.file, &self.request.ledger.file)
    }

    fn pass(&mut self) -> StoreResult<Result<(), Unreadable>> {
        match self.compare() {
            Ok(Change::None) => Ok(Ok(())),
            Ok(Change::Unfinished) => Ok(Err(self.unfinished(true))),
            Ok(Change::Rows { opened, end, resume }) => self.read(&opened, end, resume),
            Err(error) => Ok(Err(self.failed(error))),
        }
    }

    /// Compares the file with the bookmark.
    fn compare(&mut self) -> io::Result<Change> {
        let opened = self.open()?;
        let (file, stamp) = (&opened.file, opened.stamp);
        let last = self.bookmark.clone();
        let kept = match &last {
            Some(last) if last.is_start_of(file, stamp, self.request.is_thorough)? => Some(last),
            _ => None,
        };
        if kept.is_some_and(|kept| kept.stamp == stamp) {
            return Ok(Change::None);
        }
        // A file that is written again from its start lacks, for now, rows that it had.
        self.was_rewritten = match (&last, kept) {
            (None, _) => stamp.size == 0 && opened.age < files::QUIET,
            (Some(_), kept) => kept.is_none_or(|kept| kept.stamp.size == stamp.size),
        };
        if self.was_rewritten && opened.age < PATIENCE && self.has_writer(&opened) {
            return Ok(Change::Unfinished);
        }
        // Made before the rows are read, so that an edit meanwhile does not match it.
        let end = Bookmark::at_end(file, stamp, kept)?;
        let resume = kept.and_then(|Bookmark { stamp: Stamp { size, .. }, rows, .. }| {
            let Rows::Lines(encoding) = rows else { return None };
            let is_between_lines = *size == stamp.size
                || files::ends_line(file, *size)
                || opened.is_line_end_at(*size);
            Some((*size, Encoding::for_label(encoding.as_bytes())?)).filter(|_| is_between_lines)
        });
        Ok(Change::Rows { opened, end, resume })
    }

    fn read(
        &mut self,
        opened: &Opened,
        end: Bookmark,
        resume: Option<(u64, &'static Encoding)>,
    ) -> StoreResult<Result<(), Unreadable>> {
        let (size, is_fresh) = (opened.stamp.size, opened.age < PATIENCE);
        let is_whole = files::ends_line(&opened.file, size);
        let (from, encoding) = resume.unzip();
        let error = match self.rows(opened, from.unwrap_or(0)..size, encoding) {
            Ok(Some(rows)) => {
                self.bookmark = Some(Bookmark { rows, ..end });
                return Ok(Ok(()));
            }
            Ok(None) => return Ok(Err(self.unfinished(is_fresh))),
            Err(CoreError::Store(error)) => return Err(error),
            Err(CoreError::Input(error)) => error,
        };
        let may_pass = is_fresh && (!is_whole || self.has_writer(opened));
        // From the start, the line numbers are right and the encoding is found afresh.
        if resume.is_some() && (is_whole || !may_pass) {
            return self.read(opened, end, None);
        }
        let error = match resume {
            Some(_) => return Ok(Err(self.unfinished(true))),
            None => self.problem(error, may_pass),
        };
        if !may_pass {
            self.bookmark = Some(Bookmark { rows: Rows::Bad, ..end });
        }
        Ok(Err(error))
    }

    /// Takes every good row of `range`, even if another is bad. `None` if the last row is not whole.
    fn rows(
        &mut self,
        opened: &Opened,
        range: Range<u64>,
        encoding: Option<&'static Encoding>,
    ) -> CoreResult<Option<Rows>> {
        let Scan { ledger, quotas, covered, .. } = *self.request;
        let columns = ledger.columns.iter().map(|it| it.parse()).collect::<Result<_, _>>()?;
        let statuses = ledger.statuses.iter().map(|it| it.parse()).collect::<Result<_, _>>()?;
        let reading = Reading::new(quotas, columns, statuses);
        let file = opened.file.try_clone().map_err(super::unreadable)?;
        let encoding = encoding.map_or_else(|| super::text::encoding_of(&file), Ok)?;
        let layout = layout_of(&file, encoding, &reading)?;
        // Half a row of a table may read as another row, which half a JSON object cannot.
        if matches!(layout, Layout::Table(_))
            && !files::ends_line(&file, range.end)
            && (opened.age < files::QUIET || self.has_writer(opened))
        {
            return Ok(None);
        }
        let found = match layout {
            Layout::Table(_) | Layout::JsonLines => Rows::Lines(encoding.name().into()),
            Layout::Empty | Layout::JsonObjects => Rows::Whole,
        };
        let only = covered.first().filter(|_| covered.len() == 1).cloned();
        let defaults = Defaults { quota: only, ..Defaults::default() };
        let (mut rows, mut bad, mut first_bad) = (0_usize, 0_usize, None);
        let is_all = range.start == 0;
        let file = LedgerFile { name: String::new(), file, encoding, layout };
        file.each_in(range, &reading, &mut |line, row| -> CoreResult<()> {
            rows += 1;
            match self.row(row, &reading, &defaults) {
                Err(CoreError::Input(error)) => {
                    bad += 1;
                    first_bad.get_or_insert((line, error));
                    Ok(())
                }
                other => other,
            }
        })?;
        if let Some((line, InputError { message, hint })) = first_bad {
            let more = (bad > 1).then(|| format!(" (and {})", counted(bad - 1, "more bad row")));
            let message = format!("line {line}: {message}{}", more.unwrap_or_default());
            return Err(InputError { message, hint }.into());
        }
        match reading.never_found().filter(|_| is_all && rows > 0) {
            Some(NamedColumn { column, heading }) => {
                let error = InputError::new(format!("it has no column {}", quoted(heading)));
                Err(error.with_hint(format!("correct `columns.{column}` under [ledger]")).into())
            }
            None => Ok(Some(found)),
        }
    }

    fn row(
        &mut self,
        row: Result<Row<'_>, InputError>,
        reading: &Reading<'_>,
        defaults: &Defaults,
    ) -> CoreResult<()> {
        let mut row = row?;
        row.platform = reading.without_domain(row.platform);
        let (platform, counts) = (row.platform.trim(), row.standing == RowStatus::Counts);
        if platform.is_empty() && defaults.quota.is_none() && counts {
            let hint =
                "name the ledger's one quota in `quotas`, or the column in `columns.platform`";
            return Err(InputError::new("there is no platform").with_hint(hint).into());
        }
        let quota = reading.quota(platform).ok();
        let is_ours = quota.as_ref().is_some_and(|quota| self.request.covered.contains(quota));
        // A line of anything at all would pass for a row of another platform.
        let is_a_row =
            [row.published_at, row.id, row.source].iter().any(|it| !it.trim().is_empty());
        if platform.is_empty() || is_ours || platform.contains('\u{fffd}') {
            if let Meaning::Use(record) = row.meaning(reading, defaults)? {
                (self.take)(record)?;
            }
        } else if !is_a_row && !matches!(row.standing, RowStatus::NotPosted(_)) {
            let error = InputError::new("it has no date, id or source");
            return Err(error.with_hint("delete the line, or fill it in").into());
        } else if !reading.is_platform(platform)
            && self.other_platforms.len() < MOST_OTHER_PLATFORMS
        {
            self.other_platforms.insert(platform.into());
        }
        Ok(())
    }
}

enum Change {
    None,
    Unfinished,
    /// With `resume`, only the bytes from there on are new.
    Rows {
        opened: Opened,
        end: Bookmark,
        resume: Option<(u64, &'static Encoding)>,
    },
}

/// The readers' hints name the flags of `quota import`.
fn with_keys(hint: String) -> String {
    let keys = [
        ("--column", r#"`--column A=B` is `columns = { A = "B" }`"#),
        ("--status", r#"`--status WORD=yes` is `statuses = { "WORD" = true }`"#),
    ];
    let named = keys.iter().filter(|(flag, _)| hint.contains(flag)).map(|(_, key)| *key);
    match Vec::from_iter(named).join(", and ") {
        keys if keys.is_empty() => hint,
        keys => format!("{hint} (under [ledger], {keys})"),
    }
}
