//! The results of `import` and `spread`.

use std::borrow::Cow;
use std::collections::HashSet;

use offpeak_core::model::text::{counted, listed, printable};
use offpeak_import::File;
use offpeak_import::jobs_file::{JobsFile, Loss, SwitchOff};
use offpeak_import::spread::{self, Change, Spread};
use serde_json::{Value, json};
use similar::TextDiff;

use super::audit;
use crate::app::sources::{CrontabReport, Found, Imported};
use crate::base::output::table::Table;

pub fn import_json(file: &JobsFile) -> Value {
    json!({
        "jobs_file": file.text,
        "jobs": file.jobs,
        "not_carried": file.not_carried,
        "switch_off": file.switch_off,
    })
}

pub fn import_warnings(Imported { file, inherited, .. }: &Imported, found: &Found) -> Vec<String> {
    let inherited = (!inherited.is_empty() && !file.jobs.is_empty()).then(|| {
        let keys = listed(inherited.iter().map(String::as_str));
        format!("your jobs file has [defaults] for {keys}, which apply to these jobs too if you add them to it")
    });
    let mut said = HashSet::new();
    let is_of_a_source = |loss: &&Loss| found.refused.iter().all(|file| file.place != loss.place);
    (file.not_carried.iter().filter(is_of_a_source))
        .filter(|loss| said.insert((&loss.place.source, &loss.message)))
        .map(|loss| format!("{}: not carried over: {}", loss.place, printable(&loss.message)))
        .chain(audit::warnings(file.cautions.iter()))
        .chain(inherited)
        .collect()
}

pub fn import_summary(file: &JobsFile) -> String {
    if file.jobs.is_empty() {
        return "no job was imported".into();
    }
    let jobs = counted(file.jobs.len(), "job");
    let step =
        |SwitchOff { source, how }: &_| format!("\n  {}: {}", printable(source), printable(how));
    let steps: String = file.switch_off.iter().map(step).collect();
    format!("imported {jobs}; before the daemon starts, switch off:{steps}")
}

pub fn spread_json(CrontabReport { before, spread, .. }: &CrontabReport) -> Value {
    json!({
        "source": before.name,
        "peak_before": spread.peak_before,
        "peak_after": spread.peak_after,
        "moves": spread.moves,
        "still_round": spread.still_round,
        "crontab": spread.file.text(),
    })
}

pub fn spread_diff(CrontabReport { before, spread, .. }: &CrontabReport) -> String {
    let (name, old, new) = (printable(&before.name), as_saved(before), as_saved(&spread.file));
    TextDiff::from_lines(&*old, &*new).unified_diff().header(&name, &name).to_string()
}

/// With its own line endings where it can be, so that `patch` takes the diff.
fn as_saved(file: &File) -> Cow<'_, str> {
    str::from_utf8(&file.bytes).map_or_else(|_| file.text(), Cow::Borrowed)
}

pub fn spread_summary(CrontabReport { spread, leaves_apps_out, .. }: &CrontabReport) -> String {
    let Spread { peak_before, peak_after, moves, still_round, .. } = spread;
    let shifts: Vec<i32> = moves.iter().map(|moved| moved.minutes).collect();
    let mut summary = gain((*peak_before, *peak_after), &shifts, ("moved", "line"));
    if let Some(first) = still_round.first() {
        summary +=
            &format!("\n{} {STILL_ROUND}, first line {first}", counted(still_round.len(), "line"));
    }
    if *leaves_apps_out {
        summary +=
            "\nthis is your crontab alone; for your apps' jobs too, run: offpeak spread --all";
    }
    summary
}

const STILL_ROUND: &str = "could not leave a round minute within --max-shift and in order";

fn gain((before, after): (u32, u32), shifts: &[i32], (verb, noun): (&str, &str)) -> String {
    let (peak, moved) = (counted(after, "start"), counted(shifts.len(), noun));
    match shifts.iter().map(|shift| shift.unsigned_abs()).max() {
        None => format!("nothing to move: the peak is {peak} a minute"),
        Some(most) => {
            format!("peak {before} -> {peak} a minute; {verb} {moved} by at most {most}m")
        }
    }
}

/// Nothing is cut short, since a person copies from it.
pub fn changes(spread: &spread::Table) -> Table {
    let mut table = Table::new(&["NAME", "FROM", "TO", "IN"]);
    for Change { name, from, to, format, id, place, .. } in &spread.changes {
        let place = match id.as_ref().filter(|id| *id != name) {
            Some(id) => format!("{format} {}", printable(id)),
            None if format.is_crontab() => place.to_string(),
            None => format.to_string(),
        };
        table.row([name.clone(), printable(from).into(), printable(to).into(), place]);
    }
    table
}

pub fn changes_summary(spread: &spread::Table) -> String {
    let spread::Table { changes, peak_before, peak_after, still_round, .. } = spread;
    let shifts: Vec<i32> = changes.iter().map(|change| change.minutes).collect();
    let mut summary = gain((*peak_before, *peak_after), &shifts, ("move", "schedule"));
    if !still_round.is_empty() {
        summary += &format!("\n{} {STILL_ROUND}", listed(still_round.iter().map(String::as_str)));
    }
    if !changes.is_empty() {
        summary += "\nnothing was changed: type each new time where its job is kept";
    }
    summary
}
