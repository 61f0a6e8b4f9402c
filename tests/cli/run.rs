//! `offpeak run` and its gates.

use offpeak::os::identity::Signal;
use serde_json::json;

use crate::processes::{Spawned, UNTIL_GO, history, outcomes, run, shell};
use crate::sandbox::{Ran, Sandbox, eventually};
use crate::servers::{ClosedPort, Server};

/// Each run as `outcome` or `outcome/reason`.
pub fn verdicts(sandbox: &Sandbox, job: &str) -> Vec<String> {
    let verdict = |run: &serde_json::Value| {
        let words = [&run["outcome"], &run["reason"]].into_iter().filter_map(|word| word.as_str());
        words.collect::<Vec<_>>().join("/")
    };
    sandbox.json(&format!("history {job}")).as_array().unwrap().iter().map(verdict).collect()
}

#[track_caller]
pub fn await_verdict(sandbox: &Sandbox, job: &str, verdict: &str) {
    eventually(&format!("{job} is {verdict}"), || {
        verdicts(sandbox, job).iter().any(|seen| seen == verdict)
    });
}

/// A `--day-starts` flag that is half a day away, so that no test meets the end of a day.
pub fn far_from_now() -> String {
    let later = offpeak::os::clock::now() + jiff::SignedDuration::from_hours(12);
    later.strftime("%H:%M").to_string()
}

fn daily(flags: &str) -> String {
    format!("j --once-per day --day-starts {} {flags}", far_from_now())
}

#[test]
fn under_cron_a_success_and_a_skip_say_nothing() {
    let sandbox = Sandbox::new();
    let line = run(&daily(""), "true");
    for _ in 0..2 {
        let ran = sandbox.run(&line).expect(0);
        assert_eq!(ran.stdout + &ran.stderr, "");
    }
    assert_eq!(verdicts(&sandbox, "j"), ["succeeded", "skipped/done"]);
    sandbox.run(&run(&daily("--skip-exit 99"), "true")).expect(99);
}

#[test]
fn history_has_the_promised_fields() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("記事 --timezone Asia/Tokyo", "exit 7")).expect(7).says("記事 failed");
    let listed = sandbox.json("history --timezone Asia/Tokyo");
    let run = &listed[0];
    assert_eq!(
        json!([run["job"], run["outcome"], run["exit_code"], run["reason"]]),
        json!(["記事", "failed", 7, null])
    );
    let instants = ["slot", "started_at", "ended_at"].map(|field| run[field].as_str().unwrap());
    assert!(instants.iter().all(|instant| instant.ends_with("+09:00")), "{instants:?}");
    assert!(instants.map(|instant| instant.parse::<jiff::Timestamp>().unwrap()).is_sorted());
}

#[test]
fn a_lost_slot_is_made_up_by_the_next_and_only_once() {
    let (sandbox, port) = (Sandbox::new(), ClosedPort::new());
    let line = run(&daily(&format!("--needs {} --wait-limit 3", port.url())), "echo ran >> ran");
    let began = offpeak::os::clock::awake();
    sandbox.run(&line).expect(1).says("gave up after").says(&port.address().to_string());
    assert!(offpeak::os::clock::awake().since(began).as_secs() >= 3);
    assert_eq!(sandbox.read("ran"), "");

    let server = port.open(503);
    sandbox.run(&line).expect(0);
    let probes = server.requests().len();
    sandbox.run(&line).expect(0);
    assert_eq!(sandbox.read("ran"), "ran\n");
    assert_eq!(verdicts(&sandbox, "j"), ["failed/network", "succeeded", "skipped/done"]);
    assert_eq!(server.requests().len(), probes, "a run that is done touches no network");
}

#[test]
fn a_waiting_run_spends_nothing_and_starts_when_the_network_is_back() {
    let sandbox = Sandbox::with_jobs("[quotas.q]\nrolling = { limit = 1, within = '1d' }");
    let port = ClosedPort::new();
    let flags = format!("j --needs {} --quota q --pool p=1 --only-if 'touch asked'", port.url());
    let waiting = sandbox.spawn(&run(&flags, "echo ran"));
    await_verdict(&sandbox, "j", "pending/network");
    assert!(!sandbox.path("asked").exists());
    sandbox.run("run other --pool p=1 --quota q --dry-run").expect(2);
    let tried = sandbox.json("run other --pool p=1 --quota q --dry-run -- true");
    assert_eq!(tried["would_run"], true);
    let _server = port.open(200);
    waiting.finish().expect(0).prints("ran");
}

