//! Which lines of a crontab ever run in the same hour.

use std::collections::{BTreeMap, BTreeSet};

use offpeak_core::model::schedule::Cron;

use super::minutes::{Minutes, each};

/// Bounds the rows of a huge crontab, by leaving out some of the days that come only on dates.
const MOST_MEMBERS: usize = 1_000_000;
/// Bounds the search for rows that add nothing.
const MOST_COMPARED: usize = 20_000_000;

/// Jobs that run in the same hour of the same day.
pub struct Row {
    pub members: Vec<usize>,
    /// Whether such a day comes every week, and not only on some dates.
    pub is_weekly: bool,
}

fn runs_on(cron: &Cron, (month, day): (u32, u32), weekday: u32) -> bool {
    let matches = [cron.days().contains(day), cron.weekdays().contains(weekday)];
    let on_day =
        if cron.days_combine_with_or() { matches.contains(&true) } else { matches == [true; 2] };
    on_day && cron.months().contains(month)
}

/// A line for each different set of day fields, and for each line the index of its own.
fn day_fields<'a>(lines: &[&'a Cron]) -> (Vec<&'a Cron>, Vec<usize>) {
    let (mut different, mut known) = (Vec::new(), BTreeMap::new());
    let index = |cron: &&'a Cron| {
        let fields = (cron.days(), cron.months(), cron.weekdays(), cron.days_combine_with_or());
        *known.entry(fields).or_insert_with(|| {
            different.push(*cron);
            different.len() - 1
        })
    };
    let indexes = lines.iter().map(index).collect();
    (different, indexes)
}

/// Each different set of lines that runs on one day, and whether that day comes every week. Sooner
/// or later every date falls on every weekday.
fn kinds_of_day(lines: &[&Cron], most: usize) -> Vec<(Vec<bool>, bool)> {
    const MONTH_LENGTHS: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let of_month = |(month, days)| (1..=days).map(move |day| (month, day));
    let dates: Vec<(u32, u32)> = (1..).zip(MONTH_LENGTHS).flat_map(of_month).collect();
    let on_all = |dates: &[(u32, u32)], weekday| -> Vec<bool> {
        lines.iter().map(|cron| dates.iter().all(|date| runs_on(cron, *date, weekday))).collect()
    };
    let weekly = (0..7).map(|weekday| (on_all(&dates, weekday), true));
    let dated =
        dates.chunks(1).flat_map(|date| (0..7).map(|weekday| (on_all(date, weekday), false)));
    let mut seen = BTreeSet::new();
    let different = weekly.chain(dated).filter(|(runs, _)| seen.insert(runs.clone()));
    different.take(most).collect()
}

pub fn rows(lines: &[&Cron]) -> Vec<Row> {
    let members_a_day: usize = lines.iter().map(|cron| cron.hours().len() as usize).sum();
    let (different, kind_of) = day_fields(lines);
    let days = kinds_of_day(&different, (MOST_MEMBERS / members_a_day.max(1)).max(7));
    let mut found: BTreeMap<Vec<usize>, bool> = BTreeMap::new();
    for hour in 0..24 {
        let in_hour: Vec<usize> =
            (0..lines.len()).filter(|line| lines[*line].hours().contains(hour)).collect();
        for (runs, is_weekly) in &days {
            let members = in_hour.iter().copied().filter(|line| runs[kind_of[*line]]).collect();
            *found.entry(members).or_default() |= is_weekly;
        }
    }
    needed_rows(found.into_iter())
}

/// The rows for these sets of members, each with whether it comes every week.
pub fn needed_rows(found: impl Iterator<Item = (Vec<usize>, bool)>) -> Vec<Row> {
    let rows: Vec<Row> = found.map(|(members, is_weekly)| Row { members, is_weekly }).collect();
    // A row inside a weekly one adds nothing but work. With many, finding that out is more work.
    let weekly = rows.iter().filter(|row| row.is_weekly).count();
    let are_many = weekly * rows.iter().map(|row| row.members.len()).sum::<usize>() > MOST_COMPARED;
    let is_needed = |row: &Row| are_many || !rows.iter().any(|other| row.is_inside(other));
    let needed: Vec<bool> = rows.iter().map(is_needed).collect();
    rows.into_iter().zip(needed).filter_map(|(row, is_needed)| is_needed.then_some(row)).collect()
}

/// The most starts in one minute of any of these rows.
pub fn peak<'a>(rows: impl Iterator<Item = &'a Row>, minutes: impl Fn(usize) -> Minutes) -> u32 {
    rows.map(|row| row.peak(&minutes)).max().unwrap_or(0)
}

impl Row {
    fn peak(&self, minutes: impl Fn(usize) -> Minutes) -> u32 {
        let mut load = [0; 60];
        self.members.iter().flat_map(|job| each(minutes(*job))).for_each(|at| load[at] += 1);
        load.into_iter().max().unwrap_or(0)
    }

    fn is_inside(&self, other: &Self) -> bool {
        self.members.len() < other.members.len()
            && other.is_weekly
            && self.members.iter().all(|member| other.members.binary_search(member).is_ok())
    }
}
