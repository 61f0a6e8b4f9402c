//! The syntax of a crontab, line by line.

use offpeak_core::model::schedule::{Schedule, ScheduleError};
use offpeak_core::model::text::{fold, quoted};

pub enum Line<'a> {
    Blank,
    /// What follows the `#`.
    Comment(&'a str),
    Variable {
        name: &'a str,
        value: &'a str,
    },
    Job(JobLine<'a>),
    Unknown,
}

pub struct JobLine<'a> {
    /// All that comes before the first field.
    pub indent: &'a str,
    /// Five, or one such as `@daily`; fewer if the line ends early.
    pub fields: Vec<&'a str>,
    /// The command, with the user before it in a system crontab.
    pub rest: &'a str,
}

/// The first word of `text`, and the rest from its next word on.
pub fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

pub fn parse(whole: &str) -> Line<'_> {
    let line = whole.trim_start();
    if line.is_empty() {
        return Line::Blank;
    }
    if let Some(comment) = line.strip_prefix('#') {
        return Line::Comment(comment.trim());
    }
    if let Some((name, value)) = line.split_once('=') {
        let name = name.trim_end();
        if !name.is_empty() && !name.contains(char::is_whitespace) {
            return Line::Variable { name: unquote(name), value: unquote(value.trim()) };
        }
    }
    // A leading `-` asks some crons not to log the run.
    let mut rest = line.strip_prefix('-').unwrap_or(line);
    let indent = &whole[..whole.len() - rest.len()];
    let first = fold(split_word(rest).0);
    let count = match first.as_bytes() {
        [b'@', ..] => 1,
        [b'0'..=b'9' | b'*' | b'~', ..] | [b'H'] | [b'H', b'(' | b'/', ..] => 5,
        _ => return Line::Unknown,
    };
    let mut fields = Vec::new();
    while fields.len() < count && !rest.is_empty() {
        let field;
        (field, rest) = split_word(rest);
        fields.push(field);
    }
    Line::Job(JobLine { indent, fields, rest })
}

pub fn has_wide_fields(text: &str) -> bool {
    matches!(parse(text), Line::Job(job) if !text[..text.len() - job.rest.len()].is_ascii())
}

fn unquote(text: &str) -> &str {
    let between = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    between('"').or_else(|| between('\'')).unwrap_or(text)
}

impl JobLine<'_> {
    /// The five fields in ASCII, with a nickname spelt out; `None` for `@reboot` or a short line.
    pub fn five_fields(&self) -> Option<[String; 5]> {
        let folded: Vec<String> = self.fields.iter().map(|field| fold(field).into()).collect();
        let spelt = match folded.first()?.to_lowercase().as_str() {
            "@hourly" => ["0", "*", "*", "*", "*"],
            "@daily" | "@midnight" => ["0", "0", "*", "*", "*"],
            "@weekly" => ["0", "0", "*", "*", "0"],
            "@monthly" => ["0", "0", "1", "*", "*"],
            "@yearly" | "@annually" => ["0", "0", "1", "1", "*"],
            _ => return folded.try_into().ok(),
        };
        Some(spelt.map(String::from))
    }

    /// Whether the scheduler, and not the line, picks some of its values.
    pub fn is_random(&self) -> bool {
        let picks = |item: &str| item.contains('~') || item.starts_with('H');
        self.fields.iter().any(|field| fold(field).split(',').any(picks))
    }

    /// Whether it has a step with no range, as in `5/15`.
    pub fn has_open_step(&self) -> bool {
        let is_open = |item: &str| item.split_once('/').is_some_and(|(from, _)| is_one_value(from));
        self.fields.iter().any(|field| fold(field).split(',').any(is_open))
    }

    pub fn schedule(&self) -> Result<Schedule, ScheduleError> {
        const BOUNDS: [(u8, u8); 5] = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)];
        let field = |(field, bounds): (&&str, (u8, u8))| {
            let field = fold(field);
            // A field with more items than this is refused for its length anyway.
            let items = field.splitn(4096, ',').map(|item| translated(item, bounds));
            items.collect::<Vec<_>>().join(",")
        };
        let fields: Vec<String> = self.fields.iter().zip(BOUNDS).map(field).collect();
        Schedule::cron(&fields.join(" "))
    }

    pub fn shown(&self) -> String {
        quoted(&self.fields.join(" "))
    }
}

fn is_one_value(range: &str) -> bool {
    let is_value = |letter: char| letter.is_ascii_alphanumeric();
    !range.is_empty() && !range.eq_ignore_ascii_case("H") && range.chars().all(is_value)
}

/// What crons take and offpeak's own schedules refuse: OpenBSD's random `0~30`, which becomes the
/// stable `H(0-30)`; the `5/15` of macOS and FreeBSD, which runs to the end of its field; and a
/// step such as `*/90` that is larger than its field.
fn translated(item: &str, (least, most): (u8, u8)) -> String {
    let (range, step) = item.split_at(item.find('/').unwrap_or(item.len()));
    let or =
        |given: &str, bound: u8| if given.is_empty() { bound.to_string() } else { given.into() };
    let values = u32::from(most - least) + 1;
    let outruns = step.trim_start_matches('/').parse::<u32>().is_ok_and(|step| step > values);
    let step = if outruns { format!("/{values}") } else { step.into() };
    match range.split_once('~') {
        Some((from, to)) => format!("H({}-{}){step}", or(from, least), or(to, most)),
        // Those crons end the week at 7.
        None if !step.is_empty() && is_one_value(range) => {
            format!("{range}-{}{step}", if most == 6 { 7 } else { most })
        }
        None => format!("{range}{step}"),
    }
}

/// What the shell gets and what it reads, as Debian's cron takes them from the rest of a line.
#[derive(Debug, PartialEq)]
pub struct Split {
    pub command: String,
    /// What follows the first bare `%`, with a newline for each later one.
    pub stdin: Option<String>,
}

pub fn split_at_percent(text: &str) -> Split {
    let mut command = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '%' => return Split { command, stdin: Some(input(letters.as_str())) },
            '\\' => match letters.next() {
                Some(escaped @ ('%' | '\\')) => command.push(escaped),
                other => command.extend(['\\'].into_iter().chain(other)),
            },
            _ => command.push(letter),
        }
    }
    Split { command, stdin: None }
}

fn input(text: &str) -> String {
    let mut input = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        input.push(match letter {
            '\\' => letters.next_if_eq(&'%').unwrap_or('\\'),
            '%' => '\n',
            other => other,
        });
    }
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    input
}
