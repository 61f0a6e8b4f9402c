use std::path::Path;

use serde_json::json;

use crate::sandbox::{Ran, Sandbox};

#[test]
fn offset_prints_a_minute_or_a_time() {
    let sandbox = Sandbox::new();
    for (line, printed) in [
        ("blog-verify", "13\n"),
        ("job-77", "7\n"),
        ("blog-verify 20", "20:13\n"),
        ("job-77 08", "08:07\n"),
        ("記事生成 ９", "09:38\n"),
    ] {
        assert_eq!(sandbox.run(&format!("offset {line}")).expect(0).stdout, printed);
    }
    assert_eq!(
        sandbox.json("offset job-15 0"),
        json!({"name": "job-15", "minute": 52, "hour": 0, "time": "00:52"})
    );
    for hour in ["24", "-1", "8:30", "eight", "''"] {
        sandbox.run(&format!("offset job {hour}")).expect(2).says("from 0 to 23");
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn the_files_salt_and_zone_apply() {
    let sandbox = Sandbox::with_jobs("salt = 'web-1'\ntimezone = 'Asia/Tokyo'\n");
    assert_eq!(sandbox.run("offset blog-verify").expect(0).stdout, "13\n");
    let next = "next 'H 20 * * *' --name blog-verify --from 2027-02-01 -n 1";
    assert_eq!(sandbox.run(next).expect(0).stdout, "2027-02-01T20:13:00+09:00\n");
    let in_utc = sandbox.run(&format!("{next} --timezone UTC")).expect(0);
    assert_eq!(in_utc.stdout, "2027-02-01T20:13:00+00:00\n");
}

#[test]
fn next_prints_instants_strictly_after_the_start() {
    let line = "next '30 2 * * *' --timezone America/New_York --from '2027-03-13 02:30' -n 2";
    let ran = Sandbox::new().run(line).expect(0);
    assert_eq!(ran.stdout, "2027-03-14T03:00:00-04:00\n2027-03-15T02:30:00-04:00\n");
    assert_eq!(ran.stderr, "");
}

#[test]
fn next_gives_the_start_in_a_window_that_is_already_open() {
    let next =
        Sandbox::new().json("next 20:00〜21:00 --name blog-verify --from 2027-02-01T20:05Z -n 1");
    assert_eq!(
        next["runs"],
        json!([{"slot": "2027-02-01T20:00:00+00:00", "due": "2027-02-01T20:13:00+00:00"}])
    );
}

#[test]
fn next_gives_a_job_of_the_file_its_placed_time() {
    let sandbox = Sandbox::with_jobs(
        "avoid = ['20:00-20:20']\n[jobs.blog-verify]\ncommand = 'true'\nschedule = '20:00-21:00'\n",
    );
    let line = "next 20:00-21:00 --name blog-verify --from 2027-02-01 -n 1";
    assert_eq!(sandbox.run(line).expect(0).stdout, "2027-02-01T20:20:00+00:00\n");
}

#[test]
fn next_says_what_it_cannot_know() {
    let sandbox = Sandbox::new();
    let unnamed = sandbox.run("next 'every 15m'").expect(0).says("depends on the job's name");
    assert_eq!(unnamed.stdout.lines().count(), 5);
    assert_eq!(sandbox.run("next 2020-01-01").expect(0).says("is never due after").stdout, "");
    sandbox.run("next @reboot").expect(2).says("has no times");
    sandbox.run("next '0 0 31 2 *'").expect(2).says("never comes");
    sandbox.run("next '0 9 * * 1#2'").expect(2).says("Mon *-*-8..14");
    sandbox.run("next daily --from 2/9/2026").expect(2).says("put the year first");
    sandbox.run("next daily -n 0").expect(2);
}

fn next(sandbox: &Sandbox, schedule: &str, zone: &str, from: &str, count: usize) -> Ran {
    let mut command = sandbox.command(&format!("next --timezone {zone} --from {from} -n {count}"));
    Ran::of(command.args(["--", schedule]))
}

#[test]
#[ignore = "needs the corpus, named by OFFPEAK_CORPUS"]
fn next_agrees_with_the_corpus() {
    let corpus = std::env::var("OFFPEAK_CORPUS").expect("OFFPEAK_CORPUS");
    let table = std::fs::read_to_string(Path::new(&corpus).join("next-runs.tsv")).unwrap();
    let sandbox = Sandbox::new();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let [schedule, zone, from, expected] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("four columns in {row}");
        };
        let expected: Vec<&str> = expected.split(' ').collect();
        let ran = next(&sandbox, schedule, zone, from, expected.len()).expect(0);
        assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), expected, "{row}");
    }
}

