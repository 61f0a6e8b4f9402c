mod chains;
mod many_jobs;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::*;
use crate::model::job::Command;
use crate::model::schedule::{QuietHours, offset_minute};
use crate::model::{clock, duration};

fn job_in(zone: &str, name: &str, schedule: &str) -> Job {
    let zone: Zone = zone.parse().unwrap();
    let mut job = Job::new(name.parse().unwrap(), Command::Shell("true".into()), zone.clone());
    job.timings = vec![Timing::new(schedule.parse().unwrap(), &job.name, None, zone)];
    job
}

fn job(name: &str, schedule: &str) -> Job {
    job_in("Asia/Tokyo", name, schedule)
}

fn taking(minutes: u32, job: Job) -> Job {
    Job { takes: (minutes > 0).then(|| minutes * duration::MINUTE), ..job }
}

fn pooled(size: u32, minutes: u32, job: Job) -> Job {
    let pool = Pool { name: "ai".parse().unwrap(), size: size.try_into().unwrap() };
    Job { pool: Some(pool), ..taking(minutes, job) }
}

/// Jobs whose names differ from one seed to the next.
fn random_names(seed: u64, count: usize, schedule: &str) -> impl Iterator<Item = Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(move |_| job(&format!("job-{:x}", random.u64(..)), schedule))
}

/// Places jobs whose file is in the zone of [`job`].
fn place(jobs: &mut [Job], avoid: &[Schedule]) -> Vec<Shortfall> {
    super::place(jobs, avoid, &"Asia/Tokyo".parse().unwrap())
}

fn placed(jobs: impl IntoIterator<Item = Job>) -> Vec<Job> {
    let mut jobs: Vec<Job> = jobs.into_iter().collect();
    assert_eq!(place(&mut jobs, &[]), []);
    jobs
}

/// The minutes since 1970 at which the job starts, in the eight days after `from`.
fn starts_after(from: &str, job: &Job) -> Vec<i64> {
    let from: Timestamp = from.parse().unwrap();
    let timing = &job.timings[0];
    std::iter::successors(timing.next_slot(from), |slot| timing.next_slot(slot.at))
        .take_while(|slot| slot.at < clock::after(from, 8 * duration::DAY))
        .map(|slot| slot.due.as_second() / 60)
        .collect()
}

fn starts(job: &Job) -> Vec<i64> {
    starts_after("2028-02-06T00:00Z", job)
}

fn time(job: &Job) -> String {
    let slot = job.timings[0].next_slot("2028-02-06T00:00Z".parse().unwrap()).unwrap();
    job.zone().civil(slot.due).strftime("%H:%M").to_string()
}

/// The most runs at once, from the real slots and with none of placement's own sums.
fn peak_after(from: &str, jobs: &[Job]) -> i32 {
    let mut changes: BTreeMap<i64, i32> = BTreeMap::new();
    for job in jobs {
        for start in starts_after(from, job) {
            *changes.entry(start).or_default() += 1;
            let length = job.takes.map_or(1, |takes| takes.as_secs() as i64 / 60);
            *changes.entry(start + length).or_default() -= 1;
        }
    }
    let levels = changes.values().scan(0, |level, change| {
        *level += change;
        Some(*level)
    });
    levels.max().unwrap()
}

fn peak(jobs: &[Job]) -> i32 {
    peak_after("2028-02-06T00:00Z", jobs)
}

#[test]
fn a_job_with_no_conflict_keeps_its_offset_minute() {
    let jobs = placed([job("blog-verify", "20:00-21:00"), job("blog-generate", "20:00-21:00")]);
    assert_eq!([time(&jobs[0]), time(&jobs[1])], ["20:13", "20:10"]);
}

#[test]
fn fifty_six_jobs_fill_an_hour_without_a_round_minute() {
    for seed in 0..20 {
        let jobs = placed(random_names(seed, 56, "23:30-00:30"));
        let minutes: BTreeSet<i64> = jobs.iter().map(|job| starts(job)[0]).collect();
        assert_eq!(minutes.len(), 56);
        assert!(minutes.iter().all(|minute| minute % 15 != 0));
        assert!(minutes.last().unwrap() - minutes.first().unwrap() < 60);
    }
}

#[test]
fn wide_windows_make_way_for_narrow_ones() {
    for seed in 0..10 {
        let jobs = random_names(seed, 28, "20:00-20:30")
            .chain(random_names(seed + 100, 28, "20:15-21:00"))
            .chain(random_names(seed + 200, 56, "20:00-22:00"));
        assert_eq!(peak(&placed(jobs)), 1);
    }
}

