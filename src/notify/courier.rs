//! The process that delivers stored notices, and the ways in which it is sent for.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offpeak_core::clock::{Awake, between};
use offpeak_core::duration::{HOUR, SECOND};
use offpeak_core::notice::Route;
use offpeak_core::notice::delivery::{self, LONGEST_BACKOFF, Parcel};
use offpeak_core::quota::QuotaError;
use offpeak_core::quota::QuotaResult;
use offpeak_core::store::Fault;
use offpeak_core::turn::Machine;

use super::message::Message;
use super::{Post, Sent, helper};
use crate::config::{self, Settings};
use crate::context::Globals;
use crate::failure::{Failure, Result};
use crate::machine::LocalMachine;
use crate::os::{clock, detach};

/// With no daemon, one courier stays for up to this long, for a network that may come back.
const STAY: Duration = HOUR;
/// The lock that this courier holds. It is beyond every run's id.
const STAYING_KEY: i64 = i64::MAX - 1;

/// How long it is until there is something to deliver.
fn time_to_next(machine: &LocalMachine) -> QuotaResult<Option<Duration>> {
    if machine.settings.policy.audience.is_empty() {
        return Ok(None);
    }
    machine.look(|turn| Ok(delivery::next_due(turn)?.map(|due| between(turn.now, due))))
}

/// It is handed the settings in force, so a broken edit cannot keep it from telling of that edit.
fn start(binary: &Path, globals: &Globals, settings: &Settings) -> io::Result<()> {
    let mut command = helper(binary, "courier");
    command.envs(config::nested_env(globals, settings, false));
    detach::spawn_fed(&mut command)?.write_all(&serde_json::to_vec(settings)?)
}

/// For a process that is about to exit. If this fails, the notices wait for the next one.
pub fn send_off(machine: &LocalMachine, globals: &Globals) {
    let Ok(Some(wait)) = time_to_next(machine) else { return };
    let is_seen_to = || machine.has_daemon() || machine.is_held(STAYING_KEY);
    if wait.is_zero() || wait <= LONGEST_BACKOFF && !is_seen_to() {
        let _ =
            std::env::current_exe().and_then(|binary| start(&binary, globals, &machine.settings));
    }
}

/// The daemon's part: it keeps the time, and starts a courier when something is due.
pub struct Watch {
    /// Found once: after an upgrade the system would name the file that was deleted.
    binary: PathBuf,
    /// Until then, the last courier may not have claimed its letters yet.
    rests_until: Awake,
    /// What has been said of channels that fail.
    problems: Vec<String>,
}

impl Watch {
    pub fn new() -> Result<Self> {
        let binary = std::env::current_exe()
            .map_err(|error| Failure::cannot("find offpeak's own binary", error))?;
        Ok(Self { binary, rests_until: clock::awake(), problems: Vec::new() })
    }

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
        if let Err(error) = start(&self.binary, globals, &machine.settings) {
            say(&format!("cannot start to deliver notices: {error}"));
        }
        Ok(None)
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
            let answer = answer.clone();
            scope.spawn(move || answer.send((parcel.clone(), post.send(medium, &message))).is_ok());
        }
        drop(answer);
        let record = |(parcel, sent)| settle(machine, &parcel, &sent).map(|()| (parcel, sent));
        answers.into_iter().map(record).collect()
    })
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
    let settings: Settings = serde_json::from_reader(io::stdin().lock())
        .map_err(|_| Failure::input("only offpeak itself calls this"))?;
    let machine = LocalMachine::new(settings)?;
    let post = Post::new(globals, &machine.settings);
    let edited_at = || machine.settings.file.as_ref()?.metadata().ok()?.modified().ok();
    let (as_given, leaves_at) = (edited_at(), clock::awake() + STAY);
    let may_stay = || {
        let is_only = || machine.presence().is_some_and(|presence| presence.try_hold(STAYING_KEY));
        clock::awake() < leaves_at && !machine.has_daemon() && is_only()
    };
    // After an edit, the addresses that it was given may be the wrong ones.
    while edited_at() == as_given && machine.state_dir().exists() {
        match time_to_next(&machine)? {
            Some(Duration::ZERO) => {
                deliver(&machine, &post, &machine.change(&[], |turn| Ok(delivery::claim(turn)?))?)?;
            }
            Some(wait) if wait <= LONGEST_BACKOFF && may_stay() => {
                thread::sleep(wait.min(10 * SECOND));
            }
            _ => break,
        }
    }
    Ok(())
}
