//! Waiting for the network: how long, how often, and when all targets count as reachable.

mod finding;
mod pacer;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::finding::{Miss, ProbeResult, Stage, Verdict, sentence};
pub use self::pacer::{Pacer, ProbeId, Step};

use crate::model::duration::{self, MINUTE};
use crate::model::input::InputError;
use crate::model::text;

/// The variable that carries the time already spent to the command, and to any wait inside it.
pub const WAITED_VARIABLE: &str = "OFFPEAK_WAITED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// What is left of the limit, for all targets together. Zero tries each of them once.
    pub left: Duration,
    pub probe_timeout: Duration,
    /// The longest pause between two probes of one target.
    pub interval: Duration,
}

impl Limits {
    pub fn new(left: Duration) -> Self {
        Self { left, probe_timeout: Duration::from_secs(10), interval: Duration::from_secs(5) }
    }

    /// The pause after a probe that fails `spent` into the wait. A network that is coming back
    /// mostly does so within a minute, so probes are frequent in that minute.
    pub fn pause(&self, spent: Duration) -> Duration {
        const SHORTEST: Duration = Duration::from_millis(25);
        const QUICK: Duration = Duration::from_millis(250);
        let backed_off = (spent / 2).clamp(SHORTEST, QUICK) + spent.saturating_sub(MINUTE) / 4;
        backed_off.min(self.interval)
    }
}

/// One limit, shared by every wait of a run, however often its script starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub limit: Duration,
    pub spent: Duration,
}

impl Budget {
    /// `waited` is the value of [`WAITED_VARIABLE`], if it is set.
    pub fn new(limit: Duration, waited: Option<&str>) -> Result<Self, InputError> {
        let spent = match waited.filter(|waited| !waited.trim().is_empty()) {
            None => Duration::ZERO,
            Some(waited) => parse_waited(waited).ok_or_else(|| {
                let shown = text::quoted(waited);
                InputError::new(format!("{WAITED_VARIABLE} is {shown}, not a number of seconds"))
                    .with_hint("unset it, or set it from `offpeak wait --print-waited`")
            })?,
        };
        Ok(Self { limit, spent })
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.spent)
    }

    pub fn spend(&mut self, length: Duration) {
        self.spent = self.spent.saturating_add(length);
    }

    pub fn waited_seconds(&self) -> u64 {
        waited_seconds(self.spent)
    }
}

/// The value to pass on in [`WAITED_VARIABLE`]: whole seconds, which a shell can compare. It rounds
/// up, or a script that starts again would gain time on each round, but the moment that it takes to
/// probe a working network is not a second of waiting.
pub fn waited_seconds(spent: Duration) -> u64 {
    spent.saturating_add(Duration::from_millis(750)).as_secs()
}

fn parse_waited(waited: &str) -> Option<Duration> {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match waited.trim().split_once('.') {
        Some((whole, fraction)) if digits(whole) && digits(fraction) => {
            duration::parse(&format!("{whole}s{fraction:0<3.3}ms")).ok()
        }
        _ => duration::parse(waited).ok(),
    }
}
