//! What a machine reports of its power, and what a job asks of it.

use std::time::Duration;

crate::word_enum! {
    /// The power that a job needs in order to start.
    #[derive(Default)]
    pub enum PowerNeed ("a kind of power") {
        #[default]
        Any = "any",
        Ac = "ac",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerSource {
    /// Also for a machine that has no battery.
    Mains,
    Battery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeState {
    Full,
    /// A Mac is awake for maintenance, with its graphics off, and will soon sleep again.
    Dark {
        /// The time since it last slept.
        lasted: Duration,
    },
}
