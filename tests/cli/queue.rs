//! `offpeak queue`, with a real daemon.

pub mod kills;
mod reports;
mod waits;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::daemon::{Daemon, await_lines};
use crate::processes::{UNTIL_GO, history};
use crate::run::{await_verdict, verdicts};
use crate::sandbox::{Ran, Sandbox, eventually};

/// `coder` adds its input to the file `prompts`, and notices go to the file `notices`.
const CODER: &str = r#"
notify.command = 'echo "$OFFPEAK_NOTICE_EVENT $OFFPEAK_NOTICE_JOB: $OFFPEAK_NOTICE_TEXT" >> notices'
[jobs.coder]
command = 'cat >> prompts; echo >> prompts'
"#;

/// `offpeak queue add LINE`. Gives the run's number.
#[track_caller]
fn add(sandbox: &Sandbox, line: &str) -> i64 {
    sandbox.json(&format!("queue add {line}"))["id"].as_i64().unwrap()
}

fn sh(flags: &str, script: &str) -> String {
    format!("{flags} -- sh -c {}", shlex::try_quote(script).unwrap())
}

fn listed(sandbox: &Sandbox, field: &str) -> Vec<Value> {
    sandbox.json("queue list").as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

fn requests(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().map(|it| it.unwrap().path());
    entries(sandbox.path("state/queue")).flat_map(entries).collect()
}

#[track_caller]
fn await_notice(sandbox: &Sandbox, words: &str) {
    eventually(&format!("a notice says {words:?}"), || sandbox.read("notices").contains(words));
}

#[test]
fn with_no_daemon_it_warns_and_a_later_daemon_runs_it() {
    let sandbox = Sandbox::with_jobs(CODER);
    let added =
        sandbox.run("--json queue add coder --input first").expect(0).says("no daemon").json();
    assert_eq!((&added["origin"], &added["existing"]), (&json!("queue"), &json!(false)));
    for (field, value) in history(&sandbox)[0].as_object().unwrap() {
        assert_eq!(&added[field], value, "{field}");
    }
    sandbox.run("queue add coder --input second").expect(0).prints("run 2").prints("after run 1");
    sandbox.run("queue list").expect(0).prints("second").says("no daemon");
    assert_eq!(listed(&sandbox, "id"), [1, 2]);

    let _daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait 1 2").expect(0).prints("run 2: coder succeeded");
    assert_eq!(sandbox.read("prompts"), "first\nsecond\n");
    assert_eq!(sandbox.json("queue list"), json!([]));
    sandbox.run("queue wait").expect(0);
}

#[test]
fn a_job_of_the_file_that_lacks_its_directory_is_queued_with_a_warning() {
    let sandbox = Sandbox::with_jobs("[jobs.coder]\ncommand = 'true'\ndir = '~/project'");
    let add = || sandbox.run("queue add coder --at 3am").expect(0).prints("queued run");
    add().says("coder cannot run: there is no directory");
    sandbox.write("project/notes.txt", "");
    assert!(!add().stderr.contains("cannot run"));
}

#[test]
fn input_arrives_byte_for_byte_and_is_kept_only_in_private_files() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\ncommand = 'cat /dev/stdin > got-$OFFPEAK_RUN_ID'\nonly_if = 'cat >> seen'",
    );
    let text = b"--secret-word '$(touch pwned)' `touch pwned`; \"\\n\" \xff\r\n\n";
    let largest: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let with_bom = b"\xef\xbb\xbf\x82\xa0\r\n\0";
    Ran::of(sandbox.command("queue add j --input").arg(OsStr::from_bytes(text))).expect(0);
    sandbox.write("largest", &largest);
    add(&sandbox, "j --input @largest");
    let piped = fs::File::open(sandbox.write("piped", with_bom)).unwrap();
    Ran::of(sandbox.command("queue add j --input @-").stdin(piped)).expect(0);
    add(&sandbox, "j --input ''");
    add(&sandbox, "j");
    add(&sandbox, &sh("own", "echo secret-word"));
    sandbox.write("largest", "changed since");

    for path in requests(&sandbox) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait 1 2 3 4 5 6").expect(0);
    daemon.stop();
    for (id, input) in (1..).zip([&text[..], &largest, with_bom, b"", b""]) {
        assert!(fs::read(sandbox.path(&format!("got-{id}"))).unwrap() == input, "run {id}");
    }
    assert!(!sandbox.path("pwned").exists() && sandbox.read("seen").is_empty());
    for file in ["state/offpeak.db", "state/offpeak.db-wal", "journal"] {
        assert!(!sandbox.read(file).contains("secret-word"), "{file}");
    }
}

