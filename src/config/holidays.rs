//! `skip_dates`: dates, and lists of holidays in CSV, JSON or iCalendar files.

mod ics;
mod json;
mod marks;
mod recurrence;
mod table;

use std::path::{Path, PathBuf};

use jiff::civil::Date;
use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::{SkipDates, parse_date};
use offpeak_core::model::text;

use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Node, Read};

/// The most dates in all the different `skip_dates` of a file together.
const MAX_DATES: usize = 20_000_000;

/// What is wrong with a list, and on which line.
type LineError = (u64, InputError);

pub fn read(node: &Node, reader: &mut Reader) -> SkipDates {
    let entries = value::items(node).iter().map(|item| value::text(item).map(String::from));
    let entries: Option<Vec<String>> = entries.collect::<Read<_>>().ok();
    if let Some(dates) = entries.as_ref().and_then(|entries| reader.skip_dates.get(entries)) {
        return dates.clone();
    }
    let problems = reader.problems.len();
    let dates = SkipDates::new(reader.each(node, read_entry).into_iter().flatten());
    if let Some(entries) = entries.filter(|_| reader.problems.len() == problems) {
        reader.skip_dates.insert(entries, dates.clone());
    }
    dates
}

/// A date, dates with commas between them, or the path of a list.
fn read_entry(reader: &mut Reader, node: &Node) -> Read<Vec<Date>> {
    let typed = value::filled(node, "date")?;
    let folded = text::fold(&typed);
    let dates = if folded.split(',').all(|part| has_only_date_letters(part.trim())) {
        folded.split(',').map(|part| date(part.trim())).collect()
    } else if let Ok(date) = parse_date(&typed) {
        Ok(vec![date])
    } else if reader.dates_gathered > MAX_DATES {
        Err(InputError::new("the jobs' `skip_dates` come to more than 20 million dates in all")
            .with_hint("give jobs the same entries, which they then share, or shorten the lists"))
    } else {
        let path = reader.path(node)?;
        if !reader.holiday_lists.contains_key(&path) {
            let list = read_list(&path, reader);
            reader.holiday_lists.insert(path.clone(), list);
        }
        reader.holiday_lists[&path].clone()
    };
    reader.dates_gathered += dates.as_ref().map_or(0, Vec::len);
    dates.map_err(|error| Problem::at(node, error))
}

/// `bank-holidays.json#scotland` is one of several lists in a file.
fn read_list(path: &Path, reader: &mut Reader) -> Result<Vec<Date>, InputError> {
    let (file, part) = match path.to_str().and_then(|path| path.rsplit_once('#')) {
        Some((file, part)) if !path.exists() && Path::new(file).exists() => {
            (file.into(), Some(part))
        }
        _ => (PathBuf::from(path), None),
    };
    let text = reader.read_file(&file)?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.find(|line| !line.starts_with("//")).unwrap_or_default();
    let opens_array = first.strip_prefix('[').map(str::trim_start).is_some_and(|rest| {
        rest.is_empty()
            || rest.starts_with(['{', '[', ']', '"', '\''])
            || rest.contains(',') && rest.ends_with(']')
    });
    let mut left_out = Vec::new();
    let dates = if first.starts_with('{') || opens_array {
        json::dates(&text, part, &mut left_out)
    } else if part.is_some() {
        return Err(InputError::new(format!("{} is not JSON, so it has no parts", file.display()))
            .with_hint("remove the `#` and what follows it"));
    } else if first.eq_ignore_ascii_case("BEGIN:VCALENDAR") {
        ics::dates(&text, &mut reader.dates_gathered)
    } else {
        table::dates(&text, &mut left_out)
    };
    for (heading, count) in left_out {
        let rows = if count == 1 { "row" } else { "rows" };
        let message = format!("{}: the column {heading} leaves out {count} {rows}", path.display());
        let hint = "jobs run on those dates; to skip every listed date, remove the column";
        reader.warnings.push(Warning::new(Kind::Holidays, message, hint));
    }
    match dates {
        Ok(Some(dates)) => Ok(dates),
        Ok(None) => Err(InputError::new(format!("{} holds no dates", file.display()))
            .with_hint("give each holiday a date with its year first, such as 2027-01-01")),
        Err((line, error)) => Err(InputError {
            message: format!("{}:{line}: {}", file.display(), error.message),
            ..error
        }),
    }
}

/// A date with its year last is refused even where it has one reading, since others in its list
/// may have two.
fn date(typed: &str) -> Result<Date, InputError> {
    parse_date(typed).map_err(|error| {
        let [first, second, year] = typed.split(['/', '.', '-']).collect::<Vec<_>>()[..] else {
            return error;
        };
        let read = |month, day| parse_date(&format!("{year}-{month}-{day}")).ok();
        let (message, hint) = match (read(first, second), read(second, first)) {
            _ if year.len() != 4 || first.len() > 2 => return error,
            (Some(one), Some(other)) if one != other => return error,
            (Some(date), _) | (_, Some(date)) => {
                ("has its year last", format!("put the year first: {date}"))
            }
            (None, None) => ("is not in the calendar", "write it like 2027-01-01".into()),
        };
        InputError::new(format!("{} {message}", text::quoted(typed))).with_hint(hint)
    })
}

fn has_only_date_letters(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_digit() || "-/.年月日".contains(letter))
}

/// Whether a cell is meant as a date, rightly written or not. A title's `2027年` is not.
fn is_dated(cell: &str) -> bool {
    let numbers = cell.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    (has_only_date_letters(cell) && numbers.count() >= 3) || parse_date(cell).is_ok()
}

/// Leaves out a spreadsheet's `0:00` and a weekday in brackets.
fn first_word(cell: &str) -> &str {
    cell.split([' ', '(', 'T', '~']).next().unwrap_or(cell)
}

fn several_days(first: Date) -> InputError {
    InputError::new(format!("the row for {first} names more than one day"))
        .with_hint("give each day a row of its own, with one date")
}
