//! What a client is started with.

use super::adapter::Call;
use super::clients;
use crate::model::agent::{Agent, Client};
use crate::model::agent_run::Session;
use crate::model::amount::Usd;
use crate::model::job::Command;
use crate::model::target::Target;

/// The prompt of a session that has its task already.
const CONTINUE: &str = "You were cut off by a usage limit or an outage, which is now over. \
    Continue the task from where you stopped, and do not repeat what is already done.";

/// The client's command line. It never holds the prompt.
pub fn command(agent: &Agent, continued: Option<&Session>, cap: Option<Usd>) -> Command {
    let client = agent.name.client;
    let call = Call { args: &agent.args, resume: continued.map(|session| &session.id), cap };
    Command::Argv([vec![client.to_string()], (clients::adapter(client).args)(&call)].concat())
}

/// Whether the run is only told to go on. A session that was refused at its first request gets its
/// prompt again, because a client need not have saved that.
pub fn continuation(agent: &Agent, continued: Option<&Session>) -> Option<&'static str> {
    (!agent.is_script && continued.is_some_and(|session| session.has_work)).then_some(CONTINUE)
}

/// The job's prompt, and after a blank line a queued run's input.
pub fn stdin(prompt: Option<&str>, input: Option<&[u8]>) -> Vec<u8> {
    match (prompt, input) {
        (Some(prompt), Some(input)) => [prompt.trim_end().as_bytes(), b"\n\n", input].concat(),
        (prompt, input) => prompt.map(str::as_bytes).or(input).unwrap_or_default().into(),
    }
}

/// Where the client will send its requests, given the job's variables. `None` if that is not known.
pub fn provider(client: Client, variable: impl Fn(&str) -> Option<String>) -> Option<Target> {
    let adapter = clients::adapter(client);
    let set = |name: &str| variable(name).filter(|it| !["", "0", "false"].contains(&it.trim()));
    if adapter.cloud_variables.iter().any(|name| set(name).is_some()) {
        return None;
    }
    let url = set(adapter.base_url_variable).unwrap_or_else(|| adapter.provider.into());
    let url: Target = url.parse().ok()?;
    // Its path or login may be a secret, and a request to the API's own path may be counted.
    url.to_string().parse().ok()
}
