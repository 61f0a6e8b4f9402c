//! A daemon as one host of several: its heartbeat, and the rules in which it differs from the rest.

use std::collections::HashMap;
use std::time::Duration;

use crate::fleet::agreement;
use crate::fleet::hosts::{self, HOST_HEARTBEAT};
use crate::model::cause::RunId;
use crate::model::clock::Awake;
use crate::model::error::CoreResult;
use crate::model::fleet::Subject;
use crate::model::input::InputError;
use crate::model::job::Job;
use crate::model::policy::Policy;
use crate::ports::transaction::Machine;
use crate::write_path::transact;

/// How long a run that this host would refuse is left to a host that agrees with the store.
/// If none takes it, it fails here, so that someone hears of it.
const LEFT_TO_OTHERS: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Membership {
    disputes: Vec<(Subject, InputError)>,
    left_since: HashMap<RunId, Awake>,
    next_heartbeat_at: Awake,
    has_clash: bool,
}

impl Membership {
    /// Gives news for the journal.
    pub fn keep_up(
        &mut self,
        machine: &dyn Machine,
        policy: &Policy,
        has_new_runs: bool,
    ) -> CoreResult<Vec<String>> {
        let awake = machine.reading().awake;
        let is_time = self.next_heartbeat_at <= awake;
        if !machine.identity().shares_store || !is_time && !has_new_runs {
            return Ok(Vec::new());
        }
        let (disputes, clash) = transact(machine, policy, &[], |txn| {
            if is_time {
                hosts::heartbeat(txn)?;
            }
            Ok((agreement::disputes(txn.tx, policy)?, hosts::clash(txn)?))
        })?;
        if is_time {
            self.next_heartbeat_at = awake + HOST_HEARTBEAT;
            self.left_since.retain(|_, since| awake.since(*since) < 10 * HOST_HEARTBEAT);
        }
        let new = disputes.iter().filter(|dispute| !self.disputes.contains(dispute));
        let tell = |(_, error): &(_, InputError)| {
            format!("{error}; its jobs do not run here until the two agree (`offpeak apply`)")
        };
        let new_clash = clash.as_ref().filter(|_| !self.has_clash);
        let new_clash = new_clash.map(|clash| format!("{clash}; {}", hosts::RENAME));
        let news = new.map(tell).chain(new_clash).collect();
        (self.disputes, self.has_clash) = (disputes, clash.is_some());
        Ok(news)
    }

    pub fn send_heartbeat_soon(&mut self) {
        self.next_heartbeat_at = Awake::default();
    }

    pub fn leaves_to_others(&mut self, policy: &Policy, job: &Job, run: RunId, now: Awake) -> bool {
        let is_used = |subject: &Subject| {
            agreement::terms_of_job(policy, job).iter().any(|(used, _)| used == subject)
        };
        self.disputes.iter().any(|(subject, _)| is_used(subject))
            && now.since(*self.left_since.entry(run).or_insert(now)) < LEFT_TO_OTHERS
    }
}
