//! Sums up the events of one run. A script may call the client more than once: all the turns are
//! counted, and the last decides how the run ended.

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::adapter::{Adapter, Event, TurnEnd, classify};
use super::clients;
use super::lines::{Line, Lines};
use crate::model::agent::{Client, Share};
use crate::model::agent_run::{
    AgentFailure, Ending, FailureKind, Session, SessionId, StreamReport, Usage, Window,
};
use crate::model::clock::{after, between};
use crate::model::duration::MINUTE;
use crate::model::reset::Reset;
use crate::model::result::Summary;
use crate::model::zone::Zone;

const MOST_SESSIONS: usize = 100;
const MOST_WINDOWS: usize = 8;
const LONGEST_WINDOW_NAME: usize = 40;
/// How much is kept of the start of an answer, and of the end of stderr.
const KEPT_BYTES: usize = 4 * Summary::MOST_CHARACTERS + 4;

pub struct StreamReader {
    adapter: &'static Adapter,
    lines: Lines,
    tally: Tally,
    stderr: Vec<u8>,
}

#[derive(Default)]
struct Tally {
    report: StreamReport,
    /// The latest is last.
    sessions: Vec<Session>,
    /// `None` before the first turn, and between two.
    turn: Option<Turn>,
    has_started: bool,
    /// Whether no sign of work has followed the end of a turn.
    is_at_result: bool,
    /// The reset in the words of the last failure.
    worded_reset: Option<Reset>,
}

#[derive(Default)]
struct Turn {
    answer: String,
    /// Whether the next part of a message belongs to `answer`.
    is_answering: bool,
    /// Whether a line could not be read. It may have been the answer.
    has_gap: bool,
    /// Whether a message, or a line that was not understood, has come since the last use of a tool.
    may_be_finished: bool,
    has_work: bool,
    denied: u32,
    warning: String,
    refused_until: Option<Timestamp>,
}

impl StreamReader {
    /// `continued` is the session that the run was given.
    pub fn new(client: Client, continued: Option<Session>) -> Self {
        let adapter = clients::adapter(client);
        let tally = Tally { sessions: Vec::from_iter(continued), ..Tally::default() };
        Self { adapter, lines: Lines::new(adapter), tally, stderr: Vec::new() }
    }

    /// Says whether `bytes` show that the job is at work.
    pub fn read_stdout(&mut self, bytes: &[u8]) -> bool {
        let mut is_active = false;
        self.lines.feed(bytes, |line| is_active |= self.tally.take_line(line));
        is_active || self.lines.is_in_text()
    }

    /// Says the same. During a turn, stderr has only the client's log of its failed requests.
    pub fn read_stderr(&mut self, bytes: &[u8]) -> bool {
        self.stderr.extend_from_slice(bytes);
        self.stderr.drain(..self.stderr.len().saturating_sub(KEPT_BYTES));
        self.tally.turn.is_none()
    }

    /// The client is about to be ended. If it has given its result, nothing that it prints at the
    /// signal counts.
    pub fn note_timeout(&mut self) {
        self.tally.report.hung_after_result = self.tally.is_at_result;
    }

    pub fn session(&self) -> Option<&SessionId> {
        self.tally.sessions.last().map(|session| &session.id)
    }

    /// Takes an allowance that was found outside the stream.
    pub fn add_windows(&mut self, windows: Vec<Window>) {
        self.tally.add_windows(windows);
    }

