//! Testing the notice channels, and listing or sending undelivered notices.

use jiff::Timestamp;
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::name::JobName;
use offpeak_core::model::notice::{Kind, Notice, Route};
use offpeak_core::model::text::quoted;
use offpeak_core::model::zone::Zone;
use offpeak_core::notice::delivery::{Backlog, Batch, backlogs, claim_everything};
use offpeak_core::notice::ping::Ping;

use crate::base::failure::{self, Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, JobFlags, Settings};
use crate::os::{clock, host};
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::attachments::Attachments;
use crate::runtime::notify::message::Message;
use crate::runtime::notify::{Channels, Sent, delivery, ping};

/// The result of sending one message, about a number of notices, to one channel.
pub struct SendResult {
    pub channel: String,
    pub notices: usize,
    pub sent: Sent,
}

fn with_channels(settings: Settings) -> Result<Settings> {
    match settings.policy.audience.is_empty() {
        true => Err(Failure::input("there is no channel to send notices to")
            .with_hint("add [notify] to the jobs file, with `webhook`, `command` or `desktop`")),
        false => Ok(settings),
    }
}

pub fn test(globals: &Globals) -> Result<Vec<SendResult>> {
    let settings = with_channels(config::settings(globals)?)?;
    let (post, now) = (Channels::new(globals, &settings), clock::now());
    let text = "this is a test; notices of failed and missed runs will come the same way".into();
    let notices = &[Notice::new(Kind::Test, String::new(), text, now)];
    let attachments = &Attachments::default();
    let message = Message { notices, attachments, host: &host::name()?, zone: &settings.zone, now };
    let send =
        |(channel, medium)| SendResult { channel, notices: 1, sent: post.send(medium, &message) };
    Ok(settings.notify.channels().map(send).collect())
}

pub fn test_ping(name: &JobName, globals: &Globals) -> Result<SendResult> {
    let (_, job) = config::job(globals, name, &JobFlags::default(), None)?;
    let url = job.ping.ok_or_else(|| {
        Failure::input(format!("the job {} has no `ping`", quoted(name.as_str()))).with_hint(
            "give it the address of its check, as in ping = \"https://hc-ping.com/UUID\"",
        )
    })?;
    let request = ping::Request::new(&url, Ping::Log, "a test from offpeak");
    Ok(SendResult { channel: "ping".into(), notices: 1, sent: request.send() })
}

pub fn deliver(globals: &Globals) -> Result<Vec<SendResult>> {
    let machine = LocalMachine::new(with_channels(config::settings_or_saved(globals)?)?)?;
    let post = Channels::new(globals, &machine.settings);
    let (mut tried, mut has_more) = (Vec::new(), true);
    while std::mem::take(&mut has_more) {
        for (batch, sent) in delivery::deliver(&machine, &post, &claim_all(&machine)?)? {
            // A digest is a message of its own.
            has_more |= sent.is_ok() && batch.notices[0].kind == Kind::Digest;
            let (channel, notices) = (batch.route.channel, batch.notices.len());
            tried.push(SendResult { channel, notices, sent });
        }
    }
    tried.sort_by(|a, b| a.channel.cmp(&b.channel));
    Ok(tried)
}

/// Waits for a delivery in progress: it may fail, and the caller may then end every process.
fn claim_all(machine: &LocalMachine) -> Result<Vec<Batch>> {
    let gives_up_at = clock::awake() + MINUTE;
    loop {
        if let Some(batches) = machine.change(&[], |txn| Ok(claim_everything(txn)?))? {
            return Ok(batches);
        }
        if clock::awake() > gives_up_at {
            let message = "another offpeak has been sending these notices for a minute";
            return Err(Failure::new(failure::Kind::Failed, message)
                .with_hint("if `offpeak notify courier` is stopped, continue it or end it"));
        }
        std::thread::sleep(SECOND / 10);
    }
}

pub struct Undelivered {
    pub backlogs: Vec<Backlog>,
    /// The routes that this host delivers.
    pub ours: Vec<Route>,
    pub now: Timestamp,
    pub zone: Zone,
}

pub fn list(globals: &Globals) -> Result<Undelivered> {
    let machine = LocalMachine::to_look(config::settings_or_saved(globals)?)?;
    let (backlogs, ours, now) =
        machine.look(|txn| Ok((backlogs(txn)?, Route::all(txn), txn.now)))?;
    Ok(Undelivered { backlogs, ours, now, zone: machine.settings.zone })
}
