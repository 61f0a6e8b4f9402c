use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use offpeak_sim::{Tally, simulate};

fn pass(seeds: Range<u64>) {
    let mut total = Tally::default();
    for seed in seeds {
        total.add(&simulate(seed, None).unwrap_or_else(|failure| panic!("{failure}")));
    }
    // A simulator in which nothing happens would pass too.
    assert!(total.starts > 200 && total.posts > 0 && total.lost_commits > 0, "{total}");
    assert!(total.faults.len() >= 16 && total.cases.len() >= 8, "{total}");
    let turns = "stories with calm weeks of taking turns";
    for case in ["queued runs", "holds set by jobs", "retries by a call", "runs of joins", turns] {
        assert!(total.cases.contains_key(case), "no {case}: {total}");
    }
}

#[test]
fn the_first_seeds_pass() {
    pass(0..16);
}

#[test]
fn the_next_seeds_pass() {
    pass(16..32);
}

#[test]
fn a_seed_replays_event_for_event() {
    let trace = || {
        let lines = Rc::new(RefCell::new(Vec::new()));
        let heard = lines.clone();
        simulate(1, Some(Box::new(move |line| heard.borrow_mut().push(line.to_owned())))).unwrap();
        lines.take()
    };
    let first = trace();
    assert!(first.len() > 100 && first == trace());
}
