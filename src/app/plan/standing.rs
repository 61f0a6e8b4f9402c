//! What the store holds now, and a plan goes on from.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use offpeak_core::model::agent::{AgentName, Client};
use offpeak_core::model::agent_state::AgentState;
use offpeak_core::model::chain::JoinMark;
use offpeak_core::model::clock::{before, between, just_before};
use offpeak_core::model::cursor::Cursor;
use offpeak_core::model::duration::{DAY, HOUR};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{Account, JobName, QuotaName, QuotaRef};
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::ledger::{Hold, Use, UseQuery};
use offpeak_core::ports::records::{DoneMark, Filter, Pause};
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::control;

const MOST_USES: u32 = 100_000;
/// The work of playing them grows with the square of their number.
const MOST_OWED: usize = 500;
/// How many of a job's latest successes are read for its `once_per`.
const LATEST_SUCCESSES: u32 = 20;

#[derive(Clone, Default)]
pub struct Standing {
    /// When it takes effect. `None` if the plan's days are over, or there is no store.
    pub at: Option<Timestamp>,
    pub holds: Vec<Hold>,
    /// Every account that has been used.
    accounts: Vec<QuotaRef>,
    pub pauses: Vec<Pause>,
    pub(super) agents: BTreeMap<AgentName, AgentState>,
    /// The rest are empty unless `at` is the present.
    pub uses: BTreeMap<QuotaRef, Vec<Use>>,
    pub(super) turns: BTreeMap<JobName, Turn>,
    pub(super) done: BTreeMap<JobName, Vec<DoneMark>>,
    pub(super) joins: BTreeMap<JobName, Vec<JoinMark>>,
    /// The runs that are running, and the followers, slots and attempts that wait. Queued runs are
    /// read apart.
    pub open: Vec<Run>,
    /// The cursors of the jobs with slots that have passed with no daemon.
    pub behind: BTreeMap<JobName, Cursor>,
    /// The pauses of those jobs that have ended.
    pub(super) past_pauses: Vec<Pause>,
}

/// How far back a quota's rules can count.
fn sight(rules: &Rules, now: Timestamp) -> Timestamp {
    let days = match rules.per.keys().max() {
        Some(Unit::Month) => 31,
        Some(Unit::Week) => 7,
        _ => 1,
    };
    before(now, rules.reach().max(days * DAY + HOUR))
}

/// When the plan of `span` takes over the store: now, if it begins by tomorrow, or else at its start.
pub(super) fn takeover_time(span: Period, now: Timestamp) -> Timestamp {
    if between(now, span.start) <= DAY + HOUR { now } else { span.start }
}

impl Standing {
    /// `now` is a whole second. `jobs` is in name order.
    pub(super) fn read(
        txn: &mut Transaction<'_>,
        jobs: &[Job],
        span: Period,
        now: Timestamp,
    ) -> StoreResult<Self> {
        if span.end <= now {
            return Ok(Self::default());
        }
        let at = takeover_time(span, now);
        let mut standing = Self { at: Some(at), pauses: txn.tx.pauses()?, ..Self::default() };
        standing.pauses.retain(|pause| pause.is_in_force(at));
        let mut names = BTreeSet::from_iter(txn.tx.quota_names()?);
        names.extend(txn.policy.quotas.rules.keys().cloned());
        names.extend(Client::ALL.iter().map(|client| client.quota()));
        for name in &names {
            standing.holds.extend(txn.tx.holds(name)?.into_iter().filter(|hold| hold.until > at));
            let known = txn.tx.known(name)?.into_iter().flat_map(|known| known.accounts);
            standing
                .accounts
                .extend(known.map(|account| QuotaRef { quota: name.clone(), account }));
        }
        let agents = jobs.iter().filter_map(|job| Some(&job.agent.as_ref()?.name));
        let with_whole =
            |name: &AgentName| [name.clone(), AgentName { account: None, ..name.clone() }];
        for name in BTreeSet::from_iter(agents.flat_map(with_whole)) {
            let state = txn.tx.agent_state(&name)?;
            standing.agents.extend((state != AgentState::default()).then_some((name, state)));
        }
        if at == now {
            standing.read_work(txn, jobs)?;
        }
        Ok(standing)
    }

