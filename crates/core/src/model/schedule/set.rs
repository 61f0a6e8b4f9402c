//! The values that one field of a schedule allows.

use std::ops::{BitAnd, BitOr};

/// A set of numbers below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(u64);

impl Set {
    pub(super) fn only(value: u32) -> Self {
        Self(1_u64.checked_shl(value).unwrap_or(0))
    }

    /// From `low` to `high`, both included.
    pub(super) fn span(low: u32, high: u32) -> Self {
        Self(Self::under(high + 1).0 & !Self::under(low).0)
    }

    pub(super) fn stepping(low: u32, high: u32, step: u32) -> Self {
        match step {
            0 | 1 => Self::span(low, high),
            _ => (low..=high).step_by(step as usize).collect(),
        }
    }

    fn under(limit: u32) -> Self {
        Self(Self::only(limit).0.wrapping_sub(1))
    }

    pub fn contains(self, value: u32) -> bool {
        !(self & Self::only(value)).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// In rising order.
    pub fn iter(self) -> impl Iterator<Item = u32> + Clone {
        std::iter::successors(self.first_from(0), move |value| self.first_from(value + 1))
    }

    pub(super) fn first_from(self, value: u32) -> Option<u32> {
        let rest = self.0 & !Self::under(value).0;
        (rest != 0).then(|| rest.trailing_zeros())
    }

    pub(super) fn last_by(self, value: u32) -> Option<u32> {
        (self & Self::span(0, value)).0.checked_ilog2()
    }

    pub(super) fn count_under(self, value: u32) -> u32 {
        (self & Self::under(value)).len()
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Set {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<u32> for Set {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Self {
        values.into_iter().fold(Self::default(), |set, value| set | Self::only(value))
    }
}
