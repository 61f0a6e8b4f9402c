//! Dates with no run.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::Date;

use super::number;
use super::pattern::DAY;
use crate::model::input::InputError;
use crate::model::text;

/// Cheap to clone. A list of holidays is long and is stored with every job that skips them, so it
/// is written as its first date and the days to each next one: `2027-01-01+10+31`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkipDates(Arc<[Date]>);

impl SkipDates {
    pub fn new(dates: impl IntoIterator<Item = Date>) -> Self {
        let mut dates: Vec<Date> = dates.into_iter().collect();
        dates.sort_unstable();
        dates.dedup();
        if dates.is_empty() { Self::default() } else { Self(dates.into()) }
    }

    pub fn contains(&self, date: Date) -> bool {
        self.0.binary_search(&date).is_ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those from `first` to `last`, both included.
    pub(super) fn between(&self, first: Date, last: Date) -> impl Iterator<Item = Date> {
        let from_first = &self.0[self.0.partition_point(|date| *date < first)..];
        from_first.iter().copied().take_while(move |date| *date <= last)
    }
}

impl fmt::Display for SkipDates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(first) = self.0.first() {
            write!(f, "{first}")?;
        }
        let mut gaps = self.0.windows(2).map(|pair| pair[1].duration_since(pair[0]));
        gaps.try_for_each(|gap| write!(f, "+{}", gap.as_secs() / DAY))
    }
}

impl FromStr for SkipDates {
    type Err = InputError;

    fn from_str(stored: &str) -> Result<Self, InputError> {
        let mut previous: Option<Date> = None;
        let dates = stored.split_terminator('+').map(|part| {
            previous = match previous {
                None => part.parse().ok(),
                Some(date) => {
                    let gap = SignedDuration::from_secs(i64::from(number(part)?) * DAY);
                    date.checked_add(gap).ok()
                }
            };
            previous
        });
        let dates: Option<Vec<Date>> = dates.collect();
        dates.map(Self::new).ok_or_else(|| {
            InputError::new(format!("{} is not a list of dates", text::quoted(stored)))
        })
    }
}

crate::serde_as_text!(SkipDates);
