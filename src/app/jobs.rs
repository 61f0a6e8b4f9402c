//! Detects a mistyped job name.

use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::text;
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Transaction;

use crate::base::failure::{Failure, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

pub(super) fn is_stored(txn: &mut Transaction<'_>, name: &JobName) -> CoreResult<bool> {
    Ok(txn.tx.cursor(name)?.is_some() || txn.tx.latest_run(Filter::job(name))?.is_some())
}

/// Refuses a name that is neither in the jobs file, nor known to a daemon, nor in the history.
pub fn require_known(machine: &LocalMachine, globals: &Globals, name: &JobName) -> Result<()> {
    if machine.look(|txn| is_stored(txn, name))? {
        return Ok(());
    }
    let written = config::load(globals).map(|config| config.jobs).unwrap_or_default();
    if written.iter().any(|job| job.name == *name) {
        return Ok(());
    }
    if let Some(new) = machine.look(|txn| Ok(txn.tx.renamed_to(name)?))? {
        let (old, new) = (text::quoted(name.as_str()), text::quoted(new.as_str()));
        return Err(
            Failure::input(format!("{old} was renamed to {new}")).with_hint("use its new name")
        );
    }
    let recent = machine
        .look(|txn| Ok(txn.tx.runs(&Filter { latest: Some(500), ..Filter::default() })?))?;
    let known = written.iter().map(|job| &job.name).chain(recent.iter().map(|run| &run.job));
    let hint = match text::closest(name.as_str(), known.map(JobName::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "`offpeak status` lists the jobs".into(),
    };
    let message =
        format!("there is no job {} in the jobs file or the history", text::quoted(name.as_str()));
    Err(Failure::input(message).with_hint(hint))
}
