//! launchd property lists, XML or binary.

mod syntax;

use std::collections::HashSet;
use std::time::Duration;

use offpeak_core::model::duration;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Command;
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text::{self, quoted};
use plist::{Dictionary, Value};

use self::syntax::{line_at, parse, with_plain_integers};
use crate::file::{File, Format, MOST_TIMES, too_large};
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::naming::job_name;
use crate::source::{Dir, Entry, Source, State, Work, shell_word};

const PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";

const CALENDAR: &str = "StartCalendarInterval";
const INTERVAL: &str = "StartInterval";

/// In the order of cron's fields, which launchd also combines as cron does.
const CALENDAR_KEYS: [(&str, i64, i64); 5] =
    [("Minute", 0, 59), ("Hour", 0, 23), ("Day", 1, 31), ("Month", 1, 12), ("Weekday", 0, 7)];

/// Keys that a jobs file expresses, or that say nothing about how a job runs.
const UNDERSTOOD: [&str; 16] = [
    "AssociatedBundleIdentifiers",
    "Comment",
    "Disabled",
    "EnvironmentVariables",
    "Label",
    "Program",
    "ProgramArguments",
    "RunAtLoad",
    "ServiceDescription",
    "StandardErrorPath",
    "StandardOutPath",
    CALENDAR,
    INTERVAL,
    "UserName",
    "Version",
    "WorkingDirectory",
];

pub fn read(file: &File, host: &dyn Host) -> Result<Source, Finding> {
    let xml = if file.bytes.starts_with(b"bplist") {
        String::new()
    } else {
        with_plain_integers(&file.text())
    };
    let keys = parse(file, &xml)?;
    if keys.get(CALENDAR).and_then(Value::as_array).is_some_and(|times| times.len() > MOST_TIMES) {
        return Err(too_large(&file.name, "the job has more than 10,080 calendar times"));
    }
    let label = keys.get("Label").and_then(Value::as_string);
    let label = label.unwrap_or(file.base_name().trim_end_matches(".plist"));
    let mut plist = Plist { name: &file.name, xml: &xml, keys: &keys, findings: Vec::new() };
    let key = [CALENDAR, INTERVAL].into_iter().find(|key| keys.contains_key(key));
    let mut entry = Entry::new(job_name(label), plist.place(key.unwrap_or("Label")));
    plist.schedules(&mut entry);
    plist.command(&mut entry);
    plist.set_environment(&mut entry);
    plist.losses(&mut entry);
    entry.comments.extend(plist.string("Comment").map(String::from));
    let path = host.full_path(file);
    let is_daemon = path.contains("/LaunchDaemons/");
    let assumption = plist.user(&mut entry, is_daemon, path.contains("/LaunchAgents/"));
    let (sudo, domain) = if is_daemon { ("sudo ", "system") } else { ("", "gui/$(id -u)") };
    let target = format!("{domain}/{}", shell_word(label));
    Ok(Source {
        name: file.name.clone(),
        format: Format::Launchd,
        entries: if entry.schedules.is_empty() { Vec::new() } else { vec![entry] },
        findings: plist.findings,
        assumption,
        switch_off: format!("{sudo}launchctl bootout {target}; {sudo}launchctl disable {target}"),
    })
}

struct Plist<'a> {
    name: &'a str,
    /// Empty for a binary file, which has no lines.
    xml: &'a str,
    keys: &'a Dictionary,
    findings: Vec<Finding>,
}

impl<'a> Plist<'a> {
    fn place(&self, key: &str) -> Place {
        let is_live = |at: &usize| self.xml[..*at].rfind("<!--") <= self.xml[..*at].rfind("-->");
        let tag = format!("<key>{key}</key>");
        let found = self.xml.match_indices(&tag).map(|(at, _)| at).take(16).find(is_live);
        Place::new(self.name, found.map(|at| line_at(self.xml, at)))
    }

    fn report(&mut self, key: &str, kind: Kind, message: impl Into<String>, fix: &str) {
        self.findings.push(self.place(key).finding(kind, message, fix));
    }

