//! Holidays in JSON: an array of dates or of objects, or an object keyed by date, in any wrapper.

use jiff::civil::{Date, DateTime};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text::json::{self, Entry, RawValue};
use offpeak_core::model::text::{self, LineCounter, label};

use super::marks::{self, Day, LeftOut, Marks};
use super::{LineError, date, first_word, is_dated, several_days};

/// Where an object has several, the first here is its date.
const DATE_KEYS: &str = "date 日付 holidaydate startdate start from day datum iso locdate";
const END_KEYS: &str = "enddate end to until 終了日";
const MAX_DEPTH: u8 = 6;

/// A date, with the other values of its object.
struct Holiday<'j> {
    day: Day,
    cells: Vec<Entry<'j>>,
}

enum Found<'j> {
    Nothing,
    /// One holiday, which may have an observed day too.
    One(Vec<Holiday<'j>>),
    List(Vec<Holiday<'j>>),
}

struct Search<'j> {
    json: &'j str,
    lines: LineCounter<'j>,
    /// The name of the list that is wanted, until it is found.
    part: Option<&'j str>,
}

pub fn dates(
    text: &str,
    part: Option<&str>,
    left_out: &mut LeftOut,
) -> Result<Option<Vec<Date>>, LineError> {
    let mut search = Search { json: text, lines: LineCounter::new(text, 1), part };
    let whole = json::parse(text).map_err(|json::SyntaxError { offset, error }| {
        let message = format!("it is not JSON: {}", error.message);
        (search.lines.line_at(offset), InputError { message, ..error })
    })?;
    let found = search.value(whole, MAX_DEPTH)?;
    if let Some(part) = search.part {
        let error = InputError::new(format!("it has no list {}", text::quoted(part)));
        return Err((1, error.with_hint("correct the name after `#`")));
    }
    let (Found::One(holidays) | Found::List(holidays)) = found else { return Ok(None) };
    let mut marks = Marks::default();
    for Holiday { day, cells } in holidays {
        let cells = cells.iter().filter_map(|it| Some((&*it.name, json::scalar(it.value)?)));
        let cells: Vec<_> = cells.collect();
        marks.add(day, cells.iter().map(|(name, value)| (*name, &**value)));
    }
    marks.holidays(left_out).map(Some)
}

fn looks_dated(raw: &RawValue) -> bool {
    json::scalar(raw).is_some_and(|text| is_dated(first_word(&text::fold(&text))))
}

/// The value of the first of `keys` that holds a date, or an object with one as Google's do.
fn dated<'j>(entries: &[Entry<'j>], keys: &str) -> Option<&'j RawValue> {
    let names: Vec<_> = entries.iter().map(|entry| label::key(&entry.name)).collect();
    keys.split_ascii_whitespace().find_map(|key| {
        let value = entries[names.iter().position(|name| name == key)?].value;
        let inner = json::entries(value).unwrap_or_default();
        let inner = inner.iter().find(|entry| label::is_in(&entry.name, "date iso"));
        Some(inner.map_or(value, |entry| entry.value)).filter(|value| looks_dated(value))
    })
}

/// Whether `start` and `end` only give the hours of the one day that `date` names.
fn has_times_of_one_day(entries: &[Entry]) -> bool {
    /// A holiday may begin on the evening before.
    const MAX_HOURS: i64 = 36;
    let time = |keys| {
        let text = json::scalar(dated(entries, keys)?)?;
        text.get(.."2027-01-01T00:00".len())?.parse::<DateTime>().ok()
    };
    let span = time("start").zip(time("end")).map(|(start, end)| end.duration_since(start));
    dated(entries, "date").is_some() && span.is_some_and(|span| span.as_hours() <= MAX_HOURS)
}

impl<'j> Search<'j> {
    fn fault(&mut self, raw: &RawValue, error: InputError) -> LineError {
        (self.lines.line_at(json::span(self.json, raw).start), error)
    }

    fn day(&mut self, raw: &RawValue) -> Result<Day, LineError> {
        let line = self.lines.line_at(json::span(self.json, raw).start);
        let typed = json::scalar(raw).unwrap_or_default();
        let typed = text::fold(&typed);
        let word = first_word(&typed);
        let (date, rest) = (date(word).map_err(|error| (line, error))?, &typed[word.len()..]);
        if rest.contains('~') || rest.split([' ', '/']).any(is_dated) {
            return Err((line, several_days(date)));
        }
        // A program that writes local midnight in UTC may have moved it to the day before.
        if rest.ends_with('Z') && !rest.starts_with("T00:00") {
            let message =
                format!("{} is an instant, whose date depends on the zone", text::quoted(&typed));
            return Err((line, InputError::new(message).with_hint("write only the date")));
        }
        Ok(Day { line, date })
    }

