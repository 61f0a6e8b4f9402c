//! Many jobs that declare `takes`, and what one more does to them.

use super::budget::Budget;
use super::search::{Crowds, Layout};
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

fn differences(before: &[Job], after: &[Job]) -> usize {
    before.iter().zip(after).filter(|(before, after)| before != after).count()
}

/// How many of 20 jobs in a pool of 2 a 21st moves, on average. The 21 must reach `highest` at most.
fn moved(windows: &[&str], lengths: &[u32], highest: i32) -> f64 {
    const SEEDS: u64 = 150;
    let moved = (0..SEEDS).map(|seed| {
        let jobs = mixed(seed, 21, windows, lengths, 2);
        let (before, after) = (placed(jobs[..20].to_vec()), placed(jobs));
        assert!(peak(&after) <= highest, "seed {seed}");
        differences(&before, &after)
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
fn among_different_lengths_in_a_full_window_it_moves_under_three() {
    assert!(moved(&["20:00-24:00"], &[5, 10, 15, 20, 30], 2) < 3.0);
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
fn lanes_go_round_what_is_avoided() {
    for seed in 0..20 {
        let mut jobs: Vec<Job> = crowd(seed, 15, "20:00-23:00").map(|it| taking(10, it)).collect();
        assert_eq!(place(&mut jobs, &["21:00-21:33".parse().unwrap()]), []);
        assert_eq!(peak(&jobs), 1, "seed {seed}");
        assert!(jobs.iter().all(|job| !("21:00".."21:33").contains(&time(job).as_str())));
    }
}

#[test]
fn an_exact_time_does_not_shift_a_lane() {
    for minute in 0..15 {
        let moved = (0..10).map(|seed| {
            let jobs = mixed(seed, 20, &["00:00-12:00"], &[15], 2);
            let exact = job("exact", &format!("00:{minute:02}"));
            differences(&placed(jobs.clone()), &placed(jobs.into_iter().chain([exact])))
        });
        assert!(moved.sum::<usize>() <= 10, "00:{minute:02}");
    }
}

#[test]
fn a_job_with_no_takes_does_not_make_a_crowd() {
    for seed in 0..20 {
        let jobs = mixed(seed, 6, &["20:00-23:00"], &[10], 2);
        let seventh = job("seventh", "00:00-24:00");
        assert_eq!(placed(jobs.clone()), placed(jobs.into_iter().chain([seventh]))[..6]);
    }
}

#[test]
fn hosts_with_different_salts_have_different_lanes() {
    const HOSTS: usize = 50;
    let mut starts: BTreeMap<String, usize> = BTreeMap::new();
    for host in 0..HOSTS {
        let mut jobs = mixed(0, 12, &["20:00-23:00"], &[15], 1);
        let (salt, zone) = (format!("host-{host}"), jobs[0].zone().clone());
        for job in &mut jobs {
            let schedule = job.timings[0].schedule().clone();
            job.timings = vec![Timing::new(schedule, &job.name, Some(&salt), zone.clone())];
        }
        assert_eq!(place_salted(&mut jobs, &[], &zone, Some(&salt)), []);
        jobs.iter().for_each(|job| *starts.entry(time(job)).or_default() += 1);
    }
    assert!(starts.values().all(|hosts| *hosts <= HOSTS / 4), "{starts:?}");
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

/// One layout of jobs that make one cluster, and the most of them that then run at once.
fn laid_out(jobs: &[Job], crowds: Crowds) -> (Layout, u32) {
    let Puzzle { mut board, clusters, .. } = Puzzle::new(jobs, &[], jobs[0].zone());
    let layout = search::solve(&mut board, &clusters[0], crowds, Budget::FOR_A_FILE);
    let taken = |minute| board.pools[0].taken.at(timeline::Cell { season: 0, minute });
    (layout, (0..DAY).map(taken).max().unwrap())
}

fn in_lanes() -> Crowds {
    Crowds::InLanes(Seed::of_salt(None))
}

#[test]
fn a_hopeless_crowd_counts_as_large_though_few_of_it_find_a_lane() {
    let jobs = mixed(0, 300, &["20:00-23:00"], &[28], 2);
    assert_eq!(laid_out(&jobs, in_lanes()).0.crowded, 300);
}

#[test]
fn lanes_never_cost_a_fit() {
    let mut rescued = 0;
    for seed in 0..60 {
        let mut jobs = mixed(seed, 14, &["20:00-23:00"], &[15, 28, 45], 2);
        if laid_out(&jobs, in_lanes()).1 > 2 && laid_out(&jobs, Crowds::Loose).1 == 2 {
            // However large a crowd the file has at another time of day.
            jobs.extend(crowd(seed + 100, 300, "02:00-14:00").map(|it| taking(2, it)));
            assert_eq!(peak(&placed(jobs)[..14]), 2);
            rescued += 1;
        }
    }
    assert!(rescued > 0);
}

#[test]
fn jobs_at_another_time_of_day_move_nothing() {
    let evening = mixed(1, 20, &["20:00-23:00"], &[8], 2);
    let alone = placed(evening.clone());
    let tight = (2..40).map(|seed| mixed(seed, 14, &["06:00-09:00"], &[15, 28, 45], 2));
    let weekdays = ["Mon..Fri 02:00-04:00", "Mon..Fri 03:00-05:00", "Mon..Fri 09:00-11:00"];
    let hopeless = mixed(0, 600, &weekdays, &[2, 5, 10], 2);
    for morning in tight.chain([hopeless]) {
        let mut jobs = [evening.clone(), morning].concat();
        place(&mut jobs, &[]);
        assert_eq!(jobs[..20], alone);
    }
}

#[test]
fn windows_that_could_meet_are_one_cluster() {
    let sizes = |jobs: &[Job]| -> Vec<usize> {
        Puzzle::new(jobs, &[], &Zone::utc()).clusters.iter().map(Vec::len).collect()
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

/// The jobs of one cluster as the search packs them, with no thought for the next to be added.
fn packed(jobs: &[Job]) -> Vec<Job> {
    let zone = jobs[0].zone();
    let layouts = [in_lanes(), Crowds::Loose].map(|crowds| {
        let Puzzle { mut board, clusters, .. } = Puzzle::new(jobs, &[], zone);
        let pieces = &clusters[0];
        let places = &search::solve(&mut board, pieces, crowds, Budget::FOR_A_FILE).places;
        let missed = Outcome { jobs, zone, board: &board, fixed: &[], pieces, places }.shortfalls();
        let mut jobs = jobs.to_vec();
        for (piece, place) in pieces.iter().zip(places) {
            jobs[piece.job].timings[0].move_to(piece.opens + *place as u32);
        }
        (Shortfall::severity(&missed), jobs)
    });
    layouts.into_iter().min_by_key(|(severity, _)| *severity).unwrap().1
}

#[test]
fn a_pool_that_is_over_anyway_is_not_packed_afresh_for_one_more() {
    const SEEDS: u64 = 40;
    for (size, length, lowest_peak) in [(1, 9, 2), (1, 15, 2), (2, 18, 3), (2, 28, 3)] {
        let moved = (0..SEEDS).map(|seed| {
            let mut after = mixed(seed, 21, &["20:00-23:00"], &[length], size);
            let mut before = after[..20].to_vec();
            place(&mut before, &[]);
            assert_eq!(place(&mut after, &[]).len(), 1);
            assert_eq!(peak(&after), lowest_peak);
            differences(&before, &after)
        });
        let moved = moved.sum::<usize>() as f64 / SEEDS as f64;
        assert!(moved < 3.5, "{moved} for {length}");
    }
}

#[test]
fn lanes_lengthen_an_overload_by_one_run_a_day_at_most_and_bring_none_to_other_days() {
    let mut lengthened = 0;
    for windows in [&["20:00-22:00"][..], &["20:00-22:00", "20:00-22:00", "Wed 20:00-22:00"]] {
        for seed in 0..12 {
            let mut jobs = mixed(seed, 21, windows, &[10, 15, 20], 2);
            let packed = packed(&jobs);
            place(&mut jobs, &[]);
            assert!(peak(&jobs) <= peak(&packed), "seed {seed}");
            for (ours, least) in minutes_over(2, &jobs).into_iter().zip(minutes_over(2, &packed)) {
                assert!(ours <= if least == 0 { 0 } else { least + 20 }, "seed {seed}");
                lengthened += usize::from(ours > least);
            }
        }
    }
    assert!(lengthened > 0);
}

#[test]
fn a_pool_of_few_jobs_is_packed_whatever_crowd_is_beside_it() {
    for seed in 0..10 {
        let unpooled = crowd(seed + 200, 10, "20:00-23:00").map(|job| taking(10, job));
        let mut jobs = mixed(seed, 8, &["20:00-23:00"], &[28], 1);
        jobs.extend(unpooled);
        let packed = packed(&jobs);
        assert_eq!(place(&mut jobs, &[]).len(), 1);
        assert_eq!(jobs, packed, "seed {seed}");
    }
}

#[test]
fn in_a_pool_that_is_over_no_run_goes_without_a_seat_that_it_could_have() {
    for seed in 0..30 {
        // These two cannot be kept apart, and the rest can.
        let clash = mixed(seed, 2, &["20:01-20:03"], &[10], 1);
        let rest = mixed(seed + 100, 12, &["20:00-24:00"], &[10], 1);
        let unpooled = crowd(seed + 200, 24, "20:00-24:00").map(|job| taking(10, job));
        let mut jobs: Vec<Job> = clash.into_iter().chain(rest).chain(unpooled).collect();
        assert_eq!(place(&mut jobs, &[]).len(), 1);
        assert_eq!(minutes_over(1, &jobs), minutes_over(1, &jobs[..2]), "seed {seed}");
    }
}
