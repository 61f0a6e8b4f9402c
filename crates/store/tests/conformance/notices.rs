//! Raising, folding and delivering notices, on a clock that the test sets.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use offpeak_core::daemon::pruning;
use offpeak_core::model::cause::{Cause, Reason};
use offpeak_core::model::clock::{Awake, Reading, Uptime, between};
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND};
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::notice::{Audience, Kind};
use offpeak_core::model::policy::Policy;
use offpeak_core::model::process::{Liveness, ProcessId};
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::schedule::Slot;
use offpeak_core::model::zone::Zone;
use offpeak_core::notice;
use offpeak_core::notice::delivery::{self, Batch, DeliveryError};
use offpeak_core::ports::records::{EventKind, Tx};
use offpeak_core::ports::transaction::{Identity, Machine, Transaction};
use offpeak_core::run::ending;
use offpeak_core::write_path::transact;

use crate::fixture::Fixture;

struct Site {
    fixture: RefCell<Fixture>,
    policy: Policy,
    me: Identity,
    others_live: Cell<bool>,
}

impl Machine for Site {
    fn identity(&self) -> &Identity {
        &self.me
    }

    fn reading(&self) -> Reading {
        Reading {
            wall: jiff::Timestamp::UNIX_EPOCH,
            awake: Awake::default(),
            uptime: Uptime::default(),
        }
    }

    fn transact(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.fixture.borrow_mut().store.write(|tx| work(tx))
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.fixture.borrow_mut().store.read(|tx| work(tx))
    }

    fn liveness(&self, _: &ProcessId) -> Liveness {
        if self.others_live.get() { Liveness::Alive } else { Liveness::Dead }
    }

    fn kept_report(&self, _: &Run) -> StoreResult<Option<Report>> {
        Ok(None)
    }

    fn nudge(&self, _: &ProcessId) {}

    fn nudge_daemon(&self) {}
}

/// One message, as the kind and count of each of its notices.
type Told = Vec<(Kind, u64)>;

fn report(outcome: Outcome, reason: Option<Reason>) -> Report {
    Report { reason, ..Report::unstarted(outcome, Cause::Config("why".into())) }
}

impl Site {
    fn with(channels: &[&str]) -> Self {
        let channels = channels.iter().map(ToString::to_string).collect();
        let audience = Audience { file: "/jobs.toml".into(), channels, ..Audience::default() };
        let process = "1:1:boot".parse().unwrap();
        Self {
            fixture: Fixture::at("2026-09-02T00:00:00Z").into(),
            policy: Policy { audience, ..Policy::default() },
            me: Identity { host: "mini".parse().unwrap(), process, shares_store: true },
            others_live: true.into(),
        }
    }

    fn new() -> Self {
        Self::with(&["command"])
    }

    fn transact<T>(&self, mut work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>) -> T {
        transact(self, &self.policy, &[], &mut work).unwrap()
    }

    fn pass(&self, length: Duration) {
        self.fixture.borrow().advance(length);
    }

    fn pending(&self, job: &str) -> Run {
        let now = self.fixture.borrow().now();
        let (slot, local) = (Slot { at: now, due: now }, Zone::utc().civil(now));
        Run::pending(job.parse().unwrap(), Origin::Schedule, slot, local, self.me.host.clone())
    }

    /// Gives the next attempt.
    fn record(&self, run: &Run, report: &Report) -> Option<Run> {
        self.transact(|txn| {
            let mut run = run.clone();
            if matches!(report.outcome, Outcome::Succeeded | Outcome::Deferred | Outcome::TimedOut)
            {
                run.outcome = Outcome::Running;
            }
            ending::record(txn, &mut run, report)
        })
    }

    fn end(&self, job: &str, outcome: Outcome) {
        self.record(&self.pending(job), &report(outcome, None));
    }

    fn claim(&self) -> Vec<Batch> {
        self.transact(|txn| Ok(delivery::claim(txn)?))
    }

    fn settle(&self, batch: &Batch, error: Option<&DeliveryError>) {
        self.transact(|txn| Ok(delivery::record(txn, batch, error)?));
    }

