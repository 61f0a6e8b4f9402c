//! An agent's keys and flags, and what `doctor` and the reports say of them.

use serde_json::json;

use super::{Rig, job};
use crate::servers::{ClosedPort, Server};

#[test]
fn a_mistake_in_the_file_names_its_cause() {
    for (jobs, words) in [
        ("[jobs.j]\nagent = 'claud'\nprompt = 'x'", "did you mean `claude`?"),
        ("[jobs.j]\nprompt = 'x'", "the job has none"),
        ("[jobs.j]\ncommand = 'x'\nresumes = 1", "the job has none"),
        ("[jobs.j]\nagent = 'claude'\nschedule = '03:00'", "has no prompt"),
        (&job("claude", "prompt_file = 'p.md'"), "keep one of them"),
        (&job("claude", "agent_args = '--model sonnet'"), "give each word apart"),
        (&job("claude", "command = 'x'\nagent_args = ['-v']"), "put them in the command"),
        ("[jobs.j]\nagent = 'claude'\nprompt = ' '", "the prompt is empty"),
        ("quotas.claude.max_share = 0.8", "like \"80%\""),
        ("quotas.claude.max_share = '120%'", "is not a share"),
        ("quotas.posts = { per_day = 1, max_share = '80%' }", "only an agent's quota"),
    ] {
        Rig::new(jobs, &[]).run("check").expect(2).says(words);
    }
}

#[test]
fn a_call_with_no_prompt_runs_and_queues_nothing() {
    let rig = Rig::new("[jobs.j]\nagent = 'codex'", &["done"]);
    for line in ["run j", "queue add j", "queue add j --input ' '", "run k --agent claude"] {
        rig.run(line).expect(2).says("has no prompt");
    }
    rig.run("run k --prompt x").expect(2).says("--prompt: this is for an agent");
    assert_eq!((rig.calls(), rig.json("history")), (0, json!([])));
}

#[test]
fn defaults_serve_the_agents_jobs_and_leave_the_others() {
    let jobs = "[defaults]\nagent = 'gemini'\nagent_args = ['-m', 'x']\n\
                [jobs.a]\nprompt = 'x'\n[jobs.b]\nagent = false\ncommand = 'true'";
    let rig = Rig::new(jobs, &["done"]);
    ["run a", "run b"].iter().for_each(|line| drop(rig.run(line).expect(0)));
    assert!(rig.args(1).ends_with("-m x") && rig.ended()[1]["agent"].is_null());
}

#[test]
fn a_prompt_file_is_read_at_each_run_however_it_was_saved() {
    let rig = Rig::new("[jobs.j]\nagent = 'claude'\nprompt_file = 'p.md'", &["done"]);
    rig.run("run j").expect(126).says("p.md");
    let text = "テストを直してください。\r\n終わったら報告してください。\r\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 3] =
        [format!("\u{feff}{text}").into(), encoding_rs::SHIFT_JIS.encode(text).0.into(), utf16];
    for (index, bytes) in forms.iter().enumerate() {
        rig.write("p.md", bytes);
        rig.run("run j").expect(0);
        assert_eq!(rig.stdin(index + 1), text.replace('\r', ""));
    }
    rig.write("p.md", "\u{feff}\r\n");
    rig.run("run j").expect(126).says("the prompt for claude is empty");
}

#[test]
fn it_waits_for_the_base_url_of_its_own_environment_unless_it_has_needs() {
    let (closed, other) = (ClosedPort::new(), Server::http(200));
    let rig = Rig::new(&job("claude", "env_file = 'env'\nwait_limit = 0"), &["done"]);
    rig.write("env", format!("ANTHROPIC_BASE_URL={}secret", closed.url()));
    rig.run("run j").expect(1).says(&closed.address().to_string());
    rig.run(&format!("run j --needs {}", other.url())).expect(0);
    rig.run("run j --env CLAUDE_CODE_USE_BEDROCK=1").expect(0);
    rig.write("offpeak.toml", job("claude", "needs = []"));
    rig.run("run j").expect(0);
    assert_eq!((rig.calls(), rig.provider.requests().len()), (3, 0));
}

#[test]
fn doctor_gives_the_client_s_version_or_says_that_it_is_missing() {
    let rig = Rig::new(&job("codex", ""), &[]);
    rig.run("doctor").expect(0).prints("codex        9.8.7 (stand-in for codex)");
    assert_eq!(rig.json("doctor")["clients"][0]["agent"], "codex");
    assert_eq!(rig.calls(), 0);
    rig.write("offpeak.toml", job("codex", "env.PATH = '/nowhere'"));
    rig.run("doctor").expect(1).prints("`codex` is not on the job's own PATH");
}

#[test]
fn the_starter_s_agent_job_runs_once_it_is_uncommented() {
    let rig = Rig::new("", &["done"]);
    let starter = rig.run("init --print").stdout;
    let block = starter.split("\n\n").find(|block| block.contains("agent =")).unwrap();
    rig.write("offpeak.toml", String::from_iter(block.lines().map(|it| format!("{}\n", &it[2..]))));
    rig.run("run review").expect(0);
}

#[test]
fn job_add_writes_an_agent_s_job() {
    let rig = Rig::new("", &["done"]);
    rig.run("job add j --agent claude --prompt 7 --agent-arg -v --resumes 2").expect(0);
    rig.run("run j").expect(0);
    assert!(rig.stdin(1) == "7" && rig.args(1).ends_with(" -v"));
}

#[test]
fn a_quota_with_no_rule_shows_only_its_hold() {
    let rig = Rig::new(&job("claude", ""), &["limit"]);
    rig.run("quota show claude").expect(0).prints("claude: no limit");
    rig.run("run j").expect(75);
    rig.run("quota show").expect(0).prints("on hold until");
    assert_eq!(rig.json("quota show claude")[0]["days"], json!([]));
    rig.run("card add claude --id a").expect(2);
}

#[test]
fn a_pipe_gets_the_stream_and_a_terminal_a_transcript() {
    let rig = Rig::new(&job("codex", ""), &["done"]);
    rig.run("run j").expect(0);
    assert_eq!(rig.run("logs j").stdout, rig.read("streams/codex/done.jsonl"));
    let transcript = "> shell: /bin/bash -c 'cat notes.txt'\n  | the notes\nFinished task-1.\n";
    for line in ["logs j", "logs j --run 1 -f", "run j"] {
        let shown = on_a_terminal(&rig, line);
        assert!(shown.contains(transcript) && !shown.contains("\"type\""), "{shown}");
    }
}

fn on_a_terminal(rig: &Rig, line: &str) -> String {
    use std::io::Read;

    use rustix::fs::{Mode, OFlags, open};
    use rustix::pty::{grantpt, ptsname, unlockpt};

    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut screen = std::fs::File::from(open("/dev/ptmx", flags, Mode::empty()).unwrap());
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = open(ptsname(&screen, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    let mut child = rig.command(line).stdout(terminal).spawn().unwrap();
    let mut shown = Vec::new();
    // A terminal ends with an error.
    let _ = screen.read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8_lossy(&shown).replace('\r', "")
}
