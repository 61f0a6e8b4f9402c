//! The results of `notify`.

use std::io::{self, Write};

use offpeak_core::model::text::{counted, printable};
use offpeak_core::notice::delivery::Backlog;
use serde::Serialize;
use serde_json::json;

use crate::app::notify::{SendResult, Undelivered};
use crate::base::output::style;
use crate::base::output::table::{Table, clip};
use crate::runtime::notify::message;
use crate::view::View;

impl View for Vec<SendResult> {
    fn json(&self) -> impl Serialize {
        let view = |SendResult { channel, notices, sent }: &SendResult| {
            let problem = sent.as_ref().err().map(|error| error.problem());
            json!({ "channel": channel, "notices": notices, "delivered": sent.is_ok(), "problem": problem })
        };
        Vec::from_iter(self.iter().map(view))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.is_empty() {
            return writeln!(out, "nothing to deliver");
        }
        let mut table = Table::default();
        for SendResult { channel, notices, sent } in self {
            table.row(match sent {
                Ok(()) => [channel.clone(), style::good("sent"), counted(*notices, "notice")],
                Err(error) => {
                    [channel.clone(), style::bad("failed"), printable(error.problem()).into()]
                }
            });
        }
        write!(out, "{table}")
    }
}

impl View for Undelivered {
    fn json(&self) -> impl Serialize {
        let Self { backlogs, zone, .. } = self;
        let view = |Backlog { route, notices, next_try, problem, .. }: &Backlog| {
            let notices: Vec<_> =
                notices.iter().map(|notice| message::view(notice, zone)).collect();
            json!({
                "channel": route.channel, "sender": route.sender, "problem": problem,
                "next_try": zone.rfc3339(*next_try), "notices": notices,
            })
        };
        Vec::from_iter(backlogs.iter().map(view))
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let &Self { ref backlogs, ref ours, ref zone, now } = self;
        if backlogs.is_empty() {
            writeln!(out, "nothing to deliver")?;
        }
        for Backlog { route, notices, next_try, problem, .. } in backlogs {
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
    }
}
