//! The rules of spreading, as a problem for the search: what each job may choose, which jobs share
//! an hour, and which must come before which.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::days::Row;
use super::minutes::{Minutes, is_one_round_minute, room_in_hour, shifted};

/// More than any two moves, so that no job stays on a round minute to save them.
const ROUND_COST: u32 = 120;

pub struct Line {
    pub minutes: Minutes,
    /// The shifts that are open to it, zero among them.
    pub room: RangeInclusive<i32>,
    pub order: Option<Order>,
}

/// A job with one minute and fixed hours keeps its order among those of its group in each hour.
#[derive(Clone, Copy)]
pub struct Order {
    pub group: usize,
    /// One bit for each hour of the day.
    pub hours: u32,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub shift: i32,
    pub minutes: Minutes,
    pub cost: u32,
}

pub const BEFORE: usize = 0;
pub const AFTER: usize = 1;

pub struct Job {
    pub original: Minutes,
    /// The cheapest first; never empty.
    pub choices: Vec<Choice>,
    /// Every minute of every choice.
    pub reach: Minutes,
    pub rows: Vec<usize>,
    /// Its ordering barriers, and its side of each. All the jobs before a barrier start before
    /// all those after it.
    pub barriers: Vec<(usize, usize)>,
}

pub struct Problem {
    pub jobs: Vec<Job>,
    pub rows: Rc<[Row]>,
    pub barriers: usize,
    /// A choice for each job that obeys every rule, ignoring the peak.
    pub lawful: Vec<usize>,
}

impl Problem {
    pub fn new(lines: &[Line], rows: Rc<[Row]>) -> Self {
        let mut jobs: Vec<Job> = lines.iter().map(Job::new).collect();
        let barriers = add_barriers(lines, &mut jobs);
        let lawful = leave_round_minutes(&mut jobs, barriers);
        for (index, row) in rows.iter().enumerate() {
            row.members.iter().for_each(|member| jobs[*member].rows.push(index));
        }
        Self { jobs, rows, barriers, lawful }
    }

    pub fn shifts(&self, chosen: &[usize]) -> Vec<i32> {
        self.jobs.iter().zip(chosen).map(|(job, choice)| job.choices[*choice].shift).collect()
    }

    /// A row's peak can be no lower: the starts that cannot leave some minutes must fit into them.
    pub fn peak_bound(&self, row: &Row) -> u32 {
        let mut kinds: BTreeMap<(Minutes, Minutes), (&Job, u32)> = BTreeMap::new();
        for job in row.members.iter().map(|job| &self.jobs[*job]) {
            kinds.entry((job.reach, job.original)).or_insert((job, 0)).1 += 1;
        }
        let reaches = kinds.keys().map(|(reach, _)| *reach);
        let all = reaches.clone().fold(0, |all, reach| all | reach);
        let crowding = |within: Minutes| {
            let stuck = |(job, copies): &(&Job, u32)| job.fewest_starts_in(within) * copies;
            kinds.values().map(stuck).sum::<u32>().div_ceil(within.count_ones().max(1))
        };
        reaches.take(16).chain([all]).map(crowding).max().unwrap_or(0)
    }
}

impl Job {
    fn new(line: &Line) -> Self {
        let original = line.minutes;
        let choice = |shift: i32| {
            let minutes = shifted(original, shift);
            match is_one_round_minute(minutes) {
                true => (shift == 0).then_some(Choice { shift, minutes, cost: ROUND_COST }),
                false => Some(Choice { shift, minutes, cost: shift.unsigned_abs() }),
            }
        };
        let shifts = line.room.clone().filter(|shift| room_in_hour(original).contains(shift));
        let mut choices: Vec<Choice> = shifts.filter_map(choice).collect();
        // Late is safer than early: what a job reads is more likely to be there.
        choices.sort_by_key(|choice| (choice.cost, -choice.shift));
        Self { original, choices, reach: 0, rows: Vec::new(), barriers: Vec::new() }
    }

    fn fewest_starts_in(&self, minutes: Minutes) -> u32 {
        self.choices.iter().map(|choice| (choice.minutes & minutes).count_ones()).min().unwrap_or(0)
    }

    fn barriers_on(&self, side: usize) -> impl Iterator<Item = usize> {
        self.barriers.iter().filter(move |barrier| barrier.1 == side).map(|barrier| barrier.0)
    }
}

/// In each hour, a barrier separates the fixed jobs of one minute from those of the next.
fn add_barriers(lines: &[Line], jobs: &mut [Job]) -> usize {
    let mut barriers = BTreeSet::new();
    let mut by_hour: BTreeMap<(usize, u32), BTreeMap<Minutes, Vec<usize>>> = BTreeMap::new();
    for (index, line) in lines.iter().enumerate() {
        let Some(Order { group, hours }) = line.order else { continue };
        for hour in (0..24).filter(|hour| hours >> hour & 1 == 1) {
            by_hour.entry((group, hour)).or_default().entry(line.minutes).or_default().push(index);
        }
    }
    for by_minute in by_hour.values() {
        let next_ones = by_minute.values().skip(1).cloned();
        barriers.extend(by_minute.values().cloned().zip(next_ones));
    }
    for (barrier, (before, after)) in barriers.iter().enumerate() {
        before.iter().for_each(|job| jobs[*job].barriers.push((barrier, BEFORE)));
        after.iter().for_each(|job| jobs[*job].barriers.push((barrier, AFTER)));
    }
    barriers.len()
}

/// Drops the choices that leave no room for the order, and the round ones wherever the order lets
/// a job do without them. Returns each job's earliest choice; together they obey the order.
fn leave_round_minutes(jobs: &mut [Job], barriers: usize) -> Vec<usize> {
    // A job with a barrier has one minute, so its bits compare as its minute does.
    let mut in_order: Vec<&mut Job> = jobs.iter_mut().collect();
    in_order.sort_by_key(|job| job.original);
    let mut ceilings = vec![Minutes::MAX; barriers];
    for job in in_order.iter_mut().rev() {
        let ceiling = job.barriers_on(BEFORE).map(|barrier| ceilings[barrier]).min();
        job.choices.retain(|choice| ceiling.is_none_or(|ceiling| choice.minutes < ceiling));
        let latest = job.choices.iter().map(|choice| choice.minutes).max().unwrap_or(0);
        job.barriers_on(AFTER)
            .for_each(|barrier| ceilings[barrier] = ceilings[barrier].min(latest));
    }
    let mut floors = vec![0; barriers];
    for job in in_order {
        let floor = job.barriers_on(AFTER).map(|barrier| floors[barrier]).max().unwrap_or(0);
        job.choices.retain(|choice| choice.minutes > floor);
        if job.choices.iter().any(|choice| choice.cost < ROUND_COST) {
            job.choices.retain(|choice| choice.cost < ROUND_COST);
        }
        job.reach = job.choices.iter().fold(0, |reach, choice| reach | choice.minutes);
        let earliest = job.choices.iter().map(|choice| choice.minutes).min().unwrap_or(0);
        job.barriers_on(BEFORE).for_each(|barrier| floors[barrier] = floors[barrier].max(earliest));
    }
    let earliest = |job: &Job| (0..job.choices.len()).min_by_key(|index| job.choices[*index].shift);
    jobs.iter().map(|job| earliest(job).unwrap_or(0)).collect()
}
