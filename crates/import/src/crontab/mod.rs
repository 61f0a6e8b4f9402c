//! Crontabs, read as Debian's cron reads them, with the additions of cronie, macOS and OpenBSD.

pub mod dialect;
pub mod line;
pub mod mistakes;
mod path;
mod user_column;

use std::collections::BTreeMap;
use std::time::Duration;

use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::job::{Command, Overlap};
use offpeak_core::model::text::quoted;
use offpeak_core::model::zone::Zone;

use self::line::{JobLine, Line, split_word};
use crate::file::{File, Format, unreadable};
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::naming;
use crate::source::{Dir, Entry, Source, Work, shell_word};

pub(crate) const SHELL: &str = "/bin/sh";
const MOST_COMMENT_LINES: usize = 5;

/// What macOS's `@AppleNotOnBattery` asks before it starts a job.
const NOT_ON_BATTERY: [&str; 3] = [SHELL, "-c", "! pmset -g ps | grep -q 'Battery Power'"];

/// Every job gets its own copy of the variables above it, so their sum needs a bound.
const MOST_VARIABLE_BYTES: usize = 64 * 1024 * 1024;

/// Counts the copies that jobs take of their variables.
#[derive(Default)]
pub(crate) struct VariableBudget(usize);

impl VariableBudget {
    pub fn spend(&mut self, env: &BTreeMap<String, String>) {
        self.0 += env.iter().map(|(name, value)| name.len() + value.len() + 64).sum::<usize>();
    }

    pub fn check(&self, place: &Place) -> Result<(), Finding> {
        if self.0 <= MOST_VARIABLE_BYTES {
            return Ok(());
        }
        let message = "the variables of these jobs add up to more than 64 MiB";
        Err(place.finding(Kind::Unreadable, message, "split the file"))
    }
}

/// `format` is one of the two kinds of crontab, or `None` to tell from the file.
pub fn read(file: &File, format: Option<Format>, host: &dyn Host) -> Result<Source, Finding> {
    let text = file.text();
    let lines: Vec<Line> = text.split('\n').map(line::parse).collect();
    let verdict = match format {
        Some(format) => {
            user_column::UserColumn { has_users: format == Format::SystemCrontab, is_sure: true }
        }
        None => user_column::detect(&host.full_path(file), &lines, host),
    };
    refuse_other_text(file, &text, &lines)?;

    let mut reader = Reader { has_users: verdict.has_users, ..Reader::default() };
    let inherited = path::inherited(&lines, host);
    reader.env.insert("PATH".into(), inherited.as_deref().unwrap_or(path::FIXED).into());
    for (index, (line, text)) in lines.iter().zip(text.split('\n')).enumerate() {
        let place = Place::new(&file.name, index + 1);
        reader.line(line, text, &place);
        reader.budget.check(&place)?;
    }
    let Reader { mut entries, mut findings, commands, .. } = reader;
    let commands: Vec<&str> = commands.iter().map(String::as_str).collect();
    for (entry, name) in entries.iter_mut().zip(naming::for_commands(&commands)) {
        entry.name = name;
    }
    if let Some(Line::Job(_) | Line::Variable { .. }) = lines.last() {
        findings.push(Place::new(&file.name, lines.len()).finding(
            Kind::NoFinalNewline,
            "the last line has no newline, so cron ignores that line or the whole file",
            "end the file with a newline",
        ));
    }
    if let Some(entry) = entries.first().filter(|_| !verdict.is_sure) {
        let (taken, other) = match verdict.has_users {
            true => ("a user", Format::Crontab),
            false => ("the command", Format::SystemCrontab),
        };
        findings.push(entry.place.finding(
            Kind::UserColumn,
            format!("the word after the schedule is taken as {taken}, but no line makes it sure"),
            format!("if that is wrong, add --format {other}"),
        ));
    }
    let (format, switch_off) = match verdict.has_users {
        true => (Format::SystemCrontab, "put # before each imported line in that file"),
        false => (Format::Crontab, "run `crontab -e` and put # before each imported line"),
    };
    let sets_path = lines.iter().any(|line| matches!(line, Line::Variable { name: "PATH", .. }));
    let is_assumed = inherited.is_none() && !sets_path && !entries.is_empty();
    Ok(Source {
        name: file.name.clone(),
        format,
        entries,
        findings,
        assumption: is_assumed.then(path::assumption),
        switch_off: switch_off.into(),
    })
}

