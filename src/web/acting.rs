//! Takes an action, through the `app` function of its command, unless its page is out of date.

use std::sync::{Mutex, PoisonError};

use offpeak_core::model::cause::RunId;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Unit;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::quota::{Change, Story, Until};
use offpeak_core::run::redo::Request;

use super::action::{Action, CardRef, CardStep, Pressed, RunRef};
use crate::app::queue::{self, NewRun};
use crate::app::reporter::{self, Reporter};
use crate::app::selection::Selection;
use crate::app::{ack, card, control, offers, quota, retry};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;
use crate::view::{self, View};

const NO_DAEMON: &str = "no daemon is running here, so no job starts by itself; \
    `offpeak service install` starts one";
const OPEN: &[Outcome] = &[Outcome::Pending, Outcome::Running];
/// For a card's story.
const NOTE: Option<&str> = Some("from the dashboard");

pub enum Answer {
    Done(Done),
    /// Nothing has changed yet.
    Asks(Box<Question>),
}

pub enum Question {
    Stop(Run),
    /// With the start of its input or command.
    Cancel(Run, Option<String>),
    /// The job that is to run, and the one whose `once_per` that run would pass.
    RunNow(JobName, (JobName, Unit)),
    Release(Run),
    Card(CardStep, Story),
}

/// What the command would print.
pub struct Done {
    pub text: String,
    pub warnings: Vec<String>,
    /// The run that it made.
    pub made: Option<Box<Run>>,
}

impl Done {
    fn of(result: &impl View, warnings: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut text = Vec::new();
        result.text(&mut text).map_err(|error| Failure::cannot("write the result", error))?;
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string();
        let warnings = warnings.into_iter().chain(result.notes()).collect();
        Ok(Self { text, warnings, made: None })
    }
}

pub struct Actor {
    globals: Globals,
    /// Held from the check of an action's mark until it has acted.
    turn: Mutex<()>,
}

fn outdated(what: String) -> Failure {
    Failure::input(what).with_hint("the button was already used, or its page was out of date")
}

fn find(machine: &LocalMachine, RunRef { job, id }: &RunRef) -> Result<Run> {
    let run = machine.look(|txn| Ok(txn.tx.run(*id)?))?.filter(|run| run.job == *job);
    run.ok_or_else(|| reporter::no_such_run(job, *id))
}

/// The run, if it is still as its button showed it.
fn find_as(machine: &LocalMachine, run: &RunRef, outcomes: &[Outcome]) -> Result<Run> {
    let run = find(machine, run)?;
    let state = if run.is_open() { "started" } else { "ended" };
    match outcomes.contains(&run.outcome) {
        true => Ok(run),
        false => Err(outdated(format!("run {} has already {state}: {}", run.id, run.sentence()))),
    }
}

fn require_no_newer_run(machine: &LocalMachine, job: &JobName, seen: Option<RunId>) -> Result<()> {
    match machine.look(|txn| offers::last_run(txn, job))? {
        Some(last) if Some(last) != seen => {
            Err(outdated(format!("{job} already has a newer run, number {last}")))
        }
        _ => Ok(()),
    }
}

fn about_ending(machine: &LocalMachine, run: Run) -> Question {
    match run.outcome {
        Outcome::Pending => {
            let excerpt = queue::excerpt(machine, &run);
            Question::Cancel(run, excerpt)
        }
        _ => Question::Stop(run),
    }
}

fn only(job: &JobName) -> Selection {
    Some(job.clone()).into()
}

impl Actor {
    pub fn new(globals: &Globals) -> Self {
        Self { globals: globals.clone(), turn: Mutex::new(()) }
    }

    pub(super) fn answer(&self, pressed: &Pressed) -> Result<Answer> {
        // A stop is checked in its own transaction, and may wait long for its job.
        let _turn = (!matches!(pressed.action, Action::Stop(_)))
            .then(|| self.turn.lock().unwrap_or_else(PoisonError::into_inner));
        let (machine, _) = reporter::open_store(&self.globals)?;
        if !pressed.is_confirmed
            && let Some(question) = self.question(&machine, &pressed.action)?
        {
            return Ok(Answer::Asks(question.into()));
        }
        self.act(&machine, pressed).map(Answer::Done)
    }

    /// What can lose work, or do it twice, is asked about first.
    fn question(&self, machine: &LocalMachine, action: &Action) -> Result<Option<Question>> {
        Ok(match action {
            Action::Stop(run) => Some(about_ending(machine, find_as(machine, run, OPEN)?)),
            Action::Cancel(run) => {
                Some(about_ending(machine, find_as(machine, run, &[Outcome::Pending])?))
            }
            Action::RunNow { job, last_run } => {
                require_no_newer_run(machine, job, *last_run)?;
                let rule = Reporter::open(&self.globals)?
                    .look(|_, scene| Ok(offers::once_per(scene, job)))?;
                rule.map(|rule| Question::RunNow(job.clone(), rule))
            }
            Action::Release(run) => {
                Some(Question::Release(find_as(machine, run, &[Outcome::Running])?))
            }
            Action::Card(step, CardRef { quota, id, moves }) => {
                let story = card::show(&self.globals, quota, id)?;
                machine.look(|txn| card::require_unchanged(txn, quota, id, Some(*moves)))?;
                Some(Question::Card(*step, story))
            }
            _ => None,
        })
    }

