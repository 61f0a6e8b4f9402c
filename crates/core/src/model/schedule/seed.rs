//! Everything that a job's name decides. None of this may change between releases: people's jobs
//! would move, and one that moved later in the day could run twice.

use crc::{CRC_32_CKSUM, Crc};
use serde::{Deserialize, Serialize};

use super::is_round;
use crate::model::name::JobName;

/// A name's minute of the hour, which is never :00, :15, :30 or :45.
pub fn offset_minute(job: &JobName, salt: Option<&str>) -> u32 {
    Seed::new(job, salt).minute()
}

/// POSIX `cksum` of `NAME`, or of `SALT/NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seed(u32);

/// What a number is drawn for. Each purpose has a stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Minute = 1,
    Hour = 2,
    Day = 3,
    Month = 4,
    Weekday = 5,
    Phase = 6,
    Window = 7,
    Jitter = 8,
}

impl Seed {
    pub(super) fn new(job: &JobName, salt: Option<&str>) -> Self {
        match salt {
            None | Some("") => Self::of(&[job.as_str()]),
            Some(salt) => Self::of(&[salt, "/", job.as_str()]),
        }
    }

    fn of(parts: &[&str]) -> Self {
        static CKSUM: Crc<u32> = Crc::<u32>::new(&CRC_32_CKSUM);
        let mut digest = CKSUM.digest();
        parts.iter().for_each(|part| digest.update(part.as_bytes()));
        // `cksum` goes on with the length, low byte first, in as few bytes as it takes.
        let mut length: usize = parts.iter().map(|part| part.len()).sum();
        while length > 0 {
            digest.update(&[length as u8]);
            length >>= 8;
        }
        Self(digest.finalize())
    }

    pub(super) fn minute(self) -> u32 {
        let minute = self.0 % 60;
        if is_round(minute) { minute + 7 } else { minute }
    }

    pub(crate) fn draw(self, purpose: Purpose) -> u64 {
        mix(u64::from(self.0) << 8 | purpose as u64)
    }

    /// A number of its own for each `occasion`.
    pub(crate) fn draw_for(self, purpose: Purpose, occasion: i64) -> u64 {
        mix(self.draw(purpose) ^ occasion as u64)
    }

    /// One of `choices`, if there are any.
    pub(super) fn pick<T>(
        self,
        purpose: Purpose,
        mut choices: impl Iterator<Item = T> + Clone,
    ) -> Option<T> {
        let index = self.draw(purpose).checked_rem(choices.clone().count() as u64)?;
        choices.nth(index as usize)
    }
}

/// One step of SplitMix64. A checksum is linear, so like names would otherwise get like numbers.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
