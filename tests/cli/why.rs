//! `offpeak why`: through the binary, and on a virtual clock for what takes a night.

use jiff::Timestamp;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::{DAY, HOUR, MINUTE};
use offpeak_core::model::job::{CatchUp, Command, Job};
use offpeak_core::model::policy::Policy;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::schedule::{SkipDates, Timing};
use offpeak_core::model::zone::Zone;
use offpeak_core::report::{self, Cause, Explanation, Scene, Topic, When};
use offpeak_core::run::control;
use offpeak_playback::{Act, Call, Playback};

use crate::daemon::Daemon;
use crate::processes::{history, run};
use crate::run::{await_verdict, far_from_now};
use crate::sandbox::Sandbox;
use crate::servers::ClosedPort;
use crate::status::{assert_fits, field};

/// A machine whose clock starts at midnight on 1 March, with a daemon and the job `j`.
struct Night {
    world: Playback,
    jobs: Vec<Job>,
}

fn at(time: &str) -> Timestamp {
    format!("2027-{time}Z").parse().unwrap()
}

fn job(schedule: &str) -> Job {
    let mut job = Job::new("j".parse().unwrap(), Command::Shell("true".into()), Zone::utc());
    job.timings = vec![Timing::new(schedule.parse().unwrap(), &job.name, None, Zone::utc())];
    job
}

impl Night {
    fn of(job: Job) -> Self {
        let world = Playback::new(at("03-01T00:00"), |_: &Call| Act::succeeds(5 * MINUTE)).unwrap();
        world.save(Policy::default(), vec![job.clone()]);
        world.start_daemon();
        Self { world, jobs: vec![job] }
    }

    fn stop_daemon(&self) {
        self.world.terminate(&self.world.daemon().unwrap());
        self.world.run_for(MINUTE);
    }

    fn scene<'a>(&'a self, zone: &'a Zone) -> Scene<'a> {
        Scene {
            jobs: &self.jobs,
            zone,
            has_daemon: self.world.daemon().is_some(),
            broken_file: None,
        }
    }

    fn explain(&self, when: &When) -> Explanation {
        let (zone, name) = (Zone::utc(), &self.jobs[0].name);
        self.world.transact(|txn| report::explain(txn, &self.scene(&zone), name, when)).unwrap()
    }

    fn why(&self, time: &str) -> Explanation {
        self.explain(&When::During(at(time)..at(time) + MINUTE))
    }

    fn concerns(&self) -> Vec<Topic> {
        let zone = Zone::utc();
        let overview =
            self.world.transact(|txn| report::overview(txn, &self.scene(&zone))).unwrap();
        overview.concerns.iter().map(|concern| concern.kind).collect()
    }
}

#[track_caller]
fn assert_is(
    explanation: &Explanation,
    subject: Result<(Outcome, Option<Reason>), Cause>,
    words: &str,
) {
    let found = explanation.subject.as_ref().map(|run| (run.outcome, run.reason)).map_err(|it| *it);
    assert_eq!(found, subject, "{explanation:#?}");
    let story = explanation.story.iter().map(|note| &note.text);
    let mut said = [&explanation.summary].into_iter().chain(&explanation.context).chain(story);
    assert!(said.any(|text| text.contains(words)), "no {words:?} in {explanation:#?}");
}

const SUCCEEDED: Result<(Outcome, Option<Reason>), Cause> = Ok((Outcome::Succeeded, None));

#[test]
fn a_time_finds_the_run_or_says_that_there_was_no_slot() {
    let night = Night::of(job("06:30"));
    assert_is(&night.explain(&When::Latest), Err(Cause::NotDueYet), "06:30, in 6h30m");
    night.world.run_for(12 * HOUR);
    assert_is(&night.why("03-01T06:30"), SUCCEEDED, "j succeeded in 5m");
    assert_is(&night.why("03-01T06:33"), SUCCEEDED, "passed every gate");
    let between = night.why("03-01T09:00");
    assert_is(&between, Err(Cause::NoSlot), "nearest times are 06:30 and 2027-03-02 06:30");
    assert_eq!(between.related.len(), 1);
    assert_is(&night.why("03-02T06:30"), Err(Cause::NotDueYet), "in 18h30m");
    assert_is(&night.why("02-28T06:30"), Err(Cause::NewJob), "only since 00:00");
    assert_eq!(night.concerns(), []);
}

