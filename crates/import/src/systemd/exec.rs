//! `ExecStart=` lines, and the one command that does what they do.

use std::cell::Cell;
use std::collections::BTreeMap;

use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Command;

use super::words::{self, Specifiers, Token};
use crate::source::shell_word;

/// One command of a service.
pub struct Step {
    /// The `-`, `+`, `!`, `@` and `:` before the program.
    pub prefixes: String,
    pub words: Vec<String>,
}

pub fn steps(line: &str, specifiers: &Specifiers) -> Result<Vec<Step>, InputError> {
    let mut steps = Vec::new();
    for command in words::tokens(line)?.split(|token| *token == Token::Separator) {
        let word =
            |token: &Token| if let Token::Word(word) = token { Some(word.clone()) } else { None };
        let mut words: Vec<String> = command.iter().filter_map(word).collect();
        let Some(first) = words.first_mut() else { continue };
        let program = first.trim_start_matches(['-', '+', '!', '@', ':']).len();
        let prefixes: String = first.drain(..first.len() - program).collect();
        if program == 0 {
            return Err(InputError::new("the command names no program"));
        }
        if prefixes.contains('@') && words.len() > 1 {
            words.remove(1);
        }
        let words = words.iter().map(|word| specifiers.expand(word)).collect::<Result<_, _>>()?;
        steps.push(Step { prefixes, words });
    }
    Ok(steps)
}

/// A word after systemd's own expansion, as far as that can be done before the job runs.
enum Word {
    Known(String),
    /// Shell text that expands at run time as systemd would.
    Late(String),
}

/// `known` holds the variables whose values are known; the shell looks up any other.
pub fn command(steps: &[Step], known: &BTreeMap<String, String>) -> Option<Command> {
    let room = Cell::new(MOST_INLINED);
    let value = |name: &str| {
        let value = known.get(name)?;
        room.set(room.get().checked_sub(value.len())?);
        Some(value)
    };
    let expanded: Vec<Vec<Word>> = steps.iter().map(|step| expand(step, value)).collect();
    let is_late = |word: &Word| matches!(word, Word::Late(_));
    let has_late = expanded.iter().flatten().any(is_late);
    if let ([step], [words], false) = (steps, expanded.as_slice(), has_late)
        && !step.prefixes.contains('-')
    {
        let text = |(Word::Known(text) | Word::Late(text)): &Word| text.clone();
        return Some(Command::Argv(words.iter().map(text).collect()));
    }
    let line = |(step, words): (&Step, &Vec<Word>)| {
        let text = |word: &Word| match word {
            Word::Known(word) => shell_word(word),
            Word::Late(text) => text.clone(),
        };
        let line = words.iter().map(text).collect::<Vec<_>>().join(" ");
        // The shell's own `echo` reads backslashes, and the program that systemd runs does not.
        let line = if step.words[0] == "echo" { format!("env {line}") } else { line };
        if step.prefixes.contains('-') { format!("{{ {line} || true; }}") } else { line }
    };
    let script = steps.iter().zip(&expanded).map(line).collect::<Vec<_>>().join(" && ");
    // systemd splits a variable into words, but matches no file names against them.
    let no_globs = if has_late { "set -f; " } else { "" };
    (!steps.is_empty()).then(|| Command::Shell(format!("{no_globs}{script}")))
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|letter: char| !letter.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Values past this many bytes in all are left to the shell, so that a small file cannot expand to
/// a huge one.
const MOST_INLINED: usize = 64 * 1024;

/// `$NAME` as a whole word becomes any number of words; `${NAME}` anywhere stays within its word.
fn expand<'a>(step: &Step, value: impl Fn(&str) -> Option<&'a String> + Copy) -> Vec<Word> {
    let mut expanded = Vec::new();
    for (index, word) in step.words.iter().enumerate() {
        match word.strip_prefix('$').filter(|name| is_variable_name(name)) {
            _ if index == 0 || step.prefixes.contains(':') => {
                expanded.push(Word::Known(word.clone()))
            }
            Some(name) => match value(name).and_then(|value| words::words(value).ok()) {
                Some(words) => expanded.extend(words.into_iter().map(Word::Known)),
                None => expanded.push(Word::Late(format!("${name}"))),
            },
            None => expanded.push(within_word(word, value)),
        }
    }
    expanded
}

fn within_word<'a>(word: &str, value: impl Fn(&str) -> Option<&'a String>) -> Word {
    let (mut script, mut text, mut rest) = (String::new(), String::new(), word);
    let flush = |text: &mut String| {
        if text.is_empty() { String::new() } else { shell_word(&std::mem::take(text)) }
    };
    while let Some((before, after)) = rest.split_once('$') {
        text.push_str(before);
        let braced = after.strip_prefix('{').and_then(|inside| {
            let end =
                inside.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?;
            Some((&inside[..end], inside[end..].strip_prefix('}')?))
        });
        match braced.filter(|(name, _)| is_variable_name(name)) {
            Some((name, after)) => {
                match value(name) {
                    Some(value) => text.push_str(value),
                    None => script += &format!("{}\"${{{name}}}\"", flush(&mut text)),
                }
                rest = after;
            }
            None => {
                text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
    }
    text.push_str(rest);
    if script.is_empty() { Word::Known(text) } else { Word::Late(script + &flush(&mut text)) }
}