    /// Delivers what is due on the only channel.
    fn told(&self) -> Told {
        let Some(batch) = self.claim().pop() else { return Vec::new() };
        self.settle(&batch, None);
        batch.notices.iter().map(|notice| (notice.kind, notice.count)).collect()
    }

    fn next_in(&self) -> Option<Duration> {
        self.transact(|txn| Ok(delivery::next_due(txn)?.map(|due| between(txn.now, due))))
    }

    /// Ends a run of one job each minute, and gives the messages with their minutes.
    fn play(&self, minutes: u32, outcome: impl Fn(u32) -> Outcome) -> Vec<(u32, Told)> {
        let step = |minute| {
            self.end("sync", outcome(minute));
            let told = self.told();
            self.pass(MINUTE);
            (!told.is_empty()).then_some((minute, told))
        };
        (0..minutes).filter_map(step).collect()
    }
}

#[test]
fn each_ending_is_told_as_its_own_kind_or_not_at_all() {
    for (outcome, reason, kind) in [
        (Outcome::Failed, None, Some(Kind::Failed)),
        (Outcome::Failed, Some(Reason::Verify), Some(Kind::Failed)),
        (Outcome::Deferred, None, Some(Kind::Failed)),
        (Outcome::Failed, Some(Reason::Network), Some(Kind::GaveUp)),
        (Outcome::Failed, Some(Reason::Pool), Some(Kind::GaveUp)),
        (Outcome::Missed, Some(Reason::Network), Some(Kind::GaveUp)),
        (Outcome::TimedOut, Some(Reason::Timeout), Some(Kind::TimedOut)),
        (Outcome::Interrupted, Some(Reason::Crash), Some(Kind::Interrupted)),
        (Outcome::Missed, Some(Reason::CatchUp), Some(Kind::Missed)),
        (Outcome::Succeeded, None, None),
        (Outcome::Skipped, Some(Reason::Quota), None),
        (Outcome::Skipped, Some(Reason::Paused), None),
    ] {
        let site = Site::new();
        site.record(&site.pending("a"), &report(outcome, reason));
        assert_eq!(site.told(), Vec::from_iter(kind.map(|kind| (kind, 1))), "{outcome} {reason:?}");
    }
}

#[test]
fn a_failure_waits_for_its_retry_however_that_ends() {
    for (outcome, reason, told) in [
        (Outcome::Succeeded, None, vec![]),
        (Outcome::Skipped, Some(Reason::Done), vec![]),
        (Outcome::Failed, None, vec![(Kind::Failed, 1)]),
        (Outcome::Skipped, Some(Reason::Quota), vec![(Kind::Failed, 1)]),
        (Outcome::Missed, Some(Reason::Retry), vec![(Kind::Failed, 1)]),
    ] {
        let site = Site::new();
        let first = Report { retry_after: Some(MINUTE), ..report(Outcome::Failed, None) };
        let retry = site.record(&site.pending("a"), &first).unwrap();
        assert_eq!(site.next_in(), None);
        site.record(&retry, &report(outcome, reason));
        assert_eq!(site.told(), told, "{outcome} {reason:?}");
    }
}

#[test]
fn a_job_that_fails_every_minute_is_told_ever_more_rarely_and_then_recovers() {
    let told = Site::new()
        .play(502, |minute| if minute < 500 { Outcome::Failed } else { Outcome::Succeeded });
    let failed = |minute, count| (minute, vec![(Kind::Failed, count)]);
    let recovered = (500, vec![(Kind::Recovered, 500)]);
    assert_eq!(told, [failed(0, 1), failed(10, 9), failed(70, 60), failed(430, 360), recovered]);
}

