//! Advice works when it is followed, and one cause gets one warning.

use serde_json::json;

use super::{AUDIT, audit, column, write_timer};
use crate::import::import;
use crate::sandbox::{Ran, Sandbox};

/// Invalid values of `OnCalendar`, and the runs in a week that each was meant to give.
const MEANT: [(&str, u64); 10] = [
    ("*/5 * * * *", 2016),
    ("30 3 * * 1-5", 5),
    ("0 9-17/2 * * *", 35),
    ("0 0 2,15 * fri", 2),
    ("0 9 1W * *", 1),
    ("@daily", 7),
    ("5min", 2016),
    ("*:*/10", 1008),
    ("\"daily\"", 7),
    ("Mon 09:00 # weekly", 1),
];

/// Invalid values whose meaning is not clear, and which get examples.
const UNCLEAR: [&str; 6] = ["*:0/90", "09:00-17:00", "0 0 3 * * *", "@reboot", "9-17", "at noon"];

/// The expressions that the fix for this value offers.
fn offered(sandbox: &Sandbox, value: &str) -> Vec<String> {
    write_timer(sandbox, "job", &format!("OnCalendar={value}"), "ExecStart=/bin/true");
    let report = sandbox.json("audit job.timer");
    let fix = report["findings"][0]["fix"].as_str().unwrap();
    let quoted = fix.split('`').skip(1).step_by(2);
    let expressions = quoted.map(|line| line.strip_prefix("OnCalendar=").expect(fix).to_owned());
    let expressions: Vec<String> = expressions.collect();
    assert!(!expressions.is_empty(), "{fix}");
    expressions
}

#[test]
fn the_fix_for_a_timer_gives_the_runs_that_were_meant() {
    let sandbox = Sandbox::new();
    let followed = |value: &str| {
        let lines = offered(&sandbox, value).join("\nOnCalendar=");
        write_timer(&sandbox, "job", &format!("OnCalendar={lines}"), "ExecStart=/bin/true");
        let report = sandbox.json(&format!("{AUDIT} job.timer"));
        assert_eq!(report["findings"], json!([]), "{value}");
        report["runs"].as_u64().unwrap()
    };
    for (value, runs) in MEANT {
        assert_eq!(followed(value), runs, "{value}");
    }
    assert!(UNCLEAR.into_iter().all(|value| followed(value) > 0));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_every_fix_for_a_timer() {
    let sandbox = Sandbox::new();
    let quartz = ["0 9 28W * *", "0 9 29W * *", "0 9 31W * *", "0 9 LW * *", "0 9 * 3,6 5L"];
    for value in MEANT.map(|(value, _)| value).into_iter().chain(UNCLEAR).chain(quartz) {
        let mut systemd = sandbox.program("systemd-analyze");
        Ran::of(systemd.arg("calendar").args(offered(&sandbox, value))).expect(0);
    }
}

#[test]
fn the_fix_for_a_working_day_is_a_schedule_with_a_run_in_every_month() {
    let report = audit("jobs", "30 6 15W * * /pay\n");
    let list = report["findings"][0]["fix"].as_str().unwrap().rsplit('`').nth(1).unwrap();
    let sandbox = Sandbox::with_jobs(&format!("[jobs.pay]\ncommand = 'true'\nschedule = {list}"));
    let slots = column(&sandbox.json("plan --from 2027-01-01 --days 365"), "runs", "slot");
    assert_eq!(slots.as_array().unwrap().len(), 12);
    assert_eq!(slots[4], "2027-05-14T06:30:00+00:00");
    assert_eq!(slots[7], "2027-08-16T06:30:00+00:00");
}

#[test]
fn the_fix_for_two_day_fields_keeps_the_user_column() {
    let report = audit("jobs", "0 6 1-7 * 0 root /job\n");
    let line = report["findings"][0]["fix"].as_str().unwrap().split('`').nth(1).unwrap();
    let followed = audit("jobs", line.replace("...", "/job\n"));
    assert_eq!((&followed["jobs"][0]["user"], &followed["findings"]), (&json!("root"), &json!([])));
}

#[test]
fn check_warns_of_day_fields_that_mislead() {
    let jobs = "jobs.a = { command = 'true', schedule = '0 9 */100,1-7 * mon' }";
    let warnings = &Sandbox::with_jobs(jobs).json("check")["warnings"];
    assert_eq!((&warnings[0]["kind"], &warnings[0]["job"]), (&json!("day_fields"), &json!("a")));
    assert!(warnings[0]["hint"].as_str().unwrap().contains("`Mon *-*-1..7 09:00`"));
}

#[test]
fn one_missing_directory_is_one_warning() {
    let sandbox = Sandbox::new();
    let gone = sandbox.path("gone").display().to_string();
    for (head, program) in
        [(format!("HOME={gone}\n"), "job".into()), (String::new(), format!("{gone}/bin/job"))]
    {
        let lines: Vec<String> = (0..32).map(|n| format!("{n} 3 * * * {program}{n}\n")).collect();
        sandbox.write("jobs", head + &lines.concat());
        import(&sandbox, "jobs");
        let message = format!(
            "each of 32 jobs cannot run: there is no directory {gone} \
             (job0, job1, job10, job11, job12 and 27 more)"
        );
        assert_eq!(column(&sandbox.json("check"), "warnings", "message"), json!([message]));
    }
}

#[test]
fn one_mistake_on_many_lines_is_one_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "1 3 * * * source a\n2 3 * * * source b\n3 3 * * * source c\n");
    let ran = sandbox.run("import jobs").expect(0).says("also on lines 2, 3");
    assert_eq!(ran.stderr.matches("warning").count(), 1);
}
