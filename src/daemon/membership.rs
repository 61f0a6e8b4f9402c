//! A daemon as one host of several: its pulse, and the rules in which it differs from the rest.

use std::collections::HashMap;
use std::time::Duration;

use offpeak_core::clock::Awake;
use offpeak_core::fleet::agreement::{self, Subject};
use offpeak_core::fleet::hosts::{self, PULSE};
use offpeak_core::input::InputError;
use offpeak_core::job::Job;
use offpeak_core::name::JobName;
use offpeak_core::quota::QuotaResult;
use offpeak_core::run::RunId;

use crate::machine::LocalMachine;
use crate::os::clock;

/// How long a run that this host would refuse is left to a host that agrees with the store.
/// If none takes it, it fails here, so that someone hears of it.
const LEFT_TO_OTHERS: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Membership {
    uses: HashMap<JobName, Vec<Subject>>,
    disputes: Vec<(Subject, InputError)>,
    left_since: HashMap<RunId, Awake>,
    next_pulse_at: Awake,
    has_clash: bool,
}

impl Membership {
    /// Refuses to start with a file that disagrees. After an edit only the jobs it touches stop.
    pub fn load(
        &mut self,
        machine: &LocalMachine,
        jobs: &[Job],
        is_start: bool,
    ) -> QuotaResult<()> {
        if machine.settings.database.is_none() {
            return Ok(());
        }
        let subjects = |job| agreement::terms_of_job(&machine.settings.policy, job).into_iter();
        let uses = |job| subjects(job).map(|(subject, _)| subject).collect();
        self.uses = jobs.iter().map(|job| (job.name.clone(), uses(job))).collect();
        self.next_pulse_at = Awake::default();
        let disputes = machine.look(|turn| Ok(agreement::disputes(turn.tx, turn.policy)?))?;
        match disputes.into_iter().next() {
            Some((_, error)) if is_start => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Gives news for the journal. Trouble with the store is left for the next tick to report.
    pub fn keep_up(&mut self, machine: &LocalMachine, has_runs_due: bool) -> Vec<String> {
        let is_time = self.next_pulse_at <= clock::awake();
        if machine.settings.database.is_none() || !is_time && !has_runs_due {
            return Vec::new();
        }
        let found = machine.change(&[], |turn| {
            if is_time {
                hosts::pulse(turn)?;
            }
            Ok((agreement::disputes(turn.tx, turn.policy)?, hosts::clash(turn)?))
        });
        let Ok((disputes, clash)) = found else { return Vec::new() };
        if is_time {
            self.next_pulse_at = clock::awake() + PULSE;
            self.left_since.retain(|_, since| clock::awake().since(*since) < 10 * PULSE);
        }
        let new = disputes.iter().filter(|dispute| !self.disputes.contains(dispute));
        let tell = |(_, error): &(_, InputError)| {
            format!("{error}; its jobs do not run here until the two agree (`offpeak apply`)")
        };
        let new_clash = clash.as_ref().filter(|_| !self.has_clash);
        let new_clash = new_clash.map(|clash| format!("{clash}; {}", hosts::RENAME));
        let news = new.map(tell).chain(new_clash).collect();
        (self.disputes, self.has_clash) = (disputes, clash.is_some());
        news
    }

    pub fn leaves_to_others(&mut self, run: RunId, job: &JobName) -> bool {
        let uses = self.uses.get(job).map_or(&[][..], Vec::as_slice);
        let now = clock::awake();
        self.disputes.iter().any(|(subject, _)| uses.contains(subject))
            && now.since(*self.left_since.entry(run).or_insert(now)) < LEFT_TO_OTHERS
    }
}
