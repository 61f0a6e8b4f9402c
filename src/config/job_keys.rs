//! The keys of a job, which are also those of `[defaults]` and the flags of `offpeak run`.

use std::collections::BTreeSet;
use std::time::Duration;

use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::agent::Prompt;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::{CatchUp, Job, Overlap, Pool, expects_expansion};
use offpeak_core::model::name::{JobName, PoolName, QuotaRef};
use offpeak_core::model::period::Unit;
use offpeak_core::model::power::PowerNeed;
use offpeak_core::model::quota::{Charge, Quotas};
use offpeak_core::model::schedule::{QuietHours, Schedule};
use offpeak_core::model::text;
use serde_json::json;
use toml::de::DeValue;

use super::agent_keys::AgentKeys;
use super::holidays;
use super::key::{Key, shape};
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Node, Read};

const MAX_RETRIES: u32 = 1_000_000;
const MAX_ENV_FILES: usize = 100;
/// Each leader of a join keeps the whole list.
const MAX_LEADERS: usize = 256;

/// A job whose keys are still being read.
#[derive(Clone)]
pub struct Draft {
    pub job: Job,
    pub schedules: Vec<Schedule>,
    pub jitter: Duration,
    pub agent: AgentKeys,
}

impl Draft {
    pub fn of(mut job: Job) -> Self {
        let agent = AgentKeys::take_from(&mut job);
        Self { job, schedules: Vec::new(), jitter: Duration::ZERO, agent }
    }

    /// The job, with the defaults that depend on other keys filled in.
    pub fn into_job(self, quotas: &Quotas) -> Job {
        let mut job = self.job;
        self.agent.put_in(&mut job, quotas);
        // Skipping would lose the work of a fallback slot, or the run owed to a success.
        if !job.overlap_chosen && (job.once_per.is_some() || !job.after.is_empty()) {
            job.overlap = Overlap::Queue;
        }
        job
    }
}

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
            draft.job.notify_output = value::switch(node)?;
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

fn read_shell(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    draft.job.launch.shell = Some(match value::filled(node, "shell")? {
        // A `/` further on belongs to one of its options.
        path if path.split(' ').next().is_some_and(|word| word.contains('/')) => {
            reader.path(node)?.to_string_lossy().into()
        }
        on_path => on_path.into(),
    });
    Ok(())
}

fn read_env(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    for (name, node) in value::table(node, r#"{ NAME = "value" }"#).map_err(Problem::secret)? {
        let read = match node.get_ref() {
            _ if name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) => Err(
                value::refuse(name, "this cannot name a variable", "use letters, digits and `_`"),
            ),
            DeValue::Boolean(switch) => Ok(switch.to_string()),
            _ => value::text(node).map(String::from),
        };
        if let Some(text) = reader.keep(read.map_err(Problem::secret)) {
            // PATH has a warning of its own.
            if name.get_ref() != "PATH" && expects_expansion(&text) {
                let name = text::quoted(name.get_ref());
                let message =
                    format!("`$` and `~` are not expanded in `env`, so {name} keeps them");
                let hint = "write the value out in full, or set it in the command";
                reader.warnings.push(Warning::new(Kind::Spelling, message, hint));
            }
            draft.job.launch.env.insert(name.get_ref().to_string(), text);
        }
    }
    Ok(())
}

fn read_after(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    match value::items(node).len() {
        0 => return Err(value::refuse(node, "`after` names no job", "name one, or leave it out")),
        count if count > MAX_LEADERS => {
            let message = format!("`after` names {count} jobs, and the limit is {MAX_LEADERS}");
            return Err(value::refuse(node, message, "join them in groups, and follow those"));
        }
        _ => {}
    }
    let mut seen = BTreeSet::new();
    let leaders = reader.each(node, |_, item| {
        let name: JobName = value::parsed(item)?;
        if !seen.insert(name.clone()) {
            let message = format!("job {} is named twice", text::quoted(name.as_str()));
            return Err(value::refuse(item, message, "name it once"));
        }
        Ok(name)
    });
    draft.job.after = leaders.into_iter().collect();
    Ok(())
}

/// A code, a list of codes, or text such as `1,24`.
fn read_success_exits(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    let codes = |typed: &str| -> Result<Vec<u8>, InputError> {
        text::fold(typed).split(',').map(|code| value::whole(code, 0..=u8::MAX)).collect()
    };
    let listed = reader.each(node, |_, item| value::with(item, codes));
    let codes: BTreeSet<u8> = listed.into_iter().flatten().filter(|code| *code != 0).collect();
    draft.job.end_rules.success_exits = codes.into_iter().collect();
    Ok(())
}

