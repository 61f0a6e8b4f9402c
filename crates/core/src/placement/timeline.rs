//! An ordinary week, minute by minute, on which jobs of every zone can be compared.

use jiff::Timestamp;

use crate::model::schedule::{Footprint, Set};
use crate::model::zone::Zone;

pub(super) const DAY: usize = 1440;

/// 15 January, 20 March and 15 July 2027: winter, the weeks in which only America has changed its
/// clocks, and summer. They are fixed so that placement never depends on when it is worked out.
pub(super) const SEASONS: [Timestamp; 3] = [
    Timestamp::constant(1_799_971_200, 0),
    Timestamp::constant(1_805_500_800, 0),
    Timestamp::constant(1_815_609_600, 0),
];

/// From one minute of the day to another, the short way round.
pub(super) fn signed_distance(from: usize, to: usize) -> isize {
    ((to % DAY + DAY + DAY / 2 - from % DAY) % DAY) as isize - (DAY / 2) as isize
}

fn offset_minutes(zone: &Zone, season: Timestamp) -> i32 {
    zone.rules().to_offset(season).seconds() / 60
}

/// One ring of minutes in UTC for each set of offsets between the zones during a year.
/// A ring is a week, or only a day when all days are alike.
pub(super) struct Timeline {
    seasons: Vec<Timestamp>,
    ring: usize,
}

/// One minute of a [`Timeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell {
    pub season: usize,
    pub minute: usize,
}

impl Timeline {
    /// `uses`: the zone and the weekdays of everything that will be put on it.
    pub(super) fn new<'a>(uses: impl Iterator<Item = (&'a Zone, Set)>) -> Self {
        let (mut zones, mut ring) = (Vec::new(), DAY);
        for (zone, weekdays) in uses {
            if weekdays.len() < 7 {
                ring = 7 * DAY;
            }
            if !zones.contains(&zone) {
                zones.push(zone);
            }
        }
        let differences = |season| -> Vec<i32> {
            let offset = |zone| offset_minutes(zone, season);
            zones.windows(2).map(|pair| offset(pair[1]) - offset(pair[0])).collect()
        };
        let mut seasons: Vec<Timestamp> = Vec::new();
        for season in SEASONS {
            if seasons.iter().all(|known| differences(*known) != differences(season)) {
                seasons.push(season);
            }
        }
        Self { seasons, ring }
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { ring: self.ring, counts: vec![0; self.ring * self.seasons.len()] }
    }

    /// Where `minute`, counted from midnight in `zone`, falls on each of `weekdays`.
    pub(super) fn cells(&self, zone: &Zone, weekdays: Set, minute: u32) -> Vec<Cell> {
        let in_season = |(season, instant): (usize, &Timestamp)| {
            let on_sunday = minute as i32 - offset_minutes(zone, *instant);
            weekdays.iter().take(self.ring / DAY).map(move |weekday| {
                let minute = on_sunday + weekday as i32 * DAY as i32;
                Cell { season, minute: minute.rem_euclid(self.ring as i32) as usize }
            })
        };
        self.seasons.iter().enumerate().flat_map(in_season).collect()
    }

    /// Each stretch of `length` minutes from a start of `footprint`, as its first cell and its
    /// length. Runs of one job do not pile up, so a stretch ends where the next begins.
    pub(super) fn stretches<'a>(
        &self,
        footprint: &'a Footprint,
        length: usize,
    ) -> impl Iterator<Item = (Cell, usize)> + use<'a> {
        let (ring, minutes) = (self.ring, &footprint.minutes);
        let midnights = self.cells(&footprint.zone, footprint.weekdays, 0);
        midnights.into_iter().flat_map(move |Cell { season, minute: midnight }| {
            let tomorrow = minutes.first().map(|first| first + DAY as u32);
            let nexts = minutes.iter().copied().skip(1).chain(tomorrow);
            minutes.iter().zip(nexts).map(move |(minute, next)| {
                let cell = Cell { season, minute: (midnight + *minute as usize) % ring };
                (cell, length.min((next - minute) as usize))
            })
        })
    }

    /// The cell that comes `minutes` after `cell`.
    pub(super) fn later(&self, cell: Cell, minutes: usize) -> Cell {
        Cell { minute: (cell.minute + minutes) % self.ring, ..cell }
    }

    pub(super) fn covers(&self, (start, length): (Cell, usize), cell: Cell) -> bool {
        start.season == cell.season && (cell.minute + self.ring - start.minute) % self.ring < length
    }

    /// `21:10`, with its weekday if days differ.
    pub(super) fn describe(&self, cell: Cell, zone: &Zone) -> String {
        let local = cell.minute as i32 + offset_minutes(zone, self.seasons[cell.season]);
        let local = local.rem_euclid(self.ring as i32) as usize;
        let time = format!("{:02}:{:02}", local % DAY / 60, local % 60);
        match self.ring {
            DAY => time,
            _ => {
                format!("{} {time}", ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"][local / DAY])
            }
        }
    }
}

/// A number for each cell of a [`Timeline`].
pub(super) struct Counts {
    ring: usize,
    counts: Vec<u32>,
}

impl Counts {
    pub(super) fn at(&self, cell: Cell) -> u32 {
        self.counts[cell.season * self.ring + cell.minute]
    }

    pub(super) fn excess_over(&self, limit: u32) -> u64 {
        self.counts.iter().map(|count| u64::from(count.saturating_sub(limit))).sum()
    }

    /// Replaces what is in `into` with the counts of `length` minutes from `start`, going round
    /// the ring as often as it takes.
    pub(super) fn read(&self, start: Cell, length: usize, into: &mut Vec<u32>) {
        let ring = &self.counts[start.season * self.ring..][..self.ring];
        let mut rest = &ring[start.minute..];
        into.clear();
        while into.len() < length {
            into.extend_from_slice(&rest[..rest.len().min(length - into.len())]);
            rest = ring;
        }
    }

    /// `length` is at most a day.
    pub(super) fn change(&mut self, (start, length): (Cell, usize), by: i32) {
        let ring = &mut self.counts[start.season * self.ring..][..self.ring];
        let (before, after) = ring.split_at_mut(start.minute);
        let unwrapped = length.min(after.len());
        for part in [&mut after[..unwrapped], &mut before[..length - unwrapped]] {
            part.iter_mut().for_each(|count| *count = count.wrapping_add_signed(by));
        }
    }
}
