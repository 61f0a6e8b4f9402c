//! The keys of a job, which are also those of `[defaults]` and the flags of `offpeak run`.

use offpeak_core::model::agent::Prompt;
use offpeak_core::model::job::Overlap;
use offpeak_core::model::period::Unit;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::model::schedule::QuietHours;
use serde_json::json;

use super::holidays;
use super::job_values::{
    Draft, pool, read_after, read_catch_up, read_charges, read_env, read_shell, read_sources,
    read_success_exits, refuse_two_lanes,
};
use super::key::{Key, shape};
use super::problem::Problem;
use super::value::{self};

const MAX_RETRIES: u32 = 1_000_000;
const MAX_ENV_FILES: usize = 100;

pub const KEYS: &[Key<Draft>] = &[
    Key {
        name: "description",
        about: "What the job is for.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.job.description = Some(value::text(node)?.into());
            Ok(())
        },
    },
    Key {
        name: "was",
        about: "Its earlier names, oldest first. Their history, pause and times carry over.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.was = reader.each(node, |_, item| value::parsed(item));
            Ok(())
        },
    },
    Key {
        name: "command",
        about: "What runs: a string runs in a shell, a list is an argv.",
        shape: shape::command,
        read: |draft, node, reader| {
            draft.job.command = reader.command(node)?;
            Ok(())
        },
    },
    Key {
        name: "agent",
        about: "The coding agent that it runs: claude, codex or gemini, with or without /ACCOUNT.",
        shape: shape::text,
        read: |draft, node, _| {
            // A flag replaces the file's agent, and with it the charge to that one's quota.
            let earlier = draft.agent.name.replace(value::parsed(node)?);
            if let Some(earlier) = earlier.filter(|it| Some(it) != draft.agent.name.as_ref()) {
                draft.job.quota.retain(|charge| charge.to != earlier.quota());
            }
            Ok(())
        },
    },
    Key {
        name: "prompt",
        about: "What the agent is told to do. A queued run's input follows it.",
        shape: shape::text,
        read: |draft, node, _| {
            let text = value::filled(node, "prompt").map_err(Problem::secret)?;
            draft.agent.prompt = Some(Prompt::Text(text.into()));
            Ok(())
        },
    },
    Key {
        name: "prompt_file",
        about: "A file that holds the prompt, read at each run.",
        shape: shape::text,
        read: |draft, node, reader| {
            draft.agent.prompt = Some(Prompt::File(reader.path(node)?));
            Ok(())
        },
    },
    Key {
        name: "agent_args",
        about: "More arguments for the agent's client, such as its model or its permissions.",
        shape: || json!({ "type": "array", "items": shape::text_or_count() }),
        read: |draft, node, reader| {
            if !node.get_ref().is_array() {
                let hint = r#"give each word apart, like ["--model", "sonnet"]"#;
                return Err(value::wrong_kind(node, "a list", hint));
            }
            draft.agent.args = reader.each(node, |_, item| Ok(value::text(item)?.into()));
            Ok(())
        },
    },
    Key {
        name: "resumes",
        about: "How often a session that was cut off is continued. Default: 3; with a command, 0.",
        shape: shape::count,
        read: |draft, node, _| {
            draft.agent.resumes = Some(value::number(node, 0..=MAX_RETRIES)?);
            Ok(())
        },
    },
    Key {
        name: "shell",
        about: "The shell for a command given as a string. Default: /bin/sh.",
        shape: shape::text,
        read: read_shell,
    },
    Key {
        name: "dir",
        about: "The working directory. Default: the one that holds this file.",
        shape: shape::text,
        read: |draft, node, reader| {
            draft.job.launch.dir = Some(reader.path(node)?);
            Ok(())
        },
    },
    Key {
        name: "env",
        about: "Environment variables, added to those of [defaults].",
        shape: || shape::named(json!({ "type": ["string", "number", "boolean"] })),
        read: read_env,
    },
    Key {
        name: "env_file",
        about: "Files of NAME=value lines, read at each run.",
        shape: shape::texts,
        read: |draft, node, reader| {
            if value::items(node).len() > MAX_ENV_FILES {
                let message = format!("there are more than {MAX_ENV_FILES} env files");
                return Err(value::refuse(node, message, "join some of them"));
            }
            draft.job.launch.env_files = reader.each(node, |reader, item| reader.path(item));
            Ok(())
        },
    },
    Key {
        name: "user",
        about: "The user to run as.",
        shape: shape::text_or_count,
        read: |draft, node, _| {
            draft.job.launch.user = Some(value::filled(node, "user")?.into());
            Ok(())
        },
    },
    Key {
        name: "hosts",
        about: "The hosts that may run it. Default: any.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.hosts = reader.each(node, |_, item| value::parsed(item));
            Ok(())
        },
    },
    Key {
        name: "schedule",
        about: "When it runs: cron, a calendar time, a window or an interval.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.schedules = reader.each(node, |_, item| value::parsed(item));
            Ok(())
        },
    },
    Key {
        name: "timezone",
        about: "The zone of its times and dates. Default: the file's.",
        shape: shape::text,
        read: |draft, node, reader| {
            draft.job.calendar.zone = reader.zone(node)?;
            Ok(())
        },
    },
    Key {
        name: "jitter",
        about: "Adds a stable delay of up to this long to each start.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.jitter = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "after",
        about: "Run after each success of that job, or once all of a list have succeeded.",
        shape: shape::texts,
        read: read_after,
    },
    Key {
        name: "takes",
        about: "How long a run is expected to take, for placing windows.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.takes = Some(value::duration(node)?);
            Ok(())
        },
    },
    Key {
        name: "priority",
        about: "Who keeps their runs when a quota is short: higher wins. Default: 0.",
        shape: || json!({ "type": "integer" }),
        read: |draft, node, _| {
            draft.job.priority = value::number(node, i32::MIN..=i32::MAX)?;
            Ok(())
        },
    },
    Key {
        name: "skip_dates",
        about: "Dates with no run, or lists of holidays in CSV, JSON or iCalendar.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.skip_dates = holidays::read(node, reader);
            Ok(())
        },
    },
    Key {
        name: "quiet_hours",
        about: "Windows in which nothing starts, so that a due run waits.",
        shape: shape::texts,
        read: |draft, node, reader| {
            let windows = reader.each(node, |_, item| value::parsed(item));
            draft.job.quiet_hours =
                QuietHours::new(windows).map_err(|error| Problem::at(node, error))?;
            Ok(())
        },
    },
    Key {
        name: "catch_up",
        about: "Run the latest missed slot: true (default), false, or how late at most.",
        shape: || shape::either([shape::switch(), shape::duration()]),
        read: read_catch_up,
    },
    Key {
        name: "overlap",
        about: "What a run does when the last one has not ended.",
        shape: || shape::word(Overlap::ALL),
        read: |draft, node, _| {
            draft.job.overlap = value::parsed(node)?;
            draft.job.overlap_chosen = true;
            Ok(())
        },
    },
    Key {
        name: "once_per",
        about: "At most one success in each such period.",
        shape: || shape::word(Unit::ALL),
        read: |draft, node, _| {
            draft.job.once_per = Some(value::parsed(node)?);
            Ok(())
        },
    },
    Key {
        name: "day_starts",
        about: "The time at which the job's day begins. Default: 00:00.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.job.calendar.day_starts = value::time(node)?;
            Ok(())
        },
    },
    Key {
        name: "week_starts",
        about: "When the job's week begins: a weekday, with or without a time. Default: Mon.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.job.calendar.week_starts = Some(value::parsed(node)?);
            Ok(())
        },
    },
    Key {
        name: "month_starts",
        about: "The day on which the job's month begins. Default: 1.",
        shape: shape::day_of_month,
        read: |draft, node, _| {
            draft.job.calendar.month_starts = Some(value::number(node, 1..=31)?);
            Ok(())
        },
    },
    Key {
        name: "power",
        about: "With ac, it waits for mains power. Default: any.",
        shape: || shape::word(PowerNeed::ALL),
        read: |draft, node, _| {
            draft.job.power = value::parsed(node)?;
            Ok(())
        },
    },
    Key {
        name: "wake",
        about: "Wake a sleeping machine for its start, and keep it awake. Default: false.",
        shape: shape::switch,
        read: |draft, node, _| {
            draft.job.wake = value::switch(node)?;
            Ok(())
        },
    },
    Key {
        name: "needs",
        about: "Destinations that must be reachable before it starts.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.needs = reader.each(node, |_, item| value::parsed(item));
            draft.agent.has_own_needs = true;
            Ok(())
        },
    },
    Key {
        name: "wait_limit",
        about: "The longest wait for `needs`. Default: 30m.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.wait_limit = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "only_if",
        about: "A cheap command; a non-zero exit skips the run.",
        shape: shape::command,
        read: |draft, node, reader| {
            draft.job.only_if = Some(reader.command(node)?);
            Ok(())
        },
    },
    Key {
        name: "pool",
        about: "The pool in which it needs a seat.",
        shape: shape::text,
        read: |draft, node, reader| {
            draft.job.pool =
                Some(value::with(node, |typed| pool(typed, reader)).map_err(Problem::reference)?);
            Ok(())
        },
    },
    Key {
        name: "queue_limit",
        about: "The longest wait for a seat. Default: until its next slot, else 30m.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.queue_limit = Some(value::duration(node)?);
            Ok(())
        },
    },
    Key {
        name: "quota",
        about: "Quotas charged at the start: a name, a list, or a table of costs.",
        shape: || shape::either([shape::texts(), shape::named(shape::amount())]),
        read: read_charges,
    },
    Key {
        name: "cards",
        about: "Run once for each due card of these quotas.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.cards = read_sources(node, reader);
            refuse_two_lanes(&draft.job, node)
        },
    },
    Key {
        name: "drafts",
        about: "Run once for each draft of these quotas; a success makes its card ready.",
        shape: shape::texts,
        read: |draft, node, reader| {
            draft.job.drafts = read_sources(node, reader);
            refuse_two_lanes(&draft.job, node)
        },
    },
    Key {
        name: "visible_after",
        about: "How long after a card's start `verify` is believed that it is not there. Default: 0.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.visible_after = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "timeout",
        about: "Awake time after which a run is ended. No default.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.timeout = Some(value::length(node, "timeout")?);
            Ok(())
        },
    },
    Key {
        name: "idle_timeout",
        about: "Awake time with no output after which a run is ended.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.idle_timeout = Some(value::length(node, "idle_timeout")?);
            Ok(())
        },
    },
    Key {
        name: "grace",
        about: "The time between TERM and KILL when a run is ended. Default: 5s.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.end_rules.grace = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "success_exits",
        about: "Exit codes that count as success, besides 0.",
        shape: || shape::one_or_more(shape::text_or_count()),
        read: read_success_exits,
    },
    Key {
        name: "retries",
        about: "Further attempts at the same slot. Default: 0.",
        shape: shape::count,
        read: |draft, node, _| {
            draft.job.retries = value::number(node, 0..=MAX_RETRIES)?;
            Ok(())
        },
    },
    Key {
        name: "retry_delay",
        about: "The pause before the first retry; later ones are longer. Default: 1m.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.retry_delay = value::duration(node)?;
            Ok(())
        },
    },
    Key {
        name: "verify",
        about: "A command that exits 0 only if the work was really done.",
        shape: shape::command,
        read: |draft, node, reader| {
            draft.job.verify = Some(reader.command(node)?);
            Ok(())
        },
    },
    Key {
        name: "stale_after",
        about: "Report the job when it has had no success for this long. No default.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.stale_after = Some(value::length(node, "stale_after")?);
            Ok(())
        },
    },
    Key {
        name: "verify_timeout",
        about: "The longest that `verify` may take. Default: 60s.",
        shape: shape::duration,
        read: |draft, node, _| {
            draft.job.end_rules.verify_timeout = value::length(node, "verify_timeout")?;
            Ok(())
        },
    },
    Key {
        name: "notify_output",
        about: "Whether to send what each run prints as a notice. Default: false.",
        shape: shape::switch,
        read: |draft, node, _| {
            draft.job.end_rules.notify_output = value::switch(node)?;
            Ok(())
        },
    },
    Key {
        name: "ping",
        about: "A healthchecks.io address to tell of each run.",
        shape: shape::text,
        read: |draft, node, _| {
            draft.job.ping = Some(value::secret_url(node)?);
            Ok(())
        },
    },
];
