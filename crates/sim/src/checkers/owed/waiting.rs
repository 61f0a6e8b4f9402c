//! The reason that a waiting run gives is true, by the world's own record.

use jiff::Timestamp;
use offpeak_core::model::cause::{Cause, Reason, Wait};
use offpeak_core::model::duration::{DAY, HOUR};
use offpeak_core::model::run::{Origin, Outcome, Run};

use crate::checkers::{Verdict, quotas, require};
use crate::file::{API, Spec};
use crate::record::{Ban, Record, Remains, Start, Survey};

pub fn each_wait_is_true(record: &Record, remains: &Remains) -> Verdict {
    for survey in &record.surveys {
        let is_waiting = |run: &&Run| run.outcome == Outcome::Pending && run.supervisor.is_none();
        for run in survey.open.iter().filter(is_waiting) {
            require(Facts { record, remains, survey }.explain(run), || {
                format!("at {} nothing holds up run {}: {}", survey.at.wall, run.id, run.sentence())
            })?;
        }
    }
    Ok(())
}

/// What was so at any time in the quiet before a survey. A daemon may take that long to notice a change.
struct Facts<'a> {
    record: &'a Record,
    remains: &'a Remains,
    survey: &'a Survey,
}

impl Facts<'_> {
    fn explain(&self, run: &Run) -> bool {
        let (spec, now) = (self.spec(run), self.survey.at.wall);
        if run.not_before > now {
            return self.is_its_time(run, spec);
        }
        match run.reason {
            _ if run.not_before > self.since() => true,
            Some(Reason::Paused) => self.is_banned(&self.record.pauses, run.job.as_str()),
            Some(Reason::Network) => !self.survey.is_online,
            Some(Reason::Overlap) => self.is_behind_another(run),
            Some(Reason::Pool) => self.is_pool_full(spec),
            Some(Reason::Quota) => !spec.job.cards.is_empty() || self.is_short_of_quota(run, spec),
            _ => false,
        }
    }

    fn spec(&self, run: &Run) -> &Spec {
        self.survey.file.spec(run.job.as_str())
    }

    fn since(&self) -> Timestamp {
        self.survey.at.wall - Survey::QUIET
    }

    fn starts(&self) -> impl Iterator<Item = &Start> {
        self.record.starts[..self.survey.starts].iter()
    }

    fn running(&self) -> impl Iterator<Item = &Start> {
        let since = self.survey.at.awake - Survey::QUIET;
        self.starts().filter(move |it| it.ended.as_ref().is_none_or(|(end, _)| end.awake >= since))
    }

    /// Whether it may wait for the time that it names.
    fn is_its_time(&self, run: &Run, spec: &Spec) -> bool {
        // A clock may have been set back by up to a day.
        let slack = if self.survey.at.steps == 0 { std::time::Duration::ZERO } else { DAY };
        let is_within = |length| run.not_before <= self.survey.at.wall + length + slack;
        let is_asked_for =
            || self.record.queued.iter().any(|it| it.is(run) && it.at == Some(run.not_before));
        match run.reason {
            _ if is_asked_for() => true,
            Some(Reason::Retry) => is_within(spec.job.retry_delay.max(HOUR)),
            Some(Reason::QuietHours) => spec.quiet_hour.is_some() && is_within(2 * HOUR),
            Some(Reason::SkipDate) => is_within(spec.times.skipped.len() as u32 * (DAY + HOUR)),
            _ => is_within(std::time::Duration::ZERO),
        }
    }

    fn is_banned(&self, bans: &[Ban], name: &str) -> bool {
        let at = self.survey.at;
        bans.iter().filter(|ban| ban.on == name && ban.set.awake <= at.awake).any(|ban| {
            // One that was set under a wrong clock may be dated again under the right one.
            (ban.until >= self.since() || ban.set.steps != at.steps)
                && ban.lifted.is_none_or(|lifted| lifted.awake + Survey::QUIET >= at.awake)
        })
    }

    /// The first of the job's runs waits for something else, so they do not wait for each other.
    fn is_behind_another(&self, run: &Run) -> bool {
        // It keeps its last reason while its supervisor runs `only_if` or `verify`.
        let is_at_its_checks = |run: &Run| run.supervisor.is_some() && run.origin != Origin::Manual;
        let is_first = |other: &Run| {
            let is_for_later = other.reason == Some(Reason::At) && other.due > self.survey.at.wall;
            // After the clock is set back, a run that was in line waits for its time again.
            let is_in_line = other.reason == Some(Reason::Overlap)
                && other.not_before <= self.since()
                && !is_at_its_checks(other);
            // A slot does not wait for owed work that is itself only waiting.
            let is_passed =
                matches!(run.origin, Origin::Schedule | Origin::CatchUp | Origin::Reboot)
                    && other.supervisor.is_none()
                    && (matches!(other.origin, Origin::Queue | Origin::Retry)
                        || other.retrying.held_since.is_some());
            other.job == run.job && !is_in_line && !is_for_later && !is_passed
        };
        self.survey.open.iter().any(is_first) || self.running().any(|it| it.run.job == run.job)
    }

    fn is_pool_full(&self, spec: &Spec) -> bool {
        let seated = self.running().filter(|start| start.spec.job.pool.is_some()).count();
        // A seat is also kept for a run that has just been let go.
        let is_starting = |run: &&Run| {
            run.outcome == Outcome::Pending && run.supervisor.is_some() && run.pool.is_some()
        };
        let seated = seated + self.survey.open.iter().filter(is_starting).count();
        spec.job.pool.as_ref().is_some_and(|pool| seated >= pool.size.get() as usize)
    }

    /// A run that is cut off just before its job begins stays charged, and the record has no start.
    fn may_have_paid_for_no_start(&self) -> bool {
        let lately = self.survey.at.wall - 2 * DAY..=self.survey.at.wall;
        let never_began = |row: &Run| {
            row.started_at.is_some_and(|at| lately.contains(&at))
                && self.starts().all(|start| start.run.id != row.id)
        };
        *lately.start() <= self.record.pruned_through
            || self.remains.history.iter().any(never_began)
    }

    fn is_short_of_quota(&self, run: &Run, spec: &Spec) -> bool {
        let (record, at) = (self.record, self.survey.at);
        let cost = spec.job.quota.iter().map(|charge| charge.cost.whole()).sum();
        let charged = || self.starts().filter(|start| quotas::charge(start, API) > 0);
        let uses = Vec::from_iter(charged().map(|it| (it.admitted(), quotas::charge(it, API))));
        let is_full_at =
            |instant| quotas::broken_rule(record, API, &uses, (instant, cost)).is_some();
        // The record cannot say when offpeak counts a use that was made under another clock.
        let is_in_doubt = |start: &Start| {
            start.began.steps != at.steps
                && start.began.real.max(start.began.wall) + 2 * DAY > at.wall
                || start.began.leaps != at.leaps && !start.began.clock_is_sane()
        };
        // One that is made while the store is hours ahead of the clock counts at both times.
        let may_count_twice = |start: &Start| {
            let used = start.began.wall;
            let is_just_before = |(_, to): &(u32, Timestamp)| (*to..*to + DAY).contains(&used);
            used + 2 * DAY > at.wall
                && (record.clock_settings.iter().any(is_just_before)
                    || record.was_spent_early(used))
        };
        let has_a_rival = self.survey.file.specs.iter().any(|other| {
            other.job.name != run.job && other.is_listed && !other.job.quota.is_empty()
        });
        self.is_banned(&record.holds, API)
            || is_full_at(self.since())
            || is_full_at(at.wall)
            || uses.iter().any(|(used, _)| *used >= self.since())
            || charged().any(is_in_doubt)
            || charged().any(may_count_twice)
            // A gap that ends near a wrong clock's time looks like a return to it, and uses count again.
            || record.was_spent_early(at.wall)
            || self.may_have_paid_for_no_start()
            || has_a_rival && matches!(run.cause, Some(Cause::Waits(Wait::Priority(_))))
    }
}
