//! Files of `NAME=value` lines. They hold secrets, so no error quotes from them.
//!
//! A value is taken as written: `$` means nothing, since passwords have them.

use std::path::Path;

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::expects_expansion;
use offpeak_core::model::text::{self, LineCounter, fold};

use crate::base::files;

pub struct EnvFile {
    pub variables: Vec<Variable>,
    /// It is not Unicode, so its encoding is a guess.
    pub encoding: Option<Warning>,
    /// Some values seem written for a shell to expand.
    pub expansion: Option<Warning>,
}

#[cfg_attr(test, derive(Debug))]
pub struct Variable {
    pub name: String,
    pub value: String,
    line: u64,
    expects_expansion: bool,
}

pub fn read(path: &Path) -> Result<EnvFile, InputError> {
    let (bytes, file) = (files::read_bytes(path)?, path.to_string_lossy());
    let text = text::decode(&bytes)
        .map_err(|error| InputError { message: format!("{file}: {}", error.message), ..error })?;
    let variables = parse(&text).map_err(|(line, error)| InputError {
        message: format!("{file}:{line}: {}", error.message),
        ..error
    })?;
    let unexpanded: Vec<_> = variables.iter().filter(|it| it.expects_expansion).collect();
    let expansion = unexpanded.first().map(|first| {
        let message = format!(
            "{}:{}: `$` and `~` are not expanded in an env_file, so the job gets {} as written",
            text::printable(&file),
            first.line,
            text::listed(unexpanded.iter().map(|variable| variable.name.as_str()))
        );
        let hint = "write the value out in full, or put it in 'single quotes' if it is meant so";
        Warning::new(Kind::Spelling, message, hint)
    });
    let encoding = Warning::assumed_encoding(&file, text::detect_encoding(&bytes));
    Ok(EnvFile { variables, encoding, expansion })
}

/// An error comes with its line.
fn parse(text: &str) -> Result<Vec<Variable>, (u64, InputError)> {
    let (mut variables, mut lines) = (Vec::new(), LineCounter::new(text, 1));
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line = lines.line_at(text.len() - rest.len());
        let after = if is_comment(rest) || rest.starts_with(';') {
            split_line(rest).1
        } else {
            let (variable, after) = assignment(rest, line).map_err(|error| (line, error))?;
            variables.push(variable);
            after
        };
        rest = after.trim_start();
    }
    Ok(variables)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_comment(text: &str) -> bool {
    text.starts_with(['#', '＃'])
}

/// The first variable in `text`, and what follows it.
fn assignment(text: &str, line: u64) -> Result<(Variable, &str), InputError> {
    let malformed = || {
        InputError::new("this line is not NAME=value")
            .with_hint("a name has only letters, digits and `_`; begin a comment with `#`")
    };
    let (name, rest) = text.split_once(['=', '＝']).ok_or_else(malformed)?;
    let folded = fold(name);
    let name = match folded.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if !folded.contains('\n') => name,
        _ => return Err(malformed()),
    };
    if !name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter)) {
        return Err(malformed());
    }
    let start = rest.trim_start_matches(|letter: char| letter != '\n' && letter.is_whitespace());
    let (value, rest) = if start.starts_with(['"', '\'']) { quoted(start)? } else { bare(rest) };
    if value.contains('\0') {
        return Err(InputError::new("the value holds a NUL character").with_hint("remove it"));
    }
    if name == "PATH" && (value.contains("$PATH") || value.contains("${PATH}")) {
        return Err(InputError::new("`$PATH` is not expanded here")
            .with_hint("write the folders out in full, or set PATH in the command"));
    }
    let written = &text[..text.len() - rest.len()];
    let is_literal = start.starts_with('\'') || start.starts_with('"') && written.contains("\\$");
    let expects_expansion = !is_literal && expects_expansion(&value);
    Ok((Variable { name: name.to_owned(), value, line, expects_expansion }, rest))
}

/// A `#` begins a comment only after a space, so that a URL keeps its fragment.
fn bare(text: &str) -> (String, &str) {
    let (line, rest) = split_line(text);
    let mut spaces = line.match_indices(char::is_whitespace);
    let comment = spaces.find(|(at, space)| is_comment(&line[at + space.len()..]));
    (line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned(), rest)
}

/// Quoted text may span lines. As in a shell, pieces that touch are joined: `'it'\''s'`.
fn quoted(text: &str) -> Result<(String, &str), InputError> {
    let mut value = String::new();
    let mut letters = text.chars();
    let mut open = None;
    loop {
        let rest = letters.as_str();
        match (open, letters.next()) {
            (Some(_), None) => {
                return Err(InputError::new("a quote is never closed")
                    .with_hint("end the value with the quote that it begins with"));
            }
            (Some(quote), Some(letter)) if letter == quote => open = None,
            (Some('"') | None, Some('\\')) => match letters.next() {
                Some('\n') | None => {}
                Some('n') => value.push('\n'),
                Some('r') => value.push('\r'),
                Some('t') => value.push('\t'),
                Some(plain @ ('"' | '\\' | '$' | '`')) => value.push(plain),
                Some(other) if open.is_none() => value.push(other),
                Some(other) => value.extend(['\\', other]),
            },
            (None, Some(quote @ ('"' | '\''))) => open = Some(quote),
            (None, next) if next.is_none_or(char::is_whitespace) => {
                let (trailing, rest) = split_line(rest);
                if !trailing.trim().is_empty() && !is_comment(trailing.trim_start()) {
                    return Err(InputError::new("text follows the closing quote")
                        .with_hint("put the whole value inside the quotes"));
                }
                return Ok((value, rest));
            }
            (_, letter) => value.extend(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        for (text, value) in [
            ("A=b", "b"),
            ("# note\n; note\n\n  export A = b c  \n", "b c"),
            ("A=", ""),
            ("A= # none", ""),
            ("A=https://x/#top # note", "https://x/#top"),
            ("A=pa$$word=$HOME\\n", "pa$$word=$HOME\\n"),
            ("A=it's", "it's"),
            ("A='one # \"two\"\\n'  # note", "one # \"two\"\\n"),
            ("A='it'\\''s'", "it's"),
            ("A=\"one\ntwo\\nthree \\\"\\d\"\n", "one\ntwo\nthree \"\\d"),
            ("　Ａ＝記事１　＃メモ", "記事１"),
        ] {
            let [read] = &parse(text).unwrap()[..] else { panic!("{text}") };
            assert_eq!((&*read.name, &*read.value), ("A", value), "{text}");
        }
    }

    #[test]
    fn a_reference_is_told_from_a_password() {
        let expects = |value: &str| parse(&format!("A={value}")).unwrap()[0].expects_expansion;
        for value in ["${HOME}/x", "\"a $B\"", "x:$HOME", "$dir/x", "$(date)", "~/x", "a$USER"] {
            assert!(expects(value), "{value}");
        }
        for value in ["pa$$WORD", "$2b$10$N9qo8u", "a$B", "5$", "'${HOME}'", "\"\\$HOME\""] {
            assert!(!expects(value), "{value}");
        }
    }

    #[test]
    fn an_error_names_its_line_and_no_secret() {
        for text in [
            "hunter2",
            "hunter2\n=x",
            "A: hunter2=",
            "=hunter2",
            "A=\"hunter2\nB=c",
            "A='a' hunter2",
            "A=hunter2\0",
            "PATH=$PATH:/hunter2",
        ] {
            let (line, error) = parse(&format!("X='1\n2'\n{text}")).unwrap_err();
            assert_eq!(line, 3, "{text}");
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
