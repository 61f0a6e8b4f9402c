//! Names for jobs that have none: the most distinctive word of the command.

use std::collections::{HashMap, HashSet};

use offpeak_core::model::name::JobName;
use offpeak_core::model::shell::before_comment;

use crate::wrappers::{self, is_listed};

const LONGEST_WORD: usize = 48;
const MOST_STEPS: usize = 32;

/// Programs that run a script or a package, whose name is the better one for the job.
const INTERPRETERS: &str = "bash bun bundle command dash deno exec java node npm npx perl php \
    pipenv poetry python ruby run sh uv zsh";

/// Commands that only prepare for the next, or close a block.
const PREPARATIONS: &str = ". [ [[ cd done exit export fi set sleep source test ulimit umask";

pub fn is_wrapper_or_preparation(word: &str) -> bool {
    is_runner(word) || is_listed(word, PREPARATIONS)
}

fn is_runner(word: &str) -> bool {
    is_listed(word, INTERPRETERS) || wrappers::is_one(word)
}

/// A name for each shell command: its program, and where several share that, its rarest word.
pub fn for_commands(commands: &[&str]) -> Vec<JobName> {
    let words: Vec<Vec<String>> =
        commands.iter().map(|command| distinctive_words(command)).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for different in words.iter().collect::<HashSet<_>>() {
        for word in different.iter().collect::<HashSet<_>>() {
            *uses.entry(word).or_default() += 1;
        }
    }
    let mut names = Names::default();
    let name = |words: &Vec<String>| match words.iter().min_by_key(|word| uses[word.as_str()]) {
        None => names.unique("job"),
        Some(rarest) if *rarest == words[0] => names.unique(rarest),
        Some(rarest) => names.unique(&format!("{}-{rarest}", words[0])),
    };
    words.iter().map(name).collect()
}

/// A name is shown and stored in many places, so options, which may hold a secret,
/// are never used in it.
fn distinctive_words(command: &str) -> Vec<String> {
    let (mut words, mut has_script) = (Vec::new(), false);
    let command = without_substitutions(before_comment(command).unwrap_or(command));
    for step in command.split([';', '&', '|']).take(MOST_STEPS) {
        let step = step.split(['>', '<', '#']).next().unwrap_or_default();
        let tokens = step.split_whitespace().take(64);
        let tokens: Vec<&str> = tokens.map(|it| it.trim_matches(['"', '\'', '(', ')'])).collect();
        let tokens = wrappers::inner_command(&tokens);
        let is_preparation = tokens.first().is_some_and(|first| is_listed(first, PREPARATIONS));
        if is_preparation || tokens.starts_with(&["command", "-v"]) {
            continue;
        }
        for (index, token) in tokens.iter().enumerate() {
            let follows_option = index > 0 && tokens[index - 1].starts_with('-');
            let is_file = token.contains('/') || token.contains('.');
            let is_noise = token.starts_with('-')
                || token.contains(['=', ':', '@'])
                || token.ends_with(".lock")
                || (follows_option && !is_file && !words.is_empty())
                || is_runner(token);
            if !is_noise {
                // The words before the first script only run it.
                if !has_script && is_script(token) {
                    has_script = true;
                    words.clear();
                }
                words.extend(slug(token));
            }
        }
    }
    words
}

pub fn is_script(word: &str) -> bool {
    [".sh", ".py", ".pl", ".rb", ".js", ".php"].iter().any(|ending| word.ends_with(ending))
}

/// The command without its `$(...)` and backtick substitutions.
fn without_substitutions(command: &str) -> String {
    let (mut depth, mut is_ticked, mut last) = (0_usize, false, ' ');
    let is_outside = |letter: &char| {
        let was_outside = depth == 0 && !is_ticked;
        match letter {
            '(' if depth > 0 || last == '$' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '`' => is_ticked = !is_ticked,
            _ => {}
        }
        last = *letter;
        was_outside && depth == 0 && !is_ticked
    };
    command.chars().filter(is_outside).collect()
}

