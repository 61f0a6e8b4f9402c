//! Hours in which nothing starts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pattern::DAY;
use super::window::Window;
use crate::model::input::InputError;
use crate::model::zone::Zone;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Window>")]
pub struct QuietHours(Vec<Window>);

impl QuietHours {
    /// Refuses windows that leave no time at all.
    pub fn new(windows: Vec<Window>) -> Result<Self, InputError> {
        const WEEK: u32 = 7 * DAY as u32;
        let mut stretches: Vec<_> = windows.iter().flat_map(Window::in_week).collect();
        stretches.sort_by_key(|stretch| stretch.start);
        let from_saturday = stretches.iter().map(|stretch| stretch.end.saturating_sub(WEEK)).max();
        let quiet_until = stretches.iter().fold(from_saturday.unwrap_or(0), |until, stretch| {
            if stretch.start <= until { until.max(stretch.end) } else { until }
        });
        if quiet_until >= WEEK {
            return Err(InputError::new("the quiet hours cover the whole week")
                .with_hint("leave some time in which the job may start"));
        }
        Ok(Self(windows))
    }

    pub fn windows(&self) -> &[Window] {
        &self.0
    }

    /// When the quiet period that contains `instant` ends; `None` if it is not quiet.
    pub fn ends(&self, instant: Timestamp, zone: &Zone) -> Option<Timestamp> {
        let end_of_any = |instant: &Timestamp| {
            let periods = self.0.iter().filter_map(|window| window.around_or_after(*instant, zone));
            periods.filter(|period| period.contains(*instant)).map(|period| period.end).max()
        };
        // One window may end inside another.
        std::iter::successors(end_of_any(&instant), end_of_any).last()
    }
}

impl TryFrom<Vec<Window>> for QuietHours {
    type Error = InputError;

    fn try_from(windows: Vec<Window>) -> Result<Self, InputError> {
        Self::new(windows)
    }
}
