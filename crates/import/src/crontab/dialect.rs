//! Lines of other schedulers that look like a crontab's. Read as cron, their extra fields would
//! become the start of the command.

use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text::{fold, quoted};

use super::line::{JobLine, split_word};
use crate::finding::{Finding, Kind, Place};

const WEEKDAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

#[derive(Clone, Copy)]
pub enum Dialect {
    /// Seconds before the five fields, or a year after them.
    MoreFields,
    Anacron,
    /// `ID=backup FREQ=1d` or `AFTER=`, which decide when the job runs.
    Dcron,
}

/// The scheduler that the line was written for, if that is not cron.
pub fn of(job: &JobLine, has_users: bool) -> Option<Dialect> {
    let mut words = job.fields.iter().copied().chain(job.rest.split_whitespace());
    let next = split_word(job.rest).0;
    // `mon` may be an account, and after `@daily` it can only be that or a program.
    let is_name = (has_users || job.fields.len() == 1)
        && next.chars().all(|letter| letter.is_ascii_lowercase());
    let tags = || job.rest.split_whitespace().skip(has_users.into()).take(3);
    let has_tag = |tag: &str| tags().any(|word| word.starts_with(tag));
    if is_anacron_job(&mut words) {
        Some(Dialect::Anacron)
    } else if is_field(next) && !is_name {
        Some(Dialect::MoreFields)
    } else {
        (has_tag("ID=") && (has_tag("FREQ=") || has_tag("AFTER="))).then_some(Dialect::Dcron)
    }
}

pub fn number(word: &str) -> Option<u32> {
    fold(word).trim().parse().ok()
}

/// Whether a line that has these words has anacron's fields, and not cron's.
pub fn is_anacron_job<'a>(words: &mut impl Iterator<Item = &'a str>) -> bool {
    let [Some(period), Some(delay), Some(name), Some(program)] = [(); 4].map(|()| words.next())
    else {
        return false;
    };
    // Where cron has its day and its month, even if it is a wrong one.
    let is_cron = |word: &str| is_field(word) || word == "H";
    let is_month = |word: &str| Schedule::cron(&format!("0 0 1 {word} *")).is_ok();
    let has_days = number(period).is_some_and(|days| days > 0)
        && !name.contains(['/', '~', ',', '('])
        && !is_cron(name)
        && !is_cron(program)
        && !is_month(program);
    number(delay).is_some() && (has_days || fold(period).starts_with('@'))
}

/// Whether a word can be a weekday or a year of a cron schedule, Quartz's forms included.
pub fn is_field(word: &str) -> bool {
    let word = fold(word);
    let is_value = |value: &str| {
        let value = value.strip_suffix('L').unwrap_or(value);
        let is_named =
            |name: &&str| name.eq_ignore_ascii_case(value) || name[..3].eq_ignore_ascii_case(value);
        let is_number = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
        is_number || WEEKDAYS.iter().any(is_named)
    };
    word.starts_with(['*', '?'])
        || word == "L"
        || word.split([',', '-', '/', '#', '.']).all(is_value)
}

impl Dialect {
    pub fn finding(self, job: &JobLine, place: &Place) -> Finding {
        let next = split_word(job.rest).0;
        let (message, fix) = match self {
            Self::MoreFields => (
                format!(
                    "the schedule has more than five fields, so {}",
                    match next.starts_with('*') {
                        true => "Debian's cron drops the whole file".into(),
                        false => format!("cron would take {} for the command", quoted(next)),
                    }
                ),
                "write minute, hour, day, month and weekday; cron has no seconds or years",
            ),
            Self::Anacron => (
                "the line has an anacrontab's period, delay and name, and not five fields".into(),
                "write five fields and the command; for an anacrontab, add --format anacrontab",
            ),
            Self::Dcron => (
                "the line has dcron's FREQ= or AFTER=, which other crons do not obey".into(),
                "remove them; a jobs file has `every 1d` and `after`",
            ),
        };
        place.finding(Kind::InvalidSchedule, message, fix)
    }
}

/// fcron's `&options`, `%period`, `!options` and `@options FREQUENCY` lines.
pub fn is_fcron(line: &str) -> bool {
    let (first, rest) = split_word(line.trim_start());
    let has_frequency = rest.starts_with(|letter: char| letter.is_ascii_digit());
    match first.strip_prefix('@') {
        Some(options) => has_frequency && (options.is_empty() || options.contains(['(', ','])),
        None => first.starts_with(['&', '%', '!']),
    }
}

pub fn fcron(place: &Place) -> Finding {
    place.finding(
        Kind::InvalidLine,
        "the line is in fcron's own syntax, which neither cron nor offpeak reads",
        "write five fields and the command, or add the job to a jobs file",
    )
}
