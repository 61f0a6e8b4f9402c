use offpeak_core::duration::{MINUTE, SECOND};
use offpeak_core::name::JobName;
use offpeak_core::notice::delivery::{Backlog, backlogs, claim_everything};
use offpeak_core::notice::ping::Ping;
use offpeak_core::notice::{Kind, Notice, Route};
use offpeak_core::text::{counted, printable, quoted};
use serde_json::json;

use crate::config::{self, JobFlags, Settings};
use crate::context::Globals;
use crate::failure::{self, Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::notify::message::{self, Message};
use crate::notify::{Channels, Sent, delivery, ping};
use crate::os::{clock, host};
use crate::output::table::{Table, clip};
use crate::output::{self, style};

/// Test the channels of [notify], and see or send what they have not delivered
///
/// Notices are delivered without this command, by the daemon or after an `offpeak run`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak notify test
  offpeak notify list
  offpeak notify deliver")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a test notice to every channel; exit 1 if one does not take it
    #[command(after_help = "\
Examples:
  offpeak notify test
  offpeak notify test --ping backup")]
    Test {
        /// Test this job's `ping` address instead, with a ping that only adds to the monitor's log
        #[arg(long, value_name = "JOB")]
        ping: Option<JobName>,
    },
    /// List the notices that have not been delivered, and why
    #[command(after_help = "\
Examples:
  offpeak notify list
  offpeak notify list --json")]
    List,
    /// Deliver every stored notice now; exit 1 if a channel does not take them
    #[command(after_help = "\
Examples:
  offpeak notify deliver")]
    Deliver,
    /// Deliver the notices that are due; only offpeak calls this
    #[command(hide = true)]
    Courier,
    /// Send a supervisor's pings; only offpeak calls this
    #[command(hide = true)]
    Pinger,
}

/// One channel's answer to a message about so many notices.
struct Tried {
    channel: String,
    notices: usize,
    sent: Sent,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    match args.action {
        Action::Test { ping: None } => return report(&test(globals)?, globals),
        Action::Test { ping: Some(job) } => return report(&[test_ping(&job, globals)?], globals),
        Action::Deliver => return report(&deliver(globals)?, globals),
        Action::List => list(globals)?,
        Action::Courier => delivery::serve(globals)?,
        Action::Pinger => ping::serve(),
    }
    Ok(SUCCESS)
}

fn with_channels(settings: Settings) -> Result<Settings> {
    match settings.policy.audience.is_empty() {
        true => Err(Failure::input("there is no channel to send notices to")
            .with_hint("add [notify] to the jobs file, with `webhook`, `command` or `desktop`")),
        false => Ok(settings),
    }
}

fn test(globals: &Globals) -> Result<Vec<Tried>> {
    let settings = with_channels(config::settings(globals)?)?;
    let (post, now) = (Channels::new(globals, &settings), clock::now());
    let text = "this is a test; notices of failed and missed runs will come the same way".into();
    let notices = &[Notice::new(Kind::Test, String::new(), text, now)];
    let message = Message { notices, host: &host::name()?, zone: &settings.zone, now };
    let send = |(channel, medium)| Tried { channel, notices: 1, sent: post.send(medium, &message) };
    Ok(settings.notify.channels().map(send).collect())
}

fn test_ping(name: &JobName, globals: &Globals) -> Result<Tried> {
    let (_, job) = config::job(globals, name, &JobFlags::default(), None)?;
    let url = job.ping.ok_or_else(|| {
        Failure::input(format!("the job {} has no `ping`", quoted(name.as_str()))).with_hint(
            "give it the address of its check, as in ping = \"https://hc-ping.com/UUID\"",
        )
    })?;
    let request = ping::Request::new(&url, Ping::Log, "a test from offpeak");
    Ok(Tried { channel: "ping".into(), notices: 1, sent: request.send() })
}

fn deliver(globals: &Globals) -> Result<Vec<Tried>> {
    let machine = LocalMachine::new(with_channels(config::settings_or_saved(globals)?)?)?;
    let post = Channels::new(globals, &machine.settings);
    // What a courier has in hand may yet fail, and a caller may be about to end every process.
    let gives_up_at = clock::awake() + MINUTE;
    let batches = loop {
        if let Some(batches) = machine.change(&[], |turn| Ok(claim_everything(turn)?))? {
            break batches;
        }
        if clock::awake() > gives_up_at {
            let message = "another offpeak has been sending these notices for a minute";
            return Err(Failure::new(failure::Kind::Failed, message)
                .with_hint("if `offpeak notify courier` is stopped, continue it or end it"));
        }
        std::thread::sleep(SECOND / 10);
    };
    let mut tried = Vec::new();
    for (batch, sent) in delivery::deliver(&machine, &post, &batches)? {
        tried.push(Tried { channel: batch.route.channel, notices: batch.notices.len(), sent });
    }
    tried.sort_by(|a, b| a.channel.cmp(&b.channel));
    Ok(tried)
}

fn report(tried: &[Tried], globals: &Globals) -> Result<Status> {
    if globals.json {
        let view = |Tried { channel, notices, sent }: &Tried| {
            let problem = sent.as_ref().err().map(|error| error.problem());
            json!({ "channel": channel, "notices": notices, "delivered": sent.is_ok(), "problem": problem })
        };
        output::json(&tried.iter().map(view).collect::<Vec<_>>())?;
    } else if tried.is_empty() {
        output::line("nothing to deliver")?;
    } else {
        let mut table = Table::default();
        for Tried { channel, notices, sent } in tried {
            table.row(match sent {
                Ok(()) => [channel.clone(), style::good("sent"), counted(*notices, "notice")],
                Err(error) => {
                    [channel.clone(), style::bad("failed"), printable(error.problem()).into()]
                }
            });
        }
        output::stream(|out| write!(out, "{table}"))?;
    }
    let all_went = tried.iter().all(|tried| tried.sent.is_ok());
    Ok(if all_went { SUCCESS } else { failure::Kind::Failed.status() })
}

fn list(globals: &Globals) -> Result<()> {
    let machine = LocalMachine::to_look(config::settings_or_saved(globals)?)?;
    let (backlogs, ours, now) =
        machine.look(|turn| Ok((backlogs(turn)?, Route::all(turn), turn.now)))?;
    let zone = &machine.settings.zone;
    if globals.json {
        let view = |Backlog { route, notices, next_try, problem, .. }: &Backlog| {
            let notices: Vec<_> =
                notices.iter().map(|notice| message::view(notice, zone)).collect();
            json!({
                "channel": route.channel, "sender": route.sender, "problem": problem,
                "next_try": zone.rfc3339(*next_try), "notices": notices,
            })
        };
        return output::json(&backlogs.iter().map(view).collect::<Vec<_>>());
    }
    if backlogs.is_empty() {
        return output::line("nothing to deliver");
    }
    output::stream(|out| {
        for Backlog { route, notices, next_try, problem, .. } in &backlogs {
            let state = match ours.contains(route) {
                true => format!("next try at {}", zone.brief(*next_try, now)),
                false => format!("for {}", printable(&route.sender)),
            };
            let count = counted(notices.len(), "notice");
            writeln!(out, "{}: {count}, {state}", style::heading(&route.channel))?;
            if let Some(problem) = problem {
                writeln!(out, "  {} {}", style::bad("last try:"), printable(problem))?;
            }
            for notice in notices {
                writeln!(out, "  {}", clip(&printable(&message::line(notice, zone, now)), 78))?;
            }
        }
        Ok(())
    })
}
