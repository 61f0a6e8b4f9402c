//! The Codex app's `automations/ID/automation.toml`.

use offpeak_core::model::text::listed;
use serde_json::Value;

use super::job::{self, Input, Read};
use super::json::Field;
use super::{name_above, rrule, times};
use crate::finding::{Finding, Kind};
use crate::source::{Dir, Entry};

pub const ASSUMPTION: &str =
    "The time is the one that Codex shows. It is reported to run some automations by UTC.";

pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    // The error's own text shows the line, which may be the prompt.
    let automation: Value = toml::from_str(input.text).map_err(|error| {
        let place = error.span().map_or(input.place(None), |span| input.place_at(span.start));
        let message = format!("this is not valid TOML: {}", error.message());
        place.finding(
            Kind::Unreadable,
            message,
            "correct it, or save the automation again in Codex",
        )
    })?;
    let line = input.text.lines().position(|line| line.starts_with("rrule"));
    let id = automation["id"].id().or(name_above(input.path, 1).map(String::from));
    let place = input.place(line.map(|index| index + 1));
    let name = job::unless_from_prompt(automation["name"].text(), automation["prompt"].text());
    let entry = job::named(place, name, id.as_deref());
    Ok(vec![job(entry, &automation, input)])
}

fn job(mut entry: Entry, automation: &Value, input: &Input) -> Read {
    let text = |key: &str| automation[key].text();
    entry.work = job::prompt(Some("codex"), text("prompt"), text("model"));
    let dirs = automation["cwds"].words().unwrap_or_default();
    if let [dir, others @ ..] = &dirs[..] {
        entry.dir = Dir::Path(dir.clone());
        if !others.is_empty() {
            let others = listed(others.iter().map(String::as_str));
            entry.losses.push(format!("its runs in {others}: copy the job for each `dir`"));
        }
    }
    if text("execution_environment") == Some("worktree") {
        entry.losses.push("its own worktree: the job works in `dir` itself".into());
    }
    if text("target_thread_id").is_some() {
        entry.losses.push("the thread that it continues: each run starts a new session".into());
    }
    let is_off = text("status").is_some_and(|status| !status.eq_ignore_ascii_case("active"));
    let entry = entry.switched_off_if(is_off).in_zone(text("timezone"))?;
    let zone = entry.zone.clone().unwrap_or_else(|| input.host.zone());
    let now = input.host.now();
    let made = automation["created_at"].instant(&zone).unwrap_or(now);
    match text("rrule") {
        Some(rule) => rrule::apply(entry, rule, rrule::Clock { zone, made, now }),
        None => entry.with_times(Err(times::invalid("its `rrule` is missing"))),
    }
}
