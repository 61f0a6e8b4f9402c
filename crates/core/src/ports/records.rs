//! The rows that the rules for runs read and write. A store implements this on its transaction.

use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::model::cause::{Reason, RunId};
use crate::model::cursor::Cursor;
use crate::model::error::StoreResult;
use crate::model::name::{CardId, HostName, JobName, PoolName};
use crate::model::process::ProcessId;
use crate::model::queue::RequestId;
use crate::model::run::{Outcome, Run};
use crate::ports::agents::AgentRecords;
use crate::ports::endings::Endings;
use crate::ports::joins::Joins;
use crate::ports::ledger::Ledger;
use crate::ports::locks::Locks;
use crate::ports::mailbox::Mailbox;
use crate::ports::queue::QueueRecords;
use crate::ports::renames::Renames;
use crate::ports::turns::Turns;

/// A whole transaction.
pub trait Tx: Records + Ledger + Mailbox {}

impl<T: Records + Ledger + Mailbox> Tx for T {}

/// Which runs to read. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub job: Option<JobName>,
    /// The earliest slot.
    pub from: Option<Timestamp>,
    /// The latest slot.
    pub through: Option<Timestamp>,
    /// Empty for any.
    pub outcomes: Vec<Outcome>,
    pub reason: Option<Reason>,
    pub except_reason: Option<Reason>,
    pub host: Option<HostName>,
    pub card: Option<CardId>,
    /// Only rows that cover several missed slots.
    pub only_stretches: bool,
    pub only_started: bool,
    pub only_scheduled: bool,
    pub except_slot: Option<Timestamp>,
    /// Leaves out the attempts at runs that `offpeak queue add` made.
    pub except_queued: bool,
    /// Only this many, from the newest end.
    pub latest: Option<u32>,
}

impl Filter {
    pub fn job(job: &JobName) -> Self {
        Self { job: Some(job.clone()), ..Self::default() }
    }

    pub fn slot(job: &JobName, slot: Timestamp) -> Self {
        Self { from: Some(slot), through: Some(slot), ..Self::job(job) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    /// `None` pauses every job.
    pub job: Option<JobName>,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub note: Option<String>,
}

impl Pause {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    pub fn is_of(&self, job: &JobName) -> bool {
        self.job.as_ref().is_none_or(|paused| paused == job)
    }

    pub fn covers(&self, job: &JobName, now: Timestamp) -> bool {
        self.is_in_force(now) && self.is_of(job)
    }

    pub fn contains(&self, instant: Timestamp) -> bool {
        self.since <= instant && self.is_in_force(instant)
    }
}

/// What `once_per` needs of a success, once its run has been pruned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DoneMark {
    pub slot: Timestamp,
    pub local_slot: DateTime,
    pub ended_at: Timestamp,
}

impl DoneMark {
    pub fn of(success: &Run) -> Self {
        let ended_at = success.ended_at.unwrap_or(success.slot);
        Self { slot: success.slot, local_slot: success.local_slot, ended_at }
    }
}

crate::word_enum! {
    pub enum EventKind ("an event") {
        Started = "started",
        Stopped = "stopped",
        Sleep = "sleep",
        Reloaded = "reloaded",
        BrokenEdit = "broken_edit",
        Clock = "clock",
    }
}

/// Something that happened to a daemon or its machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub host: HostName,
    pub kind: EventKind,
    pub began_at: Timestamp,
    pub ended_at: Timestamp,
    pub detail: String,
}

/// Some of the runs that daemons hold.
#[derive(Clone, Copy, Debug)]
pub enum Held<'a> {
    By(&'a ProcessId),
    /// Those of one job or of all that wait for no later time.
    Due {
        job: Option<&'a JobName>,
        by: Timestamp,
    },
}

pub trait Records: AgentRecords + Turns + QueueRecords + Joins + Locks + Renames + Endings {
    /// Lets this transaction return before it is on disk, because losing it in a power cut is
    /// harmless. A later durable transaction makes it durable too.
    fn skip_sync(&mut self);