    fn stop(&self, run: &Run) -> Result<Done> {
        let stopped = control::stop_run(&self.globals, run)?
            .ok_or_else(|| outdated(format!("run {} is already being stopped", run.id)))?;
        stopped.failure.clone().map_or_else(|| Done::of(&stopped, None), Err)
    }

    fn act(&self, machine: &LocalMachine, pressed: &Pressed) -> Result<Done> {
        let globals = &self.globals;
        let no_daemon = (!machine.has_daemon()).then(|| NO_DAEMON.to_owned());
        match &pressed.action {
            Action::Retry { run, last_attempt } => {
                let run = find(machine, run)?;
                let last = machine.look(|txn| offers::last_attempt(txn, &run))?;
                if last != *last_attempt {
                    return Err(outdated(format!("run {last} is already a new attempt at it")));
                }
                let request = Request { run: Some(run.id), force: false };
                let queued = retry::queue(globals, &run.job, request)?;
                let done = Done::of(&queued, no_daemon)?;
                Ok(Done { made: Some(queued.run.into()), ..done })
            }
            Action::RunNow { job, last_run } => {
                require_no_newer_run(machine, job, *last_run)?;
                // With it, two dashboards on one store add one run.
                let id = format!("dashboard-after-{}", last_run.unwrap_or(0)).parse()?;
                let added =
                    queue::add(globals, NewRun { id: Some(id), ..NewRun::of(job.clone()) })?;
                let done = Done::of(&added, added.warnings.clone())?;
                Ok(Done { made: Some(added.run.into()), ..done })
            }
            Action::Stop(run) => self.stop(&find_as(machine, run, OPEN)?),
            Action::Cancel(run) => {
                let run = find_as(machine, run, &[Outcome::Pending])?;
                if run.origin != Origin::Queue {
                    return self.stop(&run);
                }
                let cancelled = queue::cancel(globals, &queue::Selection::Numbered(vec![run.id]))?;
                cancelled.failure.clone().map_or_else(|| Done::of(&cancelled, None), Err)
            }
            Action::Ack(run) => {
                let acked = ack::ack_run(globals, find(machine, run)?.id)?;
                match acked.cleared.is_empty() {
                    true => Err(outdated(format!("run {} no longer needs attention", run.id))),
                    false => Done::of(&acked, None),
                }
            }
            Action::Release(run) => {
                let run = find_as(machine, run, &[Outcome::Running])?;
                Done::of(&control::release(globals, Some(&run.job), Some(&run.host), false)?, None)
            }
            Action::LiftHold(run) => {
                let run = find(machine, run)?;
                let holds = machine.look(|txn| offers::holds_agent(txn, run.id))?;
                let agent = run.agent.filter(|_| holds).ok_or_else(|| {
                    outdated(format!("run {} no longer holds its agent back", run.id))
                })?;
                Done::of(
                    &quota::hold(globals, agent.name.quota(), &Until::Lifted, false)?,
                    no_daemon,
                )
            }
            Action::Pause { job, last_pause } => {
                if machine.look(|txn| offers::last_pause(txn, job))? > *last_pause {
                    return Err(outdated(format!("{job} has been paused meanwhile")));
                }
                let paused = control::pause(globals, &only(job), None, None, NOTE)?;
                Done::of(&paused, paused.warnings.clone())
            }
            Action::Resume { job, since } => {
                let pause = machine.look(|txn| offers::pause(txn, job.as_ref()))?;
                if pause.is_none_or(|pause| pause.since != *since) {
                    return Err(outdated("that pause has already ended".into()));
                }
                let resumed = control::resume(globals, &job.clone().into())?;
                Done::of(&resumed, resumed.warning.clone().into_iter().chain(no_daemon))
            }
            Action::Card(step, CardRef { quota, id, moves }) => {
                let (change, warning) = match step {
                    CardStep::Done => (Change::Done { source: None, force: false }, None),
                    CardStep::Requeue => (Change::Requeue, no_daemon),
                    CardStep::Cancel => (Change::Cancel, None),
                    CardStep::Move => {
                        let moved =
                            card::move_card(globals, quota, id, pressed.rebooking, Some(*moves))?;
                        let warnings = view::card::warnings(&moved.result.booked, &moved.no_slot);
                        return Done::of(&moved, warnings.into_iter().chain(no_daemon));
                    }
                };
                let changed = card::change(globals, quota, id, &change, NOTE, Some(*moves))?;
                Done::of(&(&change, changed), warning)
            }
        }
    }
}
