//! Whether each agent's client runs, and its version. It is asked for nothing else.

use std::collections::BTreeMap;
use std::ffi::OsString;

use offpeak_core::model::agent::{Client, Prompt};
use offpeak_core::model::job::Job;
use offpeak_core::model::process::Exit;
use serde::{Deserialize, Serialize};

use super::{Check, DoctorFinding};
use crate::base::files;
use crate::os::signals::Signals;
use crate::runtime::agent;
use crate::runtime::child::Prepared;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClientVersion {
    pub agent: Client,
    pub version: String,
}

/// The answer of each client on each PATH.
#[derive(Default)]
pub struct Clients(BTreeMap<(Client, OsString), Result<String, Exit>>);

impl Clients {
    pub fn examine(&mut self, job: &Job, prepared: &Prepared) -> Vec<DoctorFinding> {
        let Some(agent) = &job.agent else { return Vec::new() };
        let client = agent.name.client;
        let answer = self.0.entry((client, prepared.search_path().into())).or_insert_with(|| {
            let signals = Signals::install().map_err(|it| Exit::CannotRun(it.to_string()))?;
            agent::version(prepared, client, &signals)
        });
        let mut findings = Vec::from_iter(match answer {
            Ok(_) => None,
            Err(Exit::NotFound(why)) if agent.is_script => Some(Check::Commands.warning(
                "not_on_path",
                why.as_str(),
                "install it, unless the script sets its own PATH",
            )),
            // The check of the job's command says why.
            Err(Exit::NotFound(_) | Exit::CannotRun(_)) => None,
            Err(exit) => Some(Check::Commands.error(
                "broken_client",
                format!("`{client} --version` {exit}"),
                "run it yourself to see why, or install it again",
            )),
        });
        if let Some(Prompt::File(path)) = &agent.prompt
            && let Err(error) = files::peek_text(path)
        {
            findings.push(Check::Commands.failure(
                "prompt_file",
                &error.into(),
                "correct its path",
            ));
        }
        findings.into_iter().map(|finding| finding.of(job)).collect()
    }

    pub fn versions(self) -> Vec<ClientVersion> {
        let found = self.0.into_iter().filter_map(|((agent, _), answer)| {
            Some(ClientVersion { agent, version: answer.ok()? })
        });
        std::collections::BTreeSet::from_iter(found).into_iter().collect()
    }
}