#[test]
fn twelve_long_jobs_never_overload_a_pool_of_two() {
    for seed in 0..200 {
        let jobs = placed(random_names(seed, 12, "20:00-23:00").map(|job| pooled(2, 28, job)));
        assert_eq!(peak(&jobs), 2, "seed {seed}");
    }
}

#[test]
fn a_pool_is_filled_completely_if_it_must_be() {
    for seed in 0..20 {
        let jobs = placed(random_names(seed, 14, "22:30-01:30").map(|job| pooled(2, 28, job)));
        assert_eq!(peak(&jobs), 2);
        // These fit only with the longest last, running on after the window has closed.
        let mixed = random_names(seed, 4, "20:00-21:00").zip([90, 20, 20, 15]);
        assert_eq!(peak(&placed(mixed.map(|(job, takes)| pooled(1, takes, job)))), 1);
    }
}

#[test]
fn jobs_that_can_run_one_after_another_do() {
    for seed in 0..30 {
        let jobs = placed(random_names(seed, 6, "20:00-23:00").map(|job| taking(28, job)));
        assert_eq!(peak(&jobs), 1, "seed {seed}");
    }
}

#[test]
fn exact_times_stay_and_are_avoided() {
    for fixed in ["20:13", "13 20 * * *", "13 * 1 * *", "Wed 20:13:30", "11:13 UTC"] {
        let jobs = placed([job("blog-verify", "20:00-21:00"), job("other", fixed)]);
        assert_eq!(time(&jobs[0]), "20:12", "{fixed}");
        assert_eq!(jobs[1], job("other", fixed));
    }
    for hashed in ["H 20 * * *", "every 1h", "every 5h"] {
        let jobs =
            placed([job("記事生成", hashed), job("a", "20:38-20:40"), job("b", "* * * * *")]);
        assert_eq!(time(&jobs[1]), "20:39", "{hashed}");
    }
}

#[test]
fn a_fixed_run_holds_its_seat_past_midnight() {
    let jobs = [job("blog-verify", "Sun 00:00-01:00"), job("backup", "Sat 23:30")];
    let jobs = placed(jobs.map(|job| pooled(1, 70, job)));
    assert_eq!(time(&jobs[0]), "00:40");
}

#[test]
fn jobs_on_different_days_do_not_conflict() {
    let jobs = [job("blog-verify", "Mon..Fri 20:00-21:00"), job("other", "Sat,Sun 20:13")];
    assert_eq!(time(&placed(jobs.map(|job| pooled(1, 60, job)))[0]), "20:13");
}

#[test]
fn another_zone_is_kept_clear_of_in_summer_and_winter() {
    for seed in 0..10 {
        let berlin = job_in("Europe/Berlin", "berlin", "13:20");
        let jobs = random_names(seed, 4, "20:00-22:30").chain([berlin]);
        let jobs = placed(jobs.map(|job| pooled(1, 20, job)));
        assert_eq!(peak_after("2029-01-10T00:00Z", &jobs), 1);
        assert_eq!(peak_after("2029-07-10T00:00Z", &jobs), 1);
    }
}

#[test]
fn avoid_is_read_in_the_zone_of_the_file() {
    let avoid = ["11:00-11:40", "*/20 * * * *", "11:41"].map(|text| text.parse().unwrap());
    let mut jobs = [job("blog-verify", "20:00-21:00")];
    assert_eq!(super::place(&mut jobs, &avoid, &Zone::utc()), []);
    assert_eq!(time(&jobs[0]), "20:42");
}

#[test]
fn a_start_is_kept_out_of_its_own_quiet_hours() {
    let quiet_hours = QuietHours::new(vec!["23:00-06:50".parse().unwrap()]).unwrap();
    let jobs = placed([Job { quiet_hours, ..job("blog-verify", "05:00-07:00") }]);
    assert_eq!(time(&jobs[0]), "06:50");
}

