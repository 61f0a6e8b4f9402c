use offpeak_core::model::claims::Claims;
use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;

use crate::laptop::*;

#[test]
fn a_lower_priority_does_not_spend_the_turn_of_the_costlier_of_two_equals() {
    let charged = |name, schedule, charge: &str, priority| Job {
        quota: vec![charge.parse().unwrap()],
        priority,
        ..job(name, schedule)
    };
    let jobs = [
        charged("cheap", "16:00", "q", 1),
        charged("dear", "02:00", "q=2", 1),
        charged("low", "01:00", "q", 0),
    ];
    let mut policy = Policy { claims: Claims::new(&jobs, 0), ..Policy::default() };
    let timezone = "Asia/Tokyo".parse().ok();
    let rules = Rules { per: [(Unit::Day, 2)].into(), timezone, ..Rules::default() };
    policy.quotas.rules.insert("q".parse().unwrap(), rules);
    let laptop = Laptop::with_policy("01 12:00", policy, jobs);
    laptop.until("05 23:00");
    assert_eq!(laptop.starts("cheap"), ["01 16:00", "03 16:00", "05 16:00"]);
    assert_eq!(laptop.starts("dear"), ["02 02:00", "04 02:00"]);
    assert_eq!(laptop.starts("low"), ["03 01:00", "05 01:00"]);
}
