//! The real Claude Code, Codex and Gemini CLI, against the mock provider in `tests/clients`.

mod endings;
mod manual;
mod mcp;
mod night;
mod script;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::Command;
use std::{fs, thread};

use jiff::Timestamp;
use serde_json::Value;

use crate::manual::project;
use crate::processes::history;
use crate::sandbox::{Background, Ran, Sandbox, eventually};

const CLIENTS: [&str; 3] = ["claude", "codex", "gemini"];

/// What the mock counts for each request that it answers, and what Claude Code makes that cost.
const INPUT_TOKENS: u64 = 1000;
const OUTPUT_TOKENS: u64 = 100;
const MICRODOLLARS: u64 = 3000;

fn is_isolated() -> bool {
    std::env::var_os("OFFPEAK_ISOLATED").is_some()
}

/// Starts the calling test again under `tests/clients/isolated`, and runs `test` there.
fn isolated(test: impl FnOnce()) {
    if is_isolated() {
        return test();
    }
    let mut again = Command::new(project("tests/clients/isolated"));
    again.arg(std::env::current_exe().unwrap());
    again.args(["--ignored", "--exact", thread::current().name().unwrap()]);
    Ran::of(&mut again).expect(0).prints("1 passed");
}

/// Runs `test` for each client at once, so that their waits overlap.
fn with_each(clients: &[&'static str], test: impl Fn(Setup) + Sync) {
    isolated(|| {
        thread::scope(|scope| {
            for client in clients {
                let named = thread::Builder::new().name(client.to_string());
                named.spawn_scoped(scope, || test(Setup::new(client))).unwrap();
            }
        });
    });
}

/// A sandbox whose clients are pointed at a provider of its own.
struct Setup {
    client: &'static str,
    variables: BTreeMap<String, String>,
    provider: Option<Background>,
    sandbox: Sandbox,
}

impl Setup {
    fn new(client: &'static str) -> Self {
        assert!(is_isolated(), "a client must not see the network, or the user's own login");
        let sandbox = Sandbox::new();
        sandbox.write("notes.txt", "Some notes.\n");
        let mut shell = sandbox.program("sh");
        shell.args(["-c", r#"exec "$0" "$HOME" > variables.json"#]);
        let provider = Some(Background::of(shell.arg(project("tests/clients/provider.py"))));
        eventually("the provider listens", || sandbox.read("variables.json").ends_with('\n'));
        let variables = serde_json::from_str(&sandbox.read("variables.json")).unwrap();
        Self { client, variables, provider, sandbox }
    }

    /// `CLIENT` in the text stands for the client's name.
    fn jobs(&self, toml: &str) {
        self.write("offpeak.toml", toml.replace("CLIENT", self.client));
    }

    /// The fields are those of `Script` in `provider.py`.
    fn provider_does(&self, script: Value) {
        fs::rename(self.write("draft.json", script.to_string()), self.path("provider.json"))
            .unwrap();
    }

    fn stop_provider(&mut self) {
        self.provider = None;
    }

    /// What the provider has been asked, in order.
    fn requests(&self) -> Vec<Value> {
        let log = self.read("requests.jsonl");
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What the provider has replied in the conversations about `task`, without its refusals.
    fn work_on(&self, task: &str) -> Vec<String> {
        let requests = self.requests().into_iter().filter(|request| request["task"] == task);
        let replies = requests.map(|request| request["reply"].as_str().unwrap().to_owned());
        replies.filter(|reply| ["tool", "answer"].contains(&reply.as_str())).collect()
    }

    /// A shell line, with the variables that lead to the provider.
    fn shell(&self, line: &str) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", &line.replace("CLIENT", self.client)]).envs(&self.variables);
        command
    }

    fn offpeak(&self, line: &str) -> Ran {
        Ran::of(&mut self.shell(&format!("exec offpeak {line}")))
    }

    fn start_daemon(&self) -> Background {
        Background::of(&mut self.shell("exec offpeak daemon 2>> journal"))
    }

    fn runs(&self) -> Vec<Value> {
        history(self)
    }

    fn runs_that(&self, outcome: &str) -> Vec<Value> {
        self.runs().into_iter().filter(|run| run["outcome"] == outcome).collect()
    }

    /// Each further run has the whole of the test's patience.
    #[track_caller]
    fn await_runs(&self, count: usize, outcome: &str) {
        let mut seen = 0;
        while seen < count {
            let before = seen;
            eventually(&format!("more than {before} runs are {outcome}"), || {
                // The clients need the processor more than this loop does.
                thread::sleep(std::time::Duration::from_millis(250));
                seen = self.runs_that(outcome).len();
                seen > before
            });
        }
    }
}

impl Deref for Setup {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        if thread::panicking() {
            let replies = self.requests().into_iter();
            let replies =
                Vec::from_iter(replies.map(|it| format!("{} {}", it["task"], it["reply"])));
            let (runs, journal) = (self.run("history").stdout, self.read("journal"));
            eprintln!("{}:\n{runs}{journal}{}", self.client, replies.join(", "));
        }
    }
}

fn instant(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

/// The reset that the provider named in a refusal.
fn reset_in(request: &Value) -> Timestamp {
    Timestamp::from_second(request["reset"].as_i64().unwrap()).unwrap()
}

fn microdollars(dollars: &Value) -> u64 {
    (dollars.as_f64().unwrap_or(0.0) * 1e6).round() as u64
}

/// The runs' tokens and cost add up to those of the requests that the provider answered.
#[track_caller]
fn assert_each_request_counts_once(setup: &Setup, answered: u64) {
    let runs = setup.runs();
    let tokens = |field| runs.iter().filter_map(|run| run["agent"][field].as_u64()).sum::<u64>();
    assert_eq!(tokens("input_tokens"), answered * INPUT_TOKENS);
    assert_eq!(tokens("output_tokens"), answered * OUTPUT_TOKENS);
    let cost: u64 = runs.iter().map(|run| microdollars(&run["cost_usd"])).sum();
    assert_eq!(cost, if setup.client == "claude" { answered * MICRODOLLARS } else { 0 });
}