#[test]
fn a_window_is_found_by_its_opening_and_by_its_start() {
    let night = Night::of(job("20:00-23:00"));
    night.world.run_until(at("03-01T20:00"));
    assert_is(&night.why("03-01T20:00"), Err(Cause::NotDueYet), "its time is 20:");
    night.world.run_for(3 * HOUR);
    let due = night.world.history().unwrap()[0].due.strftime("%m-%dT%H:%M").to_string();
    for time in ["03-01T20:00", &due] {
        assert_is(&night.why(time), SUCCEEDED, "for its 20:00 slot");
    }
}

#[test]
fn a_sleep_is_named_while_the_slot_is_owed_and_after_it_is_missed() {
    let night = Night::of(Job { catch_up: CatchUp::Within(HOUR), ..job("03:00") });
    night.world.sleep_for(7 * HOUR);
    night.world.run_for(MINUTE / 6);
    let asleep = "asleep from 00:00 to 07:00 (7h)";
    assert_is(&night.explain(&When::Latest), Err(Cause::Asleep), asleep);
    assert_eq!(night.concerns(), []);
    night.world.run_for(HOUR);
    assert_is(&night.why("03-01T03:00"), Ok((Outcome::Missed, Some(Reason::CatchUp))), asleep);
    assert_is(&night.why("03-01T05:00"), Err(Cause::NoSlot), "no slot at 05:00");
    assert_eq!(night.concerns(), [Topic::Missed]);
}

#[test]
fn a_stopped_daemon_is_named_and_so_is_the_stretch_that_it_leaves() {
    let night = Night::of(job("0 * * * *"));
    night.world.run_until(at("03-01T01:30"));
    night.stop_daemon();
    night.world.run_until(at("03-02T01:20"));
    assert_is(&night.explain(&When::Latest), Err(Cause::NoDaemon), "will be caught up");
    assert_is(&night.why("03-01T09:00"), Err(Cause::NoDaemon), "stopped at 2027-03-01 01:30");
    assert_eq!(night.concerns(), [Topic::NoDaemon]);

    night.world.start_daemon();
    night.world.run_for(10 * MINUTE);
    let inside = night.why("03-01T09:00");
    let missed = Ok((Outcome::Missed, Some(Reason::Superseded)));
    assert_is(&inside, missed, "stopped from 2027-03-01 01:30 to 01:20");
    assert_eq!(inside.subject.unwrap().slots, 23);
    assert_eq!(inside.related[0].slot, at("03-02T01:00"));
    assert_eq!(night.concerns(), []);
}

#[test]
fn a_power_cut_is_not_given_a_time_that_nobody_recorded() {
    let night = Night::of(job("06:30"));
    night.world.reboot_after(8 * HOUR);
    assert_is(&night.explain(&When::Latest), Err(Cause::NoDaemon), "or the power went");
    night.world.start_daemon();
    night.world.run_for(HOUR);
    assert_is(&night.why("03-01T06:30"), SUCCEEDED, "some time before 08:00");
}

#[test]
fn a_skip_date_a_pause_and_another_host_are_each_named() {
    let holiday = SkipDates::new(["2027-03-02".parse().unwrap()]);
    let night = Night::of(job("06:30").with_skip_dates(holiday));
    night.world.run_for(2 * DAY);
    assert_is(&night.why("03-02T06:30"), Err(Cause::SkipDate), "2027-03-02 is in skip_dates");

    night
        .world
        .transact(|txn| Ok(control::pause(txn, None, Some(at("03-04T00:00")), None)?))
        .unwrap();
    assert_is(&night.why("03-03T06:30"), Err(Cause::Paused), "until 2027-03-04 00:00");
    assert_is(&night.why("03-04T06:30"), Err(Cause::NotDueYet), "it is paused now");
    night.world.run_for(DAY);
    let skipped = night.why("03-03T06:30");
    assert_is(&skipped, Ok((Outcome::Skipped, Some(Reason::Paused))), "the pause has ended");
    assert_eq!(skipped.next_step, None);

    let night = Night::of(Job { hosts: vec!["nas".parse().unwrap()], ..job("06:30") });
    night.world.run_for(DAY);
    assert_is(&night.why("03-01T06:30"), Err(Cause::OtherHost), "runs only on nas");
}

#[test]
fn a_run_that_was_pruned_is_not_said_never_to_have_happened() {
    let night = Night::of(job("06:30"));
    night.world.save(Policy { keep: DAY, ..Policy::default() }, night.jobs.clone());
    night.world.run_for(3 * DAY);
    let first = night.world.history().unwrap()[0].id;
    night.world.transact(|txn| Ok(txn.tx.delete_run(first)?)).unwrap();
    assert_is(&night.why("03-01T06:30"), Err(Cause::Pruned), "history is kept for 1d");
}