    fn read_work(&mut self, txn: &mut Transaction<'_>, jobs: &[Job]) -> StoreResult<()> {
        for to in &self.accounts {
            let Some(rules) = txn.policy.quotas.rules.get(&to.quota) else { continue };
            let query = UseQuery::After { at: sight(rules, txn.now), id: "", limit: MOST_USES };
            let uses = txn.tx.uses(to, query)?;
            self.uses.extend((!uses.is_empty()).then(|| (to.clone(), uses)));
        }
        self.turns = txn.tx.turns(None)?;
        for job in jobs {
            let cursor = txn.tx.cursor(&job.name)?;
            if let Some(cursor) = cursor.filter(|it| it.latest_unclaimed(txn.now).is_some()) {
                self.behind.insert(job.name.clone(), cursor);
                for pause in control::pauses_of(txn, &job.name)? {
                    if !pause.is_in_force(txn.now) && !self.past_pauses.contains(&pause) {
                        self.past_pauses.push(pause);
                    }
                }
            }
            if job.once_per.is_some() {
                let successes = txn.tx.runs(&Filter {
                    outcomes: vec![Outcome::Succeeded],
                    except_queued: true,
                    latest: Some(LATEST_SUCCESSES),
                    ..Filter::job(&job.name)
                })?;
                let mut marks = txn.tx.done_marks(&job.name)?;
                marks.extend(successes.iter().filter(|it| !it.is_queued_work()).map(DoneMark::of));
                self.done.insert(job.name.clone(), marks);
            }
            if job.after.is_join() {
                self.joins.insert(job.name.clone(), txn.tx.join_marks(&job.name)?);
            }
        }
        self.open = txn.tx.open_runs(None)?;
        self.open.retain(|run| {
            // A standalone run that waits has limits that only its own process knows.
            (run.origin != Origin::Manual || run.outcome == Outcome::Running)
                && run.origin != Origin::Queue
                && jobs.binary_search_by(|job| job.name.cmp(&run.job)).is_ok()
        });
        self.open.sort_by_key(|run| (run.outcome != Outcome::Running, run.id));
        self.open.truncate(MOST_OWED);
        Ok(())
    }

    /// The account of `quota` that is the likeliest to have room. `None` if it is used with none.
    pub(super) fn freest_account(&self, quota: &QuotaName) -> Option<Account> {
        let own = || self.accounts.iter().filter(|to| to.quota == *quota);
        // A quota has use under only one of the two spellings.
        let used = own().find(|to| self.uses.contains_key(to));
        let is_in_use =
            |to: &&QuotaRef| used.is_none_or(|it| it.account.is_some() == to.account.is_some());
        let freest = own().filter(is_in_use).min_by_key(|to| {
            let held_until =
                self.holds.iter().filter(|hold| hold.on == **to).map(|it| it.until).max();
            (held_until, self.uses.get(to).and_then(|uses| uses.last()).map(|it| it.at))
        });
        freest?.account.clone()
    }

    /// An agent's job obeys its holds and its `max_share` even if it is charged to no quota.
    pub(super) fn may_delay(&self, job: &Job) -> bool {
        job.agent.is_some() && !(self.holds.is_empty() && self.agents.is_empty())
            || self.open.iter().any(|run| run.job == job.name)
            || self.behind.contains_key(&job.name)
    }

    /// Whether no daemon has been there for a slot of `job` that was `due` then.
    pub(super) fn was_unwatched(&self, job: &JobName, due: Timestamp) -> bool {
        self.behind.get(job).and_then(Cursor::next_due).is_some_and(|first| first <= due)
    }

    /// The slots that a daemon would catch up, or find too late.
    pub(super) fn unclaimed_slots(&self) -> impl Iterator<Item = Timestamp> {
        let latest = |cursor: &Cursor| cursor.latest_unclaimed(just_before(self.at?));
        self.behind.values().filter_map(latest).map(|slot| slot.at)
    }
}
