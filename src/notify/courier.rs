//! The process that delivers stored notices, and the ways in which it is sent for.

use std::io::{self, ErrorKind, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offpeak_core::clock::{Awake, between};
use offpeak_core::duration::{HOUR, SECOND};
use offpeak_core::notice::delivery::{self, LONGEST_BACKOFF, Parcel, Setback};
use offpeak_core::notice::{Kind, Notice, Route};
use offpeak_core::quota::QuotaError;
use offpeak_core::quota::QuotaResult;
use offpeak_core::store::Fault;
use offpeak_core::turn::Machine;
use serde::Deserialize;

use super::message::Message;
use super::{Post, Sent, helper};
use crate::config::{self, Settings};
use crate::context::Globals;
use crate::failure::{Failure, Result};
use crate::machine::LocalMachine;
use crate::os::{binary, clock, detach};

/// With no daemon, one courier stays for up to this long, for a network that may come back.
const STAY: Duration = HOUR;
/// The lock that this courier holds. It is beyond every run's id.
const STAYING_KEY: i64 = i64::MAX - 1;
/// With the rests between them, these take about four minutes.
const UNSTORED_TRIES: u32 = 9;

/// A notice that is not in the store: its kind and its text.
type Unstored = (Kind, String);

/// How long it is until there is something to deliver.
fn time_to_next(machine: &LocalMachine) -> QuotaResult<Option<Duration>> {
    if machine.settings.policy.audience.is_empty() {
        return Ok(None);
    }
    machine.look(|turn| Ok(delivery::next_due(turn)?.map(|due| between(turn.now, due))))
}

/// It is handed the settings in force, so a broken edit cannot keep it from telling of that edit.
fn start(globals: &Globals, settings: &Settings, unstored: Option<Unstored>) -> io::Result<()> {
    let mut command = helper(&binary::for_child(), "courier");
    command.envs(config::nested_env(globals, settings, false));
    command.env_remove(config::SUPERVISOR_DATABASE);
    let mut orders = serde_json::to_vec(settings)?;
    unstored.map_or(Ok(()), |unstored| serde_json::to_writer(&mut orders, &unstored))?;
    detach::spawn_fed(&mut command)?.write_all(&orders)
}

/// Tells of the store itself, so the notice is kept nowhere. It is lost if this fails.
pub fn send_unstored(globals: &Globals, settings: &Settings, kind: Kind, text: &str) {
    if settings.policy.audience.wants(kind) {
        let _ = start(globals, settings, Some((kind, text.into())));
    }
}

/// For a process that is about to exit. If this fails, the notices wait for the next one.
pub fn send_off(machine: &LocalMachine, globals: &Globals) {
    let Ok(Some(wait)) = time_to_next(machine) else { return };
    let is_seen_to = || machine.has_daemon() || machine.is_held(STAYING_KEY);
    if wait.is_zero() || wait <= LONGEST_BACKOFF && !is_seen_to() {
        let _ = start(globals, &machine.settings, None);
    }
}

/// The daemon's part: it keeps the time, and starts a courier when something is due.
#[derive(Default)]
pub struct Watch {
    /// Until then, the last courier may not have claimed its letters yet.
    rests_until: Awake,
    /// What has been said of channels that fail.
    problems: Vec<String>,
}

impl Watch {
    /// Says when to look again, if there is any need. A courier that leaves letters sends a nudge.
    pub fn attend(
        &mut self,
        machine: &LocalMachine,
        globals: &Globals,
        mut say: impl FnMut(&str),
    ) -> QuotaResult<Option<Awake>> {
        let Some(wait) = time_to_next(machine)? else { return Ok(None) };
        let problems = problems(machine)?;
        problems.iter().filter(|it| !self.problems.contains(it)).for_each(|it| say(it));
        self.problems = problems;
        let now = clock::awake();
        if !wait.is_zero() || now < self.rests_until {
            return Ok(Some(self.rests_until.max(now + wait)));
        }
        self.rests_until = now + SECOND / 2;
        let Err(error) = start(globals, &machine.settings, None) else { return Ok(None) };
        say(&format!("cannot start to deliver notices: {error}"));
        // No supervisor can start either, so the daemon has the time, and someone must hear of it.
        if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) {
            deliver_due(machine, &Post::new(globals, &machine.settings))?;
        }
        self.rests_until = clock::awake() + 5 * SECOND;
        Ok(Some(self.rests_until))
    }
}

