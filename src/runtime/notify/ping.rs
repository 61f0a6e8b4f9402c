//! Reports each start and end to a monitor that uses the healthchecks.io protocol.
//!
//! Pings are not stored. The monitor dates a ping by its arrival, so a late one would mislead it,
//! and it raises its own alarm when none comes.

use std::collections::VecDeque;
use std::io::{self, BufRead, Write};
use std::process::ChildStdin;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::secret::Secret;
use offpeak_core::model::text::printable;
use offpeak_core::notice::delivery::DeliveryError;
use offpeak_core::notice::is_tried_again;
use offpeak_core::notice::ping::Ping;
use serde::{Deserialize, Serialize};

use super::{Sent, helper, http};
use crate::os::binary;
use crate::os::{clock, detach};
use crate::runtime::machine::LocalMachine;

/// How long a ping is retried for.
const RETRY_LIMIT: Duration = MINUTE;

/// One ping, ready to send.
#[derive(Serialize, Deserialize)]
pub struct Request {
    url: Secret,
    body: String,
    is_start: bool,
    /// The same in the start and the end of one run.
    rid: Option<String>,
}

impl Request {
    pub fn new(base: &Secret, ping: Ping, text: &str) -> Self {
        let step = match ping {
            Ping::Start => "start".into(),
            Ping::Success => String::new(),
            Ping::Exit(code) => code.to_string(),
            Ping::Fail => "fail".into(),
            Ping::Log => "log".into(),
        };
        let url = Secret::new(http::extended(base, &step, ""));
        Self { url, body: printable(text).into(), is_start: ping == Ping::Start, rid: None }
    }

    pub fn send(&self) -> Sent {
        let rid = self.rid.as_ref().map(|rid| format!("rid={rid}")).unwrap_or_default();
        let url = http::extended(&self.url, "", &rid);
        let headers = [("content-type", "text/plain; charset=utf-8".into())];
        // healthchecks.io gives both of these refusals with status 200.
        match http::post(&url, &headers, &self.body)?.trim() {
            "OK (not found)" => Err(DeliveryError::Refused("the monitor has no such check".into())),
            "OK (rate limited)" => Err(DeliveryError::Busy("too many pings".into(), 15 * SECOND)),
            _ => Ok(()),
        }
    }
}

/// As a version 4 UUID.
fn uuid(bits: u128) -> String {
    let hex = format!("{bits:032x}");
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// A supervisor's pipe to the helper process that sends its pings, in order.
pub struct Pinger {
    url: Secret,
    /// Makes the `rid`s of two stores differ.
    salt: u128,
    /// Started at the first ping.
    helper: Option<ChildStdin>,
}

impl Pinger {
    pub fn new(url: &Secret) -> Self {
        Self { url: url.clone(), salt: fastrand::u128(..), helper: None }
    }

    /// Sends a ping if `run` has started or ended. A failure to ping never affects the run.
    pub fn observe(&mut self, machine: &LocalMachine, run: &Run) {
        let is_tried_again = || machine.look(|txn| Ok(is_tried_again(txn, run)?)).unwrap_or(false);
        let Some(ping) = Ping::of(run, is_tried_again) else { return };
        let text = match run.outcome {
            Outcome::Running => format!("{} started", run.job),
            _ => run.sentence(),
        };
        let text = format!("{text} (run {} on {})", run.id, run.host);
        let rid = Some(uuid(self.salt ^ run.id as u128));
        let request = Request { rid, ..Request::new(&self.url, ping, &text) };
        // A helper that has died is started again for the next ping.
        self.helper = self.write_to_helper(&request).ok();
    }

    fn write_to_helper(&mut self, request: &Request) -> io::Result<ChildStdin> {
        let start = || detach::spawn_fed(&mut helper(&binary::for_child(), "pinger"));
        let mut pipe = self.helper.take().map_or_else(start, Ok)?;
        pipe.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
        Ok(pipe)
    }
}

/// The helper process's main loop: it sends the pings on stdin until stdin closes.
pub fn serve() {
    let (arrive, arrivals) = mpsc::channel();
    // The pipe is always read, so that a slow monitor never blocks the supervisor.
    let reader = thread::Builder::new().spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        let mut requests = lines.filter_map(|line| serde_json::from_str::<Request>(&line).ok());
        requests.try_for_each(|request| arrive.send((request, clock::awake() + RETRY_LIMIT)))
    });
    // The supervisor starts another helper for its next ping.
    let Ok(_) = reader else { return };
    let mut queue = VecDeque::new();
    // The `rid` of the last start that the monitor accepted.
    let mut started = None;
    while let Some((mut request, expires_at)) = queue.pop_front().or_else(|| arrivals.recv().ok()) {
        // After a start whose end was lost, healthchecks.io shows the check as down until a
        // success comes with that start's `rid` or with none.
        if !request.is_start && request.rid != started {
            request.rid = None;
        }
        for failures in 0.. {
            queue.extend(arrivals.try_iter());
            // A failed start is not retried once a later ping is waiting.
            let is_superseded = request.is_start && failures > 0 && !queue.is_empty();
            if is_superseded || clock::awake() > expires_at {
                break;
            }
            match request.send() {
                Err(error) if error.delay(failures + 1) < expires_at.since(clock::awake()) => {
                    thread::sleep(error.delay(failures + 1));
                }
                Ok(()) if request.is_start => {
                    started = request.rid;
                    break;
                }
                _ => break,
            }
        }
    }
}
