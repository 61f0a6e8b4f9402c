//! Listing runs.

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::before;
use offpeak_core::model::run::Run;
use offpeak_core::ports::records::Filter;

use crate::app::moment::Moment;
use crate::base::failure::{Failure, Result};
use crate::runtime::machine::LocalMachine;

#[derive(Default)]
pub struct HistoryQuery {
    /// Its `from` and `through` are set from `since` and `until`.
    pub filter: Filter,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// Visits the matching runs, oldest first.
pub fn history(
    machine: &LocalMachine,
    query: HistoryQuery,
    visit: &mut dyn FnMut(Run),
) -> Result<()> {
    let zone = &machine.settings.zone;
    let since = query.since.map(|since| since.in_the_past(zone)).transpose()?;
    let until = query.until.map(|until| until.in_the_past(zone)).transpose()?;
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
        let (since, until) = (zone.rfc3339(since), zone.rfc3339(until));
        return Err(Failure::input(format!("--since {since} is not before --until {until}"))
            .with_hint("--until is the first time left out: for one day, give the next date"));
    }
    let filter = Filter { from: since, through: until.map(just_before), ..query.filter };
    // The history can still be read when the disk is too full to record a dead run's end.
    let _ = machine.recover_runs();
    each_run(machine, &filter, visit)
}

fn just_before(instant: Timestamp) -> Timestamp {
    before(instant, Duration::from_micros(1))
}

/// Visits the runs of `filter`, after the stretches of misses that began earlier and reach into it.
fn each_run(machine: &LocalMachine, filter: &Filter, visit: &mut dyn FnMut(Run)) -> Result<()> {
    Ok(machine.look(|txn| {
        let mut runs = Vec::new();
        if let Some(from) = filter.from {
            let through = Some(just_before(from));
            let earlier = Filter {
                from: None,
                through,
                only_stretches: true,
                latest: None,
                ..filter.clone()
            };
            runs = txn.tx.runs(&earlier)?;
            runs.retain(|stretch| stretch.last_slot >= from);
        }
        let Some(most) = filter.latest else {
            runs.into_iter().for_each(&mut *visit);
            return Ok(txn.tx.each_run(filter, visit)?);
        };
        runs.extend(txn.tx.runs(filter)?);
        runs.drain(runs.len().saturating_sub(most as usize)..).for_each(&mut *visit);
        Ok(())
    })?)
}
