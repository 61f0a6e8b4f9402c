//! The dashboard, over HTTP and in a browser.

mod actions;
mod agents;
mod browser;
mod browser_actions;
mod chromium;
mod coming;
mod counts;
mod fixes;
mod guard;
mod hosts;
mod logs;
mod metrics;
mod morning;
mod night;
mod pages;
pub mod released;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::sandbox::{Background, PATIENCE, Sandbox, eventually};

const PLANNING: &str = " id=\"planning\"";

/// A running `offpeak web`.
struct Dashboard {
    process: Background,
    /// As it was printed.
    url: String,
    /// `127.0.0.1:PORT`
    address: String,
    token: String,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Dashboard {
    fn start(sandbox: &Sandbox) -> Self {
        Self::with(sandbox, "--listen 127.0.0.1:0")
    }

    fn with(sandbox: &Sandbox, options: &str) -> Self {
        Self::of(sandbox.spawn(&format!("web {options}")))
    }

    fn of(mut process: Background) -> Self {
        let mut url = String::new();
        BufReader::new(process.child().stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let parts = url.trim_end().strip_prefix("http://").and_then(|it| it.split_once("/?token="));
        let Some((address, token)) = parts else { panic!("{url:?} {:?}", process.finish()) };
        Self { address: address.into(), token: token.into(), url: url.trim_end().into(), process }
    }

    fn link(&self, path: &str) -> String {
        let joint = if path.contains('?') { '&' } else { '?' };
        format!("{path}{joint}token={}", self.token)
    }

    /// Sends exactly `head`, a request line and its headers.
    fn send(&self, head: &str) -> Answer {
        self.send_with_body(head, "")
    }

    fn send_with_body(&self, head: &str, body: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // In one piece: a refusal may close the connection before it reads a second.
        stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, target: &str) -> Answer {
        self.send(&format!("GET {target} HTTP/1.1\r\nHost: {}", self.address))
    }

    fn ask(&self, path: &str) -> Answer {
        self.get(&self.link(path))
    }

    /// A page that must be there. It waits for a plan that is being worked out.
    #[track_caller]
    fn page(&self, path: &str) -> Answer {
        let mut answer = None;
        eventually("the plan is ready", || !answer.insert(self.ask(path)).body.contains(PLANNING));
        answer.unwrap().is(200)
    }
}

impl Answer {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    fn has(self, words: &str) -> Self {
        assert!(self.body.contains(words), "no {words:?} in\n{}", self.body);
        self
    }

    #[track_caller]
    fn lacks(self, words: &str) -> Self {
        assert!(!self.body.contains(words), "{words:?} in\n{}", self.body);
        self
    }

    /// The addresses that the page links to or loads.
    fn links(&self) -> Vec<String> {
        let values =
            [" href=\"", " src=\""].into_iter().flat_map(|key| self.body.split(key).skip(1));
        let targets = values.filter_map(|rest| rest.split(['"', '#']).next());
        targets.filter(|it| !it.is_empty()).map(|it| it.replace("&amp;", "&")).collect()
    }

    /// What follows `start`, up to `end`.
    #[track_caller]
    fn part(&self, start: &str, end: &str) -> Self {
        let Some((_, rest)) = self.body.split_once(start) else {
            panic!("no {start:?} in\n{}", self.body)
        };
        let body = rest.split(end).next().unwrap().into();
        Self { status: self.status, head: String::new(), body }
    }

    fn section(&self, id: &str) -> Self {
        self.part(&format!(" id=\"{id}\""), "</section>")
    }

    /// The page with no tags, as a person reads it.
    fn text(&self) -> Self {
        let pieces = self.body.split('<').map(|piece| piece.rsplit('>').next().unwrap());
        let body = String::from_iter(pieces).replace("&quot;", "\"").replace("&amp;", "&");
        Self { status: self.status, head: String::new(), body }
    }

    /// The count of slots in `state`, and where it leads.
    fn figure(&self, state: &str) -> (u64, String) {
        let item =
            self.part("id=\"figures\"", "</ul>").part(&format!("data-key=\"{state}\""), "</li>");
        (item.part("<strong>", "<").body.parse().unwrap(), item.links().remove(0))
    }

    /// The runs of a list, in order.
    fn runs(&self) -> Vec<i64> {
        let rows = self.body.split("<tr data-key=\"").skip(1);
        rows.map(|row| row.split('"').next().unwrap().parse().unwrap()).collect()
    }
}