#[test]
fn a_job_that_flaps_is_told_about_twice_an_hour_and_the_last_word_is_true() {
    for last in [Outcome::Failed, Outcome::Succeeded] {
        let site = Site::new();
        let flap = |minute: u32| [Outcome::Failed, Outcome::Succeeded][minute as usize % 2];
        let mut told = site.play(200, |minute| if minute < 198 { flap(minute) } else { last });
        let first: Vec<_> =
            told.iter().take(4).map(|(minute, told)| (*minute, told[0].0)).collect();
        assert_eq!(
            first,
            [(0, Kind::Failed), (1, Kind::Recovered), (2, Kind::Failed), (3, Kind::Recovered)]
        );
        assert!(told.len() <= 6 + 2 * 3, "{told:?}");
        site.pass(HOUR);
        told.push((260, site.told()));
        let word = told.iter().flat_map(|(_, told)| told).last().unwrap().0;
        assert_eq!(word == Kind::Recovered, last == Outcome::Succeeded, "{told:?}");
        assert_eq!(site.next_in(), None);
    }
}

#[test]
fn missed_slots_do_not_hold_back_a_failure_and_a_quiet_day_makes_it_news_again() {
    let site = Site::new();
    site.play(100, |_| Outcome::Missed);
    site.end("sync", Outcome::Failed);
    assert_eq!(site.told(), [(Kind::Failed, 1)]);
    site.pass(2 * DAY);
    assert_eq!(site.told(), [(Kind::Missed, 30)]);
    let minutes: Vec<_> = site.play(11, |_| Outcome::Missed).iter().map(|told| told.0).collect();
    assert_eq!(minutes, [0, 10]);
}

#[test]
fn all_that_one_sleep_missed_is_one_message() {
    let site = Site::new();
    let runs: Vec<_> = (0..600).map(|slot| site.pending(&format!("job {}", slot / 3))).collect();
    let missed = report(Outcome::Missed, Some(Reason::Superseded));
    site.transact(|txn| {
        runs.iter().try_for_each(|run| ending::record(txn, &mut run.clone(), &missed).map(drop))
    });
    site.end("backup", Outcome::Failed);
    let told = site.told();
    assert_eq!((told[0], &told[1..]), ((Kind::Failed, 1), &[(Kind::Missed, 3); 200][..]));
    assert_eq!(site.next_in(), None);
}

#[test]
fn many_jobs_that_fail_one_after_another_share_messages() {
    let site = Site::new();
    let mut messages = Vec::new();
    for job in 0..260 {
        if job < 200 {
            site.end(&format!("job {job}"), Outcome::Failed);
        }
        messages.extend(Some(site.told().len()).filter(|notices| *notices > 0));
        site.pass(5 * SECOND);
    }
    assert_eq!((messages.len(), messages.iter().sum()), (14, 200), "{messages:?}");
}

#[test]
fn only_the_third_overlap_skip_in_a_row_is_told() {
    let site = Site::new();
    let skip = || {
        site.pass(SECOND);
        site.record(&site.pending("a"), &report(Outcome::Skipped, Some(Reason::Overlap)));
        site.told()
    };
    assert_eq!([skip(), skip()], [[], []]);
    site.end("a", Outcome::Succeeded);
    assert_eq!(
        [skip(), skip(), skip(), skip()],
        [vec![], vec![], vec![(Kind::Overlap, 1)], vec![]]
    );
}

#[test]
fn a_channel_that_fails_rests_longer_each_time_and_holds_up_no_other() {
    let site = Site::with(&["command", "desktop"]);
    site.end("a", Outcome::Failed);
    let batches = site.claim();
    site.settle(&batches[1], None);
    let mut batch = batches[0].clone();
    let away = DeliveryError::Temporary("away".into());
    let mut rests = Vec::new();
    for error in [&away; 10].into_iter().chain([
        &DeliveryError::Busy("busy".into(), 20 * MINUTE),
        &DeliveryError::Refused("gone".into()),
    ]) {
        site.settle(&batch, Some(error));
        assert_eq!(site.claim(), []);
        let rest = site.next_in().unwrap();
        rests.push(rest.as_secs());
        site.pass(rest);
        [batch] = site.claim().try_into().unwrap();
    }
    assert_eq!(rests, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 1200, 3600]);
    site.settle(&batch, Some(&DeliveryError::Refused("gone".into())));
    site.transact(|txn| Ok(txn.add_event(EventKind::Reloaded, txn.now, String::new())?));
    assert_eq!((site.told(), site.next_in()), (vec![(Kind::Failed, 1)], None));
}