    fn string(&self, key: &str) -> Option<&'a str> {
        self.keys.get(key).and_then(Value::as_string)
    }

    fn is_true(&self, key: &str) -> bool {
        self.keys.get(key).and_then(Value::as_boolean) == Some(true)
    }

    fn schedules(&mut self, entry: &mut Entry) {
        let times = match self.keys.get(CALENDAR) {
            Some(Value::Array(times)) => times.as_slice(),
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        let place = self.place(CALENDAR);
        let (mut schedules, mut found) = (Vec::new(), Vec::new());
        for time in times {
            match calendar(time, &place, &mut found) {
                Ok(schedule) => schedules.push(schedule),
                Err(finding) => found.push(finding),
            }
        }
        entry.set_schedules(schedules);
        // All the times have one place, so a mistake that they share is reported once.
        let mut told = HashSet::new();
        self.findings
            .extend(found.into_iter().filter(|finding| told.insert(finding.message.clone())));
        // launchd catches up a calendar time missed in sleep, and never for an interval.
        entry.catch_up = !entry.schedules.is_empty();
        if let Some(seconds) = self.keys.get(INTERVAL) {
            self.interval(seconds, entry);
        }
        if self.is_true("RunAtLoad") {
            entry.schedules.extend("@reboot".parse().ok());
        }
        if self.is_true("Disabled") {
            entry.state = State::Disabled;
            let fix = "remove the key to run it; `launchctl enable` also overrides it";
            self.report("Disabled", Kind::NotScheduled, "the job is disabled", fix);
        }
        if times.is_empty() && !self.keys.contains_key(INTERVAL) {
            let meant = |key: &&String| text::closest(key, [CALENDAR, INTERVAL]).is_some();
            match self.keys.keys().filter(|key| *key != CALENDAR).find(meant) {
                Some(key) => {
                    let message = format!("launchd ignores the key {}", quoted(key));
                    let fix = "write StartCalendarInterval or StartInterval";
                    self.report(key, Kind::InvalidSchedule, message, fix);
                }
                None => {
                    let message = "the job has no StartCalendarInterval or StartInterval";
                    self.report("Label", Kind::NotScheduled, message, "leave it to launchd");
                }
            }
            entry.schedules.clear();
        }
    }

    fn interval(&mut self, seconds: &Value, entry: &mut Entry) {
        let fix = "write a number of seconds above 0, as in <integer>3600</integer>";
        let length = seconds.as_unsigned_integer().map(Duration::from_secs);
        let schedule = length
            .ok_or_else(|| InputError::new("StartInterval is not a whole number of seconds"))
            .and_then(|length| format!("every {}", duration::exact(length)).parse());
        match schedule {
            Ok(schedule) => entry.schedules.push(schedule),
            Err(error) => return self.report(INTERVAL, Kind::InvalidSchedule, error.message, fix),
        }
        entry.losses.push("the phase of StartInterval, which launchd counts from loading".into());
        if entry.catch_up {
            entry.losses.push("one rule for each key: a missed interval is caught up too".into());
            self.report(
                INTERVAL,
                Kind::TwoSchedules,
                "StartInterval and StartCalendarInterval both start the job, each on its own",
                "remove one of them, unless both sets of runs are meant",
            );
        }
    }

    fn command(&mut self, entry: &mut Entry) {
        const KEY: &str = "ProgramArguments";
        let words = |words: &Value| -> Option<Vec<String>> {
            words.as_array()?.iter().map(|word| word.as_string().map(String::from)).collect()
        };
        let mut argv = self.keys.get(KEY).map_or(Some(Vec::new()), words);
        if let (Some(argv), Some(program)) = (&mut argv, self.string("Program")) {
            let own_name: Option<String> =
                argv.splice(..argv.len().min(1), [program.into()]).next();
            if let Some(name) = own_name.filter(|name| name != program) {
                entry.losses.push(format!("the program's name for itself, {}", quoted(&name)));
            }
        }
        let Some(argv) = argv.filter(|argv| argv.first().is_some_and(|first| !first.is_empty()))
        else {
            let fix = "give ProgramArguments an <array> with one <string> for each word";
            return self.report(KEY, Kind::NoCommand, "the job has no program", fix);
        };
        let needs_shell = |word: &&String| {
            word.starts_with("~/") || ["|", ">", ">>", "&&", "2>&1"].contains(&word.as_str())
        };
        let is_shell_script = |word: &String| ["-c", "-lc", "-ic"].contains(&word.as_str());
        if let Some(word) = argv.iter().take_while(|word| !is_shell_script(word)).find(needs_shell)
        {
            let message = format!("launchd uses no shell, so {} is passed as it is", quoted(word));
            self.report(KEY, Kind::NotExpanded, message, "write it out, or run it with `sh -c`");
        }
        entry.work = Work::Command(Command::Argv(argv));
    }

    fn set_environment(&mut self, entry: &mut Entry) {
        const KEY: &str = "EnvironmentVariables";
        entry.env.insert("PATH".into(), PATH.into());
        for (name, value) in self.keys.get(KEY).and_then(Value::as_dictionary).into_iter().flatten()
        {
            entry.env.extend(value.as_string().map(|value| (name.clone(), value.into())));
        }
        if entry.env["PATH"].contains(['$', '~']) {
            let message = "launchd does not expand `$` or `~` in PATH";
            self.report(KEY, Kind::NotExpanded, message, "write the value out in full");
        }
        if let Some(dir) = self.string("WorkingDirectory") {
            entry.dir = Dir::Path(dir.into());
        }
    }

    /// launchd obeys `UserName` only in a daemon. Gives what was assumed of a file that could be
    /// either.
    fn user(
        &mut self,
        entry: &mut Entry,
        is_daemon: bool,
        is_among_agents: bool,
    ) -> Option<String> {
        const KEY: &str = "UserName";
        if is_daemon {
            entry.user = Some(self.string(KEY).unwrap_or("root").into());
            return None;
        }
        let user = self.string(KEY)?;
        let session = self.keys.get("LimitLoadToSessionType");
        if is_among_agents || session.is_some_and(|session| session.as_string() != Some("System")) {
            let message = "launchd ignores UserName in an agent, which runs as whoever logs in";
            let fix = "remove the key, or install the job in /Library/LaunchDaemons";
            self.report(KEY, Kind::IgnoredSetting, message, fix);
            return None;
        }
        entry.user = Some(user.into());
        Some("launchd obeys UserName only in a daemon. If this is an agent, remove `user`.".into())
    }

    fn losses(&self, entry: &mut Entry) {
        let outputs = ["StandardOutPath", "StandardErrorPath"];
        let kept = |key: &&str| self.string(key).is_some_and(|path| path != "/dev/null");
        let outputs: Vec<&str> = outputs.into_iter().filter(kept).collect();
        if !outputs.is_empty() {
            entry.losses.push(format!("{}: output goes to `offpeak logs`", outputs.join(", ")));
        }
        if self.is_true("RunAtLoad") {
            entry.losses.push("RunAtLoad at each login: `@reboot` runs once a boot".into());
        }
        let matters = |(key, value): &(&String, &Value)| {
            !UNDERSTOOD.contains(&key.as_str()) && value.as_boolean() != Some(false)
        };
        let others: Vec<&str> = self.keys.iter().filter(matters).map(|(key, _)| &**key).collect();
        if !others.is_empty() {
            entry.losses.push(format!("launchd's {}", others.join(", ")));
        }
    }
}

