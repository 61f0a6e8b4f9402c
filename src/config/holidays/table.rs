//! A list of holidays with one date a row, in any column, below any titles.

use jiff::civil::Date;
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text::{self, label};

use super::marks::{self, Day, LeftOut, Marks};
use super::{LineError, date, first_word, is_dated, several_days};

const SEPARATORS: [char; 7] = ['\t', ',', ';', '|', '，', '、', ' '];
/// The most lines of one row, where a quoted name has line breaks in it.
const ROW_LINES: usize = 8;

/// The first word of each cell.
fn cells(row: &str) -> impl Iterator<Item = &str> {
    row.split([',', ';', '\t', '|']).map(|cell| first_word(cell.trim_matches([' ', '"', '\''])))
}

/// Whole cells, which line up with their headings.
fn whole_cells(row: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    let cells = row.split(move |letter| {
        in_quotes ^= letter == '"';
        !in_quotes && (letter == separator || letter == '\n')
    });
    let cells = cells.filter(move |cell| separator != ' ' || !cell.is_empty());
    cells.map(|cell| cell.trim().trim_matches('"'))
}

/// The row that `rest` begins with.
fn whole_row(rest: &str) -> &str {
    let (mut length, mut in_quotes) = (0, false);
    for line in rest.split_inclusive('\n').take(ROW_LINES) {
        length += line.len();
        in_quotes ^= line.matches('"').count() % 2 == 1;
        if !in_quotes {
            break;
        }
    }
    rest[..length].trim_end_matches('\n')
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
    let date = date(cell)?;
    match row.split_once(cell).is_some_and(|(_, rest)| runs_on(date, rest)) {
        true => Err(several_days(date)),
        false => Ok(date),
    }
}

pub fn dates(text: &str, left_out: &mut LeftOut) -> Result<Option<Vec<Date>>, LineError> {
    let rows = || {
        let is_data =
            |row: &str| !row.trim_start().starts_with('#') && row.contains(char::is_alphanumeric);
        (1..).zip(text.split('\n')).filter(move |(_, row)| is_data(row))
    };
    // A title may hold a date too, so the last row that has one says which column they are in.
    let dated =
        rows().filter_map(|(_, row)| Some((cells(&text::fold(row)).position(is_dated)?, row)));
    let Some((column, last)) = dated.last() else { return Ok(None) };
    let separator = SEPARATORS.into_iter().find(|it| last.contains(*it)).unwrap_or(',');
    let (mut marks, mut header, mut headings) = (Marks::default(), None, None);
    let mut in_quotes = false;
    for (line, typed) in rows() {
        let (row, continued) = (text::fold(typed), in_quotes);
        in_quotes ^= row.matches('"').count() % 2 == 1;
        let usual = cells(&row).nth(column).unwrap_or_default();
        let cell = match cells(&row).find(|cell| is_dated(cell)) {
            _ if is_dated(usual) => usual,
            // A title, or part of a name that has a line break in it.
            _ if headings.is_none() && !continued => {
                header = Some((line, typed));
                continue;
            }
            None if continued || in_quotes => continue,
            // A comma inside a quoted name moves the date along.
            moved => moved.unwrap_or(usual),
        };
        let date = only_date(cell, &row).map_err(|error| (line, error))?;
        let headings: &Vec<&str> = match &headings {
            Some(headings) => headings,
            None => headings.insert(read_headings(header, separator, column)?),
        };
        let whole = whole_row(&text[typed.as_ptr().addr() - text.as_ptr().addr()..]);
        if is_free_text(whole, separator, headings, column) {
            marks.add(Day { line, date }, std::iter::empty());
            continue;
        }
        // A row may stop short of its last, empty cells.
        let values = whole_cells(whole, separator).map(Some).chain(std::iter::repeat(None));
        let named = values.take(marks::MAX_COLUMNS).enumerate().map_while(|(place, value)| {
            let heading = headings.get(place).copied();
            heading.or(value).map(|_| (heading.unwrap_or_default(), value.unwrap_or_default()))
        });
        let named = named.take_while(|(_, value)| value.split(' ').next() != Some("#"));
        marks.add(
            Day { line, date },
            named.filter(|(_, value)| !is_dated(first_word(&text::fold(value)))),
        );
    }
    marks.holidays(left_out).map(Some)
}

/// Whether the words beside a date are a comment or a name, and not cells. Spaces separate cells
/// only where each word has a heading, and the dates are headed as such.
fn is_free_text(row: &str, separator: char, headings: &[&str], dates: usize) -> bool {
    let cells = || whole_cells(row, separator);
    if separator != ' ' {
        return cells().nth(dates).is_some_and(|cell| cell.contains('#'));
    }
    let is_table = headings.get(dates).is_some_and(|it| label::is_in(&label::key(it), "date 日付"));
    !is_table || row.contains('#') || cells().count() != headings.len()
}

fn read_headings(
    header: Option<(u64, &str)>,
    separator: char,
    dates: usize,
) -> Result<Vec<&str>, LineError> {
    let Some((line, header)) = header else { return Ok(Vec::new()) };
    let headings: Vec<_> = whole_cells(header, separator).take(marks::MAX_COLUMNS).collect();
    match headings.get(dates).filter(|heading| marks::names_working_days(heading)) {
        Some(heading) => {
            let message =
                format!("the dates are headed {}, which are not days off", text::quoted(heading));
            Err((line, InputError::new(message).with_hint("list the days with no run")))
        }
        None => Ok(headings),
    }
}
