use super::*;

fn follower(name: &str, leaders: &[&Job]) -> Job {
    let after = leaders.iter().map(|leader| leader.name.clone()).collect();
    Job { after, timings: Vec::new(), ..job(name, "@daily") }
}

/// The minutes in which a job runs on one night, if nothing has to wait.
fn minutes_of(job: &Job, jobs: &[Job]) -> std::ops::Range<i64> {
    let leaders = jobs.iter().filter(|other| job.after.contains(&other.name));
    let start = leaders.map(|leader| minutes_of(leader, jobs).end).max();
    let start = start.unwrap_or_else(|| starts(job)[0]);
    start..start + job.takes.unwrap_or_default().as_secs() as i64 / 60
}

fn most_seats(jobs: &[Job]) -> usize {
    let pooled = jobs.iter().filter(|job| job.pool.is_some());
    let runs: Vec<_> = pooled.map(|job| minutes_of(job, jobs)).collect();
    runs.iter().map(|run| runs.iter().filter(|it| it.contains(&run.start)).count()).max().unwrap()
}

fn chain(head: Job, size: u32) -> [Job; 3] {
    let build = pooled(size, 30, follower(&format!("{}-build", head.name), &[&head]));
    let review = pooled(size, 10, follower(&format!("{}-review", head.name), &[&build]));
    [pooled(size, 5, head), build, review]
}

#[test]
fn chains_are_placed_whole_even_when_they_only_just_fit() {
    for seed in 0..10 {
        for (count, size) in [(8, 1), (15, 1), (30, 2)] {
            let heads = random_names(seed, count, "20:00-08:00");
            let jobs = placed(heads.flat_map(|head| chain(head, size)));
            assert_eq!(most_seats(&jobs), size as usize, "seed {seed}, {count} chains");
        }
    }
}

#[test]
fn a_followers_pool_counts_though_its_leader_has_none() {
    for seed in 0..10 {
        let jobs = placed(random_names(seed, 6, "20:00-23:00").flat_map(|head| {
            let next = pooled(1, 28, follower(&format!("{}-next", head.name), &[&head]));
            [taking(50, head), next]
        }));
        assert_eq!(most_seats(&jobs), 1, "seed {seed}");
    }
}

#[test]
fn a_window_keeps_clear_of_the_followers_of_a_fixed_time() {
    for seed in 0..20 {
        let windows = random_names(seed, 2, "20:00-21:30").map(|job| pooled(1, 20, job));
        let jobs = placed(windows.chain(chain(job("fixed", "20:00"), 1)));
        assert_eq!(most_seats(&jobs), 1, "seed {seed}");
    }
}

#[test]
fn followers_that_want_one_seat_take_turns() {
    let head = pooled(1, 10, job("head", "20:00"));
    let mut jobs: Vec<_> = ["x", "y", "z"].map(|it| pooled(1, 20, follower(it, &[&head]))).into();
    jobs.extend([head, pooled(1, 20, job("blog-verify", "20:00-21:12"))]);
    assert!(time(&placed(jobs)[4]).as_str() >= "21:10");
}

fn join_of_two(seed: u64, window: &str) -> Vec<Job> {
    let mut jobs: Vec<_> = random_names(seed, 2, window).map(|job| pooled(1, 20, job)).collect();
    jobs.push(pooled(1, 40, follower(&format!("join-{seed}"), &[&jobs[0], &jobs[1]])));
    jobs
}

#[test]
fn a_join_has_room_after_whichever_leader_ends_last() {
    for seed in 0..10 {
        let jobs = placed((0..4).flat_map(|n| join_of_two(seed * 4 + n, "20:00-08:00")));
        assert_eq!(most_seats(&jobs), 1, "seed {seed}");
    }
}

#[test]
fn in_a_tight_window_a_pool_is_called_over_only_if_it_is() {
    let mut fitted = 0;
    for seed in 0..20 {
        let mut jobs: Vec<_> =
            (0..3).flat_map(|n| join_of_two(seed * 3 + n, "20:00-00:30")).collect();
        let shortfalls = place(&mut jobs, &[]);
        assert_eq!(shortfalls.is_empty(), most_seats(&jobs) == 1, "seed {seed}: {shortfalls:?}");
        fitted += u32::from(shortfalls.is_empty());
    }
    assert!(fitted >= 15, "{fitted} of 20");
}

#[test]
fn a_shortfall_names_the_followers() {
    let mut jobs: Vec<_> =
        ["a", "b"].into_iter().flat_map(|it| chain(job(it, "20:01-20:14"), 1)).collect();
    let said = place(&mut jobs, &[])[0].to_string();
    assert!(said.starts_with("pool ai is over by 1") && said.contains("-build"), "{said}");
}
