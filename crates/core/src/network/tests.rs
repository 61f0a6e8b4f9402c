//! The rules of a wait, played on a virtual clock.

use super::*;
use crate::model::clock::Awake;

/// What a probe that begins at some millisecond meets.
#[derive(Clone, Copy)]
enum Meets {
    /// Answers after this many milliseconds.
    Up(u64),
    Refusal,
    Silence(Stage),
}
use Meets::*;

struct Played {
    reachable: bool,
    ended: u64,
    /// For each target, when its probes began.
    probes: Vec<Vec<u64>>,
    verdicts: Vec<Verdict>,
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn play(limit: u64, targets: &[&dyn Fn(u64) -> Meets]) -> Played {
    let mut now = Awake::default();
    let mut pacer = Pacer::new(targets.len(), Limits::new(ms(limit)), now);
    let mut probes = vec![Vec::new(); targets.len()];
    let mut answers: Vec<(Awake, ProbeId, Verdict)> = Vec::new();
    loop {
        let millis = now.0.as_millis() as u64;
        match pacer.step(now) {
            Step::Probe { id, timeout } => {
                assert!(limit == 0 || now.0 + timeout <= ms(limit), "a probe outlasts the limit");
                probes[id.target].push(millis);
                match targets[id.target](millis) {
                    Up(after) => {
                        pacer.advance(id, Stage::Reply);
                        answers.push((now + ms(after), id, Verdict::Reachable(None)));
                    }
                    Refusal => answers.push((now + ms(1), id, refused())),
                    Silence(stage) => pacer.advance(id, stage),
                }
            }
            Step::Sleep { until } => {
                assert!(until > now, "the wait would spin");
                now = answers.iter().map(|answer| answer.0).fold(until, Awake::min);
                for (_, id, verdict) in answers.extract_if(.., |answer| answer.0 <= now) {
                    pacer.finish(id, verdict, now);
                }
            }
            end => {
                let verdicts = pacer.verdicts(now).collect();
                return Played {
                    reachable: end == Step::Reachable,
                    ended: millis,
                    probes,
                    verdicts,
                };
            }
        }
    }
}

fn refused() -> Verdict {
    Verdict::Unreachable(Miss::new(Stage::Connect, "connection refused"))
}

fn up_from(moment: u64, before: Meets) -> impl Fn(u64) -> Meets {
    move |now| if now >= moment { Up(1) } else { before }
}

#[test]
fn targets_that_are_up_are_probed_once_side_by_side() {
    let played = play(60_000, &[&|_| Up(5), &|_| Up(9000)]);
    assert!(played.reachable);
    assert_eq!((played.ended, played.probes), (9000, vec![vec![0], vec![0]]));
    assert!(play(0, &[]).reachable);
}

#[test]
fn the_limit_counts_probes_as_well_as_pauses() {
    for meets in [Refusal, Silence(Stage::Dns), Silence(Stage::Reply)] {
        for limit in [1, 3000, 1_800_000] {
            let played = play(limit, &[&|_| meets, &|_| meets]);
            assert_eq!((played.reachable, played.ended), (false, limit));
        }
    }
}

#[test]
fn a_limit_of_zero_tries_each_target_once() {
    let played = play(0, &[&|_| Refusal, &|_| Silence(Stage::Connect), &|_| Up(2000)]);
    assert_eq!((played.reachable, played.ended), (false, 10_000));
    assert_eq!(played.probes, [[0], [0], [0]]);
    let silent = Verdict::Unreachable(Miss::timed_out(Stage::Connect));
    assert_eq!(played.verdicts, [refused(), silent, Verdict::Reachable(None)]);
    assert!(play(0, &[&|_| Up(2000)]).reachable);
}

#[test]
fn a_target_that_comes_up_in_the_first_minute_is_noticed_at_once() {
    for moment in (0..60_000).step_by(97) {
        let played = play(1_800_000, &[&up_from(moment, Refusal)]);
        assert!(played.reachable && played.ended - moment <= 255, "{moment}: {}", played.ended);
    }
}

#[test]
fn probing_backs_off_to_the_interval() {
    let probes = play(1_800_000, &[&|_| Refusal]).probes.remove(0);
    let gaps: Vec<_> = probes.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.iter().all(|gap| *gap <= 5001));
    assert_eq!(gaps.last(), Some(&5001));
    assert!(probes.len() < 650, "{}", probes.len());
}