#[test]
fn a_daemon_that_lives_and_does_nothing_is_noticed() {
    let night = Night::of(job("06:30"));
    night.world.kill(&night.world.daemon().unwrap());
    night.world.run_for(7 * HOUR);
    let zone = Zone::utc();
    let hung = Scene { has_daemon: true, ..night.scene(&zone) };
    let overview = night.world.transact(|txn| report::overview(txn, &hung)).unwrap();
    assert_eq!(overview.concerns[0].kind, Topic::StalledDaemon);
    let name = &night.jobs[0].name;
    let why = night.world.transact(|txn| report::explain(txn, &hung, name, &When::Latest)).unwrap();
    assert_is(&why, Err(Cause::Unclaimed), "has not taken the slot up");
}

#[test]
fn a_run_that_outlasts_three_slots_needs_attention_until_it_ends() {
    let night = Night::of(job("* * * * *"));
    night.world.run_until(at("03-01T00:03:30"));
    assert_eq!(night.concerns(), []);
    night.world.run_for(MINUTE);
    assert_eq!(night.concerns(), [Topic::Overlap]);
    assert_is(&night.why("03-01T00:03"), Ok((Outcome::Skipped, Some(Reason::Overlap))), "run 1");
    assert_is(&night.explain(&When::Latest), Ok((Outcome::Running, None)), "running for 3m30s");
}

#[test]
fn the_story_has_each_gate_with_its_figures() {
    let (port, day) = (ClosedPort::new(), far_from_now());
    let sandbox = Sandbox::with_jobs(&format!(
        "pools.ai.size = 1\nquotas.calls = {{ per_day = 1, day_starts = '{day}' }}\n[jobs.j]\n\
         command = 'true'\nneeds = '{}'\nonly_if = 'true'\npool = 'ai'\nquota = 'calls'",
        port.url()
    ));
    sandbox.run("run j --wait-limit 0").expect(1);
    let told = sandbox.run("why j").expect(0).prints("did not connect").prints("`wait_limit`");
    assert_fits(&told.stdout);

    let _server = port.open(200);
    sandbox.run("run j").expect(0);
    let story = field(&sandbox.json("why j")["story"], "text").join("\n");
    for words in ["the network was there", "only_if exited 0", "seat in pool ai", "quota calls"] {
        assert!(story.contains(words), "{story}");
    }

    sandbox.run("run j").expect(0);
    let why = sandbox.json("why j");
    assert_eq!((&why["outcome"], &why["reason"]), (&"skipped".into(), &"quota".into()));
    assert_eq!(field(&why["related"], "outcome"), ["succeeded"]);
    sandbox.run("why j").expect(0).prints("1 per day").prints("`offpeak quota show calls`");
    assert_eq!(sandbox.json("why j --run 1")["reason"], "network");
}

#[test]
fn each_slot_that_history_prints_finds_its_own_run() {
    let sandbox = Sandbox::new();
    for code in 0..4 {
        sandbox.run(&run("j", &format!("exit {code}"))).expect(code);
    }
    for run in history(&sandbox) {
        let slot = run["slot"].as_str().unwrap();
        assert_eq!(sandbox.json(&format!("why j --at {slot}"))["run"], run);
    }
    let date = &history(&sandbox)[3]["slot"].as_str().unwrap()[..10].to_owned();
    assert_eq!(sandbox.json(&format!("why j --at {date}"))["run"]["exit_code"], 3);
    assert_eq!(sandbox.json("why j --at 3d")["reason"], "not_called");
}

#[test]
fn a_follower_points_at_the_job_before_it() {
    let sandbox = Sandbox::with_jobs(
        "jobs.'write it' = { command = 'exit 4', schedule = 'every 1s' }\n\
         jobs.post = { command = 'true', after = 'write it' }",
    );
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "'write it'", "failed");
    daemon.stop();
    sandbox.run("why post").expect(0).prints("each success of write it").prints("why 'write it'`");
}

#[test]
fn a_slip_is_refused_with_a_suggestion() {
    let sandbox = Sandbox::with_jobs("[jobs.backup]\ncommand = 'true'");
    sandbox.run("why bakup").expect(2).says("did you mean `backup`?");
    sandbox.run("why backup --at whenever").expect(2).says("whenever");
    sandbox.run("why backup --run 7").expect(2).says("no run 7");
}