#[test]
fn bad_input_is_exit_2_and_queues_nothing() {
    let sandbox =
        Sandbox::with_jobs(&format!("{CODER}[jobs.far]\ncommand = 'true'\nhosts = 'elsewhere'"));
    sandbox.write("large", vec![b'x'; (1 << 20) + 1]);
    for (line, words) in [
        ("coder --at soon", "is not a time"),
        ("coder --at 25:00", "is not a time"),
        ("coder --at 1/2/2030", "more than one way"),
        ("coder --at '2020-01-02 03:00'", "Thu 2020-01-02 03:00:00 +00:00 (UTC), which passed"),
        ("codr", "did you mean `coder`"),
        ("coder --input @large", "larger than 1 MiB"),
        ("coder --input @/dev/zero", "larger than 1 MiB"),
        ("coder --input @missing", "cannot read"),
        ("coder --id ''", "is empty"),
        ("coder --timeout never", "--timeout"),
        ("coder --card c", "takes none"),
        ("coder --env-file missing", "missing"),
        ("far --input x", "may not run on"),
    ] {
        sandbox.run(&format!("queue add {line}")).expect(2).says(words);
    }
    assert_eq!((history(&sandbox).len(), requests(&sandbox).len()), (0, 0));
}

#[test]
fn a_time_is_named_in_full_and_so_are_both_of_its_readings() {
    let sandbox = Sandbox::with_jobs(&format!("timezone = 'America/New_York'\n{CODER}"));
    let ran = sandbox.run("queue add coder --at '2077-11-07 01:30'").expect(0);
    ran.prints("Sun 2077-11-07 01:30:00 -04:00 (America/New_York)").says("01:30:00 -05:00");
    assert_eq!(listed(&sandbox, "due"), ["2077-11-07T01:30:00-04:00"]);
    assert_eq!(listed(&sandbox, "reason"), ["at"]);
}

#[test]
fn a_run_for_later_starts_no_sooner_and_holds_up_no_other() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    let far = add(&sandbox, "coder --input far --at 'in 2d'");
    let soon = add(&sandbox, "coder --input soon --at 'in 1s'");
    let run = &sandbox.json(&format!("queue wait {soon}"))[0];
    let instant = |field: &str| run[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(instant("started_at") >= instant("due"));
    assert_eq!(sandbox.read("prompts"), "soon\n");
    sandbox.run(&format!("queue wait {far} --for 10ms")).expect(1).prints("waits until");
    assert_eq!(listed(&sandbox, "id"), [far]);
}

#[test]
fn one_id_adds_one_run_to_each_job_however_often_it_is_given() {
    let sandbox = Sandbox::with_jobs(CODER);
    let racers =
        Vec::from_iter((0..8).map(|_| sandbox.spawn("--json queue add coder --id a --input x")));
    let added = Vec::from_iter(racers.into_iter().map(|racer| racer.finish().expect(0).json()));
    assert!(added.iter().all(|run| run["id"] == 1));
    assert_eq!(added.iter().filter(|run| run["existing"] == false).count(), 1);
    assert_eq!(requests(&sandbox).len(), 1);
    assert_eq!(add(&sandbox, "other --id a -- true"), 2);

    let _daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait 1 2").expect(0);
    let again = sandbox.json("queue add coder --id a --at 2020-01-01");
    assert_eq!((&again["existing"], &again["outcome"]), (&json!(true), &json!("succeeded")));
    assert_eq!(sandbox.read("prompts"), "x\n");
}

