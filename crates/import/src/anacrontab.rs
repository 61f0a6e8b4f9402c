//! anacron's `PERIOD DELAY NAME COMMAND`: jobs that run once in a period, at no set time.

use std::collections::BTreeMap;

use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::job::Command;
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text::{fold, quoted};

use crate::crontab::dialect::{self, number};
use crate::crontab::line::{self, Line, split_word};
use crate::crontab::{SHELL, VariableBudget};
use crate::file::{File, Format, unreadable};
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::naming::Names;
use crate::source::{Entry, Source, Work};

/// The variables that anacron reads for itself.
const RANDOM_DELAY: &str = "RANDOM_DELAY";
const HOURS: &str = "START_HOURS_RANGE";

/// Whether the file has an anacrontab's name, or has anacron's lines and none of cron's.
pub fn is_one(file: &File, text: &str) -> bool {
    let is_cron = |text: &str| {
        matches!(line::parse(text), Line::Job(job)
            if dialect::of(&job, false).is_none() && job.schedule().is_ok())
    };
    let is_job = |text: &str| {
        dialect::is_anacron_job(&mut text.split_whitespace()) && !dialect::is_fcron(text)
    };
    file.base_name() == "anacrontab" || text.lines().any(is_job) && !text.lines().any(is_cron)
}

pub fn read(file: &File, host: &dyn Host) -> Result<Source, Finding> {
    let text = file.text();
    if text.contains('\0') {
        return Err(unreadable(file, "this is not a text file"));
    }
    let is_the_systems = host.full_path(file).ends_with("/etc/anacrontab");
    let (mut entries, mut findings) = (Vec::new(), Vec::new());
    let (mut env, mut budget) = (BTreeMap::new(), VariableBudget::default());
    let mut names = Names::default();
    for (number, text) in joined_lines(&text) {
        let place = Place::new(&file.name, number);
        match line::parse(&text) {
            Line::Blank | Line::Comment(_) => {}
            _ if text.contains(char::REPLACEMENT_CHARACTER) => findings.push(place.finding(
                Kind::InvalidLine,
                "the line has bytes that are invalid in the file's encoding",
                "save the file as UTF-8",
            )),
            Line::Variable { name, value } => _ = env.insert(name.to_owned(), value.to_owned()),
            Line::Job(_) | Line::Unknown => {
                budget.spend(&env);
                budget.check(&place)?;
                match job(text.trim(), &env, &place, &mut names) {
                    Ok(entry) => {
                        entries
                            .push(Entry { user: is_the_systems.then(|| "root".into()), ..entry });
                    }
                    Err(finding) => findings.push(finding),
                }
            }
        }
    }
    Ok(Source {
        name: file.name.clone(),
        format: Format::Anacrontab,
        entries,
        findings,
        assumption: None,
        switch_off: "put # before each imported line in that file".into(),
    })
}

/// Each line with those that a final `\` joins to it, and the number of the first.
fn joined_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut whole = first.to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            whole.extend(lines.next().map(|(_, next)| next));
        }
        Some((number, whole))
    })
}

fn job(
    text: &str,
    env: &BTreeMap<String, String>,
    place: &Place,
    names: &mut Names,
) -> Result<Entry, Finding> {
    let (period, rest) = split_word(text);
    let (delay, rest) = split_word(rest);
    let (name, command) = split_word(rest);
    let Some(delay) = number(delay).filter(|_| !command.is_empty()) else {
        return Err(place.finding(
            Kind::InvalidLine,
            "the line is neither a job of an anacrontab nor a variable",
            "write the period, the delay in minutes, a name and the command: `1 5 backup ./run.sh`",
        ));
    };
    let hours = env.get(HOURS).and_then(|range| start_hours(range));
    let (first_hour, end_hour) = hours.unwrap_or((0, 24));
    let start = delay.saturating_add(first_hour * 60).min(end_hour * 60 - 1);
    let schedule = schedule(period, start).ok_or_else(|| {
        place.finding(
            Kind::InvalidSchedule,
            format!("{} is not a period", quoted(period)),
            "write a number of days, @daily, @weekly, @monthly or @yearly",
        )
    })?;

    let mut entry = Entry::new(names.unique(name), place.clone());
    entry
        .losses
        .push("anacron's timing: a job has a set time, and is caught up if it is missed".into());
    entry.schedules.push(schedule);
    entry.catch_up = true;
    entry.quiet_hours =
        (end_hour - first_hour < 24).then(|| format!("{:02}:00-{first_hour:02}:00", end_hour % 24));
    let random = env.get(RANDOM_DELAY).and_then(|minutes| fold(minutes).parse::<u16>().ok());
    entry.jitter = random.filter(|minutes| *minutes > 0).map(|minutes| MINUTE * minutes.into());
    entry.work = Work::Command(Command::Shell(command.into()));
    entry.shell = env.get("SHELL").filter(|shell| !shell.is_empty() && *shell != SHELL).cloned();
    entry.env = env.clone();
    if let Some(address) = env.get("MAILTO").filter(|address| !address.is_empty()) {
        entry.losses.push(format!("MAILTO: output goes to `offpeak logs`, not to {address}"));
    }
    if hours.is_none() && env.contains_key(HOURS) {
        entry.losses.push(format!("{HOURS}, which is not a range of hours such as 3-22"));
    }
    Ok(entry)
}

/// `3-22`: from 03:00, and before 22:00.
fn start_hours(range: &str) -> Option<(u32, u32)> {
    let range = fold(range);
    let (from, to) = range.split_once('-')?;
    number(from).zip(number(to)).filter(|(from, to)| from < to && *to <= 24)
}

/// `start` is in minutes from midnight.
fn schedule(period: &str, start: u32) -> Option<Schedule> {
    let on = |days: &str| format!("{} {} {days}", start % 60, start / 60);
    let text = match (fold(period).to_lowercase().as_str(), number(period)) {
        ("@daily", _) | (_, Some(1)) => on("* * *"),
        ("@weekly", _) | (_, Some(7)) => on("* * 0"),
        ("@monthly", _) => on("1 * *"),
        ("@yearly" | "@annually", _) => on("1 1 *"),
        (_, days) => format!("every {}d", days?),
    };
    text.parse().ok()
}
