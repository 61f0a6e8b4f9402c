//! What offpeak says agrees with what it does.

mod next_start;
mod owed;

use crate::cards::limited;
use crate::processes::{outcomes, shell};
use crate::sandbox::Sandbox;
use crate::servers::ClosedPort;

#[test]
fn a_dry_run_says_that_a_wait_past_its_limit_is_a_skip() {
    for rules in ["per_day = 9\nmin_gap = '2h'", "rolling = { limit = 1, within = '2h' }"] {
        let sandbox = limited(rules);
        sandbox.run("run j --quota q -- true").expect(0);
        let said = sandbox.run("run j --quota q --dry-run -- true").stdout;
        assert!(said.contains("would be skipped") && !said.contains("would wait"), "{said}");
        sandbox.run("run j --quota q -- true").expect(0);
        assert_eq!(outcomes(&sandbox), ["succeeded", "skipped"]);
        sandbox.run("run j --quota q --queue-limit 3h --dry-run -- true").prints("would wait");
    }
}

#[test]
fn a_follower_can_be_run_by_hand_after_its_leader_with_no_daemon() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.a]\ncommand = 'echo a'\n[jobs.b]\nafter = 'a'\ncommand = 'echo b'",
    );
    let ran = shell(&sandbox, "offpeak run a; offpeak run b --dry-run; offpeak run b").expect(0);
    assert!(ran.stdout.contains("would run now") && ran.stdout.ends_with("\nb\n"), "{ran:?}");
    assert_eq!(outcomes(&sandbox), ["succeeded"; 2]);
}

#[test]
fn card_ready_says_when_it_replaces_the_data() {
    let sandbox = limited("per_day = 1");
    sandbox.run("card add q --id a --data 1").expect(0);
    sandbox.run("card ready q --id a --data 2").expect(0).prints("its data is replaced");
    assert!(!sandbox.run("card ready q --id a").expect(0).stdout.contains("data"));
    assert_eq!(sandbox.json("card list")[0]["data"], 2);
}

#[test]
fn why_does_not_quote_a_limit_that_a_flag_replaced() {
    let closed = ClosedPort::new();
    let needs = format!("needs = 'http://{}/'", closed.address());
    let sandbox = Sandbox::with_jobs(&format!("[jobs.j]\ncommand = 'true'\n{needs}"));
    assert_ne!(sandbox.run("run j --wait-limit 01").code, Some(0));
    let said = sandbox.run("why j").expect(0).prints("`--wait-limit`").stdout;
    assert!(!said.contains("30m"), "{said}");
}

#[test]
fn a_command_that_only_reports_reads_a_file_that_its_caller_has_open() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'true'\nschedule = '08:00'");
    let _open = std::fs::File::options().append(true).open(sandbox.path("offpeak.toml")).unwrap();
    sandbox.run("check").expect(0).prints("08:00");
}
