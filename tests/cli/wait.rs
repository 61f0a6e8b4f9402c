//! `offpeak wait`: its limit, its command and its reports.

use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::sandbox::{Background, Ran, Sandbox, eventually};
use crate::servers::{ClosedPort, Server, reply, unresolvable};

#[test]
fn the_command_takes_the_place_of_the_wait() {
    let (sandbox, server) = (Sandbox::new(), Server::http(200));
    let script = "'echo $$ \"$1\"; exit 7' sh '記事 $HOME'";
    let mut wait =
        sandbox.spawn(&format!("wait {} {} -- sh -c {script}", server.url(), server.address));
    let pid = wait.child().id();
    let ran = wait.finish().expect(7);
    assert_eq!((ran.stdout, ran.stderr), (format!("{pid} 記事 $HOME\n"), String::new()));
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_command_that_cannot_start_is_126_or_127() {
    let (sandbox, server) = (Sandbox::new(), Server::http(200));
    sandbox.write("plain", "true");
    sandbox.run(&format!("wait {} -- ./plain", server.url())).expect(126).says("`./plain`");
    sandbox.run(&format!("wait {} -- ./absent", server.url())).expect(127).says("`./absent`");
}

#[test]
fn a_limit_that_runs_out_names_the_target_and_runs_nothing() {
    let (sandbox, closed) = (Sandbox::new(), ClosedPort::new());
    let ran = sandbox.run(&format!("wait {} --wait-limit 1 --json -- touch ran", closed.url()));
    let report = ran.expect(1).says(&format!("{} did not ", closed.address())).json();
    assert!(report["spent_ms"].as_u64().unwrap() >= 1000);
    assert_eq!(report["reachable"], false);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_name_that_does_not_resolve_is_told_from_those_that_were_reachable() {
    let (sandbox, server, name) = (Sandbox::new(), Server::http(200), unresolvable());
    for (target, shown) in [(format!("https://{name}/"), ""), (format!("{name}:22"), ":22")] {
        sandbox
            .run(&format!("wait {} {target} --wait-limit 0", server.url()))
            .expect(1)
            .says(&format!("{name}{shown} did not resolve ({} was reachable)", server.address))
            .says("DNS");
    }
}

#[test]
fn a_server_that_comes_up_late_is_awaited() {
    let (sandbox, late, up) = (Sandbox::new(), ClosedPort::new(), Server::http(200));
    let wait = sandbox.spawn(&format!("wait {} {} -- touch ran", late.url(), up.url()));
    eventually("the wait has begun", || !up.requests().is_empty());
    assert!(!sandbox.path("ran").exists());
    let _late = late.open(503);
    wait.finish().expect(0);
    assert!(sandbox.path("ran").exists());
}

#[test]
fn a_target_that_is_up_is_not_probed_repeatedly() {
    let (sandbox, up, asked) = (Sandbox::new(), Server::http(200), AtomicUsize::new(0));
    let portal = Server::answering(move |_| {
        reply(if asked.fetch_add(1, Ordering::SeqCst) < 6 { 511 } else { 200 }, "")
    });
    sandbox.run(&format!("wait {} {}", up.url(), portal.url())).expect(0);
    // Twice, and once more for each second that a busy machine takes to start the first probe.
    assert!(up.requests().len() < portal.requests().len());
}

#[test]
fn leading_zeros_are_decimal() {
    let (sandbox, closed) = (Sandbox::new(), ClosedPort::new());
    for (limit, earlier) in [("08", 7), ("030", 29)] {
        let mut wait = sandbox.command(&format!("wait {} --json", closed.url()));
        wait.env("OFFPEAK_WAIT_LIMIT", limit).env("OFFPEAK_WAITED", format!("0{earlier}"));
        let report = Ran::of(&mut wait).expect(1).json();
        assert!(report["spent_ms"].as_u64().unwrap() >= 1000, "{report}");
        assert!(report["waited"].as_u64().unwrap() > earlier, "{report}");
    }
}

#[test]
fn a_script_that_starts_itself_again_has_one_limit() {
    let (sandbox, portal) = (Sandbox::new(), Server::http(511));
    let closed = ClosedPort::new();
    let script = format!(
        "[ -n \"$1\" ] && exec offpeak wait {} --wait-limit 1 -- touch ran
         OFFPEAK_WAITED=$(offpeak wait {} --wait-limit 1 --print-waited)
         export OFFPEAK_WAITED
         exec sh \"$0\" again",
        portal.url(),
        closed.url(),
    );
    sandbox.write("job.sh", script);
    Ran::of(sandbox.program("sh").arg("job.sh")).expect(1).says("511");
    assert_eq!(portal.requests().len(), 1, "with nothing left, each target is tried once");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn with_nothing_left_a_reachable_target_still_passes_and_the_time_is_handed_on() {
    let (sandbox, server) = (Sandbox::new(), Server::http(200));
    let mut wait = sandbox.command(&format!("wait {} -- printenv OFFPEAK_WAITED", server.url()));
    let ran = Ran::of(wait.env("OFFPEAK_WAITED", "5000")).expect(0);
    assert!((5000..5020).contains(&ran.stdout.trim().parse::<u64>().unwrap()));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn bad_input_probes_nothing_and_runs_nothing() {
    let (sandbox, server) = (Sandbox::new(), Server::http(200));
    let wait =
        |flags: &str| sandbox.command(&format!("wait {} {flags} -- touch ran", server.url()));
    for flags in ["--wait-limit 5min", "--wait-limit=-1", "--interval 0", "--probe-timeout 0", "db"]
    {
        Ran::of(&mut wait(flags)).expect(2);
    }
    for variable in ["OFFPEAK_WAITED", "OFFPEAK_WAIT_LIMIT"] {
        Ran::of(wait("").env(variable, "soon")).expect(2).says("soon");
    }
    let refused = Ran::of(&mut wait("ftp://me:hunter2@127.0.0.1/")).expect(2);
    assert!(!refused.stderr.contains("hunter2"));
    sandbox.run("wait").expect(2);
    assert!(server.requests().is_empty() && !sandbox.path("ran").exists());
}

#[test]
fn a_dry_run_reports_each_target_and_runs_nothing() {
    let (sandbox, server, closed) = (Sandbox::new(), Server::http(404), ClosedPort::new());
    let (up, down) = (server.address, closed.address());
    let line = format!("wait http://me:hunter2@{up}/記事?key=1 {down} --dry-run -- touch ran");
    assert_eq!(
        sandbox.run(&line).expect(0).stdout,
        format!(
            "reachable    http://{up} (HTTP 404)\n\
             unreachable  tcp://{down} did not connect: connection refused\n"
        )
    );
    assert_eq!(
        sandbox.json(&line)["targets"],
        json!([
            {"target": format!("http://{up}"), "reachable": true, "status": 404, "stage": null,
             "message": format!("{up} was reachable")},
            {"target": format!("tcp://{down}"), "reachable": false, "status": null,
             "stage": "connect", "message": format!("{down} did not connect: connection refused")},
        ])
    );
    let request = server.requests().remove(0);
    assert_eq!(request.line(), "GET /%E8%A8%98%E4%BA%8B?key=1 HTTP/1.1");
    assert_eq!(request.header("authorization"), None);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_terminal_sees_one_live_line() {
    use rustix::fs::{Mode, OFlags, open};
    use rustix::pty::{grantpt, ptsname, unlockpt};
    // Without CLOEXEC, the children of the other tests would inherit these.
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = open("/dev/ptmx", flags, Mode::empty()).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let (sandbox, late) = (Sandbox::new(), ClosedPort::new());
    let _terminal = open(&name, flags, Mode::empty()).unwrap();
    let script = format!("exec offpeak wait {} --wait-limit 90 2>{name}", late.url());
    let wait = Background::of(sandbox.program("sh").args(["-c", &script]));

    let (mut screen, mut seen) = (File::from(master), String::new());
    let mut read_until = |words: &str| {
        while !seen.contains(words) {
            assert!(!seen.contains("gave up"), "{seen:?}");
            let mut bytes = [0; 256];
            let count = screen.read(&mut bytes).unwrap();
            seen.push_str(&String::from_utf8_lossy(&bytes[..count]));
        }
    };
    let address = late.address();
    read_until(&format!("left: {address} did not connect"));
    let _late = late.open(200);
    read_until(&format!("\r\x1b[K{address} was reachable after "));
    wait.finish().expect(0);
}
