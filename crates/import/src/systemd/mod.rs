//! systemd timers, each with the service that it starts.

mod calendar;
mod exec;
mod service;
mod unit;
mod words;

use offpeak_core::model::duration;
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text::{closest, quoted};

use self::service::Service;
use self::unit::{Setting, Unit};
use self::words::{Specifiers, UnitName};
use crate::file::{File, Format, MOST_TIMES, too_large};
use crate::finding::{Finding, Kind, Place};
use crate::host::Host;
use crate::naming::job_name;
use crate::source::{Entry, Source, State, shell_word};

const TRIGGERS: [&str; 6] = [
    "OnCalendar",
    "OnBootSec",
    "OnStartupSec",
    "OnActiveSec",
    "OnUnitActiveSec",
    "OnUnitInactiveSec",
];

/// With the triggers: keys that a jobs file expresses, or that say nothing about how a job runs.
const UNDERSTOOD: [&str; 7] = [
    "AccuracySec",
    "Description",
    "Documentation",
    "FixedRandomDelay",
    "Persistent",
    "RandomizedDelaySec",
    "Unit",
];

/// systemd's own limit.
const LONGEST_NAME: usize = 255;

/// Of a unit with its drop-ins. systemd allows one line that much.
const MOST_UNIT_BYTES: usize = 1024 * 1024;

pub fn read(file: &File, host: &dyn Host) -> Result<Source, Finding> {
    let whole = Place::new(&file.name, None);
    let mut findings = Vec::new();
    let mut name = UnitName { ending: "timer".into(), ..UnitName::new(file.base_name()) };
    let timer = load(file, file, &name, host, &mut findings)?;
    if timer.section("Timer").next().is_none() {
        let fix = "give the .timer file; its service is found beside it";
        return Err(whole.finding(Kind::Unreadable, "this unit has no [Timer] settings", fix));
    }
    if let Some(default) = timer.last("Install", "DefaultInstance").filter(|_| name.is_template()) {
        if default.value.len() > LONGEST_NAME {
            return Err(too_large(
                &file.name,
                "DefaultInstance is longer than a unit's name can be",
            ));
        }
        name.instance = Some(default.value.clone());
    }
    if timer.list("Timer", &TRIGGERS).len() > MOST_TIMES {
        return Err(too_large(&file.name, "the timer has more than 10,080 times"));
    }
    let first = timer.list("Timer", &TRIGGERS).first().map(|trigger| trigger.place.clone());
    let place = first.filter(|place| place.source == file.name).unwrap_or_else(|| whole.clone());
    let mut entry = Entry::new(job_name(&name.stem()), place);
    schedules(&timer, &mut entry, &mut findings);
    rules(&timer, &mut entry, &mut findings);
    if name.is_template() {
        entry.state = State::Template;
        findings.push(entry.place.finding(
            Kind::Template,
            "this is a template: it runs once for each instance that is enabled",
            format!("to read one, give its path as {}@NAME.timer", name.prefix),
        ));
    } else if host.is_left_disabled(file) {
        entry.state = State::Disabled;
        let fix = "if it should run, enable it with `systemctl enable --now`";
        findings.push(entry.place.finding(Kind::NotScheduled, "the timer is not enabled", fix));
    }
    entry.comments.extend(timer.last("Unit", "Description").map(|about| about.value.clone()));

    let path = host.full_path(file);
    let is_installed_for_root = path.contains("systemd/system/");
    let is_installed_for_a_user = path.contains("systemd/user/");
    let mut is_personal = is_installed_for_a_user;
    let service_name = service_name(&timer, Specifiers::new(&name, is_personal, host));
    let mut names = [service_name.whole()].into_iter().chain(service_name.template());
    match names.find_map(|name| host.unit(file, &name)) {
        Some(found) => {
            let unit = load(file, &found, &service_name, host, &mut findings)?;
            // In a system unit `%h` is always /root, so a copy that uses it is a user's own.
            let uses_home = unit.section("Service").any(|setting| setting.value.contains("%h"));
            is_personal |= !is_installed_for_root && uses_home;
            let specifiers = Specifiers::new(&service_name, is_personal, host);
            let place = Place::new(&found.name, None);
            Service { unit: &unit, place, specifiers }.fill(&mut entry, &mut findings);
            if let Some(user) = unit.last("Service", "User").filter(|_| is_installed_for_a_user) {
                entry.user = None;
                findings.push(user.place.finding(
                    Kind::IgnoredSetting,
                    "a user's own systemd cannot run a service as another user",
                    "remove User=, or install the units in /etc/systemd/system",
                ));
            }
        }
        None => findings.push(entry.place.finding(
            Kind::NoCommand,
            format!("the timer starts {}, which was not found", quoted(&service_name.whole())),
            "put that file beside the timer, or name it on the command line",
        )),
    }
    if is_installed_for_root {
        entry.user.get_or_insert_with(|| "root".into());
    }
    let systemctl = if is_personal { "systemctl --user" } else { "sudo systemctl" };
    Ok(Source {
        name: file.name.clone(),
        format: Format::Systemd,
        entries: if entry.schedules.is_empty() { Vec::new() } else { vec![entry] },
        findings,
        assumption: None,
        switch_off: format!("{systemctl} disable --now {}", shell_word(&name.whole())),
    })
}