#[test]
fn time_spent_waiting_is_handed_on_and_counts_against_a_nested_limit() {
    let (sandbox, port) = (Sandbox::new(), ClosedPort::new());
    let mut command = sandbox.command(&run("j", "echo $OFFPEAK_WAITED"));
    assert_eq!(Ran::of(command.env("OFFPEAK_WAITED", "08")).expect(0).stdout, "8\n");
    let mut command = sandbox.command(&run(&format!("j --needs {}", port.url()), "echo ran"));
    assert_eq!(Ran::of(command.env("OFFPEAK_WAITED", "1800")).expect(1).stdout, "");
}

#[test]
fn a_job_sees_its_run_and_nested_calls_agree() {
    let sandbox = Sandbox::new();
    sandbox.write("other/jobs.toml", "timezone = 'Asia/Tokyo'\n[quotas.q]\nper_month = 5");
    let work =
        "cd /; echo $OFFPEAK_JOB $OFFPEAK_RUN_ID $OFFPEAK_ATTEMPT $OFFPEAK_SLOT $OFFPEAK_DATE
                offpeak card add q --id a >/dev/null";
    let place = "--config other/jobs.toml --state-dir elsewhere";
    let ran = sandbox.run(&run(&format!("j {place}"), work)).expect(0);
    let slot = sandbox.json(&format!("history {place}"))[0]["slot"].as_str().unwrap().to_owned();
    assert_eq!(ran.stdout, format!("j 1 1 {slot} {}\n", &slot[..10]));
    assert_eq!(sandbox.json(&format!("card list {place}"))[0]["id"], "a");
    assert!(!sandbox.path("state").exists());
}

#[test]
fn flags_override_the_files_job() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'echo file'\nonly_if = 'false'");
    assert_eq!(sandbox.run("run j").expect(0).stdout, "");
    assert_eq!(sandbox.run("run j --only-if true").expect(0).stdout, "file\n");
    assert_eq!(sandbox.run("run j --only-if true -- echo flag").expect(0).stdout, "flag\n");
    assert_eq!(verdicts(&sandbox, "j"), ["skipped/only_if", "succeeded", "succeeded"]);
}

