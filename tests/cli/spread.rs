//! `offpeak spread` as a command. Its search is tested in `crates/import/tests`.

mod apps;

use serde_json::json;

use crate::audit::{run_with_crontab, write_timer};
use crate::sandbox::{Ran, Sandbox};

const BEFORE: &str = "\
# 夜間の処理
MAILTO = \"\"

00 3 * * *\t./表示.sh  # at 0 3
  0  3 * * 1 ./report.sh
# offpeak: keep
0 3 * * * ./market.sh
*/15 * * * * ./poll.sh
@daily ./rotate.sh
@reboot ./start.sh
#0 3 * * * ./old.sh
";

const AFTER: &str = "\
# 夜間の処理
MAILTO = \"\"

01 3 * * *\t./表示.sh  # at 0 3
  3  3 * * 1 ./report.sh
# offpeak: keep
0 3 * * * ./market.sh
2-59/15 * * * * ./poll.sh
1 0 * * * ./rotate.sh
@reboot ./start.sh
#0 3 * * * ./old.sh
";

#[test]
fn only_minutes_change_and_a_second_pass_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("before", BEFORE);
    assert_eq!(sandbox.run("spread before").expect(0).says("peak 4 -> 1").stdout, AFTER);
    assert_eq!(sandbox.read("before"), BEFORE);
    sandbox.write("after", AFTER);
    assert_eq!(sandbox.run("spread after").expect(0).says("nothing to move").stdout, AFTER);
    assert_eq!(sandbox.run("spread after --diff").expect(0).stdout, "");
}

#[test]
fn the_change_is_shown_as_a_diff_or_as_json() {
    let sandbox = Sandbox::new();
    let stdin = std::fs::File::open(sandbox.write("jobs", BEFORE)).unwrap();
    let diff = Ran::of(sandbox.command("spread - --diff").stdin(stdin)).expect(0);
    diff.prints("\n-@daily ./rotate.sh\n").prints("\n+1 0 * * * ./rotate.sh\n");
    let report = sandbox.json("spread jobs");
    assert_eq!(report["moves"][0], json!({"line": 4, "from": "00", "to": "01", "minutes": 1}));
    assert_eq!(report["crontab"], AFTER);
}

#[test]
fn the_files_encoding_and_line_endings_are_kept() {
    let ways: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| encoding_rs::SHIFT_JIS.encode(text).0.into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.trim_end().into(),
    ];
    let sandbox = Sandbox::new();
    for saved in ways {
        sandbox.write("jobs", saved(BEFORE));
        assert_eq!(sandbox.command("spread jobs").output().unwrap().stdout, saved(AFTER));
    }
}

#[test]
fn a_second_pass_cannot_carry_a_job_past_max_shift() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "0 3 * * * /a\n".repeat(4));
    let once = sandbox.run("spread jobs --max-shift 2m").expect(0).says("peak 4 -> 2").stdout;
    assert_eq!(once, "1 3 * * * /a\n".repeat(2) + &"2 3 * * * /a\n".repeat(2));
    sandbox.write("jobs", &once);
    assert_eq!(sandbox.run("spread jobs --max-shift 2m").expect(0).stdout, once);
    sandbox.run("spread jobs").expect(0).says("peak 2 -> 1");
}

#[test]
fn a_bad_line_stays_and_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "0 25 * * * /a\n0 3 * * * /b\n");
    let ran = sandbox.run("spread jobs").expect(0).says("jobs:1");
    assert_eq!(ran.stdout, "0 25 * * * /a\n1 3 * * * /b\n");
}

#[test]
fn what_cannot_be_spread_prints_nothing_to_install() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", BEFORE);
    write_timer(&sandbox, "job", "OnCalendar=daily", "ExecStart=/bin/true");
    for (line, words) in [
        ("spread job.timer", "not a crontab"),
        ("spread missing", "missing"),
        ("spread jobs --max-shift 15", "write minutes like 15m"),
        ("spread", "you have no crontab"),
    ] {
        let ran = run_with_crontab(&sandbox, "echo 'no crontab for me' >&2; exit 1", line);
        assert_eq!(ran.expect(2).says(words).stdout, "");
    }
    let own = run_with_crontab(&sandbox, "echo '30 1 * * * /a'", "spread").expect(0);
    assert_eq!(own.stdout, "31 1 * * * /a\n");
}
