//! The columns that mark a date in a list as not being a holiday.

use std::collections::HashMap;

use jiff::civil::Date;
use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{label, quoted};

use super::LineError;

pub const MAX_COLUMNS: usize = 100;

const OFF_HEADINGS: &str = "holiday publicholiday bankholiday nationalholiday dayoff offday off \
    closed nonworking nonworkingday skip public enabled active valid 休日 祝日 休み 休 休業 休業日 \
    休館日 休診日 定休日 公休 有効 是否放假";
const WORK_WORDS: &str = "workday workdays workingday workingdays working businessday businessdays \
    tradingday makeupworkday 営業日 営業 出勤日 出勤 稼働日 稼働 勤務日 振替出勤 振替出勤日 休日出勤 \
    补班 工作日";
const VOID_WORDS: &str = "cancelled canceled deleted removed disabled inactive revoked 取消 取り消し 中止 削除 無効 廃止";
const STATUS_HEADINGS: &str = "status state 状態 ステータス";
const TYPE_HEADINGS: &str = "type kind category daytype holidaytype 区分 種別 種類 分類";
/// These deny a holiday only in a column of statuses or types.
const PLAIN_DAYS: &str = "work open weekday normal observance draft rejected 平日 通常";
const HOLIDAY_STATUSES: &str = "holiday closed off active enabled confirmed approved official \
    observed tentative ok success 休日 祝日 休み 休業 休業日 有効 確定";
/// So many days in a row are a calendar, and not a list of holidays.
const CALENDAR_DAYS: usize = 28;

/// Quoted headings, each with the number of rows that its column denies.
pub type LeftOut = Vec<(String, usize)>;

#[derive(Clone, Copy)]
pub struct Day {
    pub line: u64,
    pub date: Date,
}

pub fn names_working_days(heading: &str) -> bool {
    label::is_in(label::subject(&label::key(heading)), WORK_WORDS)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Yes means a day off.
    Off,
    /// Yes means that it is not one.
    NotOff,
    Status,
    Type,
    Other,
}

/// What one column says, as the places in `days` of its rows.
struct Column {
    heading: String,
    kind: Kind,
    /// Its heading asks a question, as `is_holiday` does, so it holds no names.
    is_question: bool,
    holidays: Vec<usize>,
    denied: Vec<usize>,
    empty: Vec<usize>,
    /// The first row with any other text, and that text.
    other: Option<(usize, String)>,
}

/// Gathers a list's rows: what an empty cell means depends on the rest of its column.
#[derive(Default)]
pub struct Marks {
    days: Vec<Day>,
    columns: Vec<Column>,
    places: HashMap<String, usize>,
}

impl Column {
    fn new(heading: &str) -> Self {
        let key = label::key(heading);
        let subject = label::subject(&key);
        let kinds = [
            (OFF_HEADINGS, Kind::Off),
            (WORK_WORDS, Kind::NotOff),
            (VOID_WORDS, Kind::NotOff),
            ("work open", Kind::NotOff),
            (STATUS_HEADINGS, Kind::Status),
            (TYPE_HEADINGS, Kind::Type),
        ];
        let kind = kinds.iter().find(|(list, _)| label::is_in(subject, list));
        Self {
            heading: heading.into(),
            kind: kind.map_or(Kind::Other, |(_, kind)| *kind),
            is_question: subject != key,
            holidays: Vec::new(),
            denied: Vec::new(),
            empty: Vec::new(),
            other: None,
        }
    }

    fn add(&mut self, row: usize, value: &str, key: &str) {
        let is_holiday = match (self.kind, label::yes_or_no(key)) {
            _ if key.is_empty() => return self.empty.push(row),
            (Kind::NotOff, Some(yes)) => Some(!yes),
            (Kind::Off | Kind::Status | Kind::Other, Some(yes)) => Some(yes),
            (Kind::Other, None) => None,
            _ if [PLAIN_DAYS, WORK_WORDS, VOID_WORDS].iter().any(|it| label::is_in(key, it)) => {
                Some(false)
            }
            (Kind::Status | Kind::NotOff, _) if label::is_in(key, HOLIDAY_STATUSES) => Some(true),
            _ => None,
        };
        match is_holiday {
            Some(true) => self.holidays.push(row),
            Some(false) => self.denied.push(row),
            None => drop(self.other.get_or_insert_with(|| (row, quoted(value)))),
        }
    }

