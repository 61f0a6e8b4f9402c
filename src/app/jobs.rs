//! Detects a mistyped job name.

use offpeak_core::name::JobName;
use offpeak_core::quota::QuotaResult;
use offpeak_core::records::Filter;
use offpeak_core::text;
use offpeak_core::turn::Turn;

use crate::config;
use crate::context::Globals;
use crate::failure::{Failure, Result};
use crate::machine::LocalMachine;

pub(super) fn is_stored(turn: &mut Turn<'_>, name: &JobName) -> QuotaResult<bool> {
    Ok(turn.tx.cursor(name)?.is_some() || turn.tx.latest_run(Filter::job(name))?.is_some())
}

/// Refuses a name that is neither in the jobs file, nor known to a daemon, nor in the history.
pub fn require_known(machine: &LocalMachine, globals: &Globals, name: &JobName) -> Result<()> {
    if machine.look(|turn| is_stored(turn, name))? {
        return Ok(());
    }
    let written = config::load(globals).map(|config| config.jobs).unwrap_or_default();
    if written.iter().any(|job| job.name == *name) {
        return Ok(());
    }
    let recent = machine
        .look(|turn| Ok(turn.tx.runs(&Filter { latest: Some(500), ..Filter::default() })?))?;
    let known = written.iter().map(|job| &job.name).chain(recent.iter().map(|run| &run.job));
    let hint = match text::closest(name.as_str(), known.map(JobName::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "`offpeak status` lists the jobs".into(),
    };
    let message =
        format!("there is no job {} in the jobs file or the history", text::quoted(name.as_str()));
    Err(Failure::input(message).with_hint(hint))
}
