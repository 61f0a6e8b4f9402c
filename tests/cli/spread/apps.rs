//! The table of new times: typed into each app, it gives the peak that it promised.

use serde_json::{Value, json};

use crate::audit::apps::*;
use crate::audit::{AUDIT, PROGRAM, column, plist, run_with_crontab, time};
use crate::sandbox::Sandbox;

fn text<'a>(change: &'a Value, field: &str) -> &'a str {
    change[field].as_str().unwrap()
}

/// Writes each change of a table into the CSV file `jobs.csv`.
fn retype(sandbox: &Sandbox, changes: &Value) {
    let mut rows = sandbox.read("jobs.csv");
    for change in changes.as_array().unwrap() {
        let [from, to] =
            ["from", "to"].map(|it| format!("\n{},\"{}\"", text(change, "name"), text(change, it)));
        assert!(rows.contains(&from), "{from}");
        rows = rows.replace(&from, &to);
    }
    sandbox.write("jobs.csv", rows);
}

fn write_rows<'a>(sandbox: &Sandbox, rows: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let row = |(index, (schedule, zone))| format!("job{index},\"{schedule}\",{zone}\n");
    sandbox.write(
        "jobs.csv",
        format!(
            "name,schedule,timezone\n{}",
            rows.into_iter().enumerate().map(row).collect::<String>()
        ),
    );
}

#[test]
fn typing_the_table_into_every_app_gives_the_lowest_peak() {
    let sandbox = night();
    let shown = at_night(&sandbox, "spread --all").expect(0).says("peak 8 -> 1");
    insta::assert_snapshot!("table", shown.stdout);
    let changes = at_night(&sandbox, "spread --all --json").expect(0).json();
    assert!(!format!("{shown:?}{changes}").contains(PRIVATE));
    for change in changes.as_array().unwrap() {
        let (from, to) = (text(change, "from"), text(change, "to"));
        match text(change, "format") {
            "openclaw" => drop(write_database(&sandbox.path(DATABASE), &[news(to)])),
            format => {
                let file = if format == "crontab" { CRONTAB } else { text(change, "source") };
                sandbox.write(file, sandbox.read(file).replace(from, to));
            }
        }
    }
    let after = at_night(&sandbox, &format!("{AUDIT} --json")).json();
    assert_eq!(column(&after, "jobs", "runs"), json!([7, 7, 7, 5, 7, 7, 7, 7]));
    assert_eq!(after["peak_starts"], 1);
    assert_eq!(at_night(&sandbox, "spread --all --json").says("nothing to move").json(), json!([]));
}

#[test]
fn with_no_arguments_a_crontab_is_still_printed_for_a_script_to_install() {
    let sandbox = night();
    let ran = at_night(&sandbox, "spread").expect(0).says("offpeak spread --all");
    assert_eq!(ran.stdout, "1 3 * * * /srv/backup.sh\n");
    let without = run_with_crontab(&sandbox, "echo 'no crontab' >&2; exit 1", "spread --json");
    assert_eq!(without.expect(0).json().as_array().unwrap().len(), 7);
    sandbox.run("spread .codex --diff").expect(2).says("--diff is for one crontab");
    sandbox.write("broken.csv", "a,b\n");
    sandbox.run("spread broken.csv .codex").expect(2).says("broken.csv").prints("BYMINUTE=1");
}

#[test]
fn each_schedule_keeps_its_notation() {
    for (from, to) in [
        ("0 3 * * mon", "1 3 * * mon"),
        ("@daily", "1 0 * * *"),
        ("TZ=UTC 30 3 L * *", "TZ=UTC 31 3 L * *"),
        ("Mon..Fri 9:00:30 Asia/Tokyo", "Mon..Fri 9:01:30 Asia/Tokyo"),
        ("weekly", "Mon 00:01"),
        ("3時30分", "3:31"),
        ("FREQ=DAILY;BYMINUTE=45;BYHOUR=3", "FREQ=DAILY;BYMINUTE=46;BYHOUR=3"),
        ("DTSTART:20260101T030000Z;FREQ=DAILY", "DTSTART:20260101T030000Z;FREQ=DAILY;BYMINUTE=1"),
    ] {
        let sandbox = Sandbox::new();
        write_rows(&sandbox, [(from, "")]);
        let change = &sandbox.json("spread jobs.csv")[0];
        assert_eq!([&change["name"], &change["from"], &change["to"]], ["job0", from, to]);
    }
}

#[test]
fn what_cannot_move_stays_and_the_others_keep_clear_of_it() {
    let sandbox = Sandbox::new();
    let calendar = format!("{PROGRAM}<key>StartCalendarInterval</key>{}", time("Hour=3 Minute=1"));
    sandbox.write("a.plist", plist("agent", &calendar));
    sandbox.write("jobs", "# offpeak: keep\n2 3 * * * /kept\n");
    write_rows(
        &sandbox,
        [("0 3 * * *", ""), ("every 1h", ""), ("2199-01-01 03:00", ""), ("01:00-05:00", "")],
    );
    let changes = sandbox.json("spread a.plist jobs jobs.csv");
    assert_eq!(changes.as_array().unwrap().len(), 1, "{changes}");
    assert_eq!(changes[0]["to"], "3 3 * * *");
}

#[test]
fn a_crowded_minute_is_shared_out_as_evenly_as_the_limit_allows() {
    let sandbox = Sandbox::new();
    write_rows(&sandbox, [("0 3 * * *", ""); 20]);
    sandbox.run("spread jobs.csv --max-shift 5m").expect(0).says("peak 20 -> 4");
    sandbox.run("spread jobs.csv").expect(0).says("peak 20 -> 2");
    sandbox.run("spread jobs.csv --max-shift 25m").expect(0).says("peak 20 -> 1");
}

#[test]
fn random_tables_keep_their_runs_reach_their_peak_and_need_one_pass() {
    let zones = ["", "UTC", "Asia/Tokyo", "Asia/Kolkata", "Asia/Kathmandu", "America/New_York"];
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut schedule = || {
            let (minute, hour) = (15 * rng.u8(..4), [3, 8, 18, 22, 23][rng.usize(..5)]);
            let text = match rng.u8(..6) {
                0 => "*/20 * * * *".into(),
                1 => format!("{minute} * * * 1-5"),
                2 => format!("{hour}:{minute:02}"),
                3 => format!("FREQ=WEEKLY;BYDAY=MO,FR;BYHOUR={hour};BYMINUTE={minute}"),
                _ => format!("{minute} {hour} * * *"),
            };
            (text, zones[rng.usize(..zones.len())])
        };
        let rows: Vec<(String, &str)> = (0..12).map(|_| schedule()).collect();
        let sandbox = Sandbox::new();
        write_rows(&sandbox, rows.iter().map(|(text, zone)| (text.as_str(), *zone)));
        let audit = || sandbox.json(&format!("{AUDIT} jobs.csv"));
        let (before, spread) = (audit(), sandbox.run("spread jobs.csv --json").expect(0));
        retype(&sandbox, &spread.json());
        let after = audit();
        assert_eq!(column(&after, "jobs", "runs"), column(&before, "jobs", "runs"), "{seed}");
        assert_eq!(after["peak_starts"], 1, "{seed}");
        spread.says("-> 1 start");
        assert_eq!(sandbox.json("spread jobs.csv"), json!([]), "{seed}");
    }
}
