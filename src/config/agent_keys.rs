//! The keys that make a job an agent's, and the defaults that follow from them.

use offpeak_core::model::agent::{Agent, AgentName, Prompt};
use offpeak_core::model::amount::Cost;
use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::quota::{Charge, Quotas};

const DEFAULT_IDLE_TIMEOUT: std::time::Duration = MINUTE.saturating_mul(30);

/// The keys that have been read so far, in any order.
#[derive(Clone, Default)]
pub struct AgentKeys {
    pub name: Option<AgentName>,
    pub prompt: Option<Prompt>,
    pub args: Vec<String>,
    pub resumes: Option<u32>,
    pub has_own_needs: bool,
}

/// The command of a job that has not been given one.
pub fn no_command() -> Command {
    Command::Shell(String::new())
}

fn client_command(name: &AgentName) -> Command {
    Command::Argv(vec![name.client.to_string()])
}

impl AgentKeys {
    /// Takes them out of `job`, with the command that they gave it.
    pub fn take_from(job: &mut Job) -> Self {
        let Some(agent) = job.agent.take() else {
            return Self { has_own_needs: !job.needs.is_empty(), ..Self::default() };
        };
        let Agent { name, is_script, prompt, args, resumes, needs_provider, .. } = *agent;
        if !is_script && job.command == client_command(&name) {
            job.command = no_command();
        }
        if needs_provider {
            job.needs.clear();
        }
        Self { name: Some(name), prompt, args, resumes, has_own_needs: !needs_provider }
    }

    pub fn put_in(self, job: &mut Job, quotas: &Quotas) {
        let Self { name: Some(name), prompt, args, resumes, has_own_needs } = self else { return };
        let is_script = job.command != no_command();
        if !is_script {
            job.command = client_command(&name);
        }
        job.idle_timeout.get_or_insert(DEFAULT_IDLE_TIMEOUT);
        let to = name.quota();
        if quotas.get(&to.quota).is_ok() && job.quota.iter().all(|it| it.to.quota != to.quota) {
            let cost = quotas.cost(&to.quota, Cost::ONE).unwrap_or(Cost::ONE);
            job.quota.push(Charge { to, cost });
        }
        let needs_provider = !has_own_needs;
        let file_checksum = None;
        let agent = Agent { name, is_script, prompt, args, resumes, needs_provider, file_checksum };
        job.agent = Some(agent.into());
    }

    /// The first key that `is_given` and that would have no effect on `job`, with its error. A key
    /// of `[defaults]` is not given: it may be meant for other jobs.
    pub fn misfit(
        &self,
        job: &Job,
        is_given: impl Fn(&str) -> bool,
    ) -> Option<(&'static str, InputError)> {
        let refuse =
            |key, message: &str, hint: &str| Some((key, InputError::new(message).with_hint(hint)));
        let mut keys = ["prompt", "prompt_file", "agent_args", "resumes"].into_iter();
        match keys.find(|key| is_given(key)) {
            Some(key) if self.name.is_none() => refuse(
                key,
                "this is for an agent, and the job has none",
                "set `agent` to claude, codex or gemini",
            ),
            _ if is_given("prompt") && is_given("prompt_file") => {
                refuse("prompt_file", "the job has a `prompt` too", "keep one of them")
            }
            _ if is_given("agent_args") && job.command != no_command() => refuse(
                "agent_args",
                "the job's own command calls the client, so offpeak cannot give it arguments",
                "put them in the command, or leave the command out",
            ),
            _ => None,
        }
    }
}
