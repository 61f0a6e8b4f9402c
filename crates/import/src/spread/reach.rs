//! How far a line may move, such that a second pass changes nothing.
//!
//! A crontab does not say where its jobs once were, so a second pass would measure the limit from
//! the new minutes and could carry them twice as far. Hence the hour is cut into parts no longer
//! than the limit, quarters by default, and a crontab with no round minute to leave counts as
//! spread when no moves within those parts would lower its peak. Such moves leave every job in its
//! part, however often they are made.

use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OwnPart,
    /// Into any part that lies wholly within the limit.
    WholeParts,
    Limit,
}

impl Reach {
    /// The shifts that are open to a line whose first start is at `minute`. Zero is among them.
    pub fn shifts(self, minute: i32, limit: i32) -> RangeInclusive<i32> {
        let length = if limit == 1 { 2 } else { limit.max(1) };
        let part = |minute: i32| {
            let first = minute - minute % length;
            (first, (first + length - 1).min(59))
        };
        let (earliest, latest) = ((minute - limit).max(0), (minute + limit).min(59));
        let (first, last) = match self {
            Self::OwnPart => part(minute),
            Self::WholeParts => {
                let (low, high) = (part(earliest), part(latest));
                (
                    if low.0 == earliest { earliest } else { low.1 + 1 },
                    if high.1 == latest { latest } else { high.0 - 1 },
                )
            }
            Self::Limit => (earliest, latest),
        };
        first - minute..=last - minute
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_within_a_part_never_lead_past_the_limit() {
        for (minute, limit) in (0..60).flat_map(|minute| (0..60).map(move |limit| (minute, limit)))
        {
            let whole = Reach::WholeParts.shifts(minute, limit);
            assert!(whole.contains(&0));
            for first in whole {
                for second in Reach::OwnPart.shifts(minute + first, limit) {
                    assert!((first + second).abs() <= limit, "{minute} {limit}");
                }
            }
        }
        assert_eq!(Reach::OwnPart.shifts(20, 15), -5..=9);
        assert_eq!(Reach::WholeParts.shifts(30, 15), -15..=14);
    }
}
