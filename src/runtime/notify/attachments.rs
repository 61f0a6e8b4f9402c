//! What a message holds besides its notices: the digest, and the output of runs. Both are read as
//! the message is sent, so the store never holds a job's output.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::notice::{Kind, Notice, Route};
use offpeak_core::notice::delivery::Batch;
use offpeak_core::report::{self, Digest, Scene};

use crate::base::failure::Result;
use crate::config::globals::Globals;
use crate::config::{self, InForce};
use crate::runtime::daemon_problem;
use crate::runtime::logs::{self, Tail};
use crate::runtime::machine::LocalMachine;

/// A message counts the notices beyond these.
pub const MOST_LINES: usize = 20;

#[derive(Default)]
pub struct Attachments {
    pub digest: Option<Digest>,
    pub outputs: BTreeMap<(RunId, Kind), Tail>,
}

impl Attachments {
    /// What cannot be read is left out, and its notice still goes.
    pub fn of(machine: &LocalMachine, globals: &Globals, batch: &Batch) -> Self {
        let is_digest = |notice: &&Notice| notice.kind == Kind::Digest;
        let since = batch.notices.iter().filter(is_digest).map(|notice| notice.first_at).min();
        let with_output = |notice: &Notice| {
            let most = match notice.kind {
                Kind::Output => usize::MAX,
                Kind::Failed | Kind::TimedOut | Kind::Interrupted | Kind::UnknownCard => {
                    machine.settings.notify.output
                }
                _ => 0,
            };
            let id = notice.run.filter(|_| most > 0)?;
            let run = machine.look(|txn| Ok(txn.tx.run(id)?)).ok()??;
            Some(((id, notice.kind), logs::tail(machine, &run, most)?))
        };
        Self {
            digest: since.and_then(|since| digest(machine, globals, since, &batch.route).ok()),
            outputs: batch.notices.iter().take(MOST_LINES).filter_map(with_output).collect(),
        }
    }
}

fn digest(
    machine: &LocalMachine,
    globals: &Globals,
    since: Timestamp,
    to: &Route,
) -> Result<Digest> {
    let has_daemon = machine.has_daemon();
    let InForce { jobs, problem, .. } = config::in_force(globals, |_| has_daemon)?;
    let broken_file = problem.as_ref().map(|problem| problem.message.as_str());
    let scene = Scene { jobs: &jobs, zone: &machine.settings.zone, has_daemon, broken_file };
    Ok(machine.look(|txn| {
        let mut overview = daemon_problem::overview(machine.state_dir(), txn, &scene)?;
        overview.note_delivery(&scene, to);
        Ok(report::digest(txn, &scene, overview, since)?)
    })?)
}
