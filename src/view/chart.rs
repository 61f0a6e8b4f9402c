//! Bar charts of load, in ASCII: block characters are two columns wide in Japanese terminals.

use std::fmt::Write;

use crate::app::plan::usage::MINUTES_IN_DAY;
use crate::base::output::style;

pub const MINUTES_PER_COLUMN: usize = 20;
const MOST_ROWS: u64 = 6;

/// The load in each minute of a day, 72 columns wide. A column shows the worst of its 20 minutes.
pub fn day(load: &[u32; MINUTES_IN_DAY]) -> String {
    let worst = |minutes: &[u32]| minutes.iter().copied().max().unwrap_or(0).into();
    let columns: Vec<u64> = load.chunks(MINUTES_PER_COLUMN).map(worst).collect();
    let labels = (0..24).step_by(3).map(|hour| format!("{hour:02}:00")).collect();
    bars(&columns, labels, columns.iter().copied().max().unwrap_or(0), MOST_ROWS)
}

/// The load in each minute of the hour, one column each. Charts with one `top` have one scale.
pub fn hour(load: &[u32; 60], top: u32) -> String {
    let labels = (0..60).step_by(5).map(|minute| format!(":{minute:02}")).collect();
    bars(&load.map(u64::from), labels, top.into(), 2 * MOST_ROWS)
}

/// A row is marked with the least value that fills it; a `.` is a bar that reaches only partway.
fn bars(columns: &[u64], labels: Vec<String>, highest: u64, most_rows: u64) -> String {
    let rows = highest.min(most_rows);
    let margin = highest.to_string().len().max(3);
    let level = |row: u64| (highest * row).div_ceil(rows);
    let mut chart = String::new();
    let is_reached = |row: &u64| columns.iter().any(|value| *value > level(row - 1));
    for row in (1..=rows).rev().filter(is_reached) {
        let mark = |value: &u64| match *value {
            value if value >= level(row) => '#',
            value if value > level(row - 1) => '.',
            _ => ' ',
        };
        let marks: String = columns.iter().map(mark).collect();
        let _ = writeln!(chart, "{:>margin$} |{}", level(row), style::accent(marks.trim_end()));
    }
    let step = columns.len() / labels.len();
    let axis = format!("{:-<step$}", "+").repeat(labels.len());
    let labels: String = labels.iter().map(|label| format!("{label:<step$}")).collect();
    let _ = writeln!(chart, "{:margin$}  {axis}\n{:margin$}  {}", "", "", labels.trim_end());
    chart
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(chart: &str) -> Vec<String> {
        anstream::adapter::strip_str(chart).to_string().lines().map(String::from).collect()
    }

    #[test]
    fn a_bar_stands_over_its_time() {
        let mut load = [0; MINUTES_IN_DAY];
        load[3 * 60 + 19] = 2;
        load[0] = 1;
        let lines = plain(&day(&load));
        assert_eq!(lines[..2], ["  2 |         #", "  1 |#        #"]);
        assert!(lines[3].starts_with("     00:00    03:00"));
        assert!(lines.iter().all(|line| line.len() <= 80));
    }

    #[test]
    fn a_small_bar_beside_a_tall_one_is_still_seen() {
        let mut counts = [0; 60];
        counts[0] = 6000;
        counts[1] = 1;
        assert_eq!(plain(&hour(&counts, 6000))[11], " 500 |#.");
    }

    #[test]
    fn no_load_leaves_only_the_axis() {
        assert_eq!(plain(&day(&[0; MINUTES_IN_DAY])).len(), 2);
    }
}
