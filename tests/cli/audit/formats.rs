//! Each app's kinds of schedule, and a CSV file as people save it.

use serde_json::{Value, json};

use super::apps::PRIVATE;
use super::{AUDIT, audit, column};
use crate::sandbox::Sandbox;

/// 2027-02-03 09:30 UTC.
const WEDNESDAY: i64 = 1_801_647_000_000;

/// The runs of each job in the week, and its first run from the day on, as `03T09:30`.
fn runs(report: &Value) -> Vec<(u64, &str)> {
    let jobs = report["jobs"].as_array().unwrap().iter();
    jobs.map(|job| {
        (job["runs"].as_u64().unwrap(), job["first_run"].as_str().map_or("", |at| &at[8..16]))
    })
    .collect()
}

fn kinds(report: &Value) -> Value {
    column(report, "findings", "kind")
}

#[test]
fn openclaws_list_has_cron_intervals_and_single_times() {
    let schedules = [
        json!({ "kind": "cron", "expr": "0 9 * * *", "tz": "America/New_York" }),
        json!({ "kind": "cron", "expr": "30 5/20 4 * * *" }),
        json!({ "kind": "cron", "expr": "0 8 * * 3#1" }),
        json!({ "kind": "every", "everyMs": 1_800_000 }),
        json!({ "kind": "at", "at": "2027-02-03T18:30:00+09:00" }),
        json!({ "kind": "at", "atMs": WEDNESDAY }),
        json!({ "kind": "on-exit", "command": "make" }),
        json!({ "kind": "cron", "expr": "0 25 * * *" }),
        json!({ "kind": "cron", "expr": "0 9 * * *", "tz": "Tokio" }),
        json!({ "kind": "every", "everyMs": -1 }),
        json!({ "kind": "cron", "expr": format!("Peel a {PRIVATE} now") }),
    ];
    let jobs = schedules.map(|schedule| json!({ "name": "job", "schedule": schedule }));
    let report = audit("list", format!("{:#}", json!({ "jobs": jobs })));
    let expected = [
        (7, "01T14:00"),
        (21, "01T04:05"),
        (1, "03T08:00"),
        (336, ""),
        (1, "03T09:30"),
        (1, "03T09:30"),
    ];
    assert_eq!(runs(&report), expected);
    let bad = "invalid_schedule";
    assert_eq!(kinds(&report), json!(["not_scheduled", bad, bad, bad, bad]));
    assert_eq!(
        (&report["jobs"][0]["format"], &report["jobs"][0]["line"]),
        (&json!("openclaw"), &json!(3))
    );
    assert!(!report.to_string().contains(PRIVATE));
}

#[test]
fn a_hermes_job_is_not_named_by_the_start_of_its_prompt() {
    let prompt =
        format!("Write to the {PRIVATE} growers about their order, and say that it is late");
    let jobs = json!([
        { "id": "a1", "name": prompt[..50].trim(), "prompt": prompt, "schedule": { "kind": "interval", "minutes": 90 } },
        { "id": "a2", "name": "Write", "prompt": prompt, "schedule": { "kind": "once", "run_at": "2027-02-03T09:30:00" } },
        { "id": "a3", "state": "paused", "schedule": { "kind": "cron", "expr": "0 9 * * *" } },
        { "id": "a4", "enabled": false, "schedule": { "kind": "cron", "expr": "0 9 * * *" } },
        { "id": "a5", "name": "line\none\u{1b}[2J", "schedule": { "kind": "cron", "expr": "* 9 * * 1" } },
        7,
    ]);
    let report = audit("jobs.json", format!("{:#}", json!({ "jobs": jobs })));
    assert_eq!(column(&report, "jobs", "name"), json!(["a1", "Write", "a3", "a4", "line one[2J"]));
    assert_eq!(runs(&report), [(112, ""), (1, "03T09:30"), (0, ""), (0, ""), (60, "01T09:00")]);
    assert_eq!(
        kinds(&report),
        json!(["not_scheduled", "not_scheduled", "every_minute", "invalid_line"])
    );
}

