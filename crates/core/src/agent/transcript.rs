//! Turns an agent's log into text for a person. Lines that are not events stay as they are.

use std::fmt::Write;

use super::adapter::{Event, TurnEnd};
use super::clients;
use super::lines::{Line, Lines};
use crate::model::agent::Client;
use crate::model::agent_run::AgentFailure;
use crate::model::result::Summary;
use crate::model::text::{counted, decode_lossy, printable};

/// How much is shown of a tool's output, and of one line of it.
const OUTPUT_LINES: usize = 5;
const COLUMNS: usize = 200;

pub struct Transcript {
    lines: Lines,
    page: Page,
}

/// Whose words a line of a transcript holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Voice {
    /// It is not an event.
    #[default]
    Program,
    Agent,
    ToolCall,
    ToolOutput,
    Error,
    Remark,
}

impl Voice {
    fn of(event: &Event) -> Self {
        match event {
            Event::Message(_) | Event::MessagePart(_) => Self::Agent,
            Event::ToolCall { .. } => Self::ToolCall,
            Event::ToolOutput { is_error: false, .. } => Self::ToolOutput,
            Event::ToolOutput { .. } | Event::Denied => Self::Error,
            Event::Ended(TurnEnd { failure: Some(_), .. }) => Self::Error,
            _ => Self::Remark,
        }
    }
}

#[derive(Default)]
struct Page {
    text: String,
    /// The voice of `text` up to each offset.
    voices: Vec<(usize, Voice)>,
    /// Whether a message has been written without its line end.
    is_mid_line: bool,
    /// Whether the turn has shown a message.
    has_message: bool,
}

impl Transcript {
    pub fn new(client: Client) -> Self {
        Self { lines: Lines::new(clients::adapter(client)), page: Page::default() }
    }

    /// The transcript of a whole log.
    pub fn of(client: Client, log: &[u8]) -> String {
        let mut transcript = Self::new(client);
        transcript.feed(log) + &transcript.finish()
    }

    /// The transcript of a whole log, line by line.
    pub fn lines(client: Client, log: &[u8]) -> Vec<(Voice, String)> {
        let Self { mut lines, mut page } = Self::new(client);
        lines.feed(log, |line| page.add_line(line));
        lines.finish(|line| page.add_line(line));
        let mut start = 0;
        let with_voice = |line: &str| {
            let voice = page.voices[page.voices.partition_point(|(end, _)| *end <= start)].1;
            start += line.len();
            (voice, line.to_owned())
        };
        page.text.split_inclusive('\n').map(with_voice).collect()
    }

    /// The text for the lines that `bytes` ends. It has no control character but line ends and tabs,
    /// except in lines that are not events.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        self.lines.feed(bytes, |line| self.page.add_line(line));
        self.page.take()
    }

    pub fn finish(&mut self) -> String {
        self.lines.finish(|line| self.page.add_line(line));
        self.page.end_line();
        self.page.take()
    }
}

fn clipped(text: &str) -> String {
    Summary::new(text).map(|text| text.line(COLUMNS)).unwrap_or_default()
}

impl Page {
    fn take(&mut self) -> String {
        self.voices.clear();
        std::mem::take(&mut self.text)
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.text.push('\n');
        }
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        self.end_line();
        let _ = writeln!(self.text, "{line}");
    }

    fn say(&mut self, text: &str) {
        let is_shown = |letter: &char| !letter.is_control() || "\n\t".contains(*letter);
        self.text.extend(text.chars().filter(is_shown));
        self.is_mid_line = text.chars().last().map_or(self.is_mid_line, |last| last != '\n');
        self.has_message = true;
    }

    fn add_line(&mut self, line: Line<'_>) {
        match line {
            Line::Events(events) => events.into_iter().for_each(|event| self.add(event)),
            Line::Text(text) => self.line(decode_lossy(text).0),
            Line::Broken(text) => self.line(clipped(&String::from_utf8_lossy(text))),
            Line::TooLong => self.line("[a very long line is left out]"),
        }
        self.voices.push((self.text.len(), Voice::Program));
    }

    fn add(&mut self, event: Event) {
        let voice = Voice::of(&event);
        match event {
            Event::Started(session) => {
                self.has_message = false;
                session.iter().for_each(|id| self.line(format_args!("[session {id}]")));
            }
            Event::Message(text) => {
                self.end_line();
                self.say(&text);
                self.end_line();
            }
            Event::MessagePart(text) => self.say(&text),
            Event::ToolCall { name, input } => {
                self.line(format_args!("> {}: {}", clipped(&name), clipped(&input)));
            }
            Event::ToolOutput { text, is_error } => {
                let mark = if is_error { '!' } else { '|' };
                for line in text.lines().take(OUTPUT_LINES) {
                    let line: String = line.replace('\t', "    ").chars().take(COLUMNS).collect();
                    self.line(format_args!("  {mark} {}", printable(&line)));
                }
                if let more @ 1.. = text.lines().count().saturating_sub(OUTPUT_LINES) {
                    self.line(format_args!("  {mark} … and {}", counted(more, "more line")));
                }
            }
            Event::Denied => self.line("  ! the call was refused"),
            Event::Reconnecting(text) => self.line(format_args!("[retrying: {}]", clipped(&text))),
            Event::Warning(text) => self.line(format_args!("[warning: {}]", clipped(&text))),
            Event::Ended(end) => self.add_end(end),
            Event::Allowance { .. } | Event::Other | Event::Unknown => {}
        }
        self.voices.push((self.text.len(), voice));
    }

    fn add_end(&mut self, TurnEnd { failure, answer, .. }: TurnEnd) {
        if let Some((kind, message)) = failure {
            return self.line(format_args!("[the agent {}]", AgentFailure::new(kind, &message)));
        }
        if let Some(answer) = answer.filter(|_| !self.has_message) {
            self.add(Event::Message(answer));
        }
        self.line("[end of the turn]");
    }
}