fn refuse_other_text(file: &File, text: &str, lines: &[Line]) -> Result<(), Finding> {
    let has_a_schedule = |line: &Line| {
        matches!(line, Line::Job(job) if job.fields.len() == 5
            || job.fields.contains(&"*")
            || job.fields[0].starts_with('@'))
    };
    let stray = lines.iter().position(|line| matches!(line, Line::Unknown | Line::Job(_)));
    match stray.filter(|_| !lines.iter().any(has_a_schedule)) {
        _ if text.contains('\0') => Err(unreadable(file, "this is not a text file")),
        Some(index) if text.lines().any(dialect::is_fcron) => Err(Finding {
            kind: Kind::Unreadable,
            ..dialect::fcron(&Place::new(&file.name, index + 1))
        }),
        Some(index) => Err(Finding {
            place: Place::new(&file.name, index + 1),
            ..unreadable(file, "this is not a crontab: no line has a schedule")
        }),
        None => Ok(()),
    }
}

/// Reads the options that come before a command, and gives the command.
fn take_options<'a>(mut rest: &'a str, entry: &mut Entry) -> &'a str {
    loop {
        let (word, after) = split_word(rest);
        // OpenBSD's and cronie's: no mail, no log, and one copy at a time.
        let is_letters = |letters: &&str| {
            !letters.is_empty() && letters.chars().all(|letter| "nqs".contains(letter))
        };
        match word.strip_prefix('-').filter(is_letters) {
            Some(letters) if letters.contains('s') => entry.overlap = Overlap::Skip,
            Some(_) => {}
            None if word == "@AppleNotOnBattery" => {
                entry.only_if = Some(Command::Argv(NOT_ON_BATTERY.map(String::from).into()));
            }
            None => return rest,
        }
        rest = after;
    }
}

/// A variable applies to the lines below it, so reading carries state.
#[derive(Default)]
struct Reader {
    has_users: bool,
    env: BTreeMap<String, String>,
    zone: Option<Zone>,
    jitter: Option<Duration>,
    budget: VariableBudget,
    /// The comment lines just above the line being read.
    comments: Vec<String>,
    entries: Vec<Entry>,
    /// Of each entry, to name it by.
    commands: Vec<String>,
    findings: Vec<Finding>,
}

impl Reader {
    fn line(&mut self, line: &Line, text: &str, place: &Place) {
        let invalid = |message: &str, fix| Err(place.finding(Kind::InvalidLine, message, fix));
        let read = match line {
            Line::Blank => Ok(()),
            Line::Comment(comment) => return self.comment(comment),
            _ if text.contains(char::REPLACEMENT_CHARACTER) => invalid(
                "the line has bytes that are invalid in the file's encoding",
                "save the file as UTF-8",
            ),
            _ if dialect::is_fcron(text) => Err(dialect::fcron(place)),
            Line::Variable { name, value } => {
                self.findings.extend(mistakes::in_variable(name, value, text, place));
                self.variable(name, value, place)
            }
            Line::Job(job) => self.job(job, place),
            Line::Unknown => invalid(
                "the line is neither a job nor a variable, so Debian's cron drops the whole file",
                "put # before it; a job takes one line, and a variable no `export`",
            ),
        };
        self.findings.extend(read.err());
        self.comments.clear();
    }

    /// A job that is commented out ends the comments that were about it.
    fn comment(&mut self, comment: &str) {
        match line::parse(comment) {
            Line::Job(job) if job.schedule().is_ok() => self.comments.clear(),
            _ if comment.is_empty() => {}
            _ => self.comments.push(comment.split_whitespace().collect::<Vec<_>>().join(" ")),
        }
    }

    fn variable(&mut self, name: &str, value: &str, place: &Place) -> Result<(), Finding> {
        self.env.insert(name.into(), value.into());
        match name {
            "CRON_TZ" if value.is_empty() => self.zone = None,
            "CRON_TZ" => {
                let invalid = |error| place.error(Kind::InvalidLine, error, "name a time zone");
                self.zone = Some(value.parse().map_err(invalid)?);
                self.findings.push(place.finding(
                    Kind::NotPortable,
                    format!(
                        "cronie reads the lines below in {value}, as offpeak does here, but the \
                         cron of Debian, Ubuntu and macOS ignores CRON_TZ"
                    ),
                    "on those, write the times in the host's zone; a jobs file has `timezone`",
                ));
            }
            "TZ" if self.zone.is_none() => self.findings.push(place.finding(
                Kind::IgnoredSetting,
                "TZ reaches the commands, but the schedule stays in the host's zone",
                "write the times in the host's zone, or set `timezone` in a jobs file",
            )),
            "RANDOM_DELAY" => {
                let minutes = value.parse::<u16>().ok().filter(|minutes| *minutes > 0);
                self.jitter = minutes.map(|minutes| MINUTE * minutes.into());
            }
            _ => {}
        }
        Ok(())
    }

