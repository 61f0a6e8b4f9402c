//! `power`, `wake`, shutdown and `doctor --self-test`. The scenarios of playback test their timing.

use crate::sandbox::{Ran, Sandbox};

#[test]
fn the_self_test_passes_and_touches_and_shows_nothing_of_the_users() {
    let sandbox = Sandbox::with_jobs("not a jobs file");
    let mut command = sandbox.command("doctor --self-test --json");
    command.env("OFFPEAK_DATABASE", "postgres://me:hunter2@127.0.0.1:1/jobs");
    let ran = Ran::of(command.env("all_proxy", "http://me:hunter2@127.0.0.1:1")).expect(0);
    let report = ran.json();
    let tests = report["tests"].as_array().unwrap();
    for name in ["killed_supervisor", "timeout_of_a_tree", "clocks", "probe", "timer_and_files"] {
        let test = tests.iter().find(|test| test["test"] == name).unwrap();
        assert_eq!(test["result"], "ok", "{test}");
    }
    assert!(!format!("{ran:?}").contains("hunter2") && !ran.stdout.contains('/'), "{ran:?}");
    assert!(!sandbox.path("state").exists());
}

#[test]
fn plan_wakes_the_machine_for_a_job_that_asks() {
    let sandbox = Sandbox::with_jobs(
        "defaults = { command = 'true', takes = '20m' }\n\
         jobs.early = { schedule = '03:00', wake = true }\n\
         jobs.late = { schedule = '05:00' }\n",
    );
    let plan = sandbox.json("plan --from 2027-03-01 --days 2 --sleep 23:00-07:00");
    let starts: Vec<_> = plan["runs"].as_array().unwrap().iter().map(|run| &run["start"]).collect();
    let expected = ["01T03:00:00", "01T07:00:30", "02T03:00:00", "02T07:00:30"];
    assert_eq!(starts.len(), expected.len(), "{plan}");
    let text = sandbox.run("plan --from 2027-03-01 --sleep 23:00-07:00").expect(0).stdout;
    let costs = text.split("The cost of sleeping").nth(1).unwrap();
    assert!(costs.contains("  late ") && !costs.contains("  early "), "{text}");
    for (start, expected) in starts.iter().zip(expected) {
        assert!(start.as_str().is_some_and(|start| start.contains(expected)), "{plan}");
    }
}

#[test]
fn a_plan_made_in_the_hours_of_sleep_still_wakes_the_machine() {
    let sandbox =
        Sandbox::with_jobs("jobs.early = { command = 'true', schedule = '15:00', wake = true }\n");
    // With a store, the plan goes on from the present, which in this zone is just after noon.
    sandbox.run("run other -- true").expect(0);
    let zone = format!("Etc/GMT{:+}", offpeak::os::clock::now().as_second() / 3600 % 24 - 12);
    let plan = sandbox.json(&format!("plan --timezone {zone} --sleep 09:00-17:00"));
    let start = plan["runs"][0]["start"].as_str().unwrap();
    assert!(start.contains("T15:00:00"), "{plan}");
}

#[test]
fn a_wrong_value_names_the_right_ones() {
    let sandbox = Sandbox::new();
    sandbox.run("run j --power mains -- true").expect(2).says("--power").says("ac");
    sandbox.write("offpeak.toml", "[jobs.j]\ncommand = 'true'\nwake = 'yes'\n");
    sandbox.run("check").expect(2).says("`true` or `false`");
}

#[cfg(target_os = "linux")]
mod shutdown {
    use rustix::process::Signal;

    use crate::sandbox::{Background, Ran, Sandbox, eventually};

    /// It ends only when the test lets it, so nothing depends on the machine's speed.
    const JOBS: &str = r#"[jobs.j]
schedule = "@reboot"
grace = "10m"
command = """
trap 'echo TERM >> log' TERM
echo began >> log
until [ -e finish ]; do sleep 0.05; done
echo cleaned >> log
exit 1
"""
"#;

    /// A daemon under a stand-in for systemd, which says that the system is in `state`.
    fn daemon(sandbox: &Sandbox, state: &str) -> Background {
        sandbox.write("stand-in", format!("#!/bin/sh\necho {state}\n"));
        let install = "mkdir -p bin && cp stand-in bin/systemctl && chmod +x bin/systemctl";
        Ran::of(sandbox.program("sh").args(["-c", install])).expect(0);
        let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
        Background::quiet(sandbox.command("daemon").env("PATH", path).env("INVOCATION_ID", "1"))
    }

    #[test]
    fn a_restart_spares_the_job_and_a_shutdown_gives_it_one_term_and_waits() {
        let sandbox = Sandbox::with_jobs(JOBS);
        let mut first = daemon(&sandbox, "running");
        eventually("the job has begun", || sandbox.read("log") == "began\n");
        first.signal(Signal::TERM);
        first.finish().expect(0);
        assert_eq!(sandbox.read("log"), "began\n");

        sandbox.write(
            "offpeak.toml",
            format!("{JOBS}[jobs.k]\nschedule = '@reboot'\ncommand = 'touch up'"),
        );
        let mut second = daemon(&sandbox, "stopping");
        eventually("the second daemon is at work", || sandbox.path("up").exists());
        second.signal(Signal::TERM);
        eventually("the job has TERM", || sandbox.read("log").contains("TERM"));
        second.signal(Signal::TERM);
        assert!(second.child().try_wait().unwrap().is_none());
        sandbox.write("finish", "");
        second.finish().expect(0);
        assert_eq!(sandbox.read("log"), "began\nTERM\ncleaned\n");
        let run = &sandbox.json("history j")[0];
        assert_eq!([&run["outcome"], &run["reason"]], ["interrupted", "shutdown"]);
        sandbox.run("why j").expect(0).prints("the machine shut down");
    }
}