fn calendar(time: &Value, place: &Place, found: &mut Vec<Finding>) -> Result<Schedule, Finding> {
    let invalid = |message: String, fix: String| place.finding(Kind::InvalidSchedule, message, fix);
    let time = time.as_dictionary().ok_or_else(|| {
        invalid(
            format!("{CALENDAR} holds no <dict>"),
            "give it a <dict>, or an <array> of them".into(),
        )
    })?;
    let known = CALENDAR_KEYS.map(|(key, ..)| key);
    for key in time.keys().filter(|key| !known.contains(&key.as_str())).take(known.len()) {
        let message = format!("launchd ignores the key {}, so it limits nothing", quoted(key));
        found.push(invalid(message, format!("use one of: {}", known.join(", "))));
    }
    let field = |&(key, least, most): &(&str, i64, i64)| match time.get(key) {
        None => Ok("*".to_owned()),
        Some(value) => match value.as_signed_integer() {
            Some(number) if (least..=most).contains(&number) => Ok(number.to_string()),
            _ => Err(invalid(
                format!("{key} is not an <integer> from {least} to {most}"),
                "write one number; for several times, use an <array> with a <dict> for each".into(),
            )),
        },
    };
    let fields = CALENDAR_KEYS.iter().map(field).collect::<Result<Vec<_>, _>>()?;
    if !time.contains_key("Minute") {
        let message = "a missing Minute means every minute, so the job runs 60 times in an hour";
        found.push(place.finding(Kind::EveryMinute, message, "add a Minute key"));
    }
    if time.contains_key("Day") && time.contains_key("Weekday") {
        let message = "the job runs on its Day OR on its Weekday, not only when both match";
        found.push(place.finding(
            Kind::DayOrWeekday,
            message,
            "keep one; test the other in the job",
        ));
    }
    // Each field is in range, so only the date as a whole can be at fault.
    let schedule = Schedule::cron(&fields.join(" ")).map_err(|_| {
        let message = format!("the job never runs: month {} has no day {}", fields[3], fields[2]);
        place.finding(Kind::NeverRuns, message, "choose a day that the month has")
    })?;
    found.extend(schedule.day_warning().map(|warning| place.day_warning("the job", warning)));
    Ok(schedule)
}
