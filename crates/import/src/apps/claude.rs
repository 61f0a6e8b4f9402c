//! Claude Code's `.claude/scheduled_tasks.json`, and Claude Desktop's `scheduled-tasks.json`.

use serde_json::Value;

use super::job::{self, Input, Read};
use super::json::{self, Field};
use super::times::{self, Times};
use super::{above, name_above};
use crate::finding::{Finding, Place};
use crate::source::{Dir, PromptText, Work};

const AGENT: Option<&str> = Some("claude");

pub fn read_code(input: &Input) -> Result<Vec<Read>, Finding> {
    json::each_job(input, "tasks", |task, place| code_task(task, place, input))
}

fn code_task(task: &Value, place: Place, input: &Input) -> Read {
    let prompt = task["prompt"].text();
    let name = job::unless_from_prompt(task["name"].text(), prompt);
    let mut entry = job::named(place, name, task["id"].id().as_deref());
    entry.work = job::prompt(AGENT, prompt, None);
    if name_above(input.path, 1) == Some(".claude") {
        entry.dir = Dir::Path(above(input.path, 2).to_string_lossy().into_owned());
    }
    entry.losses.push("the open session, and the expiry that Claude Code gives a task".into());
    let zone = input.host.zone();
    let made = task["createdAt"].instant(&zone);
    let times = times::cron(task["cron"].text()).and_then(|times| {
        // A task that runs once may have no `recurring`, and so may one that a person wrote.
        let recurs = task["recurring"].flag().unwrap_or(made.is_none() && !names_one_date(&times));
        match recurs {
            true => Ok(times),
            false => times::first_of(&times, made.unwrap_or_else(|| input.host.now()), &zone),
        }
    });
    entry.switched_off_if(task["enabled"].flag() == Some(false)).with_times(times)
}

fn names_one_date(times: &Times) -> bool {
    let mut crons = times.written.schedules.iter().filter_map(|schedule| schedule.as_cron());
    crons.any(|cron| cron.days().len() == 1 && cron.months().len() == 1)
}

pub fn read_desktop(input: &Input) -> Result<Vec<Read>, Finding> {
    json::each_job(input, "scheduledTasks", |task, place| desktop_task(task, place, input))
}

fn desktop_task(task: &Value, place: Place, input: &Input) -> Read {
    let id = task["id"].id();
    let mut entry = job::named(place, None, id.as_deref());
    let usual_file = (input.host.home(None).zip(id))
        .map(|(home, id)| format!("{home}/.claude/scheduled-tasks/{id}/SKILL.md"));
    let file = task["filePath"].text().map(String::from).or(usual_file);
    let model = task["model"].text();
    entry.work = match (task["prompt"].text(), file.filter(|file| input.host.exists(file))) {
        (None, Some(file)) => job::prompt_of(AGENT, PromptText::File(file), model),
        (None, None) => Work::Unavailable("the file that holds its prompt is not on this machine"),
        (prompt, _) => job::prompt(AGENT, prompt, model),
    };
    if let Some(dir) = task["cwd"].text().or(task["userSelectedFolders"][0].text()) {
        entry.dir = Dir::Path(dir.into());
    }
    entry.catch_up = true;
    let times = match task["cronExpression"].text() {
        None if has_other_schedule(task) => {
            Err(times::invalid("its schedule is not the text of a `cronExpression`"))
        }
        None if task["fireAt"].is_null() => return Err(entry.unscheduled()),
        None => times::once(task["fireAt"].instant(&input.host.zone())),
        cron => times::cron(cron),
    };
    entry.switched_off_if(task["enabled"].flag() == Some(false)).with_times(times)
}

/// Whether a task that seems to be started by hand has times in a form that is not read.
fn has_other_schedule(task: &Value) -> bool {
    let is_set = |value: &Value| value.text().is_some() || value.is_object() || value.is_array();
    let mut fields = task.as_object().into_iter().flatten();
    task["fireAt"].is_null()
        && fields
            .any(|(key, value)| (key.starts_with("cron") || key == "schedule") && is_set(value))
}
