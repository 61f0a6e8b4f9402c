//! A set of minutes of the hour.

use std::ops::RangeInclusive;

use offpeak_core::model::schedule::is_round;

/// Minutes of an hour, one bit each.
pub type Minutes = u64;

pub fn each(mut minutes: Minutes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let next = (minutes != 0).then(|| minutes.trailing_zeros() as usize);
        minutes &= minutes.wrapping_sub(1);
        next
    })
}

pub fn shifted(minutes: Minutes, by: i32) -> Minutes {
    if by < 0 { minutes >> -by } else { minutes << by }
}

/// The shifts that leave every start in its hour. A start that left it would change the job's
/// hours, and perhaps its days.
pub fn room_in_hour(minutes: Minutes) -> RangeInclusive<i32> {
    -(minutes.trailing_zeros() as i32)..=59 - minutes.ilog2() as i32
}

pub fn is_one_round_minute(minutes: Minutes) -> bool {
    minutes.is_power_of_two() && is_round(minutes.ilog2())
}
