//! The one source of chance.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

pub struct Rng(RefCell<fastrand::Rng>);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn roll(&self, range: Range<u32>) -> u32 {
        self.0.borrow_mut().u32(range)
    }

    pub fn one_in(&self, count: u32) -> bool {
        self.roll(0..count) == 0
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.roll(0..items.len() as u32) as usize].clone()
    }

    /// A length in whole milliseconds, in which each doubling is as likely as the next.
    pub fn length(&self, shortest: Duration, longest: Duration) -> Duration {
        let (shortest, longest) = (shortest.as_millis() as u64, longest.as_millis() as u64);
        let low = shortest << self.roll(0..(longest / shortest).ilog2().max(1));
        let high = if low * 4 > longest { longest } else { low * 2 };
        Duration::from_millis(self.0.borrow_mut().u64(low..=high))
    }
}
