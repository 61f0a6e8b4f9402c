//! A closed Mac wakes for up to three minutes with its network up, and then freezes whatever has
//! started. Only on mains power can a process keep it awake.

use std::time::Duration;

use crate::model::power::{PowerSource, WakeState};
use crate::ports::power::Power;

/// A dark wake that has lasted this long counts as a full one. A Mac with no screen may never
/// report another kind.
const COUNTS_AS_AWAKE: Duration = Duration::from_mins(5);

/// Whether the machine is in a dark wake that a process can prolong. Its length does not matter:
/// another job may be all that has kept the machine awake.
pub fn should_keep_awake(power: &dyn Power) -> bool {
    matches!(power.wake_state(), Some(WakeState::Dark { .. }))
        && power.source() == Some(PowerSource::Mains)
}

/// If no job may start now, the time until the dark wake counts as a full one.
pub fn blocks_for(power: &dyn Power) -> Option<Duration> {
    let Some(WakeState::Dark { lasted }) = power.wake_state() else { return None };
    let can_be_prolonged = power.source() == Some(PowerSource::Mains) && power.can_keep_awake();
    (lasted < COUNTS_AS_AWAKE && !can_be_prolonged).then(|| COUNTS_AS_AWAKE - lasted)
}