#[test]
fn a_lost_packet_does_not_cost_a_whole_probe_timeout() {
    let played = play(60_000, &[&up_from(1500, Silence(Stage::Dns)), &|_| Up(1)]);
    assert_eq!((played.reachable, played.ended), (true, 2002));
}

#[test]
fn a_silent_server_has_one_connection_at_a_time() {
    let played = play(25_000, &[&|_| Silence(Stage::Reply)]);
    assert_eq!(played.probes, [[0, 10_250, 20_500]]);
}

#[test]
fn a_target_that_is_up_is_left_alone_and_then_confirmed() {
    let played = play(1_800_000, &[&|_| Up(1), &up_from(600_000, Refusal)]);
    assert!(played.reachable);
    assert_eq!(played.probes[0], [0, played.ended - 1]);
}

#[test]
fn targets_that_are_never_up_together_do_not_pass() {
    let early = |now| if now < 1000 { Up(1) } else { Refusal };
    let played = play(30_000, &[&early, &up_from(2000, Refusal)]);
    assert!(!played.reachable);
    assert_eq!(played.verdicts, [refused(), Verdict::Reachable(None)]);
}

#[test]
fn a_probe_cut_short_does_not_hide_the_real_failure() {
    let played = play(3000, &[&|now| if now < 2500 { Refusal } else { Silence(Stage::Dns) }]);
    assert_eq!(played.verdicts, [refused()]);
}

#[test]
fn a_later_wait_gets_what_is_left() {
    let left = |waited| Budget::new(ms(30_000), waited).map(|budget| budget.left().as_millis());
    assert_eq!(left(None), Ok(30_000));
    for (waited, millis) in
        [("", 30_000), ("08", 22_000), ("1.5", 28_500), ("0.0129", 29_988), ("99", 0)]
    {
        assert_eq!(left(Some(waited)), Ok(millis), "{waited}");
    }
    for waited in ["-1", "soon", "1.", "1e3", "NaN", "1.5.2"] {
        assert!(left(Some(waited)).is_err(), "{waited}");
    }
}

#[test]
fn seconds_passed_on_round_up_past_a_quarter() {
    for (spent, seconds) in [(0, 0), (249, 0), (250, 1), (2000, 2), (2600, 3)] {
        assert_eq!(Budget { limit: MINUTE, spent: ms(spent) }.waited_seconds(), seconds);
    }
}

#[test]
fn the_sentence_names_target_and_stage() {
    let found = |url: &str, verdict| ProbeResult { target: url.parse().unwrap(), verdict };
    let unknown = Verdict::Unreachable(Miss { stage: Stage::Dns, detail: None });
    assert_eq!(
        sentence(&[
            found("https://api.example.com/v1?key=1", Verdict::Reachable(Some(401))),
            found("https://git.example.com/", unknown),
        ]),
        "git.example.com did not resolve (api.example.com was reachable)"
    );
    assert_eq!(
        sentence(&[found("db:5432", refused())]),
        "db:5432 did not connect: connection refused"
    );
}

#[test]
fn a_change_of_network_ends_a_long_pause_and_then_the_pauses_grow_again() {
    let mut now = Awake::default();
    let mut pacer = Pacer::new(1, Limits::new(ms(3_600_000)), now);
    let mut probes_until = |pacer: &mut Pacer, end: u64| {
        let mut probes = Vec::new();
        while now.0 < ms(end) {
            match pacer.step(now) {
                Step::Probe { id, .. } => {
                    probes.push(now.0.as_millis() as u64);
                    pacer.finish(id, refused(), now);
                }
                Step::Sleep { until } => now = until.min(Awake(ms(end))),
                end => panic!("{end:?}"),
            }
        }
        probes
    };
    let change = probes_until(&mut pacer, 600_000).last().unwrap() + 6_000;
    assert_eq!(probes_until(&mut pacer, change), [change - 1_000]);
    pacer.hurry(Awake(ms(change)));
    let after = probes_until(&mut pacer, change + 120_000);
    assert_eq!(after[..2], [change, change + 250]);
    assert_eq!(after[after.len() - 1] - after[after.len() - 2], 5_000);
}