    /// The rows that it denies, or the first one about which it is unclear.
    fn denies(self, is_calendar: bool) -> Result<Vec<usize>, (usize, String)> {
        let heading = match self.heading.as_str() {
            "" => "a column with no heading".into(),
            heading => quoted(heading),
        };
        let is_marked = (!self.holidays.is_empty(), !self.denied.is_empty());
        // `state` is as often a part of a country.
        let is_strict = self.is_question
            || self.kind == Kind::NotOff
            || self.kind == Kind::Status && label::key(&self.heading) != "state";
        match (self.kind, self.other, self.empty.first(), is_marked) {
            (Kind::Other, None, _, (_, true)) if is_calendar || self.heading.is_empty() => {
                Err((self.denied[0], format!("{heading} says no")))
            }
            (Kind::Other, ..) => Ok(Vec::new()),
            (_, Some((row, value)), ..) if is_strict => Err((row, format!("{heading} is {value}"))),
            // Only the holidays are marked, or only they have a name.
            (Kind::Off | Kind::NotOff, _, Some(_), (true, false)) => Ok(self.empty),
            (Kind::Off, Some(_), Some(_), _) if is_calendar => {
                Ok([self.empty, self.denied].concat())
            }
            (Kind::Off | Kind::NotOff, _, Some(row), (true, true)) => {
                Err((*row, format!("{heading} is empty")))
            }
            _ => Ok(self.denied),
        }
    }
}

impl Marks {
    /// A date, with the heading and the value of each other cell in its row.
    pub fn add<'a>(&mut self, day: Day, cells: impl Iterator<Item = (&'a str, &'a str)>) {
        let row = self.days.len();
        self.days.push(day);
        for (heading, value) in cells {
            let key = label::key(value);
            // Without a heading, a 0 does not mean "no".
            if heading.is_empty() && !label::is_in(&key, "true false yes no") {
                continue;
            }
            let place = self.places.get(heading).copied().unwrap_or_else(|| {
                self.places.insert(heading.into(), self.columns.len());
                self.columns.push(Column::new(heading));
                self.columns.len() - 1
            });
            self.columns[place].add(row, value, &key);
        }
    }

    /// Adds to `left_out` the heading of each column that denies rows, and how many.
    pub fn holidays(self, left_out: &mut LeftOut) -> Result<Vec<Date>, LineError> {
        let Self { days, mut columns, .. } = self;
        let mut denied = Vec::new();
        let follows = |pair: &[Day]| pair[0].date.tomorrow().is_ok_and(|next| next == pair[1].date);
        let is_calendar = days.len() >= CALENDAR_DAYS && days.windows(2).all(follows);
        // A column with an unknown heading matters only if no known one picks out the holidays.
        columns.sort_by_key(|column| column.kind == Kind::Other);
        for column in columns {
            if column.kind == Kind::Other && !denied.is_empty() {
                break;
            }
            let heading = quoted(&column.heading);
            let rows = column.denies(is_calendar).map_err(|(row, what)| {
                let Day { line, date } = days[row];
                let message = format!("it is unclear whether {date} is a holiday: {what}");
                let hint = "head the column `is_holiday` and write true or false in each row, \
                            or list only the holidays";
                (line, InputError::new(message).with_hint(hint))
            })?;
            left_out.extend((!rows.is_empty()).then_some((heading, rows.len())));
            denied.extend(rows);
        }
        let mut dates: Vec<_> = days.iter().map(|day| Some(day.date)).collect();
        denied.into_iter().for_each(|row| dates[row] = None);
        Ok(dates.into_iter().flatten().collect())
    }
}
