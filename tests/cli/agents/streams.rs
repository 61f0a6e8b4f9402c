//! Streams and prompts that could be taken for something else.

use std::fs;

use serde_json::json;

use super::{CLIENTS, Rig, job};
use crate::processes::UNTIL_GO;
use crate::sandbox::eventually;

#[test]
fn a_limit_or_a_result_inside_an_answer_or_a_tool_s_output_changes_nothing() {
    for client in CLIENTS {
        let rig = Rig::new(&job(client, ""), &["lookalike", " play done; play limit >&2; true"]);
        for _ in 0..2 {
            rig.run("run j").expect(0);
        }
        assert_eq!(rig.held_until(), None);
        assert_eq!(rig.ended()[0]["cost_usd"], json!((client == "claude").then_some(0.006)));
    }
}

#[test]
fn broken_lines_and_unknown_events_fail_nothing_and_hide_nothing() {
    let junk =
        r#"printf '{"type":"res\n\377\0\n[1]\n{"type":"new"}\n{"type":7}\n{"type":"result"}\n'"#;
    for client in CLIENTS {
        let step =
            |case| format!(" play {case} | head -n 2; {junk}; play {case} | tail -n +3; {junk}");
        let rig = Rig::new(&job(client, ""), &[&step("done"), &step("limit-midwork")]);
        rig.run("run j").expect(0);
        rig.run("run j").expect(75);
        assert_eq!(rig.ended()[0]["summary"], "Finished task-1.");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_of_100_mb_takes_no_more_memory_than_a_short_one() {
    let peak = |file: &str| format!("grep VmHWM /proc/$PPID/status > {file}");
    let line =
        r#"printf '{"type":"user","text":"'; head -c 100000000 /dev/zero | tr '\0' a; echo '"}'"#;
    let step = format!(
        " play done | head -n 1; {}; {line}; {}; play done | tail -n +2",
        peak("before"),
        peak("after")
    );
    let rig = Rig::new(&job("claude", ""), &[&step]);
    rig.spawn("run j").finish().expect(0);
    assert_eq!(rig.ended()[0]["summary"], "Finished task-1.");
    let kib = |file| rig.read(file).split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
    assert!(kib("after") < kib("before") + 16 * 1024, "{} to {}", kib("before"), kib("after"));
}

#[test]
fn a_prompt_that_looks_like_an_option_is_a_prompt() {
    for client in CLIENTS {
        let rig = Rig::new("", &["done"]);
        rig.run(&format!("run j --agent {client} --prompt '--help $(me)' --agent-arg -v"))
            .expect(0);
        assert_eq!(rig.stdin(1), "--help $(me)");
        assert!(rig.args(1).contains("-v") && !rig.args(1).contains("help"));
    }
}

#[test]
fn prompts_stay_out_of_ps_and_the_store() {
    let list = if cfg!(target_os = "linux") { "cat /proc/[0-9]*/cmdline" } else { "ps -Awwo args" };
    let step = format!(" {list} > seen.$$; mv seen.$$ ps; {UNTIL_GO}; play done");
    let rig = Rig::new("[jobs.j]\nagent = 'claude'\nprompt = 'quince'", &[&step]);
    rig.write("input", "medlar");
    rig.run("queue add j --input @input").expect(0);
    rig.run("queue add own --agent claude --prompt loquat").expect(0);
    let daemon = rig.daemon();
    eventually("both run", || rig.calls() == 2 && rig.path("ps").exists());
    rig.write("go", "");
    rig.run("queue wait").expect(0);
    daemon.stop();
    let mut prompts = [rig.stdin(1), rig.stdin(2)];
    prompts.sort();
    assert_eq!(prompts, ["loquat", "quince\n\nmedlar"]);

    let files = fs::read_dir(rig.path("state")).unwrap().flatten().map(|file| file.path());
    let store = files.filter(|file| file.file_name().unwrap().to_string_lossy().contains(".db"));
    let store: Vec<u8> = store.flat_map(|file| fs::read(file).unwrap()).collect();
    let seen = rig.read("ps") + &String::from_utf8_lossy(&store);
    assert!(seen.contains("Finished task-1.") && seen.contains("--output-format"));
    assert!(["quince", "medlar", "loquat"].iter().all(|word| !seen.contains(word)));
}

#[test]
fn a_notice_has_the_transcript_and_not_the_prompt_that_the_client_repeats() {
    let rig = Rig::new(&format!("notify.output = 10\n{}", job("gemini", "")), &["empty"]);
    rig.run("run j").expect(1);
    eventually("it is reported", || rig.read("notices").contains("[the agent reported an error"));
    assert!(rig.run("logs j").stdout.contains("Do task-1."));
    assert!(!rig.read("notices").contains("Do task-1."));
}
