//! `skip_dates`: dates, and lists of holidays in CSV files.

use std::path::Path;

use jiff::civil::Date;
use offpeak_core::input::InputError;
use offpeak_core::schedule::{SkipDates, parse_date};
use offpeak_core::text;

use super::diagnostic::Problem;
use super::reader::Reader;
use super::value::{self, Node, Read};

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
        folded.split(',').map(|part| parse_date(part.trim())).collect()
    } else if let Ok(date) = parse_date(&typed) {
        Ok(vec![date])
    } else {
        let path = reader.path(node)?;
        if !reader.holiday_lists.contains_key(&path) {
            let list = reader.read_file(&path).and_then(|text| parse_list(&text, &path));
            reader.holiday_lists.insert(path.clone(), list);
        }
        reader.holiday_lists[&path].clone()
    };
    dates.map_err(|error| Problem::at(node, error))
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

/// The first word of each cell, which leaves out a spreadsheet's `0:00` and a weekday in brackets.
fn cells(row: &str) -> impl Iterator<Item = &str> {
    row.split([',', ';', '\t', '|']).map(|cell| {
        let cell = cell.trim_matches([' ', '"', '\'']);
        cell.split([' ', '(', 'T', '~']).next().unwrap_or(cell)
    })
}

/// Whether what follows `date` in its row goes on to a later day, as `~1/3` or an end column does.
fn runs_on(date: Date, rest: &str) -> bool {
    let weekday = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let rest = weekday.map_or(rest, |(_, rest)| rest);
    let next = rest.trim_start_matches(|letter| " \t,;|\"'~-".contains(letter));
    let has_tilde = rest[..rest.len() - next.len()].contains('~');
    has_tilde && next.starts_with(|letter: char| letter.is_ascii_digit())
        || cells(next).next().is_some_and(|cell| parse_date(cell).is_ok_and(|end| end > date))
}

fn only_date(cell: &str, row: &str) -> Result<Date, InputError> {
    let date = parse_date(cell)?;
    match row.split_once(cell).is_some_and(|(_, rest)| runs_on(date, rest)) {
        true => Err(InputError::new(format!("the row for {date} names more than one day"))
            .with_hint("give each day a row of its own, with one date")),
        false => Ok(date),
    }
}

/// One date a row, in any column, below any titles.
fn parse_list(text: &str, path: &Path) -> Result<Vec<Date>, InputError> {
    let text = text::fold(text);
    let rows = || {
        let is_data =
            |row: &str| !row.trim_start().starts_with('#') && row.contains(char::is_alphanumeric);
        (1..).zip(text.split('\n')).filter(move |(_, row)| is_data(row))
    };
    // A title may hold a date too, so the last row that has one says which column they are in.
    let column =
        rows().filter_map(|(_, row)| cells(row).position(is_dated)).last().ok_or_else(|| {
            InputError::new(format!("{} holds no dates", path.display()))
                .with_hint("give each holiday a row with a date such as 2027-01-01")
        })?;
    let (mut dates, mut in_quotes) = (Vec::new(), false);
    for (line, row) in rows() {
        let continued = in_quotes;
        in_quotes ^= row.matches('"').count() % 2 == 1;
        let usual = cells(row).nth(column).unwrap_or_default();
        let cell = match cells(row).find(|cell| is_dated(cell)) {
            _ if is_dated(usual) => usual,
            // A title, or part of a name that has a line break in it.
            _ if dates.is_empty() && !continued => continue,
            None if continued || in_quotes => continue,
            // A comma inside a quoted name moves the date along.
            moved => moved.unwrap_or(usual),
        };
        dates.push(only_date(cell, row).map_err(|error| InputError {
            message: format!("{}:{line}: {}", path.display(), error.message),
            ..error
        })?);
    }
    Ok(dates)
}