    /// What the stream has said so far. `client_exit` is `None` for a script's exit. `zone` is the
    /// one in which the client writes times.
    pub fn report(&mut self, client_exit: Option<u8>, now: Timestamp, zone: &Zone) -> StreamReport {
        self.lines.finish(|line| _ = self.tally.take_line(line));
        let mut report = self.tally.report.clone();
        let of_exit = client_exit.and_then(self.adapter.of_exit);
        match &mut report.ending {
            Ending::Failed(failure) if failure.kind == FailureKind::Error => {
                failure.kind = of_exit.unwrap_or(failure.kind);
            }
            Ending::Unread
                if client_exit == Some(0)
                    && self.tally.turn.as_ref().is_some_and(|turn| !turn.may_be_finished) =>
            {
                let words = "it exited in the middle of its turn";
                report.ending = Ending::Failed(AgentFailure::new(FailureKind::EmptyAnswer, words));
            }
            Ending::Unread if !self.tally.has_started => {
                let stderr = String::from_utf8_lossy(&self.stderr);
                let of_line = |line| Some((classify(line, self.adapter.startup_cues)?, line));
                // In a script, another program may be the one that is not logged in.
                let is_clients = |(kind, _): &(FailureKind, &str)| match client_exit {
                    Some(code) => code != 0,
                    None => *kind == FailureKind::SessionLost && !self.tally.sessions.is_empty(),
                };
                let found = stderr.lines().filter_map(of_line).find(is_clients);
                if let Some((kind, line)) = found.or(of_exit.map(|kind| (kind, ""))) {
                    report.ending = Ending::Failed(AgentFailure::new(kind, line));
                }
            }
            _ => {}
        }
        report.denied += self.tally.turn.as_ref().map_or(0, |turn| turn.denied);
        let kind = report.failure().map(|failure| failure.kind);
        let exists = |session: &&Session| match kind {
            Some(FailureKind::SessionLost) => false,
            Some(_) => session.has_work || self.adapter.saves_refused_session,
            None => true,
        };
        report.session = self.tally.sessions.last().filter(exists).cloned();
        if let Some(session) = &mut report.session
            && (self.tally.has_started || kind.is_some())
        {
            session.is_cut_off = kind.is_some_and(FailureKind::is_refusal);
        }
        report.resets_at = match kind {
            Some(FailureKind::Limit) => report.resets_at.or_else(|| self.tally.reset(now, zone)),
            _ => None,
        };
        report
    }
}

impl Tally {
    /// Says whether it shows that the job is at work.
    fn take_line(&mut self, line: Line<'_>) -> bool {
        match line {
            _ if self.report.hung_after_result => return false,
            Line::Events(events) => {
                let is_silence = |event: &Event| {
                    matches!(event, Event::Reconnecting(_) | Event::Allowance { .. })
                };
                let is_active = events.is_empty() || !events.iter().all(is_silence);
                self.is_at_result &= !is_active;
                events.into_iter().for_each(|event| self.take(event));
                return is_active;
            }
            Line::Text(_) => {}
            Line::Broken(_) | Line::TooLong => {
                self.turn.iter_mut().for_each(|turn| turn.has_gap = true);
                self.note_work();
            }
        }
        self.note_unread();
        self.is_at_result = false;
        true
    }

    fn note_unread(&mut self) {
        self.turn.iter_mut().for_each(|turn| turn.may_be_finished = true);
    }