    fn job(&mut self, job: &JobLine, place: &Place) -> Result<(), Finding> {
        if let Some(dialect) = dialect::of(job, self.has_users) {
            return Err(dialect.finding(job, place));
        }
        let schedule = job.schedule().map_err(|error| mistakes::refused(job, error, place))?;
        let mut entry = Entry::new(naming::job_name(""), place.clone());
        entry.overlap = Overlap::Allow;
        let rest = self.take_user(job.rest, &mut entry)?;
        self.findings.extend(mistakes::in_schedule(job, &schedule, entry.user.as_deref(), place));
        let rest = take_options(rest, &mut entry);
        let split = line::split_at_percent(rest);
        if split.command.trim().is_empty() {
            let message = format!("{} has no command", job.shown());
            return Err(place.finding(Kind::NoCommand, message, "put it on the same line"));
        }
        let shell = self.env.get("SHELL").filter(|shell| !shell.is_empty());
        let shell = shell.map_or(SHELL, String::as_str);
        self.findings.extend(mistakes::in_command(&split, shell, place));
        entry.work = Work::Command(Command::Shell(
            match split.stdin.as_ref().filter(|input| !input.is_empty()) {
                Some(input) => {
                    let [input, shell, command] = [input, shell, &split.command].map(shell_word);
                    format!("printf %s {input} | {shell} -c {command}")
                }
                None => {
                    entry.shell = (shell != SHELL).then(|| shell.into());
                    let trimmed = split.command.trim_end_matches([' ', '\t']);
                    if trimmed.ends_with('\\') { split.command.clone() } else { trimmed.into() }
                }
            },
        ));
        self.set_environment(&mut entry, job);
        // A longer block is the head of the file, and not about this job.
        if self.comments.len() <= MOST_COMMENT_LINES {
            entry.comments = std::mem::take(&mut self.comments);
        }
        entry.schedules.push(schedule);
        self.entries.push(entry);
        self.commands.push(split.command);
        Ok(())
    }

    fn take_user<'a>(&mut self, rest: &'a str, entry: &mut Entry) -> Result<&'a str, Finding> {
        let (word, command) = split_word(rest);
        if !self.has_users {
            if user_column::is_usual_account(word) && !command.is_empty() {
                self.findings.push(entry.place.finding(
                    Kind::UserColumn,
                    format!("`{word}` is run as a command: a user's crontab has no user column"),
                    "remove it, or add --format system-crontab if this is a system crontab",
                ));
            }
            return Ok(rest);
        }
        let Some((user, group)) = user_column::account(word) else {
            return Err(entry.place.finding(
                Kind::InvalidLine,
                format!("{} stands where a system crontab has its user", quoted(word)),
                "put a user before the command, or add --format crontab",
            ));
        };
        entry.user = Some(user.into());
        entry.losses.extend(group.map(|group| format!("the group {group}")));
        Ok(command)
    }

    /// Applies the variables above a job to it.
    fn set_environment(&mut self, entry: &mut Entry, job: &JobLine) {
        self.budget.spend(&self.env);
        entry.env = self.env.clone();
        entry.env.entry("SHELL".into()).or_insert_with(|| SHELL.into());
        // Cron lets no crontab change this one.
        entry.env.remove("LOGNAME");
        let set = |name| self.env.get(name).filter(|value| !value.is_empty());
        entry.dir = set("HOME").map_or(Dir::Home, |home| Dir::Path(home.clone()));
        entry.zone = self.zone.clone();
        entry.jitter = self.jitter;
        if let Some(address) = set("MAILTO") {
            entry.losses.push(format!("MAILTO: output goes to `offpeak logs`, not to {address}"));
        }
        if job.is_random() {
            entry.losses.push("the random time: `H` picks one, from the job's name".into());
        }
    }
}
