//! The delivery process, which sends stored notices, and the functions that start it.

use std::io::{self, ErrorKind, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offpeak_core::model::clock::{Awake, between};
use offpeak_core::model::duration::{HOUR, SECOND};
use offpeak_core::model::error::CoreError;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::error::Fault;
use offpeak_core::model::notice::{Kind, Notice, Route};
use offpeak_core::notice::delivery::{self, Batch, DeliveryError, LONGEST_BACKOFF};
use offpeak_core::ports::transaction::Machine;
use serde::Deserialize;

use super::attachments::Attachments;
use super::message::Message;
use super::{Channels, Sent, helper};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, Settings};
use crate::os::{binary, clock, detach};
use crate::runtime::machine::LocalMachine;

/// With no daemon, one delivery process keeps retrying for up to this long.
const RETRY_LIMIT: Duration = HOUR;
/// The lock that the retrying process holds. It is greater than every run's id.
const RETRY_LOCK: i64 = i64::MAX - 1;
/// With the delays between them, these take about four minutes.
const UNSTORED_TRIES: u32 = 9;

/// A notice that is not in the store: its kind and its text.
type Unstored = (Kind, String);

/// How long it is until there is something to deliver.
fn time_to_next(machine: &LocalMachine) -> CoreResult<Option<Duration>> {
    if machine.settings.policy.audience.is_empty() {
        return Ok(None);
    }
    machine.look(|txn| Ok(delivery::next_due(txn)?.map(|due| between(txn.now, due))))
}

/// The process gets the settings in force, so that it can report a jobs file that does not parse.
fn start(globals: &Globals, settings: &Settings, unstored: Option<Unstored>) -> io::Result<()> {
    let mut command = helper(&binary::for_child(), "courier");
    command.envs(config::nested_env(globals, settings, false));
    command.env_remove(config::SUPERVISOR_DATABASE);
    let mut input = serde_json::to_vec(settings)?;
    unstored.map_or(Ok(()), |unstored| serde_json::to_writer(&mut input, &unstored))?;
    detach::spawn_fed(&mut command)?.write_all(&input)
}

/// Sends a notice about the store itself. The notice is not stored, so it is lost if this fails.
pub fn send_unstored(globals: &Globals, settings: &Settings, kind: Kind, text: &str) {
    if settings.policy.audience.wants(kind) {
        let _ = start(globals, settings, Some((kind, text.into())));
    }
}

/// Starts a delivery process if one is needed. On a failure, the notices wait for the next call.
pub fn start_if_due(machine: &LocalMachine, globals: &Globals) {
    let Ok(Some(wait)) = time_to_next(machine) else { return };
    let has_retrier = || machine.has_daemon() || machine.is_held(RETRY_LOCK);
    if wait.is_zero() || wait <= LONGEST_BACKOFF && !has_retrier() {
        let _ = start(globals, &machine.settings, None);
    }
}

/// Lets the daemon start a delivery process when a notice is due.
#[derive(Default)]
pub struct Scheduler {
    /// Until then, the last delivery process may not have claimed its notices yet.
    not_before: Awake,
    /// The channel failures that are already logged.
    problems: Vec<String>,
}

impl Scheduler {
    /// Gives the time of the next check, if one is needed. A delivery process that leaves notices
    /// queued wakes the daemon.
    pub fn attend(
        &mut self,
        machine: &LocalMachine,
        globals: &Globals,
        mut log: impl FnMut(&str),
    ) -> CoreResult<Option<Awake>> {
        let Some(wait) = time_to_next(machine)? else { return Ok(None) };
        let problems = problems(machine)?;
        problems.iter().filter(|it| !self.problems.contains(it)).for_each(|it| log(it));
        self.problems = problems;
        let now = clock::awake();
        if !wait.is_zero() || now < self.not_before {
            return Ok(Some(self.not_before.max(now + wait)));
        }
        self.not_before = now + SECOND / 2;
        let Err(error) = start(globals, &machine.settings, None) else { return Ok(None) };
        log(&format!("cannot start to deliver notices: {error}"));
        // The binary cannot be run, so no job can start either. The daemon reports that itself.
        if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) {
            deliver_due(machine, &Channels::new(globals, &machine.settings))?;
        }
        self.not_before = clock::awake() + 5 * SECOND;
        Ok(Some(self.not_before))
    }
}

fn problems(machine: &LocalMachine) -> CoreResult<Vec<String>> {
    machine.look(|txn| {
        let mut problems = Vec::new();
        for route in Route::all(txn) {
            let problem = txn.tx.channel(&route)?.problem;
            problems
                .extend(problem.map(|why| format!("notices wait for {}: {why}", route.channel)));
        }
        Ok(problems)
    })
}

