//! `import` and then `plan` give a source's instants for a year. The expected ones come from a
//! minute-by-minute model of Debian's cron, and from systemd, and never from our own evaluator.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::corpus::{files, quoted};
use crate::import::import;
use crate::sandbox::{Ran, Sandbox};

const FIRST_DAY: &str = "2027-01-01";
const HOST_ZONE: &str = "Europe/London";
const YEAR: i64 = 365 * 86_400;

/// In seconds since 1970, as are all the instants here.
fn start(zone: &str) -> i64 {
    FIRST_DAY.parse::<jiff::civil::Date>().unwrap().in_tz(zone).unwrap().timestamp().as_second()
}

/// The slots of each job that was imported into the sandbox, but for those left out.
fn planned(sandbox: &Sandbox, zone: &str, without: &[&str]) -> HashMap<String, Vec<i64>> {
    #[derive(Deserialize)]
    struct Plan {
        runs: Vec<Run>,
    }
    #[derive(Deserialize)]
    struct Run {
        job: String,
        slot: Timestamp,
    }
    let line = format!("plan --json --from {FIRST_DAY} --days 365 --timezone {zone}");
    let mut command = sandbox.command(&line);
    command.args(without.iter().flat_map(|job| ["--without", job]));
    let plan: Plan = serde_json::from_str(&Ran::of(&mut command).expect(0).stdout).unwrap();
    let mut slots: HashMap<String, Vec<i64>> = HashMap::new();
    for run in plan.runs {
        slots.entry(run.job).or_default().push(run.slot.as_second());
    }
    slots
}

/// A minute that the wall clock showed or jumped over, with one bit set in each of cron's fields.
struct Tick {
    at: i64,
    fields: [u64; 5],
    is_skipped: bool,
    is_repeat: bool,
}

fn ticks(zone: &str) -> Vec<Tick> {
    const MINUTE: SignedDuration = SignedDuration::from_mins(1);
    let (rules, start) = (TimeZone::get(zone).unwrap(), start(HOST_ZONE));
    let wall = |at| rules.to_datetime(Timestamp::from_second(at).unwrap());
    let (mut ticks, mut next) = (Vec::new(), wall(start));
    for at in (start..start + YEAR).step_by(60) {
        let now = wall(at);
        let mut tick = |time: DateTime, is_repeat| {
            let weekday = time.weekday().to_sunday_zero_offset();
            let fields = [time.minute(), time.hour(), time.day(), time.month(), weekday];
            let fields = fields.map(|value| 1 << value);
            ticks.push(Tick { at, fields, is_skipped: time < now, is_repeat });
        };
        if now < next {
            tick(now, true);
        }
        while next <= now {
            tick(next, false);
            next += MINUTE;
        }
    }
    ticks
}

fn cron_instants(fields: &[&str], ticks: &[Tick]) -> Vec<i64> {
    let values = |index: usize| -> u64 {
        let whole = ["0-59", "0-23", "1-31", "1-12", "0-7"][index];
        let item = |item: &str| {
            let (range, step) = item.split_once('/').unwrap_or((item, "1"));
            let range = range.replace('*', whole);
            let (from, to) = range.split_once('-').unwrap_or((&range, &range));
            (from.parse::<u32>().unwrap()..=to.parse().unwrap()).step_by(step.parse().unwrap())
        };
        let bit = |value: u32| 1 << if index == 4 { value % 7 } else { value };
        fields[index].split(',').flat_map(item).fold(0, |all, value| all | bit(value))
    };
    let wanted = [0, 1, 2, 3, 4].map(values);
    let star = [0, 1, 2, 3, 4].map(|index| fields[index].starts_with('*'));
    let fires = |tick: &&Tick| {
        let has = |index: usize| wanted[index] & tick.fields[index] != 0;
        (has(0) && has(1) && has(3))
            && if star[2] || star[4] { has(2) && has(4) } else { has(2) || has(4) }
            && if star[0] || star[1] { !tick.is_skipped } else { !tick.is_repeat }
    };
    let mut instants: Vec<i64> = ticks.iter().filter(fires).map(|tick| tick.at).collect();
    instants.dedup();
    instants
}

