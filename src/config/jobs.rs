//! `[defaults]` and `[jobs]`: each job's keys over the defaults, then the links between jobs.

use std::collections::HashMap;

use offpeak_core::model::chain::Leaders;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use toml::de::{DeTable, DeValue};

use super::chains::{self, Place};
use super::job_keys::KEYS;
use super::job_values::Draft;
use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Name, Node};
use super::{agent_keys, former_names, key, top_keys};

const MAX_JOBS: usize = 50_000;
/// Each job gets its own copy of `[defaults]`, in memory and in the daemon's saved copy.
const MAX_COPIED_MIB: usize = 256;

/// The jobs in name order, with their windows at the first-choice minute.
pub fn read(document: &DeTable, zone: &Zone, salt: Option<&str>, reader: &mut Reader) -> Vec<Job> {
    let empty = DeTable::new();
    let section =
        |name| document.get(name).and_then(|node| node.get_ref().as_table()).unwrap_or(&empty);
    let (written, mut defaults) =
        (section("jobs"), Defaults::read(section("defaults"), zone, reader));
    if let Some((name, _)) = written.iter().nth(MAX_JOBS) {
        let message = format!("there are {} jobs, and the limit is 50,000", written.len());
        let hint = "split them between files, each with its own state directory";
        reader.problems.push(value::refuse(name, message, hint));
        return Vec::new();
    }
    if let Some(problem) = defaults.too_large_for(written.len()) {
        reader.problems.push(problem);
        return Vec::new();
    }

    let mut named: Vec<(Option<JobName>, &Name, &Node)> =
        written.iter().map(|(name, node)| (reader.keep(value::name(name)), name, node)).collect();
    named.sort_by(|one, other| one.0.cmp(&other.0));
    let (mut jobs, mut places) = (Vec::<Job>::with_capacity(named.len()), Vec::new());
    for (job_name, name, node) in named {
        let table = value::table(node, "[jobs.NAME], with the job's keys below it");
        let Some(table) = reader.keep(table) else { continue };
        let mut draft = defaults.under(name, table, reader);
        let Some(job_name) = job_name else { continue };
        if jobs.last().is_some_and(|last| last.name == job_name) {
            reader.problems.push(top_keys::same_name("job", name));
            continue;
        }
        let after = table.get("after").or(defaults.table.get("after"));
        places.push(Place { name, after });
        draft.job.name = job_name;
        jobs.push(bind_schedules(draft, salt).into_job(&reader.policy.quotas));
    }
    former_names::check(&jobs, places.iter().map(|place| place.name), reader);
    chains::link(&mut jobs, &places, reader);
    jobs
}

struct Defaults<'n, 'a> {
    table: &'n DeTable<'a>,
    blank: Draft,
    filled: Draft,
    /// The defaults less the keys that some job switches off, by those keys.
    reduced: HashMap<Vec<&'static str>, Draft>,
}

impl<'n, 'a> Defaults<'n, 'a> {
    fn read(table: &'n DeTable<'a>, zone: &Zone, reader: &mut Reader) -> Self {
        let name = "defaults".parse().expect("a plain word is a name");
        let mut blank = Draft::of(Job::new(name, agent_keys::no_command(), zone.clone()));
        blank.job.launch.dir = Some(reader.base.clone());
        let mut filled = blank.clone();
        key::read_table(KEYS, table, &mut filled, reader);
        refuse_two_triggers(table, reader);
        former_names::refuse_as_default(table, reader);
        filled.job.was.clear();
        Self { table, blank, filled, reduced: HashMap::new() }
    }

    fn too_large_for(&self, jobs: usize) -> Option<Problem> {
        let sizes = self.table.iter().map(|(name, node)| match &**name.get_ref() {
            // Jobs share one list of dates.
            "skip_dates" => (0, name),
            "schedule" => (copied_bytes(node) * 4, name),
            _ => (copied_bytes(node), name),
        });
        let sizes: Vec<_> = sizes.collect();
        let mib = sizes.iter().map(|(bytes, _)| bytes).sum::<usize>().saturating_mul(jobs) >> 20;
        let (_, largest) = sizes.into_iter().max_by_key(|(bytes, _)| *bytes)?;
        (mib > MAX_COPIED_MIB).then(|| {
            let message = format!(
                "[defaults] comes to {mib} MiB when copied to {jobs} jobs, \
                 and the limit is {MAX_COPIED_MIB} MiB"
            );
            let hint = "this key is the largest: move variables to an `env_file` and commands to \
                        a script, or give it only to the jobs that need it";
            value::refuse(largest, message, hint)
        })
    }

