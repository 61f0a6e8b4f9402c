//! Whether a crontab has a user column. One line can be ambiguous, so all lines are counted.

use super::dialect;
use super::line::{Line, split_word};
use crate::host::Host;
use crate::naming::{is_script, is_wrapper_or_preparation};
use crate::wrappers::is_listed;

const ACCOUNTS: &str = "root nobody daemon www-data www apache http nginx postgres ubuntu ec2-user \
    pi admin deploy app jenkins munin";

const PROGRAMS: &str = "aws cat certbot chmod chown cp curl date docker echo false find git gzip \
    kill ln logger logrotate ls mail make mkdir mv mysql mysqldump pg_dump printf psql pwd rclone \
    restic rm rsync run-parts scp service ssh systemctl tar tee touch true wget";

#[derive(Clone, Copy, PartialEq)]
pub struct UserColumn {
    pub has_users: bool,
    /// False if every line was ambiguous.
    pub is_sure: bool,
}

fn is_account_name(word: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    word.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_')
        && word.chars().all(allowed)
}

/// The account of a user column, and the `group` of a `user:group`, which the BSDs allow.
pub fn account(word: &str) -> Option<(&str, Option<&str>)> {
    let (user, group) = word.split_once(':').map_or((word, None), |(a, b)| (a, Some(b)));
    (is_account_name(user) && group.is_none_or(is_account_name)).then_some((user, group))
}

pub fn is_usual_account(word: &str) -> bool {
    ACCOUNTS.split_whitespace().any(|account| account == word)
}

fn is_program(word: &str) -> bool {
    is_wrapper_or_preparation(word) || is_listed(word, PROGRAMS)
}

/// `Some(true)` if the line reads only as a user and a command, `Some(false)` if only as a command.
fn vote(rest: &str) -> Option<bool> {
    let (first, rest) = split_word(rest);
    let Some((first, group)) = account(first) else { return Some(false) };
    let (second, _) = split_word(rest);
    let is_argument = second.is_empty()
        || second.starts_with(['-', '>', '<', '|', '&', ';', '#', '+', '%'])
        || second.starts_with(|letter: char| letter.is_ascii_digit())
        || second.contains("://");
    if is_program(first) || is_script(first) || is_argument {
        Some(false)
    } else if group.is_some() || is_usual_account(first) || (is_program(second) && second != "run")
    {
        Some(true)
    } else {
        None
    }
}

pub fn detect(path: &str, lines: &[Line], host: &dyn Host) -> UserColumn {
    let sure = |has_users| UserColumn { has_users, is_sure: true };
    if path == "/etc/crontab" || path.starts_with("/etc/cron.d/") {
        return sure(true);
    }
    let rests: Vec<&str> = lines
        .iter()
        .filter_map(|line| if let Line::Job(job) = line { Some(job.rest) } else { None })
        .filter(|rest| !rest.is_empty() && !dialect::is_field(split_word(rest).0))
        .collect();
    let votes = |side| rests.iter().filter(|rest| vote(rest) == Some(side)).count();
    let (with, without) = (votes(true), votes(false));
    if with != without || rests.is_empty() {
        return sure(with > without);
    }
    let names_the_column = |line: &Line| {
        matches!(line, Line::Comment(text)
            if text.contains("dow user") || text.contains("user-name command"))
    };
    let is_account = |rest: &&str| host.home(Some(split_word(rest).0)).is_some();
    if lines.iter().any(names_the_column) || rests.iter().take(20).all(is_account) {
        return sure(true);
    }
    let runs_a_path = |rest: &&str| split_word(rest).1.starts_with('/');
    UserColumn { has_users: with > 0 || rests.iter().all(runs_a_path), is_sure: false }
}
