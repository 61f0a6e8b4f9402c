//! Chooses the ping that reports a run's state to an outside monitor.

use crate::model::cause::Reason;
use crate::model::run::{Outcome, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ping {
    Start,
    Success,
    /// It failed with this status, which is not 0.
    Exit(u8),
    Fail,
    /// A line in the monitor's log. It neither raises an alarm nor delays one.
    Log,
}

impl Ping {
    pub fn of(run: &Run, is_tried_again: impl FnOnce() -> bool) -> Option<Self> {
        Some(match (run.outcome, run.reason) {
            (Outcome::Pending, _) => return None,
            (Outcome::Running, _) => Self::Start,
            (Outcome::Succeeded, _) | (Outcome::Skipped, Some(Reason::Done)) => Self::Success,
            // The failure before it was only logged, because this attempt was to follow.
            (Outcome::Skipped | Outcome::Missed, _) if run.attempt > 1 => Self::Fail,
            // The job's own rules said that there was nothing to do.
            (
                Outcome::Skipped,
                Some(Reason::OnlyIf | Reason::NoCard | Reason::Quota | Reason::SkipDate),
            ) => Self::Success,
            // A stuck run or a forgotten pause must not count as a success.
            (Outcome::Skipped | Outcome::Missed, _) => Self::Log,
            _ if is_tried_again() => Self::Log,
            _ => run.exit_code.filter(|code| *code != 0).map_or(Self::Fail, Self::Exit),
        })
    }
}