#[test]
fn a_claude_task_that_runs_once_is_counted_once() {
    let made = WEDNESDAY - 3_600_000;
    let tasks = json!([
        { "id": "a", "cron": "30 9 * * *", "createdAt": made, "recurring": true },
        { "id": "b", "cron": "30 9 * * *", "createdAt": made, "recurring": false },
        { "id": "c", "cron": "30 9 * * *", "createdAt": made },
        { "id": "d", "cron": "30 9 * * *" },
    ]);
    let report = audit("copy", json!({ "tasks": tasks }).to_string());
    assert_eq!(runs(&report), [(7, "01T09:30"), (1, "03T09:30"), (1, "03T09:30"), (7, "01T09:30")]);
    let tasks = json!([
        { "id": "a", "fireAt": WEDNESDAY, "enabled": true },
        { "id": "b", "fireAt": "2027-02-03T09:30:00Z" },
        { "id": "by-hand", "enabled": true },
    ]);
    let report = audit("copy", json!({ "scheduledTasks": tasks }).to_string());
    assert_eq!(runs(&report), [(1, "03T09:30"); 2]);
    assert_eq!(kinds(&report), json!(["not_scheduled"]));
}

#[test]
fn a_codex_rule_gives_the_runs_that_it_means() {
    let read = |rule: &str| {
        audit("automation.toml", format!("rrule = {rule:?}\ncreated_at = {WEDNESDAY}\n"))
    };
    for (rule, expected) in [
        ("FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9;BYMINUTE=0;BYSECOND=0", (5, "01T09:00")),
        ("RRULE:FREQ=WEEKLY;BYHOUR=9;BYMINUTE=5;BYDAY=SU,MO,TU,WE,TH,FR,SA", (7, "01T09:05")),
        ("FREQ=DAILY;BYHOUR=11,18;BYMINUTE=0,15", (28, "01T11:00")),
        ("DTSTART;TZID=Asia/Tokyo:20260630T190000\nRRULE:FREQ=DAILY", (7, "01T10:00")),
        ("DTSTART:20260101T051000Z\nRRULE:FREQ=HOURLY;INTERVAL=4", (42, "01T01:10")),
        ("DTSTART:20260101T051000\nRRULE:FREQ=WEEKLY", (1, "04T05:10")),
        ("FREQ=HOURLY;BYMINUTE=20", (168, "01T00:20")),
        ("FREQ=HOURLY;INTERVAL=1", (168, "")),
        ("FREQ=HOURLY;INTERVAL=24;BYMINUTE=0", (7, "")),
        ("FREQ=HOURLY;INTERVAL=7", (24, "")),
        ("FREQ=MINUTELY;INTERVAL=30", (336, "")),
        ("FREQ=MINUTELY;INTERVAL=60;BYDAY=MO,TU", (48, "")),
        ("FREQ=MONTHLY;BYMONTHDAY=2;BYHOUR=4;BYMINUTE=0", (1, "02T04:00")),
        ("FREQ=MONTHLY;BYMONTHDAY=-1;BYHOUR=4;BYMINUTE=0", (0, "28T04:00")),
        ("FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=4;BYMINUTE=0", (0, "26T04:00")),
        ("FREQ=MONTHLY;BYDAY=TU;BYSETPOS=2;BYHOUR=4;BYMINUTE=0", (0, "09T04:00")),
        ("FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=1,5,6;BYHOUR=4;BYMINUTE=0", (1, "05T04:00")),
        ("FREQ=DAILY;COUNT=1;BYHOUR=2;BYMINUTE=17", (1, "04T02:17")),
        ("FREQ=DAILY;UNTIL=20200101T000000Z;BYHOUR=2;BYMINUTE=0", (0, "")),
    ] {
        assert_eq!(runs(&read(rule)), [expected], "{rule}");
    }
    for (rule, words) in [
        ("FREQ=YEARLY;BYWEEKNO=3", "BYWEEKNO"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL cannot be"),
        ("FREQ=DAILY;BYHOUR=24;BYMINUTE=0", "hour cannot be"),
        ("FREQ=MONTHLY;BYDAY=MO,TU;BYSETPOS=1", "BYSETPOS"),
        ("every day", "no FREQ"),
    ] {
        let report = read(rule);
        assert_eq!(kinds(&report), json!(["invalid_schedule"]), "{rule}");
        assert!(report["findings"].to_string().contains(words), "{report}");
    }
}

#[test]
fn a_workflow_is_in_utc_unless_it_names_a_zone() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "site.yml",
        "env: { AT: &at '0 6 * * 1' }\n'on':\n  schedule:\n  - cron: \"0 18 * * *\" # nightly\n  - { cron: *at }\n\
         \x20 - timezone: America/New_York\n    cron: 30 5 * * 1-5\n  - cron: '@daily'\n  - 0 1 * * *\n\
         jobs:\n  on:\n    schedule: [{ cron: 1 1 * * * }]\n",
    );
    let report = sandbox.json(&format!("{AUDIT} site.yml --timezone Asia/Tokyo"));
    assert_eq!(runs(&report), [(8, "01T03:00"), (5, "01T19:30")]);
    assert_eq!(column(&report, "jobs", "line"), json!([4, 7]));
    assert_eq!(column(&report, "findings", "line"), json!([8, 9]));
}

