//! How much was simulated.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

const YEAR: f64 = 365.25 * 86_400.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub seeds: u64,
    /// True time, which no step of the clock adds to.
    pub lived: Duration,
    pub awake: Duration,
    pub starts: u64,
    pub posts: u64,
    pub transactions: u64,
    /// Commits that a power cut undid.
    pub lost_commits: u64,
    pub faults: BTreeMap<&'static str, u64>,
    /// How often the cases that are easy to miss came up.
    pub cases: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn years(&self) -> f64 {
        self.lived.as_secs_f64() / YEAR
    }

    pub(crate) fn meet(&mut self, case: &'static str) {
        *self.cases.entry(case).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.seeds += other.seeds;
        self.lived += other.lived;
        self.awake += other.awake;
        self.starts += other.starts;
        self.posts += other.posts;
        self.transactions += other.transactions;
        self.lost_commits += other.lost_commits;
        for (fault, count) in &other.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        for (case, count) in &other.cases {
            *self.cases.entry(case).or_default() += count;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (years, awake) = (self.years(), self.awake.as_secs_f64() / YEAR);
        writeln!(f, "{} seeds passed: {years:.1} years, {awake:.1} of them awake", self.seeds)?;
        writeln!(f, "{:>10} jobs started", self.starts)?;
        writeln!(f, "{:>10} cards posted", self.posts)?;
        writeln!(f, "{:>10} transactions", self.transactions)?;
        writeln!(f, "{:>10} commits lost to power cuts", self.lost_commits)?;
        for (case, count) in &self.cases {
            writeln!(f, "{count:>10} {case}")?;
        }
        writeln!(f, "{:>10} faults:", self.faults.values().sum::<u64>())?;
        self.faults.iter().try_for_each(|(fault, count)| writeln!(f, "{count:>10}   {fault}"))
    }
}