    /// The defaults that apply to a job whose own keys are `table`.
    fn left_by(&mut self, table: &DeTable, reader: &mut Reader) -> Draft {
        let is_off = |name: &&str| table.get(*name).is_some_and(|own| self.switched_off(name, own));
        let off: Vec<_> = match table.values().any(|node| node.get_ref().is_bool()) {
            true => KEYS.iter().map(|key| key.name).filter(is_off).collect(),
            false => Vec::new(),
        };
        if off.is_empty() {
            return self.filled.clone();
        }
        let read = |off: &Vec<&str>| {
            let mut draft = self.blank.clone();
            let (problems, warnings) = (reader.problems.len(), reader.warnings.len());
            for (name, node) in self.table {
                if !off.contains(&&**name.get_ref()) {
                    key::read_entry(KEYS, name, node, &mut draft, reader);
                }
            }
            reader.problems.truncate(problems);
            reader.warnings.truncate(warnings);
            draft
        };
        self.reduced.entry(off).or_insert_with_key(read).clone()
    }

    /// Whether this entry of a job is a `false` that takes a default away.
    fn switched_off(&self, name: &str, node: &Node) -> bool {
        node.get_ref().as_bool() == Some(false)
            && !["catch_up", "command"].contains(&name)
            && self.table.contains_key(name)
    }

    /// A job's own `table`, with the defaults under it.
    fn under(&mut self, job: &Name, table: &DeTable, reader: &mut Reader) -> Draft {
        let mut draft = self.left_by(table, reader);
        for (name, node) in table {
            if !self.switched_off(name.get_ref(), node) {
                key::read_entry(KEYS, name, node, &mut draft, reader);
            }
        }
        // A job's own trigger replaces the default one, of either kind.
        if trigger(table, "after").is_some() {
            draft.schedules.clear();
        } else if trigger(table, "schedule").is_some() {
            draft.job.after = Leaders::default();
        }
        refuse_two_triggers(table, reader);
        let has = |key| trigger(table, key).is_some();
        let inherits = |key| has(key) || !table.contains_key(key) && self.table.contains_key(key);
        // An agent that could not be read has been reported.
        let misfit = draft.agent.misfit(&draft.job, |key| trigger(table, key).is_some());
        if let Some((key, error)) =
            misfit.filter(|_| inherits("agent") == draft.agent.name.is_some())
        {
            reader.problems.extend(table.get(key).map(|node| Problem::at(node, error).secret()));
        }
        let has_command = table.contains_key("command") || self.table.contains_key("command");
        let has_work = has_command || inherits("prompt") || inherits("prompt_file");
        if inherits("agent")
            && !has_work
            && (!draft.schedules.is_empty() || !draft.job.after.is_empty())
        {
            let message = format!("job {} has no prompt", text::quoted(job.get_ref()));
            let hint = "add `prompt` or `prompt_file`; only a queued run can bring its own";
            reader.problems.push(value::refuse(job, message, hint).absence());
        } else if !inherits("agent") && !has_command && !has("prompt") && !has("prompt_file") {
            let message = format!("job {} has no command", text::quoted(job.get_ref()));
            reader
                .problems
                .push(value::refuse(job, message, r#"add `command = "./run.sh"`"#).absence());
        }
        draft
    }
}

/// About how much memory a copy of a value takes.
fn copied_bytes(node: &Node) -> usize {
    const PER_VALUE: usize = 64;
    PER_VALUE
        + match node.get_ref() {
            DeValue::Array(items) => items.iter().map(copied_bytes).sum(),
            DeValue::Table(entries) => entries
                .iter()
                .map(|(name, node)| PER_VALUE + name.get_ref().len() + copied_bytes(node))
                .sum(),
            _ => node.span().len(),
        }
}

fn trigger<'n, 'a>(table: &'n DeTable<'a>, name: &str) -> Option<&'n Node<'a>> {
    table.get(name).filter(|node| !node.get_ref().is_bool())
}

fn refuse_two_triggers(table: &DeTable, reader: &mut Reader) {
    if let Some(after) = trigger(table, "after")
        && trigger(table, "schedule").is_some()
    {
        let hint = "`after` takes the place of a schedule: remove one of them";
        reader.problems.push(value::refuse(
            after,
            "a job cannot have both `after` and `schedule`",
            hint,
        ));
    }
}

fn bind_schedules(mut draft: Draft, salt: Option<&str>) -> Draft {
    let job = &mut draft.job;
    job.timings.reserve_exact(draft.schedules.len());
    for schedule in draft.schedules.drain(..) {
        let timing = Timing::new(schedule, job.first_name(), salt, job.zone().clone());
        job.timings.push(timing.with_jitter(draft.jitter).with_skip_dates(job.skip_dates.clone()));
    }
    draft
}
