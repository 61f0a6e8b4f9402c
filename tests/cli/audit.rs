//! `offpeak audit`: what it counts, what it finds, and how it reads.

mod advice;
pub mod apps;
mod dialects;
mod formats;
mod sizes;

use std::os::unix::fs::PermissionsExt;

use offpeak::base::output::table::width;
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

/// The week from Monday 1 February.
pub const AUDIT: &str = "audit --from 2027-02-01";

pub fn plist(label: &str, keys: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
         <key>Label</key><string>{label}</string>\n{keys}\n</dict></plist>\n"
    )
}

pub const PROGRAM: &str = "<key>Program</key><string>/usr/bin/true</string>";

/// A `<dict>` of integers, from `Hour=3 Minute=0`.
pub fn time(keys: &str) -> String {
    let key = |(key, value)| format!("<key>{key}</key><integer>{value}</integer>");
    let keys: String = keys.split(' ').filter_map(|pair| pair.split_once('=')).map(key).collect();
    format!("<dict>{keys}</dict>")
}

pub fn write_timer(sandbox: &Sandbox, stem: &str, timer: &str, service: &str) {
    sandbox.write(&format!("{stem}.timer"), format!("[Timer]\n{timer}\n"));
    sandbox.write(&format!("{stem}.service"), format!("[Service]\n{service}\n"));
}

/// Runs `line` where the only `crontab` is this script.
pub fn run_with_crontab(sandbox: &Sandbox, script: &str, line: &str) -> Ran {
    let fake =
        sandbox.write("bin/crontab", format!("#!/bin/sh\n[ \"$*\" = -l ] || exit 9\n{script}\n"));
    std::fs::set_permissions(fake, PermissionsExt::from_mode(0o755)).unwrap();
    Ran::of(sandbox.command(line).env("PATH", sandbox.path("bin")))
}

fn audit(name: &str, content: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    sandbox.json(&format!("{AUDIT} {name}"))
}