    /// Stores a new run and gives it its id.
    fn insert_run(&mut self, run: &mut Run) -> StoreResult<()>;
    fn update_run(&mut self, run: &Run) -> StoreResult<()>;
    fn delete_run(&mut self, id: RunId) -> StoreResult<()>;
    fn run(&mut self, id: RunId) -> StoreResult<Option<Run>>;
    /// The pending and running runs of one job or of all, by id.
    fn open_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>>;
    /// The open runs that have a supervisor, by id.
    fn supervised_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>>;
    /// The pending runs that have neither a supervisor nor a daemon. With `host`, it leaves out
    /// those that other hosts queued.
    fn unowned_runs(&mut self, host: Option<&HostName>) -> StoreResult<Vec<Run>>;
    /// The first `most` of a job's runs before `id` that a daemon holds at a gate. With
    /// `followers_due_by`, also those with no supervisor that follow another job, and are due then.
    /// It leaves out queued runs.
    fn waiting_ahead(
        &mut self,
        job: &JobName,
        id: RunId,
        followers_due_by: Option<Timestamp>,
        most: u32,
    ) -> StoreResult<Vec<Run>>;
    fn first_held_by_each_daemon(&mut self) -> StoreResult<Vec<Run>>;
    fn held_by(
        &mut self,
        daemon: &ProcessId,
    ) -> StoreResult<Vec<(RunId, JobName, Option<RequestId>)>>;
    /// [`Run::release`], for many runs at once.
    fn release_held(&mut self, held: Held<'_>) -> StoreResult<()>;
    /// Visits runs in order of slot, then id.
    fn each_run(&mut self, filter: &Filter, visit: &mut dyn FnMut(Run)) -> StoreResult<()>;
    /// For each job that has one, its latest run with one of `outcomes`. Quick however long the
    /// history, for every ended outcome, for success alone, and for [`crate::report::FAILURES`].
    fn latest_of_each_job(&mut self, outcomes: &[Outcome]) -> StoreResult<Vec<Run>>;
    /// The jobs with a run whose slot is before `instant`.
    fn jobs_with_runs_before(&mut self, instant: Timestamp) -> StoreResult<Vec<JobName>>;
    /// Deletes up to `most` of a job's runs whose slot and end are both before `instant`, oldest
    /// first, and says how many. An attempt stays as long as the one before it, whose end a wrong
    /// clock may have dated later: alone, that one would seem to be lost.
    fn delete_runs_before(
        &mut self,
        job: &JobName,
        instant: Timestamp,
        except: Option<RunId>,
        most: u32,
    ) -> StoreResult<u64>;

    fn done_marks(&mut self, job: &JobName) -> StoreResult<Vec<DoneMark>>;

    /// Adds `marks`, and then deletes all but the job's latest `most`.
    fn add_done_marks(&mut self, job: &JobName, marks: &[DoneMark], most: u32) -> StoreResult<()>;

    fn seat_holders(&mut self, pool: &PoolName) -> StoreResult<Vec<Run>>;
    /// The first `most` runs in a pool's line.
    fn seat_waiters(&mut self, pool: &PoolName, most: u32) -> StoreResult<Vec<Run>>;
    fn last_ticket(&mut self, pool: &PoolName) -> StoreResult<Option<i64>>;

    fn cursor(&mut self, job: &JobName) -> StoreResult<Option<Cursor>>;
    /// `None` deletes it.
    fn set_cursor(&mut self, job: &JobName, cursor: Option<&Cursor>) -> StoreResult<()>;
    fn jobs_with_cursors(&mut self) -> StoreResult<Vec<JobName>>;

    fn pauses(&mut self) -> StoreResult<Vec<Pause>>;
    fn set_pause(&mut self, pause: &Pause) -> StoreResult<()>;
    fn delete_pause(&mut self, job: Option<&JobName>) -> StoreResult<()>;

    /// The pauses of `job`, and of every job, that were lifted or replaced.
    fn past_pauses(&mut self, job: &JobName) -> StoreResult<Vec<Pause>>;

    /// Its `until` is when it ended.
    fn add_past_pause(&mut self, pause: &Pause) -> StoreResult<()>;

    fn delete_past_pauses_before(&mut self, instant: Timestamp) -> StoreResult<()>;

    fn last_paced_start(&mut self, host: &HostName) -> StoreResult<Option<Timestamp>>;
    fn set_last_paced_start(&mut self, host: &HostName, at: Timestamp) -> StoreResult<()>;

    fn add_event(&mut self, event: &Event) -> StoreResult<()>;
    /// The events that ended at or after `since`, in the order in which they were added.
    fn events(&mut self, since: Timestamp) -> StoreResult<Vec<Event>>;
    fn delete_events_before(&mut self, instant: Timestamp) -> StoreResult<()>;

    fn runs(&mut self, filter: &Filter) -> StoreResult<Vec<Run>> {
        let mut runs = Vec::new();
        self.each_run(filter, &mut |run| runs.push(run))?;
        Ok(runs)
    }

    fn latest_run(&mut self, filter: Filter) -> StoreResult<Option<Run>> {
        Ok(self.runs(&Filter { latest: Some(1), ..filter })?.pop())
    }
}