    fn value(&mut self, raw: &'j RawValue, depth: u8) -> Result<Found<'j>, LineError> {
        if depth == 0 {
            return Ok(Found::Nothing);
        }
        if let Some(items) = json::items(raw) {
            return self.array(&items, depth - 1);
        }
        match json::entries(raw) {
            Some(entries) => self.object(entries, depth - 1),
            None if looks_dated(raw) => {
                Ok(Found::One(vec![Holiday { day: self.day(raw)?, cells: Vec::new() }]))
            }
            None => Ok(Found::Nothing),
        }
    }

    /// If one item is a holiday, all must be.
    fn array(&mut self, items: &[&'j RawValue], depth: u8) -> Result<Found<'j>, LineError> {
        let (mut holidays, mut undated) = (Vec::new(), Vec::new());
        for item in items {
            match self.value(item, depth)? {
                Found::One(found) | Found::List(found) => holidays.extend(found),
                Found::Nothing => undated.push(*item),
            }
        }
        // `["2027-01-01", "New Year"]` is one holiday with its name.
        let is_pair = depth + 1 < MAX_DEPTH
            && items.len() == 2
            && items.iter().all(|it| json::scalar(it).is_some());
        match undated.first() {
            _ if holidays.is_empty() => Ok(Found::Nothing),
            Some(item) if !is_pair || item.get().contains(|it: char| it.is_ascii_digit()) => {
                let error = InputError::new("this entry has no date, unlike the others")
                    .with_hint("give it one, such as 2027-01-01, or remove it");
                Err(self.fault(item, error))
            }
            Some(name) => {
                holidays[0].cells.push(Entry { name: "".into(), raw_name: name, value: name });
                Ok(Found::One(holidays))
            }
            None => Ok(Found::List(holidays)),
        }
    }

    fn object(&mut self, mut entries: Vec<Entry<'j>>, depth: u8) -> Result<Found<'j>, LineError> {
        if let Some(place) = entries.iter().position(|entry| Some(&*entry.name) == self.part) {
            self.part = None;
            return self.value(entries.swap_remove(place).value, depth);
        }
        if entries.iter().any(|entry| looks_dated(entry.raw_name)) {
            return self.keyed_by_date(entries).map(Found::List);
        }
        let is_whole_file = depth + 1 == MAX_DEPTH;
        let own = dated(&entries, DATE_KEYS);
        if let Some(start) = own.filter(|_| !is_whole_file) {
            return self.holiday(start, entries);
        }
        let (mut lists, mut singles) = (Vec::new(), Vec::new());
        // A plain date beside other values says when the file was made.
        let all_dates = entries.iter().all(|entry| looks_dated(entry.value));
        let data = entries.iter().filter(|it| !label::is_in(&it.name, "meta metadata"));
        for entry in data.filter(|it| all_dates || json::scalar(it.value).is_none()) {
            match self.value(entry.value, depth)? {
                Found::List(_) if marks::names_working_days(&entry.name) => {}
                Found::List(list) => lists.push((entry, list)),
                Found::One(one) => singles.extend(one),
                Found::Nothing => {}
            }
        }
        let dates = |list: &[Holiday]| list.iter().map(|it| it.day.date).collect::<Vec<_>>();
        let by_year = lists.iter().all(|(entry, _)| entry.name.starts_with(char::is_numeric));
        if !by_year
            && self.part.is_none()
            && lists.windows(2).any(|pair| dates(&pair[0].1) != dates(&pair[1].1))
        {
            let names = text::listed(lists.iter().map(|(entry, _)| &*entry.name));
            let first = text::quoted(&format!("FILE#{}", lists[0].0.name));
            let error = InputError::new(format!("it holds several lists that differ: {names}"))
                .with_hint(format!("name each one that applies, as in {first}"));
            return Err(self.fault(lists[0].0.raw_name, error));
        }
        match own {
            _ if !lists.is_empty() => {
                Ok(Found::List(lists.into_iter().flat_map(|it| it.1).collect()))
            }
            Some(start) => self.holiday(start, entries),
            None if singles.is_empty() => Ok(Found::Nothing),
            None if singles.len() == 1 => Ok(Found::One(singles)),
            None => Ok(Found::List(singles)),
        }
    }

    fn keyed_by_date(&mut self, entries: Vec<Entry<'j>>) -> Result<Vec<Holiday<'j>>, LineError> {
        let dated = entries.into_iter().filter(|entry| entry.name.starts_with(char::is_numeric));
        dated
            .map(|entry| {
                let day = self.day(entry.raw_name)?;
                let name = if entry.value.get().starts_with('"') { "" } else { "holiday" };
                let cells = json::entries(entry.value);
                let cells = cells.unwrap_or_else(|| vec![Entry { name: name.into(), ..entry }]);
                Ok(Holiday { day, cells })
            })
            .collect()
    }

    fn holiday(&mut self, start: &RawValue, cells: Vec<Entry<'j>>) -> Result<Found<'j>, LineError> {
        let day = self.day(start)?;
        if let Some(end) = dated(&cells, END_KEYS).filter(|_| !has_times_of_one_day(&cells)) {
            // Google's `"end": {"date": …}` is the day after.
            let is_after = cells.iter().any(|it| it.name == "end" && json::is_object(it.value));
            let one_day = if is_after { day.date.tomorrow().unwrap_or(day.date) } else { day.date };
            if self.day(end)?.date > one_day {
                return Err((day.line, several_days(day.date)));
            }
        }
        let observed = dated(&cells, "observeddate observed").map(|it| self.day(it)).transpose()?;
        let observed = observed.map(|day| Holiday { day, cells: cells.clone() });
        Ok(Found::One(observed.into_iter().chain([Holiday { day, cells }]).collect()))
    }
}
