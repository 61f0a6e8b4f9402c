//! What existing schedules add up to over some days, and what is wrong with them.

mod clock_change;
mod load;

use std::collections::HashMap;

use jiff::Timestamp;
use offpeak_core::model::input::InputError;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::{Timing, is_round};
use offpeak_core::model::zone::Zone;

use self::load::{Load, MINUTES_IN_DAY};
use crate::file::Format;
use crate::finding::{Finding, Kind};
use crate::source::{Entry, Source, State, Work};

const MOST_PEAKS: usize = 8;

pub struct Audit<'a> {
    /// In the order of their files.
    pub jobs: Vec<Job<'a>>,
    /// The most starts in any one minute.
    pub peak_starts: u32,
    /// The worst first.
    pub peaks: Vec<Peak<'a>>,
    /// For each minute of the day, the starts on its worst day.
    pub worst_by_minute: [u32; MINUTES_IN_DAY],
    pub findings: Vec<Finding>,
}

pub struct Job<'a> {
    pub entry: &'a Entry,
    pub format: Format,
    pub runs: u64,
    /// Its first set time from the start of the span on, before any random delay.
    pub first_run: Option<Timestamp>,
    /// The schedules whose minutes the source tells.
    timed: Vec<Timing>,
    /// Intervals, whose phase the source does not give, and random times. Giving them a
    /// minute would invent peaks, so they count only as runs.
    untimed: Vec<Timing>,
}

impl<'a> Job<'a> {
    fn new(entry: &'a Entry, format: Format, mut timings: Vec<Timing>, load: &Load) -> Self {
        timings.retain(|timing| !timing.schedule().is_reboot());
        let is_set = |timing: &&Timing| !timing.schedule().depends_on_name();
        let set: Vec<Timing> = timings.iter().filter(is_set).cloned().collect();
        let (timed, untimed) = timings.into_iter().partition(|timing| {
            format.tells_minutes(entry, timing.schedule()) || load.is_filled_by(timing)
        });
        Self { entry, format, runs: 0, first_run: load.first_start(&set), timed, untimed }
    }

    /// Whether some of its runs are left out of the peaks, since their minutes are not known.
    pub fn has_untimed_runs(&self) -> bool {
        !self.untimed.is_empty()
    }
}

/// A minute of the hour at which many jobs start, in some hours of the day.
pub struct Peak<'a> {
    pub minute: usize,
    pub hours: Vec<usize>,
    /// In the worst of them, which comes first at `worst`.
    pub starts: u32,
    pub worst: Timestamp,
    pub jobs: Vec<&'a Entry>,
}

impl Peak<'_> {
    /// An entry for `avoid` that covers it.
    pub fn avoid(&self) -> String {
        let range = |hours: &[usize]| match hours {
            [0, .., 23] => "*".into(),
            [first, .., last] => format!("{first}-{last}"),
            _ => hours[0].to_string(),
        };
        let ranges: Vec<String> = self.hours.chunk_by(|a, b| a + 1 == *b).map(range).collect();
        format!("{} {} * * *", self.minute, ranges.join(","))
    }
}

impl Audit<'_> {
    pub fn runs(&self) -> u64 {
        self.jobs.iter().map(|job| job.runs).sum()
    }

    /// For each minute of the hour, the starts in its worst hour.
    pub fn worst_by_minute_of_hour(&self) -> [u32; 60] {
        let hours = || self.worst_by_minute.chunks(60);
        std::array::from_fn(|minute| hours().map(|hour| hour[minute]).fold(0, u32::max))
    }

    /// Of the jobs that start at one set minute: how many chose a round one, and of how many.
    pub fn round_share(&self, zone: &Zone) -> (usize, usize) {
        let minute = |job: &Job| {
            let one_minute = |timing: &Timing| match timing.schedule().as_cron() {
                Some(cron) => cron.minutes().len() == 1,
                None => timing.schedule().is_fixed(),
            };
            let chose_it = job.untimed.is_empty() && job.timed.iter().all(one_minute);
            Some(zone.civil(job.first_run.filter(|_| chose_it)?).minute().unsigned_abs())
        };
        let minutes: Vec<u8> = self.jobs.iter().filter_map(minute).collect();
        (minutes.iter().filter(|minute| is_round((**minute).into())).count(), minutes.len())
    }
}

