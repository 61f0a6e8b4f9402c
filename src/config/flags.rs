//! The gates of `offpeak run`. Each flag is read by the job key of the same name.

use std::path::PathBuf;

use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::policy::Policy;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::job_keys::KEYS;
use super::job_values::Draft;
use super::reader::Reader;
use super::value::Node;
use crate::base::failure::{Failure, Result};

// Values stay text here: clap would quote a bad one in full, and some are secrets.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Gates (each overrides the job key of the same name)")]
pub struct JobFlags {
    /// Run this coding agent: claude, codex or gemini, with or without /ACCOUNT
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    /// What the agent is told to do
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,

    /// Read the prompt from this file at the start, which keeps it off the command line
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<String>,

    /// One more argument for the agent's client; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    agent_arg: Vec<String>,

    /// How often a session that was cut off is continued [default: 3; with a command, 0]
    #[arg(long, value_name = "N")]
    resumes: Option<String>,

    /// Skip the run if one has succeeded this hour, day, week or month
    #[arg(long, value_name = "PERIOD")]
    once_per: Option<String>,

    /// When a day begins [default: 00:00]
    #[arg(long, value_name = "TIME")]
    day_starts: Option<String>,

    /// When a week begins, such as Sun or "Thu 21:00" [default: Mon]
    #[arg(long, value_name = "DAY")]
    week_starts: Option<String>,

    /// The day on which a month begins [default: 1]
    #[arg(long, value_name = "N")]
    month_starts: Option<String>,

    /// With ac, wait for mains power [default: any]
    #[arg(long, value_name = "ac|any")]
    power: Option<String>,

    /// Keep the machine awake for the job; under the daemon, also wake it for the start
    #[arg(long)]
    wake: bool,

    /// Wait until this URL or HOST:PORT is reachable; may be repeated
    #[arg(long, value_name = "TARGET")]
    needs: Vec<String>,

    /// The longest wait for --needs [default: 30m]
    #[arg(long, value_name = "DURATION", env = "OFFPEAK_WAIT_LIMIT")]
    wait_limit: Option<String>,

    /// Skip the run unless this shell command exits 0
    #[arg(long, value_name = "COMMAND")]
    only_if: Option<String>,

    /// Wait for a seat in this pool; with a size, it needs no jobs file
    #[arg(long, value_name = "NAME[=SIZE]")]
    pool: Option<String>,

    /// The longest wait for a seat [default: until the job's next slot, else 30m]
    #[arg(long, value_name = "DURATION")]
    queue_limit: Option<String>,

    /// Charge this quota at the start; may be repeated
    #[arg(long, value_name = "NAME[/ACCOUNT][=COST]")]
    quota: Vec<String>,

    /// Run once for each due card of this quota; may be repeated
    #[arg(long, value_name = "NAME[/ACCOUNT]")]
    cards: Vec<String>,

    /// Run once for each draft of this quota, which a success makes ready; may be repeated
    #[arg(long, value_name = "NAME[/ACCOUNT]")]
    drafts: Vec<String>,

    /// Believe --verify that a post is not there only this long after its start [default: 0]
    #[arg(long, value_name = "DURATION")]
    visible_after: Option<String>,

    /// End the job after this much awake time
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,

    /// End the job once it has printed nothing for this much awake time
    #[arg(long, value_name = "DURATION")]
    idle_timeout: Option<String>,

    /// The time between TERM and KILL when the job is ended [default: 5s]
    #[arg(long, value_name = "DURATION")]
    grace: Option<String>,

    /// Exit codes that count as success besides 0, such as 1,24; may be repeated
    #[arg(long, value_name = "CODES")]
    success_exits: Vec<String>,

    /// Further attempts after a failure [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<String>,

    /// The pause before the first retry [default: 1m]
    #[arg(long, value_name = "DURATION")]
    retry_delay: Option<String>,

    /// A shell command that exits 0 only if the work was really done
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,

    /// The longest that --verify may take [default: 60s]
    #[arg(long, value_name = "DURATION")]
    verify_timeout: Option<String>,

    /// If the last run has not ended: skip, queue or allow [default: skip; queue with --once-per]
    #[arg(long, value_name = "RULE")]
    overlap: Option<String>,

    /// Start nothing in these hours, such as 23:00-07:00; may be repeated
    #[arg(long, value_name = "WINDOW")]
    quiet_hours: Vec<String>,

    /// A date with no run, or a CSV file of holidays; may be repeated
    #[arg(long, value_name = "DATE|FILE")]
    skip_dates: Vec<String>,

    /// Who keeps their runs when a quota is short: higher wins [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<String>,

    /// Send a notice when the job has had no success for this long
    #[arg(long, value_name = "DURATION")]
    stale_after: Option<String>,

    /// Send what the run prints as a notice
    #[arg(long)]
    notify_output: bool,

    /// A healthchecks.io address to tell of the run
    #[arg(long, value_name = "URL")]
    ping: Option<String>,

    /// The working directory
    #[arg(long, value_name = "DIR")]
    dir: Option<String>,

    /// Set an environment variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,

    /// Read environment variables from this file; may be repeated
    #[arg(long, value_name = "FILE")]
    env_file: Vec<String>,

    /// The user to run as
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// The shell for commands given as one string [default: /bin/sh]
    #[arg(long, value_name = "PROGRAM")]
    shell: Option<String>,
}

impl std::fmt::Debug for JobFlags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JobFlags").finish_non_exhaustive()
    }
}

