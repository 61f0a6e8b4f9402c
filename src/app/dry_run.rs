//! `offpeak run --dry-run`: tries each gate once, waits for nothing and records nothing.

use std::time::Duration;

use offpeak_core::model::job::{EndRules, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::dry_run::{self, Call, GateResult, Would};
use offpeak_core::run::{admission, renames, variables};

use crate::base::failure::{Failure, Result};
use crate::os::signals::Signals;
use crate::runtime::machine::LocalMachine;
use crate::runtime::run::JobEnv;
use crate::runtime::{agent, child};

pub struct DryRun {
    pub job: JobName,
    /// What each of the job's gates would do, in their order.
    pub gates: Vec<GateResult>,
}

impl DryRun {
    /// The gate that would end the run, or else the first that would make it wait.
    pub fn obstacle(&self) -> Option<&GateResult> {
        let first = |results: &[Would]| self.gates.iter().find(|it| results.contains(&it.result));
        first(&[Would::Skip, Would::Fail]).or(first(&[Would::Wait]))
    }
}

pub fn try_gates(
    machine: &LocalMachine,
    job: &Job,
    job_env: &JobEnv,
    call: Call<'_>,
) -> Result<DryRun> {
    let job = &agent::with_default_needs(job);
    let rehearsed = machine.with_store(|store| {
        store.dry_run(|tx| {
            let mut txn =
                Transaction::new(tx, machine, &machine.settings.policy, &admission::locks(job))?;
            if let Some(file) = &machine.settings.names {
                renames::reconcile_in(&mut txn, &file.names, false)?;
            }
            let job = job.named(&renames::follow(&mut txn, &job.name)?);
            dry_run::ask(&mut txn, &job, call)
        })
    })?;
    let check = |command: &_| -> Result<_> {
        let signals =
            Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
        let mut variables = variables::of(job, &rehearsed.run, None, Duration::ZERO);
        variables.retain(|(name, _)| *name != "OFFPEAK_RUN_ID");
        Ok(job_env.check(command, variables, EndRules::CHECK_LIMIT, None, &signals).exit)
    };
    let mut findings = rehearsed.finish(job, || job_env.network().once(&job.needs), check)?;
    let fault = job_env.prepared.iter().find_map(|it| child::foresee(it, &job.command).err());
    findings.extend(fault.map(|exit| GateResult {
        gate: "command",
        result: Would::Fail,
        detail: exit.to_string(),
    }));
    Ok(DryRun { job: job.name.clone(), gates: findings })
}