fn slug(token: &str) -> Option<String> {
    let file = token.trim_end_matches('/').rsplit('/').next()?;
    let stem = file.rsplit_once('.').filter(|(_, ending)| ending.len() <= 3);
    let stem = stem.map_or(file, |(stem, _)| stem);
    let parts = stem.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let slug = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
    let says_something = slug.starts_with(char::is_alphabetic) && !file.starts_with('$');
    says_something.then(|| slug.chars().take(LONGEST_WORD).collect())
}

/// `wanted`, without the characters that a job's name may not contain.
pub fn job_name(wanted: &str) -> JobName {
    let fitting = wanted.char_indices().take_while(|(at, _)| *at < 200);
    let kept: String = fitting.map(|(_, letter)| letter).filter(|c| !c.is_control()).collect();
    kept.parse().unwrap_or_else(|_| job_name("job"))
}

#[derive(Default)]
pub struct Names {
    taken: HashSet<JobName>,
    last_number: HashMap<JobName, usize>,
}

impl Names {
    /// `wanted`, or `wanted-2` and so on if it is taken.
    pub fn unique(&mut self, wanted: &str) -> JobName {
        let base = job_name(wanted);
        let mut name = base.clone();
        while !self.taken.insert(name.clone()) {
            let number = self.last_number.entry(base.clone()).or_insert(1);
            *number += 1;
            name = format!("{base}-{number}").parse().unwrap_or_else(|_| job_name("job"));
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(commands: &[&str]) -> Vec<String> {
        for_commands(commands).iter().map(JobName::to_string).collect()
    }

    #[test]
    fn a_job_is_named_for_what_does_the_work() {
        let commands = [
            "cd /srv && /usr/bin/flock -n /tmp/a.lock python3 bin/report.py >> out.log 2>&1",
            "A=1 ~/記事生成.sh",
            "$JOB",
            "qsub -q long nightly.sh",
            "$(which rotate) --day $(date -d '2 days ago') logs",
        ];
        assert_eq!(names(&commands), ["report", "記事生成", "job", "nightly", "logs"]);
    }

    #[test]
    fn a_wrappers_own_arguments_name_nothing() {
        for command in [
            "sudo -u deploy report",
            "/usr/bin/sudo -iu deploy -g staff -- report",
            "sudo --user deploy -H A=1 report",
            "sudo -udeploy report",
            "doas -u deploy report",
            "su - deploy -c 'cd /srv/app && report'",
            "su -s /bin/sh -c report deploy",
            "su deploy -s /bin/bash -lc \"report\"",
            "runuser -u deploy -- report",
            "runuser -l deploy -c report",
            "gosu deploy report",
            "flock -w 10 /run/lock/app report",
            "flock /tmp/mutex -c report",
            "timeout -s KILL -k 5s 1h report",
            "nice -n 19 ionice -c idle chrt --idle 0 taskset ff report",
            "env -u DISPLAY -C /srv/app LANG=C report",
            "chroot --userspec deploy /srv/jail report",
            "systemd-cat -t nightly report",
            "bash -lc 'sudo -u deploy report'",
            "test -x /usr/sbin/anacron || { cd / && report; }",
            "if command -v tool; then report; fi",
            "report # then; tidy.sh",
        ] {
            assert_eq!(names(&[command]), ["report"], "{command}");
        }
    }

    #[test]
    fn a_shared_program_takes_the_word_that_differs() {
        let commands = ["./manage.py cron gc", "./manage.py cron index", "./manage.py cron gc"];
        assert_eq!(names(&commands), ["manage-gc", "manage-index", "manage-gc-2"]);
    }

    #[test]
    fn secrets_stay_out_of_names() {
        let commands = ["sync --token abc https://u:p@h/k1", "sync --token xyz https://u:p@h/k2"];
        assert_eq!(names(&commands), ["sync", "sync-2"]);
    }

    #[test]
    fn long_names_that_clash_still_come_apart() {
        let (mut names, long) = (Names::default(), "あ".repeat(200));
        assert_ne!(names.unique(&long), names.unique(&long));
    }
}