impl JobFlags {
    /// `job` with each flag that was given in place of its key.
    pub(super) fn apply(&self, job: Job, policy: &Policy) -> Result<Job> {
        let (mut draft, mut reader) = (Draft::of(job), Reader::new(PathBuf::new(), policy.clone()));
        let given = self.as_keys()?;
        for key in KEYS {
            let Some((_, Some(node))) = given.iter().find(|(name, _)| *name == key.name) else {
                continue;
            };
            let read = (key.read)(&mut draft, node, &mut reader);
            reader.keep(read);
            if let Some(problem) = reader.problems.drain(..).next() {
                return Err(failure_of(key.name, problem.error));
            }
        }
        let is_given = |key: &str| given.iter().any(|(name, node)| *name == key && node.is_some());
        if let Some((key, error)) = draft.agent.misfit(&draft.job, is_given) {
            return Err(failure_of(key, error));
        }
        let job = draft.into_job(&policy.quotas);
        let dates = job.skip_dates.clone();
        Ok(job.with_skip_dates(dates))
    }

    /// Whether a flag is on the command line. `--wait-limit` may come from the environment.
    pub fn any_given(&self) -> bool {
        let inherited = std::env::var("OFFPEAK_WAIT_LIMIT").ok();
        let is_given = |(key, node): &(&str, Option<Node<'_>>)| match *key {
            "env" => !self.env.is_empty(),
            "wait_limit" => self.wait_limit != inherited,
            _ => node.is_some(),
        };
        self.as_keys().map_or(true, |keys| keys.iter().any(is_given))
    }

    pub(super) fn mention_an_agent(&self) -> bool {
        self.agent.is_some() || self.prompt.is_some() || self.prompt_file.is_some()
    }

    pub(super) fn sets_dir(&self) -> bool {
        self.dir.is_some()
    }

    pub(super) fn sets_variable(&self, name: &str) -> bool {
        self.env.iter().any(|flag| flag.split_once('=').is_some_and(|(given, _)| given == name))
    }

    pub(super) fn as_keys(&self) -> Result<Vec<(&'static str, Option<Node<'_>>)>> {
        Ok(vec![
            ("agent", one(&self.agent)),
            ("prompt", one(&self.prompt)),
            ("prompt_file", one(&self.prompt_file)),
            ("agent_args", list(&self.agent_arg)),
            ("resumes", one(&self.resumes)),
            ("once_per", one(&self.once_per)),
            ("day_starts", one(&self.day_starts)),
            ("week_starts", one(&self.week_starts)),
            ("month_starts", one(&self.month_starts)),
            ("power", one(&self.power)),
            ("wake", self.wake.then(|| unspanned(DeValue::Boolean(true)))),
            ("needs", list(&self.needs)),
            ("wait_limit", one(&self.wait_limit)),
            ("only_if", one(&self.only_if)),
            ("pool", one(&self.pool)),
            ("queue_limit", one(&self.queue_limit)),
            ("quota", list(&self.quota)),
            ("cards", list(&self.cards)),
            ("drafts", list(&self.drafts)),
            ("visible_after", one(&self.visible_after)),
            ("timeout", one(&self.timeout)),
            ("idle_timeout", one(&self.idle_timeout)),
            ("grace", one(&self.grace)),
            ("success_exits", list(&self.success_exits)),
            ("retries", one(&self.retries)),
            ("retry_delay", one(&self.retry_delay)),
            ("verify", one(&self.verify)),
            ("verify_timeout", one(&self.verify_timeout)),
            ("overlap", one(&self.overlap)),
            ("quiet_hours", list(&self.quiet_hours)),
            ("skip_dates", list(&self.skip_dates)),
            ("priority", one(&self.priority)),
            ("stale_after", one(&self.stale_after)),
            ("notify_output", self.notify_output.then(|| unspanned(DeValue::Boolean(true)))),
            ("ping", one(&self.ping)),
            ("dir", one(&self.dir)),
            ("env", Some(variables(&self.env)?)),
            ("env_file", list(&self.env_file)),
            ("user", one(&self.user)),
            ("shell", one(&self.shell)),
        ])
    }
}

fn failure_of(key: &str, error: InputError) -> Failure {
    let mut failure = Failure::from(error);
    failure.message = format!("{}: {}", flag_name(key), failure.message);
    failure
}

fn flag_name(key: &str) -> String {
    match key {
        "wait_limit" => "--wait-limit (or OFFPEAK_WAIT_LIMIT)".into(),
        "agent_args" => "--agent-arg".into(),
        _ => format!("--{}", key.replace('_', "-")),
    }
}

fn unspanned<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}

fn string(text: &str) -> Node<'_> {
    unspanned(DeValue::String(text.into()))
}

fn one(flag: &Option<String>) -> Option<Node<'_>> {
    flag.as_deref().map(string)
}

fn list(flags: &[String]) -> Option<Node<'_>> {
    (!flags.is_empty())
        .then(|| unspanned(DeValue::Array(flags.iter().map(|text| string(text)).collect())))
}

fn variables(flags: &[String]) -> Result<Node<'_>> {
    let mut table = DeTable::new();
    for flag in flags {
        let (name, value) = flag.split_once('=').ok_or_else(|| {
            Failure::input("--env: a variable has no `=`")
                .with_hint("write it like --env NAME=value")
        })?;
        table.insert(unspanned(name.into()), string(value));
    }
    Ok(unspanned(DeValue::Table(table)))
}
