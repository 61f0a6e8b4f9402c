//! The results of `import` and `spread`.

use std::borrow::Cow;
use std::collections::HashSet;

use offpeak_core::model::text::{counted, printable};
use offpeak_import::File;
use offpeak_import::jobs_file::{JobsFile, Loss, SwitchOff};
use offpeak_import::spread::Spread;
use serde_json::{Value, json};
use similar::TextDiff;

use super::audit;
use crate::app::sources::{Found, SpreadReport};

pub fn import_json(file: &JobsFile) -> Value {
    json!({
        "jobs_file": file.text,
        "jobs": file.jobs,
        "not_carried": file.not_carried,
        "switch_off": file.switch_off,
    })
}

pub fn import_warnings(file: &JobsFile, found: &Found) -> Vec<String> {
    let mut said = HashSet::new();
    let is_of_a_source = |loss: &&Loss| found.refused.iter().all(|file| file.place != loss.place);
    (file.not_carried.iter().filter(is_of_a_source))
        .filter(|loss| said.insert((&loss.place.source, &loss.message)))
        .map(|loss| format!("{}: not carried over: {}", loss.place, printable(&loss.message)))
        .chain(audit::warnings(file.cautions.iter()))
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

pub fn spread_json(SpreadReport { before, spread, .. }: &SpreadReport) -> Value {
    json!({
        "source": before.name,
        "peak_before": spread.peak_before,
        "peak_after": spread.peak_after,
        "moves": spread.moves,
        "still_round": spread.still_round,
        "crontab": spread.file.text(),
    })
}

pub fn spread_diff(SpreadReport { before, spread, .. }: &SpreadReport) -> String {
    let (name, old, new) = (printable(&before.name), as_saved(before), as_saved(&spread.file));
    TextDiff::from_lines(&*old, &*new).unified_diff().header(&name, &name).to_string()
}

/// With its own line endings where it can be, so that `patch` takes the diff.
fn as_saved(file: &File) -> Cow<'_, str> {
    str::from_utf8(&file.bytes).map_or_else(|_| file.text(), Cow::Borrowed)
}

pub fn spread_summary(
    Spread { peak_before, peak_after, moves, still_round, .. }: &Spread,
) -> String {
    let (peak, lines) = (counted(*peak_after, "start"), counted(moves.len(), "line"));
    let summary = match moves.iter().map(|moved| moved.minutes.unsigned_abs()).max() {
        None => format!("nothing to move: the peak is {peak} a minute"),
        Some(most) => {
            format!("peak {peak_before} -> {peak} a minute; moved {lines} by at most {most}m")
        }
    };
    let Some(first) = still_round.first() else { return summary };
    format!(
        "{summary}\n{} could not leave a round minute within --max-shift and in order, first line {first}",
        counted(still_round.len(), "line"),
    )
}