/// Sends the batches that this process has claimed, in parallel, and records each answer.
pub fn deliver(
    machine: &LocalMachine,
    channels: &Channels<'_>,
    batches: &[Batch],
) -> CoreResult<Vec<(Batch, Sent)>> {
    let now = clock::now();
    let (settings, host) = (&machine.settings, &machine.identity().host);
    let attach = |batch| (batch, Attachments::of(machine, channels.globals, batch));
    let batches = Vec::from_iter(batches.iter().map(attach));
    let (answer, answers) = mpsc::channel();
    thread::scope(|scope| {
        for (name, medium) in settings.notify.channels() {
            let found = batches.iter().find(|(batch, _)| batch.route.channel == name);
            let Some(&(batch, ref attachments)) = found else { continue };
            let message =
                Message { notices: &batch.notices, attachments, host, zone: &settings.zone, now };
            let own = answer.clone();
            let send = move || own.send((batch.clone(), channels.send(medium, &message))).is_ok();
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, send) {
                let error = DeliveryError::Temporary(format!("cannot start a thread: {error}"));
                let _ = answer.send((batch.clone(), Err(error)));
            }
        }
        drop(answer);
        let record =
            |(batch, sent)| record_with_retry(machine, &batch, &sent).map(|()| (batch, sent));
        answers.into_iter().map(record).collect()
    })
}

fn deliver_due(machine: &LocalMachine, channels: &Channels<'_>) -> CoreResult<()> {
    deliver(machine, channels, &machine.change(&[], |txn| Ok(delivery::claim(txn)?))?).map(drop)
}

fn deliver_unstored(machine: &LocalMachine, channels: &Channels<'_>, (kind, text): Unstored) {
    let (settings, host) = (&machine.settings, &machine.identity().host);
    let notices = &[Notice::new(kind, String::new(), text, clock::now())];
    let mut pending: Vec<_> = settings.notify.channels().collect();
    let attachments = &Attachments::default();
    for tries in 1..=UNSTORED_TRIES {
        let message =
            Message { notices, attachments, host, zone: &settings.zone, now: clock::now() };
        let mut delay = Duration::ZERO;
        pending.retain(|(_, medium)| match channels.send(*medium, &message) {
            Ok(()) | Err(DeliveryError::Refused(_)) => false,
            Err(error) => {
                delay = delay.max(error.delay(tries));
                tries < UNSTORED_TRIES
            }
        });
        if pending.is_empty() {
            break;
        }
        thread::sleep(delay);
    }
}

/// Retries while the store is unavailable, because an unrecorded message would be sent again.
fn record_with_retry(machine: &LocalMachine, batch: &Batch, sent: &Sent) -> CoreResult<()> {
    let gives_up_at = clock::awake() + LONGEST_BACKOFF;
    loop {
        match machine.change(&[], |txn| Ok(delivery::record(txn, batch, sent.as_ref().err())?)) {
            Err(CoreError::Store(error))
                if error.fault != Fault::Unusable && clock::awake() < gives_up_at =>
            {
                thread::sleep(SECOND);
            }
            recorded => return recorded,
        }
    }
}

/// The delivery process's main loop. Its settings come on stdin.
pub fn serve(globals: &Globals) -> Result<()> {
    let mut input = serde_json::Deserializer::from_reader(io::stdin().lock());
    let settings = Settings::deserialize(&mut input)
        .map_err(|_| Failure::input("only offpeak itself calls this"))?;
    let machine = LocalMachine::new(settings)?;
    let channels = Channels::new(globals, &machine.settings);
    if let Ok(unstored) = Unstored::deserialize(&mut input) {
        deliver_unstored(&machine, &channels, unstored);
        return Ok(());
    }
    let edited_at = || machine.settings.file.as_ref()?.metadata().ok()?.modified().ok();
    let (edited_at_start, exits_at) = (edited_at(), clock::awake() + RETRY_LIMIT);
    let may_retry = || {
        let is_only = || machine.presence().is_some_and(|presence| presence.try_hold(RETRY_LOCK));
        clock::awake() < exits_at && !machine.has_daemon() && is_only()
    };
    // After an edit, the addresses in these settings may be out of date.
    while edited_at() == edited_at_start && machine.state_dir().exists() {
        match time_to_next(&machine)? {
            Some(Duration::ZERO) => deliver_due(&machine, &channels)?,
            Some(wait) if wait <= LONGEST_BACKOFF && may_retry() => {
                thread::sleep(wait.min(10 * SECOND));
            }
            _ => break,
        }
    }
    Ok(())
}