#[test]
fn a_claim_passes_only_from_a_dead_courier_and_never_to_another_host_or_file() {
    let mut site = Site::new();
    site.end("a", Outcome::Failed);
    assert_eq!(site.claim().len(), 1);
    site.me.process.pid += 1;
    site.pass(DAY);
    assert_eq!((site.claim(), site.next_in()), (vec![], None));
    site.others_live.set(false);
    site.me.host = "other".parse().unwrap();
    assert_eq!(site.claim(), []);
    site.me.host = "mini".parse().unwrap();
    let file = std::mem::replace(&mut site.policy.audience.file, "/other.toml".into());
    assert_eq!(site.claim(), []);
    site.policy.audience.file = file;
    assert_eq!(site.told(), [(Kind::Failed, 1)]);
}

#[test]
fn a_notice_raised_while_a_message_is_on_its_way_is_not_lost() {
    let site = Site::new();
    site.end("a", Outcome::Failed);
    site.end("a", Outcome::Failed);
    let batch = site.transact(|txn| Ok(delivery::claim_everything(txn)?)).unwrap().remove(0);
    site.end("a", Outcome::Succeeded);
    site.settle(&batch, None);
    assert_eq!(site.told(), [(Kind::Recovered, 2)]);
}

#[test]
fn a_person_is_not_told_that_nothing_is_left_while_a_courier_has_it_in_hand() {
    let mut site = Site::new();
    site.end("a", Outcome::Failed);
    assert_eq!(site.transact(|txn| Ok(delivery::claim(txn)?)).len(), 1);
    site.me.process = "2:2:boot".parse().unwrap();
    assert_eq!(site.transact(|txn| Ok(delivery::claim_everything(txn)?)), None);
    site.others_live.set(false);
    assert_eq!(site.transact(|txn| Ok(delivery::claim_everything(txn)?)).unwrap().len(), 1);
}

#[test]
fn what_a_wrong_clock_wrote_silences_nothing() {
    let site = Site::new();
    let today = site.fixture.borrow().now();
    site.pass(70 * 365 * DAY);
    site.play(3, |_| Outcome::Failed);
    site.fixture.borrow().set_clock(today);
    site.end("sync", Outcome::Failed);
    assert_eq!(site.told(), [(Kind::Failed, 3)]);
}

#[test]
fn a_stranded_run_is_told_once() {
    let site = Site::new();
    let mut run = site.pending("a");
    site.transact(|txn| Ok(txn.save(&mut run)?));
    for told in [vec![(Kind::Stranded, 1)], vec![]] {
        site.transact(|txn| Ok(notice::stranded(txn, &run, "its host is silent".into())?));
        assert_eq!(site.told(), told);
        site.pass(DAY);
    }
}

#[test]
fn muted_events_are_not_told_and_leave_the_others_prompt() {
    let mut site = Site::new();
    site.policy.audience.muted = [Kind::Missed, Kind::Recovered].into();
    let story = [Outcome::Missed, Outcome::Failed, Outcome::Succeeded, Outcome::Failed];
    let failed = |minute| (minute, vec![(Kind::Failed, 1)]);
    assert_eq!(site.play(4, |minute| story[minute as usize]), [failed(1), failed(3)]);
}

#[test]
fn no_audience_leaves_no_rows_and_old_rows_are_pruned() {
    let rows = |site: &Site| {
        site.transact(|txn| {
            Ok((txn.tx.queued_notices(None)?.len(), txn.tx.streak("result a")?.is_some()))
        })
    };
    let silent = Site::with(&[]);
    silent.end("a", Outcome::Failed);
    assert_eq!(rows(&silent), (0, false));

    let site = Site::new();
    site.end("a", Outcome::Failed);
    for (days, left) in [(89, (1, true)), (2, (0, false))] {
        site.pass(days * DAY);
        pruning::prune(&site, &site.policy, pruning::Scope::ByHand).unwrap();
        assert_eq!(rows(&site), left);
    }
}