/// The slots are the `set` ones and, with an interval, a whole year of that at any phase.
#[track_caller]
fn assert_instants(slots: &[i64], mut set: Vec<i64>, every: Option<i64>, start: i64, what: &Path) {
    let known: HashSet<i64> = set.iter().copied().collect();
    if let Some(every) = every {
        let phase = (slots.iter().find(|at| !known.contains(at)).unwrap() - start) % every;
        set.extend((start + phase..start + YEAR).step_by(every as usize));
    }
    set.sort_unstable();
    set.dedup();
    let differing = slots.iter().zip(&set).find(|(ours, theirs)| ours != theirs);
    assert_eq!((differing, slots.len()), (None, set.len()), "{what:?}");
    assert!(!slots.is_empty(), "{what:?}");
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn crontabs_keep_their_instants() {
    let mut years = HashMap::new();
    let mut seen = HashSet::new();
    for path in files("crontab") {
        let sandbox = Sandbox::new();
        import(&sandbox, &quoted(&path));
        let names = sandbox.json(&format!("import {}", quoted(&path)))["jobs"].clone();
        let mut names = names.as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let text = std::fs::read_to_string(&path).unwrap().replace("@hourly", "0 * * * *");
        let (mut zone, mut expected, mut without) = (HOST_ZONE, Vec::new(), Vec::new());
        for line in text.lines().map(str::trim) {
            zone = line.strip_prefix("CRON_TZ=").unwrap_or(zone);
            if line.starts_with(|letter: char| letter.is_ascii_digit() || letter == '*') {
                let fields: Vec<&str> = line.split_whitespace().take(5).collect();
                let name = names.next().unwrap();
                // A year of every few minutes is long, so each such schedule is played once.
                if fields[0].starts_with('*') && !seen.insert(format!("{fields:?} {zone}")) {
                    without.push(name);
                    continue;
                }
                let year = years.entry(zone.to_owned()).or_insert_with(|| ticks(zone));
                expected.push((name, cron_instants(&fields, year)));
            }
        }
        assert_eq!(names.next(), None, "{path:?}");
        let slots = planned(&sandbox, HOST_ZONE, &without);
        for (name, instants) in expected {
            assert_instants(&slots[name], instants, None, start(HOST_ZONE), &path.join(name));
        }
    }
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn plists_keep_their_instants() {
    let year = ticks(HOST_ZONE);
    for path in files("launchd") {
        let keys = plist::Value::from_file(&path).unwrap().into_dictionary().unwrap();
        let times = match keys.get("StartCalendarInterval") {
            Some(plist::Value::Array(times)) => times.iter().collect(),
            one => Vec::from_iter(one),
        };
        let instants = |time: &plist::Value| {
            let number = |key| time.as_dictionary()?.get(key)?.as_signed_integer();
            let fields = ["Minute", "Hour", "Day", "Month", "Weekday"]
                .map(|key| number(key).map_or("*".into(), |number| number.to_string()));
            cron_instants(&fields.each_ref().map(String::as_str), &year)
        };
        let set = times.into_iter().flat_map(instants).collect();
        let every = keys.get("StartInterval").and_then(plist::Value::as_signed_integer);

        let sandbox = Sandbox::new();
        import(&sandbox, &quoted(&path));
        let slots = &planned(&sandbox, HOST_ZONE, &[])[keys["Label"].as_string().unwrap()];
        assert_instants(slots, set, every, start(HOST_ZONE), &path);
    }
}

/// In a zone with no clock changes, which is where offpeak and systemd differ on purpose.
#[test]
#[ignore = "needs systemd-analyze, and the corpus, named by OFFPEAK_CORPUS"]
fn timers_keep_their_instants() {
    const ZONE: &str = "Asia/Tokyo";
    let start = start(ZONE);
    for path in files("systemd").iter().filter(|path| path.extension().unwrap() == "timer") {
        let sandbox = Sandbox::new();
        let instance = path.to_str().unwrap().replace("@.timer", "@one.timer");
        import(&sandbox, &quoted(instance.as_ref()));
        let slots = planned(&sandbox, ZONE, &[]).into_values().next().unwrap();

        let text = std::fs::read_to_string(path).unwrap();
        let values =
            |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
        let analyze = |arguments: &[&str]| {
            Ran::of(sandbox.program("systemd-analyze").env("TZ", ZONE).args(arguments)).expect(0)
        };
        let elapses = |expression: &str| -> Vec<i64> {
            let base = format!("--base-time=@{}", start - 1);
            let count = format!("--iterations={}", slots.len() + 1);
            let shown = analyze(&["calendar", &base, &count, expression]).stdout;
            let instant = |line: &str| {
                let mut words = line.split_once("(in UTC): ")?.1.split(' ').skip(1);
                format!("{}T{}Z", words.next()?, words.next()?).parse::<Timestamp>().ok()
            };
            let instants = shown.lines().filter_map(instant).map(Timestamp::as_second);
            instants.filter(|at| *at < start + YEAR).collect()
        };
        let every = values("OnUnitActiveSec=").next().map(|span| {
            let shown = analyze(&["timespan", span]).stdout;
            let microseconds = shown.lines().nth(1).unwrap().rsplit(' ').next().unwrap();
            microseconds.parse::<i64>().unwrap() / 1_000_000
        });
        let set = values("OnCalendar=").flat_map(elapses).collect();
        assert_instants(&slots, set, every, start, path);
    }
}
