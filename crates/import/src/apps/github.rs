//! The `on.schedule` of a GitHub Actions workflow.

use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::zone::Zone;

use super::job::{self, Input, Read};
use super::times;
use super::yaml::{self, Value};
use crate::finding::{Finding, Kind};
use crate::source::{Entry, Work};

/// One job for each zone that the workflow's schedules are in.
pub fn read(input: &Input) -> Result<Vec<Read>, Finding> {
    let values = yaml::values(input.text).map_err(|error| {
        input.place(error.marker().line()).finding(
            Kind::Unreadable,
            format!("this is not valid YAML: {}", error.info()),
            "check the indentation, and put quotes round a schedule that begins with `*`",
        )
    })?;
    let name = values.iter().find(|value| value.path == ["name"]).and_then(|it| it.text.as_deref());
    let id = input.path.file_stem().and_then(|stem| stem.to_str());
    let is_schedule =
        |value: &Value| value.path.get(..2).is_some_and(|path| path == ["on", "schedule"]);
    let misplaced = values.iter().filter(|it| is_cron_item(it) && !is_schedule(it)).map(|it| {
        Err(input.place(it.line).finding(
            Kind::InvalidLine,
            "this `cron` is not in the `schedule` of `on`, so GitHub does not run it",
            "check the spelling and the indentation of `on:` and `schedule:`",
        ))
    });
    let misplaced: Vec<Read> = misplaced.collect();
    let (name, values) = (name.map(String::from), values.iter().filter(|it| is_schedule(it)));
    let values: Vec<&Value> = values.collect();
    let mut jobs: Vec<Read> = Vec::new();
    for item in values.chunk_by(|one, next| one.path.get(2) == next.path.get(2)) {
        let field = |key: &str| {
            item.iter().find(|value| value.path.get(3..).is_some_and(|it| it == [key])).copied()
        };
        let text = |key: &str| field(key)?.text.as_deref();
        let place = input.place(field("cron").unwrap_or(item[0]).line);
        let name = name.as_deref().filter(|name| !name.trim().is_empty());
        let mut entry = job::named(place, name, id);
        entry.work = Work::Unavailable("it runs on GitHub");
        let times = match text("cron") {
            Some(word) if Schedule::cron(word).is_ok() && word.starts_with('@') => {
                Err(times::invalid("GitHub reads five fields, and no word such as `@daily`"))
            }
            None => Err(times::invalid("an item of `schedule` must be `- cron: '7 3 * * *'`")),
            cron => times::cron(cron),
        };
        let zone = text("timezone").unwrap_or(Zone::utc().name()).to_owned();
        let read = entry.in_zone(Some(&zone)).and_then(|entry| entry.with_times(times));
        let is_alike = |earlier: &&mut Entry| read.as_ref().is_ok_and(|it| it.zone == earlier.zone);
        match (jobs.iter_mut().flatten().find(is_alike), read) {
            (Some(earlier), Ok(entry)) => {
                earlier.schedules.extend(entry.schedules);
                earlier.written.extend(entry.written);
            }
            (_, read) => jobs.push(read),
        }
    }
    jobs.extend(misplaced);
    Ok(jobs)
}

/// `- cron: …`, anywhere but among the workflow's own jobs.
fn is_cron_item(value: &Value) -> bool {
    matches!(&value.path[..], [top, .., index, key]
        if top != "jobs" && key == "cron" && index.parse::<usize>().is_ok())
}
