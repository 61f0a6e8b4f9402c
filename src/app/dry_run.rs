//! `offpeak run --dry-run`: tries each gate once, waits for nothing and records nothing.

use std::time::Duration;

use offpeak_core::job::Job;
use offpeak_core::name::{CardId, JobName};
use offpeak_core::process::Exit;
use offpeak_core::run::rehearsal::{self, Finding, Would};
use offpeak_core::run::{admission, ending, variables};
use offpeak_core::turn::Turn;

use crate::child;
use crate::failure::{Failure, Result};
use crate::machine::LocalMachine;
use crate::os::signals::Signals;
use crate::run::Surroundings;

pub struct DryRun {
    pub job: JobName,
    /// What each of the job's gates would do, in their order.
    pub gates: Vec<Finding>,
}

impl DryRun {
    /// The gate that would end the run, or else the first that would make it wait.
    pub fn obstacle(&self) -> Option<&Finding> {
        let first = |results: &[Would]| self.gates.iter().find(|it| results.contains(&it.result));
        first(&[Would::Skip, Would::Fail]).or(first(&[Would::Wait]))
    }
}

pub fn try_gates(
    machine: &LocalMachine,
    job: &Job,
    surroundings: &Surroundings,
    only_card: Option<&CardId>,
) -> Result<DryRun> {
    let rehearsed = machine.with_store(|store| {
        store.rehearse(|tx| {
            let mut turn =
                Turn::new(tx, machine, &machine.settings.policy, &admission::locks(job))?;
            rehearsal::rehearse(&mut turn, job, only_card)
        })
    })?;
    let mut findings = rehearsed.before_network;
    findings.extend(surroundings.network().once(&job.needs).iter().map(|found| Finding {
        gate: "network",
        result: match found.is_reachable() {
            true => Would::Pass,
            false if job.wait_limit.is_zero() => Would::Fail,
            false => Would::Wait,
        },
        detail: found.to_string(),
    }));
    if let Some(command) = &job.only_if {
        let signals =
            Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
        let mut variables = variables::of(job, &rehearsed.run, None, Duration::ZERO);
        variables.retain(|(name, _)| *name != "OFFPEAK_RUN_ID");
        let exit = surroundings.check(command, variables, None, &signals).exit;
        let result = match exit {
            Exit::SUCCESS => Would::Pass,
            Exit::Code(_) => Would::Skip,
            _ => Would::Fail,
        };
        findings.push(Finding { gate: "only_if", result, detail: ending::describe(&exit) });
    }
    findings.extend(rehearsed.after_only_if);
    let fault = surroundings.prepared.iter().find_map(|it| child::foresee(it, &job.command).err());
    findings.extend(fault.map(|exit| Finding {
        gate: "command",
        result: Would::Fail,
        detail: ending::describe(&exit),
    }));
    Ok(DryRun { job: job.name.clone(), gates: findings })
}