pub fn column(report: &Value, list: &str, field: &str) -> Value {
    report[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

const CROWDED: &str = "\
0 3 * * * /srv/backup.sh
0 3 * * 1 /srv/記事生成.sh
0 * * * * /srv/sync.sh
*/20 * * * * /srv/poll.sh
30 9 9 * * /srv/invoice.sh > /tmp/$(date +%F)
";

#[test]
fn the_report_shows_the_peak_and_its_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", CROWDED);
    let ran = sandbox.run(&format!("{AUDIT} jobs")).expect(0);
    insta::assert_snapshot!("report", ran.stdout);
    assert_eq!(sandbox.read("jobs"), CROWDED);
    assert!(!sandbox.path("state").exists());
}

#[test]
fn json_has_the_counts_and_avoid_entries_that_a_jobs_file_takes() {
    let report = audit("jobs", CROWDED);
    assert_eq!(column(&report, "jobs", "runs"), json!([7, 1, 168, 504, 0]));
    assert_eq!(column(&report, "jobs", "line"), json!([1, 2, 3, 4, 5]));
    assert_eq!((&report["peak_starts"], &report["jobs"][0]["source"]), (&json!(4), &json!("jobs")));
    assert_eq!(report["peaks"][0]["jobs"], json!(["backup", "記事生成", "sync", "poll"]));
    Sandbox::with_jobs(&format!("avoid = {}", report["avoid"])).run("check").expect(0);
}

#[test]
fn long_and_hostile_names_fit_80_columns_and_stay_text() {
    let sandbox = Sandbox::new();
    let name = "とても長い名前のジョブ".repeat(4);
    let line = |n| format!("0 1,3,5,7,9,11,13,15,17,19,21,23 * * * {name}{n} \x1b[2J%\n");
    sandbox.write("a", (0..30).map(line).collect::<String>());
    sandbox.write("a-file-with-a-long-name", "* * * * * poll\n");
    let ran = sandbox.run("audit a a-file-with-a-long-name --days 30").expect(0);
    assert!(!ran.stdout.contains('\x1b'));
    assert!(ran.stdout.lines().all(|line| width(line) <= 80), "{}", ran.stdout);
}

#[test]
fn each_mistake_in_a_crontab_is_found_with_its_fix_and_hides_no_other_line() {
    for (line, kind, words) in [
        ("0 6 1-7 * 0 job\n", "day_or_weekday", "10 or 11 times a month"),
        ("0 6 1-7 * mon-fri job\n", "day_or_weekday", "grep -q '[12345]'"),
        ("0 6 1-31 * mon job\n", "day_or_weekday", "runs every day"),
        ("0 9 */100,1-7 * mon job\n", "day_and_weekday", "Mon *-*-1..7 09:00"),
        ("0 6 */2 * 1 job\n", "day_and_weekday", "need both"),
        ("0 6 */14 * * job\n", "uneven_step", "day 1,15,29"),
        ("0 6 31 * * job\n", "short_month", "*-*~1 06:00"),
        ("5/15 * * * * job\n", "not_portable", "5-59/15"),
        ("0 6 * * * job '# 90%'\n", "bare_percent", "ends the command"),
        ("0 6 * * * job $(date +%F)\n", "bare_percent", "date +\\\\%F"),
        ("0 6 * * * job", "no_final_newline", "end the file with a newline"),
        ("0 6 31 2 * job\n", "never_runs", "never comes"),
        ("61 6 * * * job\n", "invalid_schedule", "drop the whole file"),
        ("0 0 6 * * * job\n", "invalid_schedule", "more than five fields"),
        ("0 6 * * 1#2 job\n", "invalid_schedule", "misreads this in silence"),
        ("0 6 * nov-feb * job\n", "invalid_schedule", "misreads this in silence"),
        ("0 6 * * mon-sun job\n", "not_portable", "end the range with 7"),
        ("0 6 * * 6-0 job\n", "not_portable", "end the range with 7"),
        ("0 6 * * monday job\n", "not_portable", "first three letters"),
        ("0 6 ? * * job\n", "not_portable", "write `*`"),
        ("@DAILY job\n", "not_portable", "lower case"),
        ("0~30 6 * * * job\n", "not_portable", "chance"),
        ("CRON_TZ=Asia/Tokyo\n", "not_portable", "ignores CRON_TZ"),
        ("MAILTO=\n", "not_portable", "without quotes"),
        ("TZ=Asia/Tokyo\n", "ignored_setting", "host's zone"),
        ("PATH=$PATH:/opt/bin\n", "not_expanded", "in full"),
        ("export A=1\n", "invalid_line", "no `export`"),
        ("* 6 * * * job\n", "every_minute", "60 times"),
        ("*/45 * * * * job\n", "uneven_step", "one gap is 15m"),
        ("0 6 * * *\n", "no_command", "same line"),
        ("0 6 * * * source env; job\n", "wrong_shell", "SHELL=/bin/bash"),
        ("7 7 * * * /bin/first\n", "duplicate", "repeats line 1"),
    ] {
        let report = audit("jobs", format!("7 7 * * * /bin/first\n8 8 * * * /bin/second\n{line}"));
        assert_eq!(column(&report, "findings", "kind"), json!([kind]), "{line}");
        let finding = &report["findings"][0];
        assert_eq!((&finding["source"], &finding["line"]), (&json!("jobs"), &json!(3)));
        assert!(finding.to_string().contains(words), "{finding}");
        assert_eq!(
            (&report["jobs"][0]["runs"], &report["jobs"][1]["runs"]),
            (&json!(7), &json!(7))
        );
    }
}

#[test]
fn sound_lines_raise_nothing() {
    let report = audit(
        "jobs",
        "MAILTO=\"\"\nHOME = /tmp\nSHELL=/bin/bash\n\
         08\t09\t*\t*\t7\tsource env; job $(date +\\%F)\n\
         0 6 * * 1 PATH=/opt/bin job # warn at 90%\n@reboot job\n* 9-17 * * 1-5 job\n0 5 * jan,FEB * job\n# end",
    );
    assert_eq!(report["findings"], json!([]));
    assert_eq!(column(&report, "jobs", "runs"), json!([1, 1, 0, 2700, 7]));
    assert_eq!(report["jobs"][0]["first_run"], "2027-02-07T09:08:00+00:00");
}

#[test]
fn a_fixed_time_inside_a_clock_change_is_found_where_clocks_change() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "jobs",
        "30 2 * * * /a\n30 1 * * * /b\n30 * * * * /c\n30 2 * * 3 /d\n0 3 * * * /e\n",
    );
    let report = sandbox.json(&format!("{AUDIT} jobs --timezone America/New_York"));
    assert_eq!(
        column(&report, "findings", "message"),
        json!([
            "02:30 does not exist on 2027-03-14, when the clocks change in America/New_York",
            "01:30 comes twice on 2027-11-07, when the clocks change in America/New_York",
        ])
    );
    assert_eq!(sandbox.json(&format!("{AUDIT} jobs --timezone Asia/Tokyo"))["findings"], json!([]));
}