#[test]
fn what_does_not_fit_is_named_and_measured() {
    let report = |mut jobs: Vec<Job>, avoid: &[Schedule]| {
        place(&mut jobs, avoid).iter().map(Shortfall::to_string).collect::<Vec<_>>()
    };
    let long = ["a", "b"].map(|name| pooled(1, 60, job(name, "20:01-20:03")));
    assert_eq!(
        report([pooled(1, 5, job("c", "20:10"))].into_iter().chain(long).collect(), &[]),
        ["pool ai is over by 2 at 20:10, with 3 runs for 1 seat: a, b, c"]
    );
    assert_eq!(
        report(vec![job("a", "Sun 03:00-03:30")], &["02:00-04:00".parse().unwrap()]),
        ["every minute of the window is avoided or quiet for 1 job: a"]
    );
    assert_eq!(
        report((1..=8).map(|n| job(&format!("j{n}"), "Mon 09:00-09:02")).collect(), &[]),
        ["no minute of their own could be spared for 8 jobs, and 8 start at Mon 09:01: \
          j1, j2, j3, j4, j5, j6 and 2 more"]
    );
}

#[test]
fn an_overload_is_spread_evenly() {
    let mut jobs: Vec<Job> = random_names(1, 560, "20:00-21:00").collect();
    assert_eq!(place(&mut jobs, &[]).len(), 1);
    assert_eq!(peak(&jobs), 10);
    for seed in 0..10 {
        let mut jobs: Vec<Job> =
            random_names(seed, 17, "20:00-23:00").map(|job| pooled(2, 28, job)).collect();
        let report = place(&mut jobs, &[])[0].to_string();
        assert!(report.starts_with("pool ai is over by 1 at"), "{report}");
        assert_eq!(peak(&jobs), 3);
    }
}

fn random_jobs(random: &mut fastrand::Rng) -> Vec<Job> {
    let windows =
        ["20:00-23:00", "Sat 22:00-02:00", "00:00-24:00", "21:10-21:20", "21:00:05-21:00:20"];
    let others = ["21:13", "H/20 * * * *", "every 7m", "every 90m", "every 2s", "@reboot"];
    let jobs = (0..random.usize(1..30)).map(|index| {
        let schedules = if random.u8(..4) == 0 { &others[..] } else { &windows[..] };
        let zone = random.choice(["Asia/Tokyo", "Asia/Tokyo", "Australia/Lord_Howe"]).unwrap();
        let job = job_in(zone, &format!("j{index}"), random.choice(schedules).unwrap());
        let takes = random.choice([0, 1, 5, 20, 45, 3000]).unwrap();
        if random.bool() { pooled(2, takes, job) } else { taking(takes, job) }
    });
    jobs.collect()
}

#[test]
fn neither_table_order_nor_an_earlier_placement_matters() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..6 {
        let mut jobs = random_jobs(&mut random);
        let shortfalls = place(&mut jobs, &[]);
        let mut again = jobs.clone();
        random.shuffle(&mut again);
        assert_eq!(place(&mut again, &[]), shortfalls);
        for job in &jobs {
            assert!(again.contains(job));
            let timing = &job.timings[0];
            if let Some(window) = timing.schedule().as_window() {
                let slot = timing.next_slot("2028-02-06T00:00Z".parse().unwrap()).unwrap();
                assert!(window.around_or_after(slot.at, job.zone()).unwrap().contains(slot.due));
            }
        }
    }
}

#[test]
fn a_job_leaves_its_offset_minute_only_to_another() {
    for seed in 0..20 {
        let jobs = placed(random_names(seed, 30, "20:00-21:00"));
        let taken: BTreeSet<u32> = jobs.iter().map(|job| starts(job)[0] as u32 % 60).collect();
        assert!(jobs.iter().all(|job| taken.contains(&offset_minute(&job.name, None))));
    }
}

/// Twelve 28-minute jobs for each of `pools`, which have two seats each.
fn tight_pools(seed: u64, pools: u64) -> impl Iterator<Item = Job> {
    (0..pools).flat_map(move |n| {
        let opens = n * 3 % 21;
        let jobs: Vec<Job> =
            random_names(seed * 100 + n, 12, &format!("Mon..Fri {opens}:00-{}:00", opens + 3))
                .collect();
        let pool = Pool { name: format!("p{n}").parse().unwrap(), size: 2.try_into().unwrap() };
        jobs.into_iter().map(move |job| Job { pool: Some(pool.clone()), ..taking(28, job) })
    })
}

#[test]
fn an_overloaded_pool_does_not_affect_the_others() {
    for seed in 0..2 {
        let overloaded =
            random_names(seed + 9000, 250, "Thu..Sun 12:00-14:00").map(|job| pooled(1, 30, job));
        let mut jobs: Vec<Job> = tight_pools(seed, 14).chain(overloaded).collect();
        let report: Vec<String> = place(&mut jobs, &[]).iter().map(Shortfall::to_string).collect();
        assert!(report.iter().all(|line| !line.starts_with("pool p")), "{report:?}");
    }
}
