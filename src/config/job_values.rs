//! A job that is being read, and the readers of those of its values that take several steps.

use super::agent_keys::AgentKeys;
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Node, Read};
use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::{CatchUp, Job, Overlap, Pool, expects_expansion};
use offpeak_core::model::name::{JobName, PoolName, QuotaRef};
use offpeak_core::model::quota::{Charge, Quotas};
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text;
use std::collections::BTreeSet;
use std::time::Duration;
use toml::de::DeValue;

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

pub(super) fn read_shell(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    draft.job.launch.shell = Some(match value::filled(node, "shell")? {
        // A `/` further on belongs to one of its options.
        path if path.split(' ').next().is_some_and(|word| word.contains('/')) => {
            reader.path(node)?.to_string_lossy().into()
        }
        on_path => on_path.into(),
    });
    Ok(())
}

pub(super) fn read_env(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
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

pub(super) fn read_after(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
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
pub(super) fn read_success_exits(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
    let codes = |typed: &str| -> Result<Vec<u8>, InputError> {
        text::fold(typed).split(',').map(|code| value::whole(code, 0..=u8::MAX)).collect()
    };
    let listed = reader.each(node, |_, item| value::with(item, codes));
    let codes: BTreeSet<u8> = listed.into_iter().flatten().filter(|code| *code != 0).collect();
    draft.job.end_rules.success_exits = codes.into_iter().collect();
    Ok(())
}

pub(super) fn read_catch_up(draft: &mut Draft, node: &Node, _: &mut Reader) -> Read<()> {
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
pub(super) fn pool(typed: &str, reader: &Reader) -> Result<Pool, InputError> {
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
pub(super) fn read_sources(node: &Node, reader: &mut Reader) -> Vec<QuotaRef> {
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

pub(super) fn refuse_two_lanes(job: &Job, node: &Node) -> Read<()> {
    if job.cards.is_empty() || job.drafts.is_empty() {
        return Ok(());
    }
    let hint = "write the drafts in one job, and post the cards in another";
    Err(value::refuse(node, "a job cannot have both `cards` and `drafts`", hint))
}

pub(super) fn read_charges(draft: &mut Draft, node: &Node, reader: &mut Reader) -> Read<()> {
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