    fn note_work(&mut self) {
        self.report.has_work = true;
        self.turn.iter_mut().for_each(|turn| turn.has_work = true);
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Started(id) => {
                self.report.denied += self.turn.replace(Turn::default()).map_or(0, |it| it.denied);
                (self.report.ending, self.has_started) = (Ending::Unread, true);
                id.into_iter().for_each(|id| self.switch_to(id));
            }
            Event::Ended(end) => self.end_turn(end),
            Event::Allowance { windows, refused_until } => {
                self.add_windows(windows);
                self.turn.iter_mut().for_each(|turn| turn.refused_until = refused_until);
            }
            Event::Warning(text) => {
                self.turn.iter_mut().for_each(|it| it.warning.clone_from(&text))
            }
            Event::Reconnecting(_) | Event::Other => {}
            Event::Unknown => {
                self.note_unread();
                self.note_work();
            }
            work => {
                self.turn.get_or_insert_default().take_work(work);
                self.note_work();
            }
        }
    }

    fn add_windows(&mut self, windows: Vec<Window>) {
        let known = &mut self.report.windows;
        let is_plain = |it: &Window| {
            it.name.len() <= LONGEST_WINDOW_NAME && !it.name.contains(char::is_control)
        };
        for window in windows.into_iter().filter(is_plain) {
            known.retain(|old| old.name != window.name);
            known.push(window);
            known.drain(..known.len().saturating_sub(MOST_WINDOWS));
        }
    }

    /// Makes it the latest session.
    fn switch_to(&mut self, id: SessionId) {
        let known = self.sessions.iter().position(|session| session.id == id);
        let new = || Session { id, totals: Default::default(), has_work: false, is_cut_off: false };
        let session = known.map_or_else(new, |index| self.sessions.remove(index));
        self.sessions.drain(..self.sessions.len().saturating_sub(MOST_SESSIONS));
        self.sessions.push(session);
    }

    fn end_turn(&mut self, end: TurnEnd) {
        let turn = self.turn.take().unwrap_or_default();
        (self.has_started, self.is_at_result) = (true, true);
        end.session.into_iter().for_each(|id| self.switch_to(id));
        let earlier = self.sessions.last().map(|session| session.totals).unwrap_or_default();
        // The totals of a session that the job itself chose may include runs that were charged already.
        let gain = end.totals.since(earlier);
        let usage = Usage { cost: end.usage.cost.or(gain.cost), ..end.usage + gain };
        let has_work = turn.has_work || usage.output_tokens > Some(0);
        if let Some(session) = self.sessions.last_mut() {
            session.totals = end.totals.replacing(earlier);
            session.has_work |= has_work;
        }
        let report = &mut self.report;
        report.has_work |= has_work;
        report.usage = report.usage + usage;
        report.denied = report.denied.saturating_add(end.denied.max(turn.denied));
        report.resets_at = turn.refused_until;
        report.ending = match end.failure {
            Some((kind, message)) => {
                let is_limit = kind == FailureKind::Provider && turn.refused_until.is_some();
                let message = if message.is_empty() { turn.warning } else { message };
                let failure = AgentFailure::new(kind, &message);
                self.worded_reset = Reset::find(&failure.message.replace(']', " "));
                let kind = if is_limit { FailureKind::Limit } else { kind };
                Ending::Failed(AgentFailure { kind, ..failure })
            }
            None => match Summary::new(end.answer.as_ref().unwrap_or(&turn.answer)) {
                None if end.answer.is_some() || !turn.has_gap => {
                    Ending::Failed(AgentFailure::new(FailureKind::EmptyAnswer, ""))
                }
                answer => Ending::Done(answer),
            },
        };
    }

    /// The reset of a limit whose refusal gave no instant. A time of day has lost its seconds, so a
    /// full window that agrees with it is more exact, and the end of its minute is safe.
    fn reset(&self, now: Timestamp, zone: &Zone) -> Option<Timestamp> {
        let full = self.report.windows.iter().filter(|window| window.used >= Share::WHOLE);
        let exact = full.map(|window| window.resets_at).max();
        let Some(reset) = &self.worded_reset else { return exact.filter(|at| *at > now) };
        let worded = reset.instant(now, zone);
        let agrees = |at: &Timestamp| between(worded.min(*at), worded.max(*at)) <= MINUTE;
        let safe = if matches!(reset, Reset::Clock(..)) { after(worded, MINUTE) } else { worded };
        let whole_second = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        exact.filter(agrees).or(safe.round(whole_second).ok())
    }
}

impl Turn {
    fn take_work(&mut self, event: Event) {
        self.may_be_finished = matches!(event, Event::Message(_) | Event::MessagePart(_));
        let was_answering = std::mem::take(&mut self.is_answering);
        match event {
            Event::Message(text) if !text.trim().is_empty() => self.answer = text,
            Event::MessagePart(text) if was_answering => {
                if self.answer.len() < KEPT_BYTES {
                    self.answer += &text;
                }
                self.is_answering = true;
            }
            Event::MessagePart(text) if !text.trim().is_empty() => {
                (self.answer, self.is_answering) = (text, true);
            }
            Event::Denied => self.denied = self.denied.saturating_add(1),
            _ => {}
        }
    }
}