#[test]
fn bad_input_runs_nothing_and_leaves_no_state() {
    let sandbox = Sandbox::new();
    for flags in [
        "--timeout 5x",
        "--timeout=-1",
        "--wait-limit ''",
        "--once-per fortnight",
        "--needs ftp://example.invalid/",
        "--quota unknown",
        "--pool unsized",
        "--pool p=0",
        "--card c",
        "--timezone Mars/Olympus",
        "--config missing.toml",
    ] {
        assert_eq!(sandbox.run(&run(&format!("j {flags}"), "echo ran")).expect(2).stdout, "");
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_job_that_only_says_that_it_worked_fails_verify_and_is_not_done() {
    let sandbox = Sandbox::new();
    let flags = daily("--verify 'test -s article'");
    sandbox.run(&run(&flags, "echo I could not, sorry")).expect(1).says("verify exited 1");
    sandbox.run(&run(&flags, "echo text > article")).expect(0);
    sandbox.run(&run(&flags, "exit 9")).expect(0);
    assert_eq!(verdicts(&sandbox, "j"), ["failed/verify", "succeeded", "skipped/done"]);
}

#[test]
fn after_an_interrupted_run_verify_is_asked_before_the_work_is_repeated() {
    let sandbox = Sandbox::new();
    let flags = daily("--verify 'test -s article'");
    sandbox.run(&run(&flags, "echo text > article; kill -KILL $PPID"));
    await_verdict(&sandbox, "j", "interrupted/crash");
    assert_eq!(sandbox.run(&run(&flags, "echo again")).expect(0).stdout, "");
    assert_eq!(verdicts(&sandbox, "j"), ["succeeded/verify", "skipped/done"]);
}

#[test]
fn an_only_if_that_cannot_begin_is_no_quiet_skip() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'echo ran'\nonly_if = ['no-such-tool']");
    assert_eq!(sandbox.run("run j").expect(127).says("no-such-tool").stdout, "");
    sandbox.write("plain", "true");
    assert_eq!(sandbox.run("run j --only-if ./gone").expect(127).says("not found").stdout, "");
    assert_eq!(sandbox.run("run j --only-if ./plain").expect(126).says("cannot be run").stdout, "");
    assert_eq!(verdicts(&sandbox, "j"), ["failed/only_if"; 3]);
}

#[test]
fn an_only_if_that_is_killed_is_no_quiet_skip() {
    let sandbox = Sandbox::new();
    let flags = "j --only-if 'kill -KILL $$'";
    sandbox.run(&format!("run {flags} --dry-run -- true")).prints("would fail (only_if)");
    assert_eq!(sandbox.run(&run(flags, "echo ran")).expect(137).says("signal 9").stdout, "");
    assert_eq!(verdicts(&sandbox, "j"), ["failed/only_if"]);
}

#[test]
fn a_job_that_calls_itself_neither_hangs_nor_passes_for_done() {
    let sandbox = Sandbox::new();
    for overlap in ["skip", "queue"] {
        let inner = format!("offpeak run j --overlap {overlap} -- echo ran");
        assert_eq!(sandbox.run(&run("j", &inner)).expect(2).says("its own run").stdout, "");
    }
    for inner in ["j --overlap allow", "other", "j --state-dir elsewhere"] {
        sandbox.run(&format!("run j -- offpeak run {inner} -- echo ran")).expect(0).prints("ran");
    }
}

#[test]
fn a_dry_run_tells_of_a_command_that_cannot_begin() {
    let sandbox = Sandbox::with_jobs("[jobs.lost]\ncommand = 'true'\ndir = 'gone'");
    sandbox.write("plain", "echo hi\n");
    for (job, words) in
        [("lost", "does not exist"), ("j -- no-such-tool", "not found"), ("j -- ./plain", "chmod")]
    {
        let tried = sandbox.json(&format!("run --dry-run {job}"));
        assert_eq!(json!([tried["would_run"], tried["reason"]]), json!([false, "command"]));
        assert!(tried["gates"].to_string().contains(words), "{tried}");
    }
}

#[test]
fn retries_are_further_attempts_at_one_slot() {
    let sandbox = Sandbox::new();
    let work = "echo $OFFPEAK_ATTEMPT; case $OFFPEAK_ATTEMPT in 1) exit 3;; 2) exit 75;; esac";
    let ran = sandbox.run(&run("j --retries 5 --retry-delay 10ms", work)).expect(0);
    assert_eq!(ran.stdout, "1\n2\n3\n");
    assert_eq!(outcomes(&sandbox), ["failed", "deferred", "succeeded"]);
    let runs = history(&sandbox);
    assert!(runs.iter().all(|run| run["slot"] == runs[0]["slot"]));
    sandbox.run(&run("k --retries 1 --retry-delay 10ms", "exit 4")).expect(4);
    assert_eq!(verdicts(&sandbox, "k"), ["failed"; 2]);
}

#[test]
fn with_overlap_queue_one_waits_and_no_more() {
    let sandbox = Sandbox::new();
    let first = sandbox.spawn(&run("j", &format!("{UNTIL_GO}; echo first >> order")));
    await_verdict(&sandbox, "j", "running");
    let second = sandbox.spawn(&run("j --overlap queue", "echo second >> order"));
    await_verdict(&sandbox, "j", "pending/overlap");
    sandbox.run(&run("j --overlap queue", "echo third >> order")).expect(0);
    sandbox.run(&run("j --overlap allow", "echo beside >> order")).expect(0);
    sandbox.write("go", "");
    first.finish().expect(0);
    second.finish().expect(0);
    assert_eq!(sandbox.read("order"), "beside\nfirst\nsecond\n");
}

#[test]
fn a_pool_serves_in_order_of_arrival_and_a_dead_waiter_blocks_nobody() {
    let sandbox = Sandbox::new();
    let holder = sandbox.spawn(&run("holder --pool p=1", UNTIL_GO));
    await_verdict(&sandbox, "holder", "running");
    let mut line = Vec::from(["z", "dead", "a", "m"].map(|name| {
        let waiter =
            sandbox.spawn(&run(&format!("{name} --pool p=1"), "echo $OFFPEAK_JOB >> order"));
        await_verdict(&sandbox, name, "pending/pool");
        waiter
    }));
    let mut dead = line.remove(1);
    dead.signal(Signal::KILL);
    dead.finish();
    sandbox.run(&run("hasty --pool p=1 --queue-limit 100ms", "true")).expect(1).says("pool p");
    sandbox.write("go", "");
    for run in line.into_iter().chain([holder]) {
        run.finish().expect(0);
    }
    assert_eq!(sandbox.read("order"), "z\na\nm\n");
    assert_eq!(verdicts(&sandbox, "dead"), ["interrupted/crash"]);
    assert_eq!(verdicts(&sandbox, "hasty"), ["failed/pool"]);
}

#[test]
fn a_job_that_outlives_its_supervisor_keeps_its_seat() {
    let sandbox = Sandbox::new();
    let mut lost = sandbox.spawn(&run("a --pool p=1", &format!("echo $$ > pid; {UNTIL_GO}")));
    let _job = Spawned::named_in(&sandbox, "pid");
    lost.signal(Signal::KILL);
    lost.finish();
    sandbox.run(&run("b --pool p=1 --queue-limit 0", "true")).expect(1);
    sandbox.write("go", "");
    sandbox.run(&run("b --pool p=1", "true")).expect(0);
}

#[test]
fn a_recorded_pid_that_now_belongs_to_another_is_neither_trusted_nor_signalled() {
    let sandbox = Sandbox::new();
    let mut lost = sandbox.spawn(&run("j --timeout 1h", "echo $$ > pid; exec sleep 600"));
    let job = Spawned::named_in(&sandbox, "pid");
    lost.signal(Signal::KILL);
    lost.finish();
    // The living process becomes a stranger, with the recorded pid and another start time.
    let earlier =
        offpeak_core::model::process::ProcessId { started: job.0.started - 1, ..job.0.clone() };
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute("UPDATE runs SET process = ?1, timeout_at = 0", [earlier.to_string()]).unwrap();
    sandbox.run("run j -- echo ran").expect(0).prints("ran");
    assert!(job.is_alive());
    assert_eq!(outcomes(&sandbox), ["interrupted", "succeeded"]);
}

#[test]
fn a_dry_run_reports_every_gate_and_records_nothing() {
    let sandbox = Sandbox::with_jobs("[quotas.q]\nper_day = 1");
    let (up, down) = (Server::http(404), ClosedPort::new());
    let flags = daily(&format!("--needs {} --pool p=1 --quota q --only-if true", up.url()));
    let tried = sandbox.json(&run(&format!("{flags} --dry-run"), "touch ran"));
    assert_eq!(tried["would_run"], true);
    let gates: Vec<_> = tried["gates"].as_array().unwrap().iter().map(|it| &it["gate"]).collect();
    for gate in ["overlap", "done", "network", "only_if", "pool", "quota"] {
        assert!(gates.contains(&&json!(gate)), "{gate} is not in {gates:?}");
    }
    let blocked = run(&format!("j --needs {} --only-if false --dry-run", down.url()), "touch ran");
    sandbox.run(&blocked).expect(0).prints(&down.address().to_string()).prints("only_if");
    assert!(!sandbox.path("state").exists() && !sandbox.path("ran").exists());
}

#[test]
fn a_damaged_store_runs_nothing_and_keeps_its_bytes() {
    for damage in [
        ": > offpeak.db; rm -f offpeak.db-*",
        "echo nonsense > offpeak.db; rm -f offpeak.db-*",
        "head -c 5000 offpeak.db > cut; mv cut offpeak.db; rm -f offpeak.db-*",
        "head -c 65536 /dev/urandom > offpeak.db",
    ] {
        let sandbox = Sandbox::new();
        sandbox.run("run j -- true").expect(0);
        shell(&sandbox, &format!("cd state; {damage}")).expect(0);
        let bytes = || std::fs::read(sandbox.path("state/offpeak.db")).unwrap();
        let before = bytes();
        for line in ["run j -- echo ran", "history"] {
            assert_eq!(sandbox.run(line).expect(125).says("offpeak.db").stdout, "", "{damage}");
        }
        assert!(bytes() == before, "{damage}");
    }
}

#[test]
fn sixty_processes_open_a_missing_store_at_once() {
    let sandbox = Sandbox::new();
    let runs: Vec<_> = (0..60).map(|n| sandbox.spawn(&format!("run j{n} -- true"))).collect();
    for run in runs {
        run.finish().expect(0);
    }
    assert_eq!(outcomes(&sandbox), ["succeeded"; 60]);
}

#[test]
fn state_and_logs_are_private_whatever_the_umask() {
    let sandbox = Sandbox::new();
    let ran = shell(&sandbox, "umask 0; offpeak run j -- sh -c umask").expect(0);
    assert_eq!(ran.stdout.trim().trim_start_matches('0'), "", "the job keeps the caller's umask");
    let open = "find state ! -type l '(' -perm -004 -o -perm -040 -o -perm -002 -o -perm -020 ')'";
    assert_eq!(shell(&sandbox, open).expect(0).stdout, "");
}

#[test]
fn a_name_is_compared_in_nfc_and_never_used_as_a_path() {
    let sandbox = Sandbox::new();
    for name in ["../../が", "../../か\u{3099}"] {
        sandbox.run(&run(&daily("").replacen('j', name, 1), "echo ran")).expect(0);
    }
    assert_eq!(outcomes(&sandbox), ["succeeded", "skipped"]);
    assert_eq!(shell(&sandbox, "ls").stdout, "state\n");
}