#[test]
fn a_user_column_is_told_from_the_whole_file_or_owned_up_to() {
    let users = |content: &str| column(&audit("jobs", content), "jobs", "user");
    assert_eq!(
        users("0 1 * * * nerd report\n0 2 * * * nerd cd /a && b\n"),
        json!(["nerd", "nerd"])
    );
    assert_eq!(users("0 1 * * * nerd report\n0 2 * * * /bin/b\n"), json!([null, null]));

    let sandbox = Sandbox::new();
    sandbox.write("jobs", "0 1 * * * nerd report\n");
    assert_eq!(column(&sandbox.json("audit jobs"), "findings", "kind"), json!(["user_column"]));
    let told = sandbox.json("audit jobs --format system-crontab");
    assert_eq!((&told["jobs"][0]["user"], &told["findings"]), (&json!("nerd"), &json!([])));
}

#[test]
fn a_crontab_reads_the_same_however_it_was_saved_or_typed() {
    let clean = "# 毎朝\n0 6 * * * ~/記事生成.sh\n0 6 * * 1-5 ~/表示.sh\n";
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sandbox = Sandbox::new();
    for (bytes, trouble) in [
        (format!("\u{feff}{clean}").into_bytes(), "byte-order mark"),
        (utf16(format!("\u{feff}{clean}")), "byte-order mark"),
        (clean.replace('\n', "\r\n").into_bytes(), "CR line endings"),
        (clean.replace("0 6 *", "０　６　＊").replace("1-5", "１－５").into_bytes(), "full-width"),
        (encoding_rs::SHIFT_JIS.encode(clean).0.into_owned(), "read as Shift_JIS"),
    ] {
        sandbox.write("jobs", bytes);
        let ran = sandbox.run(&format!("{AUDIT} jobs --json")).expect(0).says(trouble);
        assert_eq!(ran.json(), audit("jobs", clean));
    }
}

#[test]
fn plists_are_read_in_each_shape() {
    let calendar = |times: String| format!("<key>StartCalendarInterval</key>{times}");
    let daily = calendar(time("Hour=3 Minute=00"));
    let twice = calendar(format!("<array>{}{}</array>", time("Minute=0"), time("Minute=30")));
    let hourly = "<key>StartInterval</key><integer>3600</integer>";
    for (keys, runs, kinds) in [
        (daily.clone(), json!([7]), json!([])),
        (calendar(time("Hour=２０ Minute=３０")), json!([7]), json!([])),
        (twice, json!([336]), json!([])),
        (calendar(time("Weekday=7 Hour=3 Minute=0")), json!([1]), json!([])),
        (format!("<!-- run --now, {hourly} -->{daily}"), json!([7]), json!([])),
        (format!("{daily}<key>RunAtLoad</key><true/>"), json!([7]), json!([])),
        (format!("{daily}{hourly}"), json!([175]), json!(["two_schedules"])),
        (calendar(time("Hour=3")), json!([420]), json!(["every_minute"])),
        (calendar(time("Day=2 Weekday=5 Hour=3 Minute=0")), json!([2]), json!(["day_or_weekday"])),
        (calendar(time("Day=31 Hour=3 Minute=0")), json!([0]), json!(["short_month"])),
        (calendar(time("Month=2 Day=30 Minute=0")), json!([]), json!(["never_runs"])),
        (calendar(time("Hour=24 Minute=0")), json!([]), json!(["invalid_schedule"])),
        (format!("{daily}<key>Disabled</key><true/>"), json!([0]), json!(["not_scheduled"])),
        ("<key>KeepAlive</key><true/>".into(), json!([]), json!(["not_scheduled"])),
    ] {
        let report = audit("job", plist("job", &format!("{PROGRAM}{keys}")));
        assert_eq!(column(&report, "jobs", "runs"), runs, "{keys}");
        assert_eq!(column(&report, "findings", "kind"), kinds, "{keys}");
    }
    let mut binary = Vec::new();
    let xml = plist("job", &format!("{PROGRAM}{daily}"));
    plist::Value::from_reader_xml(xml.as_bytes()).unwrap().to_writer_binary(&mut binary).unwrap();
    assert_eq!(column(&audit("job", binary), "jobs", "runs"), json!([7]));
}

