//! A job with `agent` and a `command` of its own, and runs with no daemon.

use std::process::Stdio;

use serde_json::json;

use super::{Rig, job};
use crate::run::far_from_now;
use crate::sandbox::{Background, eventually};

/// It waits for the network, fetches, runs itself again, and then calls the client.
const SCRIPT: &str = r#"
if [ -z "$AGAIN" ]; then
    offpeak wait "$ANTHROPIC_BASE_URL" || exit
    echo 'fetched {"type": "result"}'
    AGAIN=1 exec sh "$0"
fi
echo "Write today's article." | claude -p --output-format stream-json --verbose \
    ${OFFPEAK_AGENT_SESSION:+--resume "$OFFPEAK_AGENT_SESSION"}
"#;

#[test]
fn with_no_daemon_the_second_call_of_the_day_continues_the_script_s_session() {
    let rig = Rig::new("", &["limit-midwork", "resumed"]);
    rig.write("write.sh", SCRIPT);
    let day = far_from_now();
    let call = format!("run write --agent claude --once-per day --day-starts {day} -- sh write.sh");
    rig.run(&call).expect(75).says("claude reached its usage limit");
    assert_eq!(rig.held_until(), Some(rig.reset));
    rig.run(&call).expect(0);
    assert_eq!(rig.calls(), 1);
    rig.lift("claude");
    rig.run(&call).expect(0);
    rig.run(&call).expect(0);

    let ends =
        [["deferred", "limit"], ["skipped", "quota"], ["skipped", "done"]].map(|it| json!(it));
    assert_eq!(rig.ends(), json!([ends[0], ends[1], ["succeeded", null], ends[2]]));
    let runs = rig.ended();
    let session = runs[0]["agent"]["session"].as_str().unwrap();
    assert!(rig.args(2).ends_with(&format!("--resume {session}")));
    assert_eq!([&runs[0]["cost_usd"], &runs[2]["cost_usd"]], [0.003, 0.003]);
}

#[test]
fn another_prompt_or_a_finished_one_begins_a_new_session() {
    let plan = ["limit-midwork", "limit-midwork", "resumed", "done"];
    let rig = Rig::new(&job("claude", ""), &plan);
    for flags in ["--prompt Other.", "", "", ""] {
        rig.run(&format!("run j {flags}"));
        rig.lift("claude");
    }
    assert_eq!([2, 3, 4].map(|call| rig.args(call).contains("--resume")), [false, true, false]);
}

#[test]
fn a_script_is_run_again_only_if_it_has_resumes() {
    let keys = "agent = 'claude'\nschedule = '@reboot'\ncommand = 'sh write.sh'";
    let rig = Rig::new(&format!("[jobs.j]\n{keys}"), &["limit-midwork", "resumed"]);
    rig.write("write.sh", SCRIPT);
    let daemon = rig.daemon();
    eventually("it is reported", || rig.read("notices").contains("usage limit"));
    assert_eq!(rig.json("status")["waiting"], json!([]));
    daemon.stop();

    let rig = Rig::new(&format!("[jobs.j]\n{keys}\nresumes = 1"), &["limit-midwork", "resumed"]);
    rig.write("write.sh", SCRIPT);
    let daemon = rig.daemon();
    rig.await_held();
    rig.lift("claude");
    rig.await_ends(2);
    daemon.stop();
    assert_eq!(rig.ends(), json!([["deferred", "limit"], ["succeeded", null]]));
    assert!(rig.args(2).contains("--resume"));
}

#[test]
fn a_script_s_calls_are_added_up_and_both_its_exit_and_its_last_call_must_succeed() {
    let rig = Rig::new("", &["denied", "done", "empty"]);
    let call = |script: &str| rig.run(&format!("run j --agent claude -- sh -c '{script}'"));
    call("claude; claude; exit 4").expect(4);
    call("claude; true").expect(1);
    assert_eq!(rig.ends(), json!([["failed", null], ["failed", "agent"]]));
    let run = &rig.ended()[0];
    assert_eq!((&run["cost_usd"], &run["agent"]["input_tokens"]), (&json!(0.012), &json!(4000)));
}

#[test]
fn a_client_never_waits_for_the_caller_s_stdin() {
    let rig = Rig::new(&job("codex", ""), &["done"]);
    for line in ["run j", "run script --agent codex -- codex exec"] {
        let mut running = Background::of(rig.command(line).stdin(Stdio::piped()));
        let _open = running.child().stdin.take();
        eventually("it ends", || running.child().try_wait().unwrap().is_some());
    }
    assert_eq!(rig.ends(), json!([["succeeded", null], ["succeeded", null]]));
}

#[test]
fn a_prompt_file_with_new_text_begins_a_new_session() {
    let rig = Rig::new("", &["limit-midwork"]);
    let call =
        format!("run j --agent claude --prompt-file task.md --day-starts {}", far_from_now());
    for text in ["One.", "Two.", "Two."] {
        rig.write("task.md", text);
        rig.run(&call).expect(75);
        rig.lift("claude");
    }
    assert_eq!([2, 3].map(|call| rig.args(call).contains("--resume")), [false, true]);
    assert_eq!(rig.stdin(2), "Two.");
}