#[test]
fn a_command_of_its_own_has_the_callers_directory_and_path() {
    let sandbox = Sandbox::with_jobs(CODER);
    let tool =
        sandbox.write("bin/tool", "#!/bin/sh\necho \"$PWD $1 $GIVEN$AMBIENT\" >> \"$HOME/where\"");
    fs::set_permissions(tool, PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir(sandbox.path("work")).unwrap();
    let _daemon = Daemon::start(&sandbox);
    for line in
        ["own --env GIVEN=1 -- tool '$HOME;'", "coder -- tool b", "own --dir ../bin -- tool c"]
    {
        let mut add = sandbox.command(&format!("--json queue add {line}"));
        add.current_dir(sandbox.path("work")).env("PATH", sandbox.path("bin")).env("AMBIENT", "x");
        let id = Ran::of(&mut add).expect(0).json()["id"].clone();
        sandbox.run(&format!("queue wait {id}")).expect(0);
    }
    let seen = sandbox.read("where").replace(sandbox.root().to_str().unwrap(), "");
    let lines = Vec::from_iter(seen.lines());
    assert_eq!(lines[..2], ["/work $HOME; 1", "/work b "]);
    assert!(lines[2].ends_with("/bin c "), "{seen}");
    sandbox.run("queue add own -- no-such-program").expect(0).says("no-such-program");
}

#[test]
fn flags_override_the_job_and_a_retry_keeps_its_input_and_its_place() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\ncommand = 'echo $(cat) $OFFPEAK_ATTEMPT >> ran; test $OFFPEAK_ATTEMPT = 2'",
    );
    add(&sandbox, "j --input a --retries 1 --retry-delay 200ms");
    add(&sandbox, "j --input b");
    let _daemon = Daemon::start(&sandbox);
    assert_eq!(sandbox.json("queue wait 1")[0]["attempt"], 2);
    sandbox.run("queue wait 1 2").expect(1).prints("run 2: j failed");
    assert_eq!(sandbox.read("ran"), "a 1\na 2\nb 1\n");
}

#[test]
fn cancel_takes_out_only_runs_that_have_not_started() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    add(&sandbox, &sh("coder", UNTIL_GO));
    for input in ["b", "c", "d"] {
        add(&sandbox, &format!("coder --input {input}"));
    }
    await_verdict(&sandbox, "coder", "running");
    sandbox.run("run other -- true").expect(0);
    sandbox.run("queue cancel 3 99").expect(2).says("there is no run 99");
    sandbox.run("queue cancel 5").expect(2).says("was not queued");
    sandbox.run("queue cancel coder").expect(2).says("--job");
    sandbox.run("queue cancel 1").expect(1).says("already started");
    for _ in 0..2 {
        let run = &sandbox.json("queue cancel 3")[0];
        assert_eq!((&run["outcome"], &run["reason"]), (&json!("skipped"), &json!("cancelled")));
    }
    assert!(!listed(&sandbox, "detail")[2].as_str().unwrap().contains("run 3"));
    sandbox.write("go", "");
    sandbox.run("queue wait all").expect(0);
    assert_eq!(sandbox.read("prompts"), "b\nd\n");
    sandbox.run("queue wait 3").expect(1);
    sandbox.run("queue cancel 2").expect(1).says("already ended");

    add(&sandbox, "coder --at 'in 1h'");
    let kept = add(&sandbox, "other --at 'in 1h' -- true");
    sandbox.run("queue cancel --job coder").expect(0);
    assert_eq!(listed(&sandbox, "id"), [kept]);
    sandbox.run("queue cancel --all").expect(0);
    assert_eq!((listed(&sandbox, "id").len(), sandbox.read("notices")), (0, String::new()));
}

#[test]
fn runs_that_may_overlap_fill_their_pool_and_no_more() {
    let sandbox = Sandbox::with_jobs(CODER);
    let script = format!("echo >> began; {UNTIL_GO}");
    (0..4).for_each(|_| _ = add(&sandbox, &sh("j --overlap allow --pool p=2", &script)));
    let _daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "began", 2);
    await_verdict(&sandbox, "j", "pending/pool");
    assert_eq!(verdicts(&sandbox, "j"), ["running", "running", "pending/pool", "pending/overlap"]);
    sandbox.write("go", "");
    sandbox.run("queue wait 1 2 3 4").expect(0);
}

#[test]
fn runs_queue_runs_for_ten_generations_even_through_a_follower() {
    let sandbox = Sandbox::with_jobs(
        r#"
        [jobs.a]
        command = "echo $OFFPEAK_GENERATION >> generations"
        [jobs.b]
        after = "a"
        command = "offpeak run inner -- offpeak queue add a 2>> errors || echo $? > refused"
        "#,
    );
    let _daemon = Daemon::start(&sandbox);
    add(&sandbox, "a");
    await_lines(&sandbox, "refused", 1);
    assert_eq!(sandbox.read("refused"), "2\n");
    assert!(sandbox.read("errors").contains("10 generations"));
    assert_eq!(sandbox.read("generations"), String::from_iter((0..=10).map(|n| format!("{n}\n"))));
}

