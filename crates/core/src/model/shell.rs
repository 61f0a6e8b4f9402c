//! The programs that a line of shell will certainly call, as far as can be told without running it.

use std::collections::HashSet;
use std::iter::Peekable;
use std::str::Chars;

/// After one of these, PATH or the meaning of a name may have changed, or what follows may be
/// meant to run only sometimes.
const UNKNOWABLE: &[&str] = &[
    ".", "[", "[[", "{", "alias", "case", "command", "declare", "eval", "exit", "export", "for",
    "function", "hash", "if", "local", "readonly", "return", "select", "shopt", "source", "test",
    "type", "typeset", "unset", "until", "which", "while",
];
const BUILT_IN: &[&str] = &[
    ":", "builtin", "disown", "echo", "false", "getopts", "jobs", "kill", "let", "print", "printf",
    "pwd", "read", "set", "shift", "times", "trap", "true", "ulimit", "umask", "wait",
];
const MOVES: &[&str] = &["cd", "popd", "pushd"];
/// The shell's own words that stand before a command.
const PREFIXES: &[&str] = &["!", "exec", "time"];
/// Programs that run their first argument.
const WRAPPERS: &[&str] = &["caffeinate", "env", "nice", "nohup", "setsid"];

#[derive(Debug, PartialEq)]
enum Token {
    /// `None` if it holds an expansion.
    Word(Option<String>),
    /// `;`, `&&`, `|`, `&` or the end of a line.
    Then,
    Redirect,
}

/// Each is a bare name, or a path from the directory in which the line begins. `home` stands in
/// for `~` and `$HOME`.
pub fn programs(line: &str, home: &str) -> Vec<String> {
    let (mut found, mut letters) = (Vec::new(), line.chars().peekable());
    let mut seen = HashSet::new();
    let (mut wants_name, mut is_first, mut is_target) = (true, true, false);
    while let Some(token) = next_token(&mut letters, home) {
        let word = match token {
            Token::Then => {
                is_first &= wants_name;
                wants_name = true;
                continue;
            }
            Token::Redirect => {
                is_target = true;
                continue;
            }
            Token::Word(_) if std::mem::take(&mut is_target) || !wants_name => continue,
            Token::Word(None) => break,
            Token::Word(Some(word)) => word,
        };
        match word.split_once('=') {
            Some(("PATH", _)) => break,
            Some((name, _)) if !name.contains('/') => continue,
            _ if UNKNOWABLE.contains(&&*word) => break,
            _ if PREFIXES.contains(&&*word) => continue,
            _ => wants_name = WRAPPERS.contains(&word.rsplit('/').next().unwrap_or_default()),
        }
        // An earlier command may have moved, or may have made the file.
        let is_certain = is_first || !word.contains('/') || word.starts_with('/');
        let is_own = BUILT_IN.contains(&&*word) || MOVES.contains(&&*word) || word.starts_with('-');
        if is_certain && !is_own && seen.insert(word.clone()) {
            found.push(word);
        }
    }
    found
}

/// `None` at the end, and at anything that only a shell can follow.
fn next_token(letters: &mut Peekable<Chars<'_>>, home: &str) -> Option<Token> {
    let (mut word, mut has_begun, mut is_literal, mut quote) = (String::new(), false, true, None);
    let mut is_assignment = None;
    loop {
        let ends_word = |letter: &char| " \t\n;&|<>".contains(*letter);
        if has_begun && quote.is_none() && letters.peek().is_none_or(ends_word) {
            let is_descriptor =
                word.parse::<u8>().is_ok() && matches!(letters.peek(), Some('<' | '>'));
            if !is_descriptor {
                return Some(Token::Word(is_literal.then_some(word)));
            }
        }
        match (quote, letters.next()?) {
            (Some(open), letter) if letter == open => quote = None,
            (Some('\''), letter) => word.push(letter),
            (_, '\\') => match letters.next()? {
                '\n' => continue,
                letter => word.push(letter),
            },
            (_, '`') | (None, '(' | ')') => return None,
            (_, '$') if letters.peek() == Some(&'(') => return None,
            (_, '$') => {
                let ahead: String = letters.clone().take(7).collect();
                match ["HOME/", "{HOME}/"].iter().find(|name| ahead.starts_with(**name)) {
                    Some(name) => {
                        letters.nth(name.len() - 2);
                        word += home;
                    }
                    // The value of a variable other than PATH changes nothing here.
                    None => is_literal &= *is_assignment.get_or_insert_with(|| word.contains('=')),
                }
            }
            (Some(_), letter) => word.push(letter),
            (None, letter @ ('\'' | '"')) => quote = Some(letter),
            (None, ' ' | '\t') => continue,
            (None, '#') if !has_begun => {
                return letters.find(|it| *it == '\n').map(|_| Token::Then);
            }
            (None, '|') if letters.peek() == Some(&'|') => return None,
            (None, '<') if letters.peek() == Some(&'<') => return None,
            (None, '<' | '>') => {
                while letters.next_if(|letter| ">&|".contains(*letter)).is_some() {}
                return Some(Token::Redirect);
            }
            (None, '\n' | ';' | '&' | '|') => return Some(Token::Then),
            (None, '~') if !has_begun && letters.peek() == Some(&'/') => word += home,
            (None, letter) => {
                is_literal &= !"*?".contains(letter) && (has_begun || letter != '~');
                word.push(letter);
            }
        }
        has_begun = true;
    }
}

