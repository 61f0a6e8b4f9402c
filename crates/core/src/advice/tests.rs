use std::time::Duration;

use super::*;
use crate::model::duration::{HOUR, MINUTE};
use crate::model::job::{Command, Pool};
use crate::model::period::Unit;
use crate::model::schedule::QuietHours;
use crate::model::zone::Zone;

/// A Sunday.
fn now() -> Timestamp {
    "2027-01-31T12:00Z".parse().unwrap()
}

fn job(name: &str, schedules: &[&str], charges: &[&str]) -> Job {
    let mut job = Job::new(name.parse().unwrap(), Command::Shell("true".into()), Zone::utc());
    let timing = |text: &&str| Timing::new(text.parse().unwrap(), &job.name, None, Zone::utc());
    job.timings = schedules.iter().map(timing).collect();
    job.quota = charges.iter().map(|charge| charge.parse().unwrap()).collect();
    job
}

fn per(unit: Unit, limit: u64) -> Rules {
    Rules { per: [(unit, limit)].into(), ..Rules::default() }
}

/// The messages, with `rules` as the quota `q`.
fn said(jobs: &[Job], rules: Rules) -> Vec<String> {
    let mut policy = Policy::default();
    policy.quotas.rules.insert("q".parse().unwrap(), rules);
    review(jobs, &policy, now()).into_iter().map(|warning| warning.message).collect()
}

fn kinds(job: Job) -> Vec<Kind> {
    review(&[job], &Policy::default(), now()).iter().map(|warning| warning.kind).collect()
}

#[test]
fn demand_is_weighed_against_the_limit_after_headroom() {
    let jobs = [job("a", &["0 * * * *"], &["q"]), job("b", &["30 * * * *"], &["q"])];
    assert!(said(&jobs, per(Unit::Day, 48)).is_empty());
    let rules = Rules { headroom: Some("10%".parse().unwrap()), ..per(Unit::Day, 50) };
    assert_eq!(said(&jobs, rules), ["quota q allows 45 a day, but 2 jobs are scheduled to use 48"]);
}

#[test]
fn demand_that_just_fits_is_no_warning() {
    let fallback = Job { once_per: Some(Unit::Day), ..job("a", &["06:30", "13:30"], &["q"]) };
    let hourly_gap = Rules { min_gap: Some(HOUR), ..Rules::default() };
    for (jobs, rules) in [
        (vec![fallback], per(Unit::Day, 1)),
        (vec![job("a", &["@monthly"], &["q"])], per(Unit::Month, 1)),
        (vec![job("a", &["@weekly"], &["q"])], per(Unit::Week, 1)),
        (vec![job("a", &["@hourly"], &["q=3"])], hourly_gap),
        (vec![job("a", &["06:30"], &["q/x"]), job("b", &["06:30"], &["q/y"])], per(Unit::Day, 1)),
    ] {
        assert_eq!(said(&jobs, rules), [""; 0]);
    }
}

#[test]
fn one_busy_weekday_is_found_though_the_average_fits() {
    assert_eq!(
        said(&[job("a", &["0 9-11 * * tue"], &["q"])], per(Unit::Day, 2)),
        ["quota q allows 2 a day, but a is scheduled to use 3 on 2027-02-02"]
    );
}

#[test]
fn a_follower_runs_as_often_as_its_rarest_leader() {
    for leaders in [&["a"][..], &["c", "a"]] {
        let after = leaders.iter().map(|name| name.parse().unwrap()).collect();
        let follower = Job { after, ..job("b", &[], &["q"]) };
        let mut jobs = [job("a", &["0 */6 * * *"], &[]), follower, job("c", &["@hourly"], &[])];
        crate::model::links::link(&mut jobs);
        assert_eq!(
            said(&jobs, per(Unit::Day, 3)),
            ["quota q allows 3 a day, but b is scheduled to use 4"]
        );
    }
}

#[test]
fn quotas_that_cannot_be_used_as_written_are_named() {
    assert_eq!(
        said(&[job("a", &[], &["q=3"])], per(Unit::Hour, 2)),
        ["a can never start: it costs 3, and quota q allows 2"]
    );
    assert_eq!(said(&[], Rules::default()), ["quota q has no rule, so using it is an error"]);
    assert_eq!(
        said(&[job("a", &[], &["q"]), job("b", &[], &["q/me"])], per(Unit::Day, 1)),
        ["quota q is used with an account and without; only one can work"]
    );
    let both = Job { cards: vec!["q".parse().unwrap()], ..job("a", &["@hourly"], &["q"]) };
    assert_eq!(said(&[both], per(Unit::Day, 1)), ["a uses quota q twice for each card"]);
}

#[test]
fn a_pool_can_be_too_small_and_wants_timeouts() {
    let pooled = |name, timeout: Option<Duration>| Job {
        pool: Some(Pool { name: "ai".parse().unwrap(), size: 1.try_into().unwrap() }),
        takes: Some(40 * MINUTE),
        timeout,
        ..job(name, &["@hourly"], &[])
    };
    assert_eq!(
        said(&[pooled("a", Some(HOUR)), pooled("b", None)], per(Unit::Day, 1)),
        [
            "pool ai has 1 seat, but its jobs take 32 hours a day",
            "b has no timeout: if it hangs, it keeps its seat in pool ai"
        ]
    );
}

#[test]
fn schedules_that_mislead_are_found() {
    let quiet = |schedule| Job {
        quiet_hours: QuietHours::new(vec!["23:00-07:00".parse().unwrap()]).unwrap(),
        ..job("a", &[schedule], &[])
    };
    assert_eq!(kinds(job("a", &["2020-01-01 09:00"], &[])), [Kind::NeverFires]);
    assert_eq!(kinds(job("a", &["0 6 1-7 * 0"], &[])), [Kind::DayFields]);
    assert_eq!(kinds(job("a", &["@reboot", "0 6 1,15 * 0"], &[])), []);
    assert_eq!(kinds(quiet("* 1-5 * * *")), [Kind::AlwaysQuiet]);
    assert_eq!(kinds(quiet("0 1-7 * * *")), []);
    assert_eq!(next_start(&quiet("03:00"), now()), "2027-02-01T07:00Z".parse().ok());
}

#[test]
fn takes_is_held_against_the_timeout_and_the_next_slot() {
    let long = Job { takes: Some(HOUR), timeout: Some(MINUTE), ..job("a", &["every 15m"], &[]) };
    assert_eq!(kinds(long), [Kind::ShortTimeout, Kind::Overlap]);
}

#[test]
fn takes_is_called_wrong_only_on_steady_evidence() {
    let verdict = |takes: Option<u32>, took: &[u32]| {
        let job = Job { takes: takes.map(|takes| takes * MINUTE), ..job("a", &[], &[]) };
        let warning = takes::review(&job, took.iter().map(|took| *took * MINUTE).collect())?;
        Some(format!("{}; {}", warning.message, warning.hint))
    };
    assert_eq!(
        verdict(Some(20), &[41, 3, 38]).unwrap(),
        r#"a has takes = "20m", but its last 3 runs took about 38m; write takes = "38m""#
    );
    assert!(verdict(Some(20), &[2, 3, 9]).unwrap().ends_with(r#"write takes = "3m""#));
    assert!(verdict(None, &[5, 5, 5]).unwrap().starts_with("a has no `takes`"));
    for took in [&[90, 90][..], &[19, 24, 90], &[1, 1, 18], &[]] {
        assert_eq!(verdict(Some(20), took), None, "{took:?}");
    }
    assert_eq!(verdict(None, &[0, 0, 0]), None);
}