#[test]
fn the_queue_holds_100_000_open_runs() {
    let sandbox = Sandbox::with_jobs(CODER);
    add(&sandbox, "coder");
    sandbox.run("run between -- true").expect(0);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    let sql =
        "SELECT group_concat(name) FROM pragma_table_info('runs') WHERE name NOT IN ('id', 'slot')";
    let columns: String = store.query_row(sql, [], |row| row.get(0)).unwrap();
    let copies = format!(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 99998)
         INSERT INTO runs (slot, {columns}) SELECT slot + n, {columns} FROM runs, copies WHERE id = 1"
    );
    store.execute(&copies, []).unwrap();
    drop(store);
    add(&sandbox, "coder");
    sandbox.run("queue add coder --input x").expect(2).says("100,000");
    assert!(requests(&sandbox).is_empty());
    sandbox.run("queue cancel 7").expect(0);
    add(&sandbox, "coder");
}

#[test]
fn a_request_is_pruned_with_its_run_and_never_before() {
    let sandbox = Sandbox::with_jobs(&format!("keep = '1d'\n{CODER}"));
    for line in ["coder --input old", "coder --input new", "coder --input owed --at 'in 9d'"] {
        add(&sandbox, line);
    }
    sandbox.run("queue cancel 1 2").expect(0);
    // Three days on, the first run has been pruned.
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute("DELETE FROM runs WHERE id = 1", []).unwrap();
    sandbox.run("prune").expect(0);
    assert_eq!(requests(&sandbox).len(), 3, "a new one may be about to get its run");
    let then = offpeak::os::clock::now() - jiff::SignedDuration::from_hours(72);
    let day = then.strftime("%Y-%m-%d").to_string();
    store.execute("UPDATE runs SET request = ?1 || substr(request, 11)", [&day]).unwrap();
    drop(store);
    for path in requests(&sandbox) {
        let name = format!("state/queue/{day}/{}", path.file_name().unwrap().display());
        let moved = sandbox.write(&name, fs::read(&path).unwrap());
        fs::File::open(moved)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + then.as_duration().unsigned_abs())
            .unwrap();
        fs::remove_file(path).unwrap();
    }
    sandbox.run("prune").expect(0);
    let left = Vec::from_iter(requests(&sandbox).iter().map(|it| fs::read_to_string(it).unwrap()));
    assert!(left.len() == 2 && left.iter().all(|request| !request.ends_with("old")), "{left:?}");
}

#[test]
fn a_lost_or_cut_request_fails_its_run_and_is_reported() {
    let sandbox = Sandbox::with_jobs(CODER);
    add(&sandbox, "coder --input lost");
    fs::remove_file(&requests(&sandbox)[0]).unwrap();
    add(&sandbox, "coder --input 'delete nothing'");
    let cut = fs::File::options().write(true).open(&requests(&sandbox)[0]).unwrap();
    cut.set_len(cut.metadata().unwrap().len() - 7).unwrap();
    add(&sandbox, "coder --input whole");
    let _daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait 1 2 3").expect(1);
    assert_eq!(verdicts(&sandbox, "coder"), ["failed/config", "failed/config", "succeeded"]);
    assert_eq!(sandbox.read("prompts"), "whole\n");
    ["queued run 1", "queued run 2"].into_iter().for_each(|run| await_notice(&sandbox, run));
    assert!(!sandbox.read("notices").contains("recovered"));
}

#[test]
fn retry_redoes_a_queued_run_with_its_own_command_and_input() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    for input in ["a", "b"] {
        add(&sandbox, &sh(&format!("own --input {input}"), "echo $(cat) >> ran; test -e mended"));
    }
    sandbox.run("queue wait 1 2").expect(1);
    sandbox.write("mended", "");
    sandbox.run("retry own").expect(0);
    assert_eq!(sandbox.json("retry own --queue")["origin"], "queue");
    sandbox.run("queue wait 1 2").expect(0);
    assert_eq!(sandbox.read("ran"), "a\nb\nb\na\n");
    sandbox.run("status --check").expect(0);
}
