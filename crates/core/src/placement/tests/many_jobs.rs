//! Many jobs that declare `takes`.

use super::*;

/// `count` jobs in a pool of `size`, each with one of `windows` and one of `lengths`.
fn mixed(seed: u64, count: usize, windows: &[&str], lengths: &[u32], size: u32) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    let one = |_| {
        let job = job(&format!("job-{:x}", random.u64(..)), random.choice(windows).unwrap());
        pooled(size, *random.choice(lengths).unwrap(), job)
    };
    (0..count).map(one).collect()
}

#[test]
fn twenty_one_jobs_in_a_pool_of_two_reach_the_lowest_peak() {
    for (windows, lengths, lowest_peak) in [
        (&["20:00-21:00"][..], &[0][..], 1),
        (&["20:00-23:00"], &[5], 1),
        (&["20:00-23:00"], &[8], 1),
        (&["20:00-23:00"], &[12], 2),
        (&["20:00-23:00"], &[17], 2),
        // A job with no `takes` may start while another runs.
        (&["20:00-23:00"], &[0, 8], 2),
        (&["00:00-06:00"], &[10], 1),
        (&["00:00-12:00"], &[5, 10, 15, 20, 30], 1),
        (&["20:00-24:00"], &[5, 10, 15, 20, 30], 2),
        (&["19:00-22:00", "20:00-23:00", "Mon..Fri 21:00-24:00"], &[6], 1),
    ] {
        for seed in 0..150 {
            let jobs = placed(mixed(seed, 21, windows, lengths, 2));
            assert!(peak(&jobs) <= lowest_peak, "seed {seed}, {lengths:?} in {windows:?}");
        }
    }
}

#[test]
fn jobs_whose_first_choices_are_all_free_keep_them() {
    for seed in 0..40 {
        let mut clear: Vec<Job> = Vec::new();
        for job in mixed(seed, 40, &["20:00-24:00"], &[2, 5, 10, 30], 1) {
            clear.push(job);
            if peak(&clear) > 1 {
                clear.pop();
            }
        }
        assert!(clear.len() > 7);
        assert_eq!(placed(clear.clone()), clear, "seed {seed}");
    }
}

#[test]
fn no_job_is_moved_from_a_first_choice_that_is_free() {
    for seed in 0..10 {
        let unplaced = mixed(seed, 16, &["20:00-24:00"], &[5, 10, 15], 2);
        let jobs = placed(unplaced.clone());
        for index in (0..jobs.len()).filter(|index| jobs[*index] != unplaced[*index]) {
            let mut returned = jobs.clone();
            returned[index] = unplaced[index].clone();
            assert!(peak(&returned) > 1, "seed {seed}");
        }
    }
}

#[test]
fn long_jobs_are_packed_around_avoided_minutes() {
    for seed in 0..20 {
        let mut jobs: Vec<Job> =
            random_names(seed, 15, "20:00-23:00").map(|it| taking(10, it)).collect();
        assert_eq!(place(&mut jobs, &["21:00-21:33".parse().unwrap()]), []);
        assert_eq!(peak(&jobs), 1, "seed {seed}");
        assert!(jobs.iter().all(|job| !("21:00".."21:33").contains(&time(job).as_str())));
    }
}

#[test]
fn fifty_six_jobs_get_a_minute_each_however_long_they_take() {
    for lengths in [&[2][..], &[28], &[0, 3, 45]] {
        let jobs = placed(mixed(1, 56, &["20:00-21:00"], lengths, 56));
        let minutes: BTreeSet<i64> = jobs.iter().map(|job| starts(job)[0]).collect();
        assert_eq!(minutes.len(), 56);
        assert!(minutes.iter().all(|minute| minute % 15 != 0));
    }
}

#[test]
fn jobs_at_another_time_of_day_move_nothing() {
    let evening = mixed(1, 20, &["20:00-23:00"], &[8], 2);
    let alone = placed(evening.clone());
    let tight = (2..40).map(|seed| mixed(seed, 14, &["06:00-09:00"], &[15, 28, 45], 2));
    let weekdays = ["Mon..Fri 02:00-04:00", "Mon..Fri 03:00-05:00", "Mon..Fri 09:00-11:00"];
    let overloaded = mixed(0, 600, &weekdays, &[2, 5, 10], 2);
    for morning in tight.chain([overloaded]) {
        let mut jobs = [evening.clone(), morning].concat();
        place(&mut jobs, &[]);
        assert_eq!(jobs[..20], alone);
    }
}

#[test]
fn windows_that_could_meet_are_one_cluster() {
    let sizes = |jobs: &[Job]| -> Vec<usize> {
        Placement::new(jobs, &Chains::of(jobs), &[], &Zone::utc())
            .clusters
            .iter()
            .map(Vec::len)
            .collect()
    };
    let pair = |minutes, first, second| [taking(minutes, job("a", first)), job("b", second)];
    assert_eq!(sizes(&pair(1, "20:00-21:00", "21:00-22:00")), [1, 1]);
    assert_eq!(sizes(&pair(2, "20:00-21:00", "21:00-22:00")), [2]);
    assert_eq!(sizes(&pair(90, "22:00-23:00", "00:10-01:00")), [2]);
    // 08:00 in New York is 13:00 UTC in winter, and 12:00 in summer.
    let new_york = job_in("America/New_York", "a", "08:00-08:30");
    assert_eq!(sizes(&[new_york.clone(), job_in("UTC", "b", "12:00-12:30")]), [2]);
    assert_eq!(sizes(&[new_york, job_in("UTC", "b", "11:00-12:00")]), [1, 1]);
}

/// For each of eight evenings, the minutes without a seat in a pool of `size`, summed over its runs.
fn minutes_over(size: usize, jobs: &[Job]) -> [usize; 8] {
    let mut running: BTreeMap<i64, usize> = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.pool.is_some()) {
        let length = job.takes.unwrap().as_secs() as i64 / 60;
        let minutes = starts(job).into_iter().flat_map(|start| start..start + length);
        minutes.for_each(|minute| *running.entry(minute).or_default() += 1);
    }
    let mut days = [0; 8];
    for (minute, runs) in running {
        days[minute as usize / DAY % 8] += runs.saturating_sub(size);
    }
    days
}

#[test]
fn a_pool_that_cannot_fit_has_the_lowest_peak() {
    for (size, length, lowest_peak) in [(1, 9, 2), (1, 15, 2), (2, 18, 3), (2, 28, 3)] {
        for seed in 0..40 {
            let mut jobs = mixed(seed, 21, &["20:00-23:00"], &[length], size);
            let report = place(&mut jobs, &[])[0].to_string();
            assert!(report.starts_with("pool ai is over by 1 "), "seed {seed}: {report}");
            assert_eq!(peak(&jobs), lowest_peak, "seed {seed}, {length} minutes");
        }
    }
}

#[test]
fn in_a_pool_that_is_over_no_run_goes_without_a_seat_that_it_could_have() {
    for seed in 0..30 {
        // These two cannot be kept apart, and the rest can.
        let clash = mixed(seed, 2, &["20:01-20:03"], &[10], 1);
        let rest = mixed(seed + 100, 12, &["20:00-24:00"], &[10], 1);
        let unpooled = random_names(seed + 200, 24, "20:00-24:00").map(|job| taking(10, job));
        let mut jobs: Vec<Job> = clash.into_iter().chain(rest).chain(unpooled).collect();
        assert_eq!(place(&mut jobs, &[]).len(), 1);
        assert_eq!(minutes_over(1, &jobs), minutes_over(1, &jobs[..2]), "seed {seed}");
    }
}