/// `zone` is the one that the schedulers' own host is in.
pub fn audit<'a>(
    sources: &'a [Source],
    span: Period,
    zone: &Zone,
) -> Result<Audit<'a>, InputError> {
    let mut load = Load::new(span);
    let mut findings = Vec::new();
    let mut jobs = Vec::new();
    for source in sources {
        let mut found = source.findings.clone();
        for entry in &source.entries {
            let timings =
                if entry.state == State::Disabled { Vec::new() } else { entry.timings(zone) };
            if source.format != Format::Anacrontab {
                found.extend(clock_change::find(entry, &timings, span.start));
            }
            if source.format == Format::Codex {
                found.extend(uncertain_zone(entry, &timings, span.start));
            }
            jobs.push(Job::new(entry, source.format, timings, &load));
        }
        found.extend(duplicates(&source.entries));
        found.sort_by(|a, b| a.place.cmp(&b.place));
        findings.extend(found);
    }
    load.add(&mut jobs)?;
    let day = load.by_time_of_day(zone);
    let any_run = jobs.iter().any(|job| job.runs > 0);
    Ok(Audit {
        peak_starts: day.worst.into_iter().fold(any_run.into(), u32::max),
        peaks: peaks(&day, &jobs),
        worst_by_minute: day.worst,
        jobs,
        findings,
    })
}

fn duplicates(entries: &[Entry]) -> Vec<Finding> {
    let mut first_lines = HashMap::new();
    let duplicate = |Entry { schedules, zone, work, user, env, place, .. }: &Entry| {
        let schedules: Vec<String> = schedules.iter().map(ToString::to_string).collect();
        let zone = zone.as_ref().map(Zone::name);
        let all = format!("{schedules:?} {zone:?} {work:?} {user:?} {env:?}");
        let first = *first_lines.entry(all).or_insert(place.line?);
        let message = format!("this repeats line {first}, so the command runs twice at once");
        (Some(first) != place.line).then(|| place.finding(Kind::Duplicate, message, "remove one"))
    };
    let known = entries.iter().filter(|entry| !matches!(entry.work, Work::Unavailable(_)));
    known.filter(|entry| entry.state != State::Disabled).filter_map(duplicate).collect()
}

/// Codex shows a rule in local time, and is reported to run some rules by UTC.
fn uncertain_zone(entry: &Entry, timings: &[Timing], from: Timestamp) -> Option<Finding> {
    let timing = timings.iter().find(|timing| timing.schedule().is_fixed())?;
    let shown = timing.zone().civil(timing.next_slot(from)?.at);
    let by_utc = timing.zone().civil(Zone::utc().first_instant(shown));
    let [shown, by_utc] = [shown, by_utc].map(|time| time.strftime("%H:%M").to_string());
    (shown != by_utc).then(|| {
        entry.place.finding(
            Kind::UncertainZone,
            format!(
                "this is counted at {shown}, as Codex shows it, but Codex is reported to run some \
                 automations by UTC, which would be {by_utc} in {}",
                timing.zone()
            ),
            "look at the time of its last run in Codex",
        )
    })
}

/// A peak is at least halfway from the usual load to the worst. One job on top of those that
/// start every minute is a peak only if nothing is worse.
fn peaks<'a>(day: &load::Day, jobs: &[Job<'a>]) -> Vec<Peak<'a>> {
    let mut sorted = day.worst;
    sorted.sort_unstable();
    let (usual, worst) = (sorted[MINUTES_IN_DAY / 2], sorted[MINUTES_IN_DAY - 1]);
    let halfway = usual + (worst - usual).div_ceil(2);
    let least = halfway.max(sorted[0].saturating_add(2)).min(worst);
    let least = least.max(sorted[0].saturating_add(1)).max(2);
    let peak = |minute: usize| {
        let starts = |hour: &usize| day.worst[hour * 60 + minute];
        let hours: Vec<usize> = (0..24).filter(|hour| starts(hour) >= least).collect();
        let hour = hours.iter().copied().rev().max_by_key(starts)?;
        let (starts, worst) = (starts(&hour), day.worst_at[hour * 60 + minute]);
        Some(Peak { minute, hours, starts, worst, jobs: Vec::new() })
    };
    let mut peaks: Vec<Peak> = (0..60).filter_map(peak).collect();
    peaks.sort_by_key(|peak| std::cmp::Reverse((peak.starts, peak.hours.len())));
    peaks.truncate(MOST_PEAKS);
    for peak in &mut peaks {
        let starts = |job: &&Job| load::starts_in_minute(&job.timed, peak.worst);
        peak.jobs = jobs.iter().filter(starts).map(|job| job.entry).collect();
    }
    peaks
}
