//! A dry run: every gate is asked once, and none stops the others from being asked.

use std::time::Duration;

use super::gates::{self, Answer, Gate};
use super::{Outcome, Run, admission, recovery};
use crate::job::{Job, Overlap};
use crate::name::CardId;
use crate::quota::QuotaResult;
use crate::turn::Turn;

crate::word_enum! {
    pub enum Would ("a result") {
        Pass = "pass",
        Wait = "wait",
        Skip = "skip",
        Fail = "fail",
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Finding {
    pub gate: &'static str,
    pub result: Would,
    pub detail: String,
}

impl Finding {
    fn of(gate: &'static str, answer: Answer, when_open: String, (job, run): (&Job, &Run)) -> Self {
        let (result, detail) = match answer {
            Answer::Open => (Would::Pass, when_open),
            Answer::Shut(_, _, detail) => (Would::Skip, detail),
            Answer::Wait(reason, detail, until) => match admission::limit_wait(
                job,
                run,
                (run.due, Duration::ZERO),
                reason,
                detail,
                until,
            ) {
                Ok((detail, _)) => (Would::Wait, detail),
                Err(end) if end.outcome == Outcome::Skipped => (Would::Skip, end.detail),
                Err(end) => (Would::Fail, end.detail),
            },
            Answer::Recover(_) => {
                (Would::Wait, "an earlier run is past its timeout, and would be ended first".into())
            }
        };
        Self { gate, result, detail }
    }
}

/// What the store's gates say, before and after those that need the outside world.
pub struct Rehearsal {
    pub run: Run,
    pub before_network: Vec<Finding>,
    pub after_only_if: Vec<Finding>,
}

/// The caller undoes the transaction.
pub fn rehearse(
    turn: &mut Turn<'_>,
    job: &Job,
    only_card: Option<&CardId>,
) -> QuotaResult<Rehearsal> {
    for open in turn.tx.open_runs(None)? {
        recovery::recover_in(turn, &open)?;
    }
    let run = admission::called_now(turn, job)?;
    let mut ask = |gates: Vec<(&'static str, Gate, Option<String>)>| -> QuotaResult<Vec<Finding>> {
        let mut findings = Vec::new();
        for (name, gate, when_open) in gates {
            let answer = gate(turn, job, &run)?;
            // A gate that the job does not use is left out.
            if answer != Answer::Open || when_open.is_some() {
                findings.push(Finding::of(
                    name,
                    answer,
                    when_open.unwrap_or_default(),
                    (job, &run),
                ));
            }
        }
        Ok(findings)
    };
    let no_overlap =
        if job.overlap == Overlap::Allow { "runs may overlap" } else { "no other run" };
    let before_network = ask(vec![
        ("calendar", gates::calendar, None),
        ("paused", gates::paused, Some("not paused".into())),
        ("overlap", gates::overlap, Some(no_overlap.into())),
        ("done", gates::done, job.once_per.map(|unit| format!("not yet done this {unit}"))),
        ("quiet_hours", gates::quiet_hours, None),
    ])?;
    let charged: Vec<String> = job.quota.iter().map(|charge| charge.to.to_string()).collect();
    let mut after_only_if = ask(vec![
        (
            "pool",
            gates::pool,
            job.pool.as_ref().map(|pool| format!("{} has a free seat", pool.name)),
        ),
        (
            "quota",
            gates::quota,
            (!charged.is_empty()).then(|| format!("room in {}", charged.join(", "))),
        ),
    ])?;
    after_only_if.extend(match gates::card(turn, job, &run, only_card)? {
        Ok(card) => card.map(|card| {
            Finding::of("card", Answer::Open, format!("card {} is due", card.id), (job, &run))
        }),
        Err(answer) => Some(Finding::of("card", answer, String::new(), (job, &run))),
    });
    Ok(Rehearsal { run, before_network, after_only_if })
}