#[test]
fn aliases_in_a_workflow_are_not_expanded() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let levels: String = (1..30).map(level).collect();
    let report = audit("a.yml", format!("a0: &a0 x\n{levels}on:\n  schedule: *a29\n"));
    assert_eq!(kinds(&report), json!(["invalid_schedule"]));
}

#[test]
fn a_csv_file_reads_the_same_however_it_was_saved_or_typed() {
    let clean = "name,schedule\n記事生成,0 3 * * *\nreport,\"0 9,17 * * *\"\nsync,Mon..Fri 03:00\n";
    let expected = [(7, "01T03:00"), (14, "01T09:00"), (5, "01T03:00")];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        clean.into(),
        utf16,
        encoding_rs::SHIFT_JIS.encode(&clean.replace('\n', "\r\n")).0.into_owned(),
        format!("My jobs,\n,\n{clean},\n# the end\n").into_bytes(),
        clean.replace("name,schedule", "名前, Schedule ").replace("0 3 *", "０　３　＊").into_bytes(),
        "Schedule;Note;Name\n0 3 * * *;;記事生成\n0 9,17 * * *;a;report\nMon..Fri 3:00;;sync".into(),
        "name\tschedule\n記事生成\tFREQ=DAILY;BYHOUR=3;BYMINUTE=0\nreport\t9,17:00\nsync\t'0 3 * * 1-5\n".into(),
    ] {
        let report = audit("exported", &bytes);
        assert_eq!(column(&report, "jobs", "name"), json!(["記事生成", "report", "sync"]));
        assert_eq!((runs(&report), kinds(&report)), (expected.into(), json!([])));
    }
}

#[test]
fn a_single_time_is_read_as_a_spreadsheet_saves_it() {
    let rows =
        "name,schedule\na,2027-02-03 09:00\nb,2027/2/3 9:00\nc,2027-02-03T09:00\nd,3/2/2027 9:00\n";
    let report = audit("jobs.csv", rows);
    assert_eq!(runs(&report), [(1, "03T09:00"); 3]);
    assert_eq!(kinds(&report), json!(["invalid_schedule"]));
}

#[test]
fn a_bad_row_is_named_with_its_line_and_hides_no_other() {
    let rows = "name,schedule,enabled\na,0 9,17 * * *,yes\n\nb,sometimes,\n,0 1 * * *,\nc,0 1 * * *,perhaps\n\
                d,0 1 * * *,no\ne,0 2 * * *,TRUE\nf,\"0 3 * * *\ng,0 4 * * *\n";
    let report = audit("jobs.csv", rows);
    assert_eq!(runs(&report), [(0, ""), (7, "01T02:00")]);
    assert_eq!(column(&report, "findings", "line"), json!([2, 4, 5, 6, 7, 9]));
    let sandbox = Sandbox::new();
    sandbox.write("jobs.csv", "what,when\na,0 1 * * *\n");
    sandbox.run("audit jobs.csv").expect(2).says("put `name,schedule` on the first line");
    sandbox.write("jobs.csv", b"PK\x03\x04\0");
    sandbox.run("audit jobs.csv").expect(2).says("save the sheet as CSV");
}

#[test]
fn a_column_that_would_change_when_a_job_runs_is_not_ignored() {
    let sandbox = Sandbox::new();
    for (heading, meant) in
        [("timzone", "`timezone`"), ("Enable", "`enabled`"), ("disabled", "`enabled`")]
    {
        sandbox.write("jobs.csv", format!("name,schedule,command,{heading}\na,03:00,true,no\n"));
        sandbox.run("import jobs.csv").expect(2).says(meant);
    }
}

#[test]
fn a_name_that_is_cut_from_a_prompt_is_not_shown() {
    let long =
        format!("Write to the {PRIVATE}\ngrowers about their order, and say that it is late");
    for (name, prompt) in [
        ("請求書を確認して…", "請求書を確認して、催促する"),
        (&long.replace('\n', " ")[..50], &long[..]),
    ] {
        let rest = "id = 'a'\nrrule = 'FREQ=DAILY;BYHOUR=3;BYMINUTE=7'";
        let report =
            audit("automation.toml", format!("name = {name:?}\nprompt = {prompt:?}\n{rest}\n"));
        assert_eq!(column(&report, "jobs", "name"), json!(["a"]));
    }
}