fn load(
    timer: &File,
    file: &File,
    name: &UnitName,
    host: &dyn Host,
    findings: &mut Vec<Finding>,
) -> Result<Unit, Finding> {
    let names = name.template().into_iter().chain([name.whole()]);
    let drop_ins: Vec<File> = names.flat_map(|name| host.drop_ins(timer, &name)).collect();
    let files = || [file].into_iter().chain(&drop_ins);
    if files().map(|file| file.bytes.len()).sum::<usize>() > MOST_UNIT_BYTES {
        return Err(too_large(&file.name, "the unit and its drop-ins are larger than 1 MiB"));
    }
    let mut unit = Unit::default();
    files().for_each(|file| unit.add(file, findings));
    Ok(unit)
}

fn service_name(timer: &Unit, specifiers: Specifiers) -> UnitName {
    let named = timer.last("Timer", "Unit").and_then(|unit| specifiers.expand(&unit.value).ok());
    let mut name = match named {
        Some(name) => UnitName::new(&name.replace("@%i.", "@.")),
        None => UnitName { ending: "service".into(), ..specifiers.name.clone() },
    };
    if name.is_template() {
        name.instance = specifiers.name.instance.clone().or(name.instance);
    }
    name
}

fn schedules(timer: &Unit, entry: &mut Entry, findings: &mut Vec<Finding>) {
    let triggers = timer.list("Timer", &TRIGGERS);
    let mut schedules = Vec::new();
    for trigger in &triggers {
        let schedule = match trigger.key.as_str() {
            "OnCalendar" => calendar::read(trigger),
            _ => monotonic(trigger, &mut entry.losses),
        };
        match schedule {
            Ok(schedule) => schedules.push(schedule),
            Err(finding) => findings.push(finding),
        }
    }
    entry.set_schedules(schedules);
    for setting in timer.section("Timer").filter(|setting| !TRIGGERS.contains(&&*setting.key)) {
        if let Some(meant) = closest(&setting.key, TRIGGERS) {
            let message = format!("systemd ignores the key {}", quoted(&setting.key));
            let fix = format!("did you mean `{meant}`?");
            findings.push(setting.place.finding(Kind::InvalidSchedule, message, fix));
        }
    }
    match triggers.first() {
        None => findings.push(entry.place.finding(
            Kind::NotScheduled,
            "the timer has no time to start at",
            "add OnCalendar= under [Timer]",
        )),
        Some(first) if triggers.iter().all(|trigger| trigger.key.starts_with("OnUnit")) => {
            findings.push(first.place.finding(
                Kind::NeverRuns,
                format!(
                    "{} counts from the last run, and nothing starts a first one",
                    first.shown()
                ),
                "add OnBootSec=, or use OnCalendar=",
            ));
        }
        Some(_) => {}
    }
}

fn monotonic(trigger: &Setting, losses: &mut Vec<String>) -> Result<Schedule, Finding> {
    let span = duration::exact(trigger.span()?);
    let (schedule, loss) = match trigger.key.as_str() {
        "OnUnitActiveSec" => (format!("every {span}"), "counting from the last start"),
        "OnUnitInactiveSec" => (format!("every {span}"), "counting from the end of the last run"),
        _ => ("@reboot".into(), "the delay"),
    };
    losses.push(format!("{loss} in {}, which becomes `{schedule}`", trigger.shown()));
    schedule
        .parse()
        .map_err(|error| trigger.place.error(Kind::InvalidSchedule, error, "lengthen it"))
}

fn rules(timer: &Unit, entry: &mut Entry, findings: &mut Vec<Finding>) {
    // A calendar time that passes in sleep starts on resume. `Persistent=` adds those that pass
    // while the machine is off.
    entry.catch_up = timer.list("Timer", &TRIGGERS).iter().any(|time| time.key == "OnCalendar");
    match timer.last("Timer", "Persistent").filter(|setting| setting.is_true()) {
        Some(persistent) if !entry.catch_up => findings.push(persistent.place.finding(
            Kind::IgnoredSetting,
            "Persistent= does nothing without OnCalendar=",
            "use OnCalendar= if a missed run should be made up",
        )),
        None if entry.catch_up => entry.losses.push(
            "the lack of Persistent=: a run is caught up after a shutdown, as it is after a sleep"
                .into(),
        ),
        _ => {}
    }
    match timer.last("Timer", "RandomizedDelaySec").map(Setting::span) {
        Some(Ok(delay)) => entry.jitter = Some(delay).filter(|delay| !delay.is_zero()),
        Some(Err(finding)) => findings.push(finding),
        None => {}
    }
    entry.losses.extend(service::lost_keys(timer, "Timer", &[&TRIGGERS[..], &UNDERSTOOD].concat()));
}