fn read_catch_up(draft: &mut Draft, node: &Node, _: &mut Reader) -> Read<()> {
    draft.job.catch_up = match node.get_ref() {
        DeValue::Boolean(true) => CatchUp::Always,
        DeValue::Boolean(false) => CatchUp::Never,
        _ => CatchUp::Within(value::duration(node).map_err(|problem| {
            let hint = r#"write true or false without quotes, or a duration such as "6h""#;
            Problem::at(node, problem.error.with_hint(hint))
        })?),
    };
    Ok(())
}

/// `ai`, or as a flag `ai=2`, which needs no file.
fn pool(typed: &str, reader: &Reader) -> Result<Pool, InputError> {
    let (name, size) = match typed.split_once('=') {
        Some((name, size)) if reader.reads_flags() => {
            (name, Some(value::whole(size, value::POSITIVE)?))
        }
        Some(_) => {
            return Err(InputError::new("a job cannot give its pool a size")
                .with_hint("name the pool here, and set `size` under [pools.NAME]"));
        }
        None => (typed, None),
    };
    let name: PoolName = name.parse()?;
    let pools = &reader.policy.pools;
    match (pools.get(&name).copied(), size) {
        (Some(written), Some(size)) if written != size => Err(InputError::new(format!(
            "pool `{name}` has size {written} in the jobs file, not {size}"
        ))
        .with_hint(format!("write `--pool {name}`, or change the file"))),
        (Some(size), _) | (None, Some(size)) => Ok(Pool { name, size }),
        (None, None) => {
            let otherwise = match reader.reads_flags() {
                true => format!("give it a size, as in `--pool {name}=2`"),
                false => format!("add [pools.{name}] with a `size`"),
            };
            Err(reader.unknown(
                "pool",
                name.as_str(),
                pools.keys().map(PoolName::as_str),
                &otherwise,
            ))
        }
    }
}

pub(super) fn known_quota(used: &QuotaRef, reader: &Reader) -> Result<(), InputError> {
    let quotas = &reader.policy.quotas;
    match quotas.rules.contains_key(&used.quota) {
        false if reader.quotas_missing => Ok(()),
        false if !reader.suggests() => {
            Err(reader.unknown("quota", used.quota.as_str(), [], "define it under [quotas.NAME]"))
        }
        _ => quotas.get(&used.quota).map(drop),
    }
}

/// The quotas of `cards` or `drafts`.
fn read_sources(node: &Node, reader: &mut Reader) -> Vec<QuotaRef> {
    let mut earlier = Vec::<QuotaRef>::new();
    reader.each(node, |reader, item| {
        let source: QuotaRef = value::parsed(item)?;
        known_quota(&source, reader).map_err(|error| Problem::at(item, error).reference())?;
        if let Some(other) = earlier.iter().find(|it| it.covers(&source) || source.covers(it)) {
            let message = format!("`{other}` and `{source}` name the same cards");
            return Err(value::refuse(item, message, "a bare name serves every account: keep one"));
        }
        earlier.push(source.clone());
        Ok(source)
    })
}

fn refuse_two_lanes(job: &Job, node: &Node) -> Read<()> {
    if job.cards.is_empty() || job.drafts.is_empty() {
        return Ok(());
    }
    let hint = "write the drafts in one job, and post the cards in another";
    Err(value::refuse(node, "a job cannot have both `cards` and `drafts`", hint))
}

fn read_charges(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    let mut written = Vec::new();
    for item in value::items(node) {
        match item.get_ref() {
            DeValue::Table(costs) => written.extend(costs.iter().map(|(name, cost)| {
                let charge = Charge { to: value::name(name)?, cost: value::parsed(cost)? };
                Ok((name.span(), charge))
            })),
            _ => written.push(value::parsed(item).map(|charge: Charge| (item.span(), charge))),
        }
    }
    let mut seen = BTreeSet::new();
    draft.job.quota.clear();
    for entry in written {
        let Some((span, mut charge)) = reader.keep(entry) else { continue };
        let usable = match seen.insert(charge.to.clone()) {
            true => known_quota(&charge.to, reader),
            false => Err(InputError::new(format!(
                "quota {} is named twice",
                text::quoted(&charge.to.to_string())
            ))
            .with_hint("name it once, with a cost if a run uses more than 1")),
        };
        let usable = usable.and_then(|()| {
            // The unit of a quota whose file could not be read is not known.
            if !reader.quotas_missing {
                charge.cost = reader.policy.quotas.cost(&charge.to.quota, charge.cost)?;
            }
            Ok(())
        });
        reader.keep(usable.map_err(|error| Problem::new(span, error).reference()));
        draft.job.quota.push(charge);
    }
    Ok(())
}