/// One part of a calendar expression, now and then out of range.
fn part(random: &mut fastrand::Rng, low: u32, high: u32) -> String {
    let (a, b, step) =
        (random.u32(low..=high + 1), random.u32(low..=high), random.u32(1..=high - low));
    let (a, b) = (a.min(b), a.max(b));
    match random.u8(..8) {
        0..3 => "*".into(),
        3 => format!("{b:02}"),
        4 => format!("{a},{b}"),
        _ if a == b => a.to_string(),
        5 => format!("{a}..{b}"),
        6 => format!("{a}/{}", step.div_ceil(2)),
        _ => format!("{a}..{b}/{step}"),
    }
}

fn calendar_expression(random: &mut fastrand::Rng) -> String {
    let weekdays =
        random.choice(["", "", "Mon..Fri ", "sat,Sunday ", "Tue-Thu,Sun ", "Wed, "]).unwrap();
    let year = if random.bool() { part(random, 2027, 2040) + "-" } else { String::new() };
    let month = part(random, 1, 12);
    let day = match random.u8(..4) {
        0 => format!("~{}", part(random, 1, 28).replace(',', "..")),
        _ => format!("-{}", part(random, 1, 31)),
    };
    let second = if random.bool() { format!(":{}", part(random, 0, 59)) } else { String::new() };
    let (hour, minute) = (part(random, 0, 23), part(random, 0, 59));
    let zone = random.choice(["", "", " UTC", " Asia/Tokyo", " Asia/Kolkata"]).unwrap();
    format!("{weekdays}{year}{month}{day} {hour}:{minute}{second}{zone}")
}

/// The zones have no clock changes, which is where the two differ on purpose.
#[test]
#[ignore = "needs systemd-analyze"]
fn calendar_expressions_agree_with_systemd() {
    let written = "minutely|hourly|daily|weekly|monthly|quarterly|semiannually|yearly|annually|\
        daily UTC|06:30|6,18:00|00/03:00|*:0/5|*:*:*|Sun *-*-1..7 01:00|Mon *-05~07/1|*-02~03|\
        *-02-29|Fri *-*-13|Sat|28-1-1|12-25 8:05:40|@1803902400|Mon..Sun|5min|24:00|*:*/5|\
        Sat..Mon|*-13-01|*-*~29|*:0/60|*:0..60/7|*:0..60/5|02-30";
    let mut random = fastrand::Rng::with_seed(7);
    let generated = std::iter::repeat_with(|| calendar_expression(&mut random)).take(300);
    let sandbox = Sandbox::new();
    let mut compared = 0;
    for expression in written.split('|').map(String::from).chain(generated) {
        let mut systemd = sandbox.program("systemd-analyze");
        systemd.args(["calendar", "--iterations=6", "--base-time=2027-02-01 00:00:00 UTC"]);
        let theirs = Ran::of(systemd.arg(&expression)).stdout;
        let elapses =
            theirs.lines().filter(|line| line.contains("elapse: ") || line.contains(" #"));
        let expected: Vec<String> = elapses
            .filter_map(|line| {
                let mut words = line.strip_suffix(" UTC")?.rsplit(' ');
                let (time, date) = (words.next()?, words.next()?);
                Some(format!("{date}T{time}+00:00"))
            })
            .collect();
        let ours = next(&sandbox, &expression, "UTC", "2027-02-01", 6);
        assert_eq!(ours.stdout.lines().collect::<Vec<_>>(), expected, "{expression}: {ours:?}");
        compared += expected.len();
    }
    assert!(compared > 1000);
}
