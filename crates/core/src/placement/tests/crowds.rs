//! Many jobs that declare `takes`, and what one more does to them.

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

/// How many of 20 jobs in a pool of 2 a 21st moves, on average. The 21 must reach `highest` at most.
fn moved(windows: &[&str], lengths: &[u32], highest: i32) -> f64 {
    const SEEDS: u64 = 150;
    let moved = (0..SEEDS).map(|seed| {
        let jobs = mixed(seed, 21, windows, lengths, 2);
        let (before, after) = (placed(jobs[..20].to_vec()), placed(jobs));
        assert!(peak(&after) <= highest, "seed {seed}");
        before.iter().zip(&after).filter(|(before, after)| before != after).count()
    });
    moved.sum::<usize>() as f64 / SEEDS as f64
}

#[test]
fn a_twenty_first_job_moves_at_most_one_other_on_average() {
    for (windows, lengths) in [
        (&["20:00-21:00"][..], &[0][..]),
        (&["20:00-23:00"], &[5]),
        (&["00:00-06:00"], &[10]),
        (&["00:00-12:00"], &[5, 10, 15, 20, 30]),
        (&["19:00-22:00", "20:00-23:00", "Mon..Fri 21:00-24:00"], &[6]),
    ] {
        let moved = moved(windows, lengths, 1);
        assert!(moved <= 1.0, "{moved} for {lengths:?} in {windows:?}");
    }
    // One with no `takes` may start while another runs.
    assert!(moved(&["20:00-23:00"], &[0, 8], 2) <= 1.0);
}

#[test]
fn in_a_full_window_it_moves_under_two_and_the_peak_is_still_the_lowest() {
    for (length, lowest_peak) in [(8, 1), (12, 2), (17, 2)] {
        let moved = moved(&["20:00-23:00"], &[length], lowest_peak);
        assert!(moved < 2.0, "{moved} for {length}");
    }
}

#[test]
fn a_crowd_whose_first_choices_are_all_clear_keeps_them() {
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
fn nobody_in_a_crowd_is_away_from_a_first_choice_that_is_clear() {
    for seed in 0..10 {
        let at_home = mixed(seed, 16, &["20:00-24:00"], &[5, 10, 15], 2);
        let jobs = placed(at_home.clone());
        for index in (0..jobs.len()).filter(|index| jobs[*index] != at_home[*index]) {
            let mut returned = jobs.clone();
            returned[index] = at_home[index].clone();
            assert!(peak(&returned) > 1, "seed {seed}");
        }
    }
}

#[test]
fn lanes_go_round_what_is_avoided_and_what_is_fixed() {
    for seed in 0..20 {
        let mut jobs: Vec<Job> = crowd(seed, 15, "20:00-23:00").map(|it| taking(10, it)).collect();
        jobs.push(job("fixed", "20:01"));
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
fn lanes_never_cost_a_fit() {
    let mut rescued = 0;
    for seed in 0..60 {
        let mut jobs = mixed(seed, 14, &["20:00-23:00"], &[15, 28, 45], 2);
        let zone = jobs[0].zone().clone();
        let fits = |crowds| Puzzle::new(&jobs, &[], &zone).solve(crowds, &jobs, &zone).shortfalls;
        if !fits(Crowds::InLanes).is_empty() && fits(Crowds::Loose).is_empty() {
            assert_eq!(place(&mut jobs, &[]), []);
            assert_eq!(peak(&jobs), 2);
            rescued += 1;
        }
    }
    assert!(rescued > 0);
}