/// One line of shell, up to the `#` that begins its comment, if it has one.
pub fn before_comment(line: &str) -> Option<&str> {
    let (mut quote, mut starts_word) = (None, true);
    let mut letters = line.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (None, '\'' | '"' | '`') => quote = Some(letter),
            (None, '#') if starts_word => return Some(&line[..at]),
            _ => {}
        }
        starts_word = " \t;&|".contains(letter);
    }
    None
}

/// What the first line of a script asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Shebang<'a> {
    /// The line ends with a carriage return, which the system takes for part of the name.
    Crlf,
    /// A byte-order mark stands before it, so the system does not see it.
    Bom,
    Runs {
        interpreter: &'a str,
        through_env: Option<&'a str>,
    },
}

pub fn shebang(start: &str) -> Option<Shebang<'_>> {
    let line = start.split('\n').next()?;
    if line.starts_with("\u{feff}#!") {
        return Some(Shebang::Bom);
    }
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    if line.ends_with('\r') {
        return Some(Shebang::Crlf);
    }
    let interpreter = words.next()?;
    let program = words
        .find(|word| *word != "-S")
        .filter(|word| !word.starts_with('-') && !word.contains('='));
    Some(Shebang::Runs {
        interpreter,
        through_env: program.filter(|_| interpreter.ends_with("/env")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_program_that_is_certain_is_found() {
        for (line, expected) in [
            ("claude -p '記事 | を; 書く'", "claude"),
            ("./write.sh >> log 2>&1 && git push", "./write.sh git"),
            ("cd site && npm run build | tee \"$LOG\"; ./made.sh", "npm tee"),
            ("LANG=C DAY=$DATE exec nice python3 a.py", "nice python3"),
            ("nice -n 19 tar c .", "nice"),
            ("~/bin/a; \"$HOME/bin/b\" & ${HOME}/c", "/h/bin/a /h/bin/b /h/c"),
            ("# first\nset -e\nrestic \\\n  backup # all\necho done", "restic"),
            ("2>/dev/null >out 'my tool' x", "my tool"),
            ("a &> log; b", "a b"),
        ] {
            assert_eq!(programs(line, "/h").join(" "), expected, "{line}");
        }
    }

    #[test]
    fn nothing_is_claimed_once_only_a_shell_could_tell() {
        for line in [
            ". ./venv/bin/activate && tool",
            "PATH=/opt/bin:$PATH tool",
            "export PATH=/opt/bin; tool",
            "command -v tool && tool",
            "if true; then tool; fi",
            "true || tool",
            "tool() { :; }; tool",
            "$TOOL run; tool",
            "echo $(a; tool)",
            "echo <<END\ntool\nEND",
            "~other/tool",
            "'never closed",
        ] {
            assert_eq!(programs(line, "/h"), [""; 0], "{line}");
        }
    }

    #[test]
    fn a_comment_begins_at_a_word_outside_quotes() {
        assert_eq!(before_comment("a 'b # c' # it's"), Some("a 'b # c' "));
        assert_eq!(before_comment("a;# b"), Some("a;"));
        for line in ["a#b $# ${#c}", r"a \# b\ #c", "a \"b # c", "a `b # c`"] {
            assert_eq!(before_comment(line), None, "{line}");
        }
    }

    #[test]
    fn a_first_line_is_read_as_the_system_reads_it() {
        let runs = |interpreter, through_env| Some(Shebang::Runs { interpreter, through_env });
        assert_eq!(shebang("#!/bin/sh -e\nx"), runs("/bin/sh", None));
        assert_eq!(shebang("#! /usr/bin/env -S node --x\n"), runs("/usr/bin/env", Some("node")));
        assert_eq!(shebang("#!/usr/bin/env bash\r\n"), Some(Shebang::Crlf));
        assert_eq!(shebang("\u{feff}#!/bin/sh\n"), Some(Shebang::Bom));
        assert_eq!(shebang("echo\r\n"), None);
    }
}
