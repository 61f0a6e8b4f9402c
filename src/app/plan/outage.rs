//! The hours in which the machine is taken to be asleep, or without a network.

use jiff::Timestamp;
use offpeak_core::model::job::Job;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::{QuietHours, Window};
use offpeak_core::model::zone::Zone;

use crate::base::failure::{Failure, Result};

/// Windows that repeat each day or week.
#[derive(Clone, Debug, Default)]
pub struct OutageWindows(Vec<Window>);

impl OutageWindows {
    pub fn windows(&self) -> &[Window] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The outage that holds `instant`, or else the next.
    pub fn around_or_after(&self, instant: Timestamp, zone: &Zone) -> Option<Period> {
        let windows = self.0.iter().filter_map(|window| window.around_or_after(instant, zone));
        windows.min_by_key(|outage| outage.start)
    }

    /// Whether any of `period` falls in an outage. An instant is a period of no length.
    pub fn touch(&self, period: Period, zone: &Zone) -> bool {
        self.around_or_after(period.start, zone)
            .is_some_and(|outage| outage.start <= period.start || outage.start < period.end)
    }
}

/// The default is a machine that is always awake and online.
#[derive(Clone, Debug, Default)]
pub struct Outages {
    pub sleep: OutageWindows,
    pub offline: OutageWindows,
}

impl Outages {
    pub fn new(sleep: Vec<Window>, offline: Vec<Window>) -> Result<Self> {
        if QuietHours::new(sleep.clone()).is_err() {
            return Err(Failure::input("with that --sleep the machine never wakes")
                .with_hint("give the hours in which it sleeps, such as 23:00-07:00"));
        }
        Ok(Self { sleep: OutageWindows(sleep), offline: OutageWindows(offline) })
    }

    pub fn is_empty(&self) -> bool {
        self.sleep.is_empty() && self.offline.is_empty()
    }

    /// Whether they can change when `job` starts.
    pub(super) fn reach(&self, job: &Job) -> bool {
        !self.sleep.is_empty() || !self.offline.is_empty() && !job.needs.is_empty()
    }
}
