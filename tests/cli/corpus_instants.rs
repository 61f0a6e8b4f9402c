//! `import` and then `plan` give a source's instants for a year. The expected ones come from a
//! minute-by-minute model of Debian's cron, and from systemd, and never from our own evaluator.
//!
//! A job that runs more than once an hour repeats one day all year, so it is played only on the days
//! that could differ.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde::Deserialize;

use crate::corpus::{files, quoted};
use crate::import::import;
use crate::sandbox::{Ran, Sandbox};

/// A first date, and a number of days.
type Days = (&'static str, i32);

const HOST_ZONE: &str = "Europe/London";
const YEAR: Days = ("2027-01-01", 365);
/// Every weekday and a month's end, the clock changes of Europe and America, and the year's end.
const TELLING_DAYS: [Days; 5] =
    [("2027-02-25", 7), ("2027-03-14", 1), ("2027-03-27", 3), ("2027-10-30", 9), ("2027-12-31", 1)];

/// In seconds since 1970, as are all the instants here.
fn span((from, days): Days, zone: &str) -> Range<i64> {
    let from: Date = from.parse().unwrap();
    let start = |date: Date| date.in_tz(zone).unwrap().timestamp().as_second();
    start(from)..start(from + days.days())
}

/// A job's slots in each span that it was played for.
type Played = Vec<(Range<i64>, Vec<i64>)>;

/// Plays each job that was imported into the sandbox.
fn planned(sandbox: &Sandbox, zone: &str) -> HashMap<String, Played> {
    let mut frequent: HashMap<String, Played> = HashMap::new();
    for (job, slots) in slots(sandbox, zone, (YEAR.0, 1), &[]) {
        frequent.extend((slots.len() > 24).then_some((job, Vec::new())));
    }
    let year = slots(sandbox, zone, YEAR, &Vec::from_iter(frequent.keys()));
    for days in TELLING_DAYS.into_iter().take(if frequent.is_empty() { 0 } else { usize::MAX }) {
        let mut slots = slots(sandbox, zone, days, &[]);
        for (job, played) in &mut frequent {
            played.push((span(days, zone), slots.remove(job).unwrap_or_default()));
        }
    }
    let all_year = year.into_iter().map(|(job, slots)| (job, vec![(span(YEAR, zone), slots)]));
    all_year.chain(frequent).collect()
}

fn slots(
    sandbox: &Sandbox,
    zone: &str,
    (from, days): Days,
    without: &[&String],
) -> HashMap<String, Vec<i64>> {
    #[derive(Deserialize)]
    struct Plan {
        runs: Vec<Run>,
    }
    #[derive(Deserialize)]
    struct Run {
        job: String,
        slot: Timestamp,
    }
    let line = format!("plan --json --from {from} --days {days} --timezone {zone}");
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
#[derive(Clone)]
struct Tick {
    at: i64,
    fields: [u64; 5],
    is_skipped: bool,
    is_repeat: bool,
}

/// The year, in runs of ticks that differ only in their minute.
fn ticks(zone: &str) -> Vec<Vec<Tick>> {
    const MINUTE: SignedDuration = SignedDuration::from_mins(1);
    let (rules, year) = (TimeZone::get(zone).unwrap(), span(YEAR, HOST_ZONE));
    let wall = |at| rules.to_datetime(Timestamp::from_second(at).unwrap());
    let (mut ticks, mut next) = (Vec::new(), wall(year.start));
    for at in year.step_by(60) {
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
    ticks.chunk_by(|one, next| one.fields[1..] == next.fields[1..]).map(Vec::from).collect()
}

fn cron_instants(fields: &[&str], hours: &[Vec<Tick>], span: &Range<i64>) -> Vec<i64> {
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
    let has = |tick: &Tick, index: usize| wanted[index] & tick.fields[index] != 0;
    let fires_in = |hour: &&Vec<Tick>| {
        let has = |index| has(&hour[0], index);
        (has(1) && has(3)) && if star[2] || star[4] { has(2) && has(4) } else { has(2) || has(4) }
    };
    let fires = |tick: &&Tick| {
        (has(tick, 0) && span.contains(&tick.at))
            && if star[0] || star[1] { !tick.is_skipped } else { !tick.is_repeat }
    };
    let ticks = hours.iter().filter(fires_in).flatten().filter(fires);
    ticks.map(|tick| tick.at).collect()
}

/// The slots are the `set` ones and, with an interval, all those of one phase. `set` is given a span
/// and a number of instants that would be too many for it.
#[track_caller]
fn assert_instants(
    played: &Played,
    set: impl Fn(&Range<i64>, usize) -> Vec<i64>,
    every: Option<i64>,
    what: &Path,
) {
    let mut beat = None;
    for (span, slots) in played {
        let mut expected = BTreeSet::from_iter(set(span, slots.len() + 1));
        if let Some(every) = every {
            let first = || *slots.iter().find(|at| !expected.contains(at)).unwrap();
            let phase = (*beat.get_or_insert_with(first) - span.start).rem_euclid(every);
            expected.extend((span.start + phase..span.end).step_by(every as usize));
        }
        let differing = slots.iter().zip(&expected).find(|(ours, theirs)| ours != theirs);
        assert_eq!((differing, slots.len()), (None, expected.len()), "{what:?} in {span:?}");
    }
    assert!(played.iter().any(|(_, slots)| !slots.is_empty()), "{what:?}");
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn crontabs_keep_their_instants() {
    let mut years = HashMap::new();
    for path in files("crontab") {
        let sandbox = Sandbox::new();
        import(&sandbox, &quoted(&path));
        let names = sandbox.json(&format!("import {}", quoted(&path)))["jobs"].clone();
        let mut names = names.as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let text = std::fs::read_to_string(&path).unwrap().replace("@hourly", "0 * * * *");
        let (mut zone, played) = (HOST_ZONE, planned(&sandbox, HOST_ZONE));
        for line in text.lines().map(str::trim) {
            zone = line.strip_prefix("CRON_TZ=").unwrap_or(zone);
            if line.starts_with(|letter: char| letter.is_ascii_digit() || letter == '*') {
                let fields: Vec<&str> = line.split_whitespace().take(5).collect();
                let name = names.next().unwrap();
                let year = years.entry(zone.to_owned()).or_insert_with(|| ticks(zone));
                let set = |span: &Range<i64>, _| cron_instants(&fields, year, span);
                assert_instants(&played[name], set, None, &path.join(name));
            }
        }
        assert_eq!(names.next(), None, "{path:?}");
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
        let instants = |time: &plist::Value, span: &Range<i64>| {
            let number = |key| time.as_dictionary()?.get(key)?.as_signed_integer();
            let fields = ["Minute", "Hour", "Day", "Month", "Weekday"]
                .map(|key| number(key).map_or("*".into(), |number| number.to_string()));
            cron_instants(&fields.each_ref().map(String::as_str), &year, span)
        };
        let set =
            |span: &Range<i64>, _| times.iter().flat_map(|time| instants(time, span)).collect();
        let every = keys.get("StartInterval").and_then(plist::Value::as_signed_integer);

        let sandbox = Sandbox::new();
        import(&sandbox, &quoted(&path));
        let played = &planned(&sandbox, HOST_ZONE)[keys["Label"].as_string().unwrap()];
        assert_instants(played, set, every, &path);
    }
}

/// In a zone with no clock changes, which is where offpeak and systemd differ on purpose.
#[test]
#[ignore = "needs systemd-analyze, and the corpus, named by OFFPEAK_CORPUS"]
fn timers_keep_their_instants() {
    const ZONE: &str = "Asia/Tokyo";
    for path in files("systemd").iter().filter(|path| path.extension().unwrap() == "timer") {
        let sandbox = Sandbox::new();
        let instance = path.to_str().unwrap().replace("@.timer", "@one.timer");
        import(&sandbox, &quoted(instance.as_ref()));
        let played = planned(&sandbox, ZONE).into_values().next().unwrap();

        let text = std::fs::read_to_string(path).unwrap();
        let values =
            |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
        let analyze = |arguments: &[&str]| {
            Ran::of(sandbox.program("systemd-analyze").env("TZ", ZONE).args(arguments)).expect(0)
        };
        let elapses = |expression: &str, span: &Range<i64>, count: usize| -> Vec<i64> {
            let base = format!("--base-time=@{}", span.start - 1);
            let count = format!("--iterations={count}");
            let shown = analyze(&["calendar", &base, &count, expression]).stdout;
            let instant = |line: &str| {
                let mut words = line.split_once("(in UTC): ")?.1.split(' ').skip(1);
                format!("{}T{}Z", words.next()?, words.next()?).parse::<Timestamp>().ok()
            };
            let instants = shown.lines().filter_map(instant).map(Timestamp::as_second);
            instants.filter(|at| *at < span.end).collect()
        };
        let every = values("OnUnitActiveSec=").next().map(|span| {
            let shown = analyze(&["timespan", span]).stdout;
            let microseconds = shown.lines().nth(1).unwrap().rsplit(' ').next().unwrap();
            microseconds.parse::<i64>().unwrap() / 1_000_000
        });
        let set = |span: &Range<i64>, count| {
            values("OnCalendar=").flat_map(|expression| elapses(expression, span, count)).collect()
        };
        assert_instants(&played, set, every, path);
    }
}
