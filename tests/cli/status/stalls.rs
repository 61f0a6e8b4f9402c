//! Telling a stuck daemon from one that is rightly waiting, on a virtual clock.

use offpeak_core::model::duration::{HOUR, MINUTE, SECOND};
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::policy::Policy;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::zone::Zone;
use offpeak_core::report::{self, Scene, Topic};
use offpeak_playback::{Act, Call, Playback};

/// A daemon that has slept through the slots of six jobs, and has just woken.
fn after_a_night() -> (Playback, Vec<Job>) {
    let job = |name: &str| {
        let mut job = Job::new(name.parse().unwrap(), Command::Shell("true".into()), Zone::utc());
        job.timings = vec![Timing::new("03:00".parse().unwrap(), &job.name, None, Zone::utc())];
        job
    };
    let jobs = Vec::from(["a", "b", "c", "d", "e", "f"].map(job));
    let midnight = "2027-03-01T00:00Z".parse().unwrap();
    let world = Playback::new(midnight, |_: &Call| Act::succeeds(20 * SECOND)).unwrap();
    let policy = Policy { settle: 5 * MINUTE, catch_up_gap: 10 * MINUTE, ..Policy::default() };
    world.save(policy, jobs.clone());
    world.start_daemon();
    world.run_for(MINUTE);
    world.sleep_for(8 * HOUR);
    (world, jobs)
}

fn is_stalled(world: &Playback, jobs: &[Job]) -> bool {
    let scene = Scene { jobs, zone: &Zone::utc(), has_daemon: true, broken_file: None };
    let overview = world.transact(|txn| report::overview(txn, &scene)).unwrap();
    overview.concerns.iter().any(|concern| concern.kind == Topic::StalledDaemon)
}

#[test]
fn settling_and_pacing_are_no_stall() {
    let (world, jobs) = after_a_night();
    for _ in 0..6 * 60 {
        world.run_for(10 * SECOND);
        assert!(!is_stalled(&world, &jobs), "at {}", world.now());
    }
    let outcomes: Vec<_> = world.history().unwrap().iter().map(|run| run.outcome).collect();
    assert_eq!(outcomes, [Outcome::Succeeded; 6]);
}

#[test]
fn a_daemon_that_hangs_while_it_settles_or_paces_is_noticed() {
    for (works_for, noticed_after) in [(MINUTE, 5 * MINUTE), (16 * MINUTE, 11 * MINUTE)] {
        let (world, jobs) = after_a_night();
        world.run_for(works_for);
        world.kill(&world.daemon().unwrap());
        world.run_for(noticed_after);
        assert!(is_stalled(&world, &jobs), "after {works_for:?}");
    }
}
