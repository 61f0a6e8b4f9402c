//! A CSV file with `name` and `schedule` columns, for a scheduler that has no reader of its own.

use csv::{ReaderBuilder, StringRecord};
use offpeak_core::model::job::Command;
use offpeak_core::model::schedule::{Schedule, ScheduleError, parse_instant};
use offpeak_core::model::text::{closest, fold, label, quoted};
use offpeak_core::model::zone::Zone;

use super::job::{self, Input, Read};
use super::rrule;
use super::times::{self, Times};
use crate::finding::{Finding, Kind, Place};
use crate::source::{Dir, Work};
use crate::written::Notation;

/// A title may come before the headings.
const MOST_LINES_BEFORE: usize = 20;

/// A row put after the file's last. If it does not arrive, an unclosed quote has consumed it.
const END: &str = "\0";

/// The headings that name each column, the usual one first.
const NAME: &str = "name job jobname task taskname title 名前 名称 ジョブ ジョブ名 タスク タスク名";
const SCHEDULE: &str = "schedule cron cronexpression rrule time スケジュール 時刻 実行時刻";
const ZONE: &str = "timezone tz zone タイムゾーン";
const ENABLED: &str = "enabled active status 有効 状態";
const COMMAND: &str = "command コマンド";
const PROMPT: &str = "prompt プロンプト";
const AGENT: &str = "agent エージェント";
const DIR: &str = "dir directory cwd";

/// The words for a job that does not run.
const OFF: &str = "paused disabled inactive 無効 停止";

struct Headings {
    line: usize,
    separator: u8,
    keys: Vec<String>,
}

fn reader(separator: u8, text: &str) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

pub fn has_headings(text: &str) -> bool {
    // In a crontab, such a line is a comment.
    let is_comment =
        |line: usize| text.lines().nth(line - 1).is_some_and(|it| it.trim_start().starts_with('#'));
    Headings::find(text).is_some_and(|headings| !is_comment(headings.line))
}

impl Headings {
    fn find(text: &str) -> Option<Self> {
        let lines = (1..).zip(text.lines()).take(MOST_LINES_BEFORE);
        let mut candidates = lines.flat_map(|(line, text)| {
            b",\t;|".iter().filter_map(move |&separator| {
                let cells = reader(separator, text).into_records().next()?.ok()?;
                Some(Self {
                    line,
                    separator,
                    keys: cells.iter().take(1000).map(label::key).collect(),
                })
            })
        });
        candidates.find(|it| it.column(NAME).is_some() && it.column(SCHEDULE).is_some())
    }

    fn column(&self, names: &str) -> Option<usize> {
        names.split(' ').find_map(|name| self.keys.iter().position(|key| key == name))
    }

    fn cell<'a>(&self, cells: &'a StringRecord, names: &str) -> Option<&'a str> {
        let cell = cells.get(self.column(names)?)?;
        // `a, "b"` is typed for `a,"b"`, and then the quotes are still there.
        let padded = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"'));
        let cell = padded.and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).trim();
        Some(cell).filter(|cell| !cell.is_empty())
    }

    /// Refuses a heading that seems meant for the zone or for `enabled`, and would be ignored. Its
    /// jobs would be counted and imported at other times, or though they are switched off.
    fn check(&self, place: Place) -> Result<(), Finding> {
        let near = |names: &str, usual: &'static str| {
            let key = self.keys.iter().find(|key| closest(key, [usual]).is_some())?;
            self.column(names).is_none().then_some((key, format!("call it `{usual}`")))
        };
        let opposite = self.keys.iter().find(|key| label::is_in(key, OFF));
        let opposite = opposite.filter(|_| self.column(ENABLED).is_none());
        let opposite = opposite
            .map(|key| (key, "call it `enabled`, with `no` for a job that is off".to_owned()));
        match near(ZONE, "timezone").or(near(ENABLED, "enabled")).or(opposite) {
            None => Ok(()),
            Some((key, fix)) => Err(place.finding(
                Kind::Unreadable,
                format!("the column {} would be ignored", quoted(key)),
                format!("{fix}, or remove it"),
            )),
        }
    }

    /// An empty row, a comment, or the headings again where two files were joined.
    fn is_filler(&self, cells: &StringRecord) -> bool {
        let mut filled = cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
        match (filled.next(), filled.next()) {
            (None, _) => true,
            (Some(only), None) => only.starts_with('#') || only == END,
            _ => cells.iter().map(label::key).eq(self.keys.iter().cloned()),
        }
    }
}

pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    let headings = Headings::find(input.text).ok_or_else(|| {
        input.place(None).finding(
            Kind::Unreadable,
            "no row has the headings `name` and `schedule`",
            "put `name,schedule` on the first line",
        )
    })?;
    headings.check(input.place(headings.line))?;
    let rows: String = input.text.split_inclusive('\n').skip(headings.line).collect();
    let rows = format!("{rows}\n{END}\n");
    let mut reader = reader(headings.separator, &rows);
    let (mut jobs, mut cells) = (Vec::new(), StringRecord::new());
    // The text is in memory and is UTF-8, and rows may differ in length, so reading cannot fail.
    while reader.read_record(&mut cells).unwrap_or(false) {
        // The reader's own start of a record includes the empty lines before it.
        let next_line = headings.line + reader.position().line() as usize;
        let line = next_line - cells.as_slice().matches('\n').count();
        if cells.as_slice().ends_with(&format!("{END}\n")) {
            let message = "a quote opens here and never closes, so no later row is read";
            let fix = "close it, or double a quote that is part of the text";
            jobs.push(Err(input.place(line).finding(Kind::InvalidLine, message, fix)));
        } else if !headings.is_filler(&cells) {
            jobs.push(row(&headings, &cells, input.place(line - 1), input));
        }
    }
    Ok(jobs)
}

fn row(headings: &Headings, cells: &StringRecord, place: Place, input: &Input) -> Read {
    let invalid = |message: String, fix: &str| place.finding(Kind::InvalidLine, message, fix);
    if cells.iter().skip(headings.keys.len()).any(|cell| !cell.trim().is_empty()) {
        let message =
            format!("the row has {} cells under {} headings", cells.len(), headings.keys.len());
        return Err(invalid(
            message,
            "put quotes round a cell that holds the separator: \"0 9,17 * * *\"",
        ));
    }
    let cell = |names: &str| headings.cell(cells, names);
    let name = cell(NAME).ok_or_else(|| invalid("the row has no name".into(), "give it one"))?;
    let is_off = match cell(ENABLED) {
        None => false,
        Some(word) => !is_on(&label::key(word)).ok_or_else(|| {
            let message = format!("{} does not say whether {} runs", quoted(word), quoted(name));
            invalid(message, "write `yes` or `no`")
        })?,
    };
    let mut entry = job::named(place.clone(), Some(name), None).switched_off_if(is_off);
    entry.work = match (cell(COMMAND), cell(PROMPT)) {
        (Some(command), _) => Work::Command(Command::Shell(command.into())),
        (None, None) => Work::Unavailable("its row has no `command` or `prompt`"),
        (None, prompt) => job::prompt(cell(AGENT), prompt, None),
    };
    if let Some(dir) = cell(DIR) {
        entry.dir = Dir::Path(dir.into());
    }
    let entry = entry.in_zone(cell(ZONE))?;
    let zone = entry.zone.clone().unwrap_or_else(|| input.host.zone());
    // A spreadsheet needs an apostrophe before `@daily`.
    match cell(SCHEDULE).map(|text| text.trim_start_matches('\'')) {
        Some(rule) if rrule::is_one(rule) => {
            let now = input.host.now();
            rrule::apply(entry, rule, rrule::Clock { zone, made: now, now })
        }
        Some(text) => entry.with_times(times_of(text, &zone)),
        None => entry.with_times(Err(times::invalid("its schedule is empty"))),
    }
}

fn is_on(key: &str) -> Option<bool> {
    let words = [("active enabled scheduled 有効", true), (OFF, false)];
    let named = words.into_iter().find(|(words, _)| label::is_in(key, words));
    label::yes_or_no(key).or(named.map(|(_, is_on)| is_on))
}

/// Any schedule of a jobs file, cron as apps write it, or a date and time as a spreadsheet does.
fn times_of(text: &str, zone: &Zone) -> Result<Times, ScheduleError> {
    let own = text.parse::<Schedule>();
    let is_calendar = own.is_ok() && Schedule::calendar(text).is_ok();
    match own {
        Ok(schedule) if schedule.depends_on_name() || schedule.is_reboot() => Times::unmoved(text),
        Ok(schedule) if schedule.as_cron().is_some() => {
            Ok(Times::new(text, Notation::Cron, vec![schedule]))
        }
        Ok(schedule) if is_calendar && !names_a_year(&fold(text)) => {
            Ok(Times::new(text, Notation::Calendar, vec![schedule]))
        }
        Ok(_) => Times::unmoved(text),
        Err(error) => match parse_instant(text, zone) {
            Ok(at) => times::once(Some(at)),
            Err(_) => times::cron(Some(text)).or(Err(error.into())),
        },
    }
}

fn names_a_year(calendar: &str) -> bool {
    calendar.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() == 4)
}
