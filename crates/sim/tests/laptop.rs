use offpeak_sim::{Tally, simulate_laptop};

#[test]
fn no_job_starts_in_a_dark_wake_that_cannot_be_held() {
    let mut total = Tally::default();
    for seed in 0..24 {
        total.add(&simulate_laptop(seed, None).unwrap_or_else(|failure| panic!("{failure}")));
    }
    // A story in which nothing happens would pass too.
    for kind in ["dark wake on mains", "dark wake on battery"] {
        assert!(total.faults[kind] > 100, "{total}");
    }
    assert!(total.cases["jobs that kept a dark wake going"] > 100, "{total}");
}
