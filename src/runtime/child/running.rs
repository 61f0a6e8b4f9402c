//! Watching a command until its process exits.

use std::time::Duration;

use offpeak_core::model::clock::Awake;
use offpeak_core::model::job::{EndRules, Job};
use offpeak_core::model::process::{Exit, ProcessId};

use super::Ended;
use super::job_control::JobControl;
use super::relay::Relay;
use crate::os::clock;
use crate::os::power::{KeepAwake, Prevent};
use crate::os::signals::{Signal, Signals};
use crate::os::spawn::{Child, State};
use crate::os::tree::Tree;

/// A job that has lasted this long is worth keeping the machine awake for.
const LONG_JOB: Duration = Duration::from_secs(1);
const TERMINAL_POLL: Duration = Duration::from_millis(250);
/// How long a slow reader is given for the last of the output, once the job's time is up.
const LAST_CALL: Duration = Duration::from_secs(1);
/// `EX_IOERR`.
const RESULT_LOST: Exit = Exit::Code(74);

/// When a command is ended, and how. Both timeouts count awake time.
#[derive(Default)]
pub struct RunLimits {
    /// From the release.
    pub timeout: Option<Duration>,
    /// From the release, or the latest activity in the output.
    pub idle_timeout: Option<Duration>,
    pub end_rules: EndRules,
}

impl RunLimits {
    pub fn of(job: &Job) -> Self {
        Self {
            timeout: job.timeout,
            idle_timeout: job.idle_timeout,
            end_rules: job.end_rules.clone(),
        }
    }
}

pub struct Running<'a> {
    child: Child,
    id: ProcessId,
    relay: Relay<'a>,
    /// `None` for a detached job.
    control: Option<JobControl>,
    began: Awake,
    stopped_by: Option<Signal>,
}

impl<'a> Running<'a> {
    pub(super) fn new(
        child: Child,
        id: ProcessId,
        relay: Relay<'a>,
        control: Option<JobControl>,
    ) -> Self {
        Self { child, id, relay, control, began: clock::awake(), stopped_by: None }
    }

    /// Idle sleep is held off meanwhile.
    /// `exited` is called before a slow reader of the output is waited for.
    pub fn wait(mut self, limits: &RunLimits, signals: &Signals, exited: &dyn Fn(&Ended)) -> Ended {
        let deadline = self.began + limits.timeout.unwrap_or(Duration::MAX);
        let exit = self.watch(deadline, limits, signals);
        let patience = match self.stopped_by {
            Some(_) => LAST_CALL,
            None => deadline.since(clock::awake()).max(LAST_CALL),
        };
        self.relay.collect_rest(signals);
        let typed = self.control.take().and_then(|control| control.end(&exit));
        if self.relay.is_backed_up() {
            exited(&Ended { exit: exit.clone(), stopped_by: self.stopped_by.or(typed) });
        }
        let cut_short = self.relay.deliver_rest(signals, patience);
        let lost = limits.end_rules.is_success(&exit) && self.relay.lost_result();
        Ended {
            exit: if lost { RESULT_LOST } else { exit },
            stopped_by: self.stopped_by.or(typed).or(cut_short),
        }
    }

    fn idle_at(&self, idle_timeout: Duration) -> Awake {
        self.relay.active_at().unwrap_or(self.began) + idle_timeout
    }

    fn watch(&mut self, deadline: Awake, limits: &RunLimits, signals: &Signals) -> Exit {
        let grace = limits.end_rules.grace;
        let idle_timeout = limits.idle_timeout.unwrap_or(Duration::MAX);
        let mut long_at = Some(self.began + LONG_JOB);
        let mut keep_awake = None;
        let mut may_have_changed = true;
        loop {
            let now = clock::awake();
            if now >= self.idle_at(idle_timeout) {
                // This process may have been held up while the job wrote, or exited.
                self.relay.pump(signals, Duration::ZERO);
                may_have_changed = true;
            }
            let stop = signals.take_stop();
            self.stopped_by = self.stopped_by.or(stop);
            if signals.take(Signal::CHILD) | std::mem::take(&mut may_have_changed)
                || now >= deadline
            {
                match (self.child.state(), &mut self.control) {
                    (State::Ended(exit), _) => return exit,
                    (State::Stopped(signal), Some(control)) => {
                        control.job_stopped(&self.child, signal);
                        // A job that a person suspended was not idle.
                        self.relay.note_activity();
                    }
                    _ => {}
                }
            }
            match stop {
                // An attached job decides for itself what a signal means.
                Some(signal) if self.control.is_some() => {
                    self.child.signal_group(signal);
                    self.child.signal_group(Signal::CONT);
                }
                Some(signal) => {
                    drop(keep_awake);
                    return self.end_tree(signal, grace, signals);
                }
                None => {}
            }
            let ends_at = deadline.min(self.idle_at(idle_timeout));
            if now >= ends_at {
                self.relay.note_timeout();
                drop(keep_awake);
                self.end_tree(Signal::TERM, grace, signals);
                return if now >= deadline { Exit::TimedOut } else { Exit::Idle(idle_timeout) };
            }
            if long_at.take_if(|at| *at <= now).is_some() {
                keep_awake = KeepAwake::begin(Prevent::IdleSleep);
            }
            let mut limit = long_at.map_or(ends_at, |at| at.min(ends_at)).since(clock::awake());
            if let Some(control) = &mut self.control {
                if self.relay.follow_resize() {
                    self.child.signal_group(Signal::WINCH);
                }
                control.attend(&self.child, signals);
                if control.needs_polling() {
                    limit = limit.min(TERMINAL_POLL);
                }
            }
            self.relay.pump(signals, limit);
        }
    }

    /// Output is still read meanwhile, so that a job is not stuck in its last words.
    fn end_tree(&mut self, first: Signal, grace: Duration, signals: &Signals) -> Exit {
        let Self { id, relay, .. } = self;
        Tree::of_child(id, relay.standby_pid()).end(first, grace, |pause| {
            let until = clock::awake() + pause;
            while clock::awake() < until && !signals.take(Signal::CHILD) {
                relay.pump(signals, until.since(clock::awake()));
            }
        });
        self.stopped_by = self.stopped_by.or_else(|| signals.take_stop());
        match self.child.state() {
            State::Ended(exit) => exit,
            _ => Exit::Signal(Signal::KILL.as_raw() as u8),
        }
    }
}