#[test]
fn timers_are_read_in_each_shape() {
    let sandbox = Sandbox::new();
    for (timer, runs, kinds) in [
        ("OnCalendar=00/03:00", json!([56]), json!([])),
        ("OnCalendar=6,18:00\nOnCalendar=06:00", json!([14]), json!([])),
        ("OnCalendar=hourly\nOnCalendar=\nOnCalendar=Mon 08:00 Asia/Tokyo", json!([1]), json!([])),
        ("OnBootSec=5min\nOnUnitActiveSec=1h 30min", json!([112]), json!([])),
        ("OnUnitActiveSec=1d", json!([7]), json!(["never_runs"])),
        ("OnCalendar=*-02-30", json!([]), json!(["never_runs"])),
        ("OnCalendar=5min\nOnCalendar=daily", json!([7]), json!(["invalid_schedule"])),
    ] {
        write_timer(&sandbox, "job", timer, "ExecStart=/bin/true");
        let report = sandbox.json(&format!("{AUDIT} job.timer"));
        assert_eq!(column(&report, "jobs", "runs"), runs, "{timer}");
        assert_eq!(column(&report, "findings", "kind"), kinds, "{timer}");
    }
    sandbox.run("audit job.service").expect(0).prints("job.timer:2").prints("OnCalendar=*:0/5");
    write_timer(&sandbox, "job", "OnCalendar=daily", "ExecStart=/bin/ls > out");
    sandbox.run("audit .").expect(0).prints("job.service:2").prints("systemd uses no shell");
}

#[test]
fn a_minute_that_the_source_does_not_tell_makes_no_peak() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c"] {
        let [delayed, interval] = ["delayed", "interval"].map(|kind| format!("{kind}-{name}"));
        write_timer(&sandbox, &delayed, "OnCalendar=hourly\nRandomizedDelaySec=2m", "ExecStart=a");
        write_timer(&sandbox, &interval, "OnBootSec=1\nOnUnitActiveSec=2m", "ExecStart=a");
    }
    let report = sandbox.json(&format!("{AUDIT} ."));
    assert_eq!((&report["peak_starts"], &report["avoid"]), (&json!(1), &json!([])));
    assert_eq!(report["runs"], 3 * (168 + 5040));
    sandbox.run("audit .").expect(0).prints("the intervals or random delays of 6 jobs");
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_hides_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("good", "0 1 * * * /a\n");
    sandbox.write("notes", "# notes\nbuy milk\n");
    sandbox.write("cut.plist", plist("job", "<key>Program</key>\n<string>a</integer>"));
    sandbox.write("picture", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    for (name, words) in [
        ("notes", "notes:2: this is not a crontab"),
        ("cut.plist", "cut.plist:5: the property list is malformed: a tag is not closed"),
        ("picture", "picture: this is not a text file"),
        ("missing", "missing"),
    ] {
        let report = sandbox.run(&format!("audit --json {name} good")).expect(2).says(words).json();
        assert_eq!(column(&report, "jobs", "source"), json!(["good"]));
        assert_eq!(column(&report, "findings", "kind"), json!(["unreadable"]));
    }
}

#[test]
fn with_no_file_it_reads_the_users_own() {
    let sandbox = Sandbox::new();
    let none = "echo 'no crontab for me' >&2; exit 1";
    run_with_crontab(&sandbox, none, "audit").expect(0).prints("No crontab, launch agent or timer");
    run_with_crontab(&sandbox, "echo denied >&2; exit 1", "audit").expect(0).says("denied");

    let daily = format!("{PROGRAM}<key>StartCalendarInterval</key>{}", time("Hour=0 Minute=0"));
    sandbox.write("Library/LaunchAgents/a.plist", plist("agent", &daily));
    sandbox.write("Library/LaunchAgents/b.plist", plist("resident", PROGRAM));
    for stem in ["off", "on", "each@"] {
        let stem = format!(".config/systemd/user/{stem}");
        write_timer(&sandbox, &stem, "OnCalendar=daily", "ExecStart=/bin/true");
    }
    let wants = sandbox.path(".config/systemd/user/timers.target.wants");
    std::fs::create_dir(&wants).unwrap();
    for (link, unit) in [("on.timer", "../on.timer"), ("each@one.timer", "../each@.timer")] {
        std::os::unix::fs::symlink(unit, wants.join(link)).unwrap();
    }
    let report =
        run_with_crontab(&sandbox, "echo '@daily /own.sh'", "audit --json").expect(0).json();
    assert_eq!(column(&report, "jobs", "name"), json!(["own", "agent", "off", "on", "each@one"]));
    assert_eq!(column(&report, "jobs", "runs"), json!([7, 7, 0, 7, 7]));
    assert_eq!(report["peak_starts"], 4);
}
