//! Agents' jobs, with stand-ins for the clients that replay the streams in `tests/streams`.

mod keys;
mod money;
mod night;
mod scripts;
mod streams;
mod table;

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use offpeak::os::clock;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::manual::project;
use crate::processes::history;
use crate::sandbox::{BINARY, Background, Ran, Sandbox, eventually};
use crate::servers::Server;

const CLIENTS: [&str; 3] = ["claude", "codex", "gemini"];

/// A sandbox whose PATH has the stand-ins, and whose providers are a server on loopback.
pub struct Rig {
    sandbox: Sandbox,
    provider: Server,
    /// When the streams say that the 5-hour allowance resets.
    reset: Timestamp,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Rig {
    /// `plan` is what each call of a client plays. Notices go to the file `notices`.
    pub fn new(jobs: &str, plan: &[&str]) -> Self {
        let sandbox =
            Sandbox::with_jobs(&format!("notify.command = '(cat; echo) >> notices'\n{jobs}"));
        let reset = Timestamp::from_second(clock::now().as_second() + 3601).unwrap();
        let rig = Self { sandbox, provider: Server::http(404), reset };
        ["bin", "calls"].iter().for_each(|dir| fs::create_dir(rig.path(dir)).unwrap());
        rig.write("streams/exits", fs::read(project("tests/streams/exits")).unwrap());
        for client in CLIENTS {
            let link = rig.path(&format!("bin/{client}"));
            std::os::unix::fs::symlink(project("tests/streams/stand-in"), link).unwrap();
            for file in fs::read_dir(project(&format!("tests/streams/{client}"))).unwrap().flatten()
            {
                let text = (fs::read_to_string(file.path()).unwrap())
                    .replace("1800000000", &reset.as_second().to_string())
                    .replace("1800600000", &(reset.as_second() + 500_000).to_string())
                    .replace("1:13 AM", &reset.strftime("%-I:%M %p").to_string());
                rig.write(&format!("streams/{client}/{}", file.file_name().display()), text);
            }
        }
        rig.plan(plan);
        rig
    }

    fn plan(&self, steps: &[&str]) {
        self.write("plan", steps.join("\n") + "\n");
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        let (stand_ins, offpeak) = (self.path("bin"), Path::new(BINARY).parent().unwrap());
        let path = format!("{}:{}:/usr/bin:/bin", stand_ins.display(), offpeak.display());
        let urls = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
        urls.into_iter().map(|name| (name, self.provider.url())).chain([("PATH", path)]).collect()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.envs(self.variables());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    fn spawn(&self, line: &str) -> Background {
        Background::quiet(&mut self.command(line))
    }

    fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).expect(0).json()
    }

    fn daemon(&self) -> Daemon {
        let set = self.variables().into_iter().map(|(name, value)| format!("{name}='{value}' "));
        Daemon::start_as(self, &format!("exec env {}offpeak daemon", String::from_iter(set)))
    }

    fn calls(&self) -> usize {
        fs::read_dir(self.path("calls")).unwrap().count()
    }

    fn args(&self, call: usize) -> String {
        self.read(&format!("calls/{call}/args")).trim_end().into()
    }

    fn stdin(&self, call: usize) -> String {
        self.read(&format!("calls/{call}/stdin"))
    }

    /// The runs that have ended, in the order in which they were made.
    fn ended(&self) -> Vec<Value> {
        let mut runs = history(self);
        runs.retain(|run| !run["ended_at"].is_null());
        runs.sort_by_key(|run| run["id"].as_i64());
        runs
    }

    fn ends(&self) -> Value {
        self.ended().iter().map(|run| json!([run["outcome"], run["reason"]])).collect()
    }

    #[track_caller]
    fn await_ends(&self, count: usize) {
        eventually(&format!("{count} runs have ended"), || self.ended().len() >= count);
    }

    /// Waits until a run is held by the daemon for the agent's sake, and gives its words.
    #[track_caller]
    fn await_held(&self) -> String {
        let held = || {
            let waiting = self.json("status")["waiting"].as_array().unwrap().clone();
            waiting.into_iter().find(|run| run["reason"] == "quota")
        };
        let mut found = None;
        eventually("a run waits for the agent", || {
            found = held();
            found.is_some()
        });
        found.unwrap()["detail"].as_str().unwrap().into()
    }

    /// Until when `status` says that the first agent is held.
    fn held_until(&self) -> Option<Timestamp> {
        self.json("status")["agents"][0]["held_until"].as_str().map(|it| it.parse().unwrap())
    }

    fn lift(&self, agent: &str) {
        self.run(&format!("quota hold {agent} --lift")).expect(0);
    }

    fn notices(&self) -> Vec<String> {
        self.read("notices").lines().filter(|line| !line.is_empty()).map(Into::into).collect()
    }
}

/// One job `j` with a prompt, and `more` keys. Its day does not end during a test.
pub fn job(client: &str, more: &str) -> String {
    let day = crate::run::far_from_now();
    format!("[jobs.j]\nagent = '{client}'\nprompt = 'Do the task.'\nday_starts = '{day}'\n{more}\n")
}