fn problems(machine: &LocalMachine) -> QuotaResult<Vec<String>> {
    machine.look(|turn| {
        let mut problems = Vec::new();
        for route in Route::all(turn) {
            let problem = turn.tx.channel(&route)?.problem;
            problems
                .extend(problem.map(|why| format!("notices wait for {}: {why}", route.channel)));
        }
        Ok(problems)
    })
}

/// Sends the parcels that this process has claimed, side by side, and records each answer.
pub fn deliver(
    machine: &LocalMachine,
    post: &Post<'_>,
    parcels: &[Parcel],
) -> QuotaResult<Vec<(Parcel, Sent)>> {
    let now = clock::now();
    let (settings, host) = (&machine.settings, &machine.identity().host);
    let (answer, answers) = mpsc::channel();
    thread::scope(|scope| {
        for (name, medium) in settings.notify.channels() {
            let Some(parcel) = parcels.iter().find(|it| it.route.channel == name) else { continue };
            let message = Message { notices: &parcel.notices, host, zone: &settings.zone, now };
            let own = answer.clone();
            let send = move || own.send((parcel.clone(), post.send(medium, &message))).is_ok();
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, send) {
                let setback = Setback::Passing(format!("cannot start a thread: {error}"));
                let _ = answer.send((parcel.clone(), Err(setback)));
            }
        }
        drop(answer);
        let record = |(parcel, sent)| settle(machine, &parcel, &sent).map(|()| (parcel, sent));
        answers.into_iter().map(record).collect()
    })
}

fn deliver_due(machine: &LocalMachine, post: &Post<'_>) -> QuotaResult<()> {
    deliver(machine, post, &machine.change(&[], |turn| Ok(delivery::claim(turn)?))?).map(drop)
}

fn deliver_unstored(machine: &LocalMachine, post: &Post<'_>, (kind, text): Unstored) {
    let (settings, host) = (&machine.settings, &machine.identity().host);
    let notices = &[Notice::new(kind, String::new(), text, clock::now())];
    let mut channels: Vec<_> = settings.notify.channels().collect();
    for tries in 1..=UNSTORED_TRIES {
        let message = Message { notices, host, zone: &settings.zone, now: clock::now() };
        let mut rest = Duration::ZERO;
        channels.retain(|(_, medium)| match post.send(*medium, &message) {
            Ok(()) | Err(Setback::Refused(_)) => false,
            Err(setback) => {
                rest = rest.max(setback.rest(tries));
                tries < UNSTORED_TRIES
            }
        });
        if channels.is_empty() {
            break;
        }
        thread::sleep(rest);
    }
}

/// A message that went but is not recorded would go again, so a store that is away is waited for.
fn settle(machine: &LocalMachine, parcel: &Parcel, sent: &Sent) -> QuotaResult<()> {
    let gives_up_at = clock::awake() + LONGEST_BACKOFF;
    loop {
        match machine.change(&[], |turn| Ok(delivery::settle(turn, parcel, sent.as_ref().err())?)) {
            Err(QuotaError::Store(error))
                if error.fault != Fault::Unusable && clock::awake() < gives_up_at =>
            {
                thread::sleep(SECOND);
            }
            settled => return settled,
        }
    }
}

/// The courier's life, with its settings on stdin.
pub fn serve(globals: &Globals) -> Result<()> {
    let mut orders = serde_json::Deserializer::from_reader(io::stdin().lock());
    let settings = Settings::deserialize(&mut orders)
        .map_err(|_| Failure::input("only offpeak itself calls this"))?;
    let machine = LocalMachine::new(settings)?;
    let post = Post::new(globals, &machine.settings);
    if let Ok(unstored) = Unstored::deserialize(&mut orders) {
        deliver_unstored(&machine, &post, unstored);
        return Ok(());
    }
    let edited_at = || machine.settings.file.as_ref()?.metadata().ok()?.modified().ok();
    let (as_given, leaves_at) = (edited_at(), clock::awake() + STAY);
    let may_stay = || {
        let is_only = || machine.presence().is_some_and(|presence| presence.try_hold(STAYING_KEY));
        clock::awake() < leaves_at && !machine.has_daemon() && is_only()
    };
    // After an edit, the addresses that it was given may be the wrong ones.
    while edited_at() == as_given && machine.state_dir().exists() {
        match time_to_next(&machine)? {
            Some(Duration::ZERO) => deliver_due(&machine, &post)?,
            Some(wait) if wait <= LONGEST_BACKOFF && may_stay() => {
                thread::sleep(wait.min(10 * SECOND));
            }
            _ => break,
        }
    }
    Ok(())
}
