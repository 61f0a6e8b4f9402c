use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::job::{Command, Overlap, Pool};
use offpeak_core::model::policy::Policy;
use offpeak_core::model::schedule::Timing;

use super::*;

/// The short cut for jobs with no gate must give what playing them gives.
#[test]
fn a_job_that_is_not_played_runs_as_if_it_were() {
    let zone: Zone = "America/New_York".parse().unwrap();
    let schedules: [&[&str]; 6] = [
        &["00:00"],
        &["30 2 * * *", "01:30"],
        &["0 */6 * * *", "12:00"],
        &["22:00-02:00", "22:00"],
        &["every 7h"],
        &["23:55", "00:05"],
    ];
    let mut jobs = Vec::new();
    for written in schedules {
        for (takes, jitter, overlap) in [
            (0, 0, Overlap::Skip),
            (9, 0, Overlap::Queue),
            (20, 45, Overlap::Skip),
            (400, 0, Overlap::Allow),
        ] {
            let name: JobName = format!("job-{:02}", jobs.len()).parse().unwrap();
            let timing = |text: &&str| {
                Timing::new(text.parse().unwrap(), &name, None, zone.clone())
                    .with_jitter(jitter * MINUTE)
            };
            jobs.push(Job {
                timings: written.iter().map(timing).collect(),
                takes: Some(takes * MINUTE),
                overlap,
                needs: vec!["example.com:443".parse().unwrap()],
                ..Job::new(name.clone(), Command::Shell("true".into()), zone.clone())
            });
        }
    }
    // A pool that is just big enough, and one that is too small only in the night after the plan.
    for (name, pool, schedule) in [
        ("pool-a1", "a", "09:00"),
        ("pool-a2", "a", "10:00"),
        ("pool-b1", "b", "Mon 00:00"),
        ("pool-b2", "b", "Sun 23:59-01:00"),
    ] {
        let mut job =
            Job { name: name.parse().unwrap(), takes: Some(60 * MINUTE), ..jobs[0].clone() };
        job.timings = vec![Timing::new(schedule.parse().unwrap(), &job.name, None, zone.clone())];
        job.pool = Some(Pool { name: pool.parse().unwrap(), size: 1.try_into().unwrap() });
        jobs.push(job);
    }
    let mut input = PlanInput {
        span: Period { start: Timestamp::MIN, end: Timestamp::MIN },
        zone,
        policy: Policy::default(),
        queue: Default::default(),
        standing: Default::default(),
        jobs,
        with_cards: Vec::new(),
        card_quotas: Default::default(),
        elsewhere: Vec::new(),
        at_boot: Vec::new(),
        not_caught_up: Vec::new(),
    };
    // An outage on a day that the plan never reaches has every job played.
    let idle = Outages::new(Vec::new(), vec!["Thu 12:00-12:01".parse().unwrap()]).unwrap();
    for before_a_clock_change in ["2027-03-13", "2027-11-06"] {
        input.span = span(before_a_clock_change.parse().unwrap(), 2, &input.zone).unwrap();
        assert!(slots::sort(&input, &idle).unwrap().runs.is_empty());
        assert!(slots::sort(&input, &Outages::default()).unwrap().groups.len() < 6);
        let (quick, played) =
            (input.runs(&Outages::default()).unwrap(), input.runs(&idle).unwrap());
        quick.iter().zip(&played).for_each(|(quick, played)| assert_eq!(quick, played));
        assert_eq!(
            quick
                .iter()
                .filter(|run| !run.waits.is_empty() && run.job.as_str() == "pool-b2")
                .count(),
            1
        );
        assert_eq!(quick.len(), played.len());
    }
}

#[test]
fn a_queue_too_long_to_play_is_refused() {
    let crowd = |count: usize| {
        let jobs = (0..count).map(|index| {
            let name: JobName = format!("job-{index:04}").parse().unwrap();
            Job {
                timings: vec![Timing::new("09:00".parse().unwrap(), &name, None, Zone::utc())],
                takes: Some(MINUTE),
                pool: Some(Pool { name: "ai".parse().unwrap(), size: 1.try_into().unwrap() }),
                ..Job::new(name, Command::Shell("true".into()), Zone::utc())
            }
        });
        PlanInput {
            span: span("2027-02-01".parse().unwrap(), 1, &Zone::utc()).unwrap(),
            zone: Zone::utc(),
            policy: Policy::default(),
            queue: Default::default(),
            standing: Default::default(),
            jobs: jobs.collect(),
            with_cards: Vec::new(),
            card_quotas: Default::default(),
            elsewhere: Vec::new(),
            at_boot: Vec::new(),
            not_caught_up: Vec::new(),
        }
    };
    let (input, outages) = (crowd(20), Outages::default());
    let groups = slots::sort(&input, &outages).unwrap().groups;
    assert_eq!(play::play(&input, &outages, &groups, play::MOST_WORK).unwrap().len(), 20);
    let refusal = play::play(&input, &outages, &groups, 50).unwrap_err();
    assert!(refusal.message.starts_with("too many runs compete"), "{refusal:?}");
    let refusal = crowd(2001).runs(&outages).unwrap_err();
    assert_eq!(refusal.message, "2001 jobs may queue in pool ai; a plan can take 2000");
}
