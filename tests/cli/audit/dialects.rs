//! Schedules from other crons and systems: what each field means there is kept, or is refused.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{PROGRAM, audit, column, plist, write_timer};
use crate::import::import;
use crate::sandbox::Sandbox;

const ANACRONTAB: &str = "\
START_HOURS_RANGE=3-22
RANDOM_DELAY=45
1\t5\tcron.daily\tnice run-parts --report /etc/cron.daily
7 25 rotate /opt/bin/rotate $(date +%F)
3 0 sync /opt/bin/sync \\
--all
@daily 10 backup /opt/bin/backup
@monthly 75 invoice /opt/bin/invoice
";

#[test]
fn an_anacrontab_is_imported_by_its_own_fields() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", ANACRONTAB);
    let jobs = import(&sandbox, "jobs");
    for (name, command, schedule) in [
        ("cron.daily", "nice run-parts --report /etc/cron.daily", "5 3 * * *"),
        ("rotate", "/opt/bin/rotate $(date +%F)", "25 3 * * 0"),
        ("sync", "/opt/bin/sync --all", "every 3d"),
        ("backup", "/opt/bin/backup", "10 3 * * *"),
        ("invoice", "/opt/bin/invoice", "15 4 1 * *"),
    ] {
        let keys = ["command", "schedule", "catch_up", "jitter", "quiet_hours"];
        let expected = json!([command, schedule, true, "45m", "22:00-03:00"]);
        assert_eq!(json!(keys.map(|key| &jobs[name][key])), expected);
    }
    sandbox.run("check").expect(0);
    let report = sandbox.json("audit jobs");
    assert_eq!((&report["findings"], &report["peaks"]), (&json!([]), &json!([])));
}

#[test]
fn an_anacrontab_is_never_spread() {
    let sandbox = Sandbox::new();
    for text in [ANACRONTAB, "@daily 10 backup /opt/bin/backup\n", "1 5 backup /opt/bin/backup\n"] {
        sandbox.write("jobs", text);
        assert_eq!(sandbox.run("spread jobs").expect(2).says("an anacrontab").stdout, "");
    }
}

#[test]
fn another_dialects_line_is_named_and_neither_imported_nor_moved() {
    let sandbox = Sandbox::new();
    for (line, words) in [
        ("@daily 10 backup /opt/bin/backup", "anacrontab"),
        ("7 25 rotate nice run-parts /etc/cron.weekly", "anacrontab"),
        ("0 0 6 * * ? /opt/job", "more than five fields"),
        ("0 30 9 * * 1-5 /opt/job", "more than five fields"),
        ("0 0 6 * * mon /opt/job", "more than five fields"),
        ("0 0 6 ? * MON-FRI 2027 /opt/job", "more than five fields"),
        ("0 6 * * * 2027 /opt/job", "more than five fields"),
        ("0 6 * * * ２０２７ /opt/job", "more than five fields"),
        ("5 9 15W jan * /opt/job", "cron has no `L`, `W` or `#`"),
        ("@daily 1.5 backup /opt/bin/backup", "more than five fields"),
        ("0 * * * * ID=job FREQ=1d /opt/job", "dcron"),
        ("&bootrun 0 6 * * * /opt/job", "fcron"),
        ("%daily * 5-8 /opt/job", "fcron"),
        ("@ 1h /opt/job", "fcron"),
        ("@first(5),mail 1h /opt/job", "fcron"),
    ] {
        sandbox.write("jobs", format!("0 3 * * * 7z a b\n{line}\n"));
        let imported = sandbox.run("import jobs --json").expect(0).says(words).json();
        assert_eq!(imported["jobs"].as_array().unwrap().len(), 1, "{line}");
        let spread = sandbox.run("spread jobs").expect(0).says("jobs:2").stdout;
        assert_eq!(spread, format!("1 3 * * * 7z a b\n{line}\n"));
    }
}

#[test]
fn a_user_column_may_look_like_a_weekday_or_have_a_group() {
    let report = audit("jobs", "0 1 * * * root:wheel /a\n0 2 * * * mon /b\n");
    assert_eq!(column(&report, "jobs", "user"), json!(["root", "mon"]));
}

#[test]
fn a_job_that_is_not_for_battery_asks_pmset_first() {
    let sandbox = Sandbox::new();
    let path = format!("PATH={}:/usr/bin:/bin", sandbox.path("bin").display());
    sandbox.write("jobs", format!("{path}\n0 3 * * * @AppleNotOnBattery echo ran\n"));
    assert_eq!(import(&sandbox, "jobs")["echo"]["command"], "echo ran");
    for (power, printed) in [("AC", "ran\n"), ("Battery", "")] {
        let script = format!("#!/bin/sh\necho \"Now drawing from '{power} Power'\"\n");
        let pmset = sandbox.write("bin/pmset", script);
        std::fs::set_permissions(pmset, PermissionsExt::from_mode(0o755)).unwrap();
        assert_eq!(sandbox.run("run echo").expect(0).stdout, printed);
    }
}

#[test]
fn a_step_with_no_range_runs_to_the_end_of_its_field() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "5/15 2/6 * feb/3 1/2 /poll\n");
    assert_eq!(import(&sandbox, "jobs")["poll"]["schedule"], "5-59/15 2-23/6 * feb-12/3 1-7/2");
}

#[test]
fn ubuntus_crontab_keeps_the_path_that_it_inherits() {
    let sandbox = Sandbox::new();
    let comment = "# You can also override PATH, but by default, newer versions inherit it from \
                   the environment";
    sandbox.write("jobs", format!("{comment}\n0 3 * * * root report\n"));
    let jobs = import(&sandbox, "jobs");
    assert!(jobs["report"]["env"]["PATH"].as_str().unwrap().contains("/usr/local/bin"));
}

#[test]
fn a_user_is_carried_over_only_where_the_scheduler_obeys_it() {
    let sandbox = Sandbox::new();
    let keys =
        "<key>UserName</key><string>app</string><key>StartInterval</key><integer>60</integer>";
    for dir in ["LaunchAgents", "LaunchDaemons"] {
        sandbox.write(&format!("{dir}/job.plist"), plist("job", &format!("{PROGRAM}{keys}")));
    }
    for dir in ["systemd/user", "systemd/system"] {
        write_timer(&sandbox, &format!("{dir}/job"), "OnCalendar=daily", "User=app\nExecStart=a");
    }
    for (dir, user, kinds) in [
        ("LaunchAgents", json!(null), json!(["ignored_setting"])),
        ("LaunchDaemons", json!("app"), json!([])),
        ("systemd/user", json!(null), json!(["ignored_setting"])),
        ("systemd/system", json!("app"), json!([])),
    ] {
        assert_eq!(import(&sandbox, dir)["job"]["user"], user, "{dir}");
        assert_eq!(column(&sandbox.json(&format!("audit {dir}")), "findings", "kind"), kinds);
    }
}
