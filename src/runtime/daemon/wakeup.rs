//! Has the system wake the machine when the daemon asks.

use jiff::Timestamp;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::duration::MINUTE;

use super::journal::Journal;
use crate::os::clock;
use crate::os::power::{self, Wakeup, WakeupError};

#[derive(Default)]
pub struct WakeupRequest {
    granted: Option<(Timestamp, Wakeup)>,
    /// The last refusal, and when to ask again: a person may grant the privilege at any time.
    refused: Option<(WakeupError, Awake)>,
}

impl WakeupRequest {
    pub fn set(&mut self, wanted: Option<Timestamp>, journal: &Journal) {
        if self.granted.as_ref().map(|(at, _)| *at) == wanted {
            return;
        }
        self.granted = None;
        let is_resting = self.refused.as_ref().is_some_and(|(_, until)| clock::awake() < *until);
        let Some(at) = wanted.filter(|_| !is_resting) else { return };
        match Wakeup::at(at) {
            Ok(wakeup) => (self.granted, self.refused) = (Some((at, wakeup)), None),
            Err(error) => {
                if self.refused.as_ref().is_none_or(|(last, _)| *last != error) {
                    journal.write(format_args!("warning: {}", explain(&error)));
                }
                self.refused = Some((error, clock::awake() + MINUTE));
            }
        }
    }
}

/// What a refusal means for the jobs with `wake`, and the remedy.
pub fn explain(error: &WakeupError) -> String {
    format!("{}; {}", consequence(error), remedy(error))
}

pub fn consequence(error: &WakeupError) -> String {
    format!("{error}, so `wake` has no effect on a sleeping machine")
}

pub fn remedy(error: &WakeupError) -> String {
    match error {
        WakeupError::NotAllowed => {
            format!("run `{}`, and then `offpeak service install`", power::wakeup_grant())
        }
        WakeupError::Failed(_) => "keep the machine from sleeping, or take `wake` out".into(),
    }
}
