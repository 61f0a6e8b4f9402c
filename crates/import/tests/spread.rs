//! The promises of `spread` on seeded crontabs, held to a model that shares no code with it.

use std::time::Duration;

use fastrand::Rng;
use offpeak_import::File;
use offpeak_import::spread::{Spread, spread};

/// A day of the month and a weekday. 0 stands for all those that no line names.
type Day = (u8, u8);

#[derive(Clone)]
struct Line {
    first_field: String,
    minutes: Vec<i32>,
    /// Empty for `*`.
    hours: Vec<u8>,
    /// 0 for `*`; at most one of the two is set.
    on: Day,
    is_kept: bool,
}

fn minutes_of(field: &str) -> Vec<i32> {
    let item = |item: &str| {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let range = range.replace('*', "0-59");
        let (from, to) = range.split_once('-').unwrap_or((&range, &range));
        (from.parse().unwrap()..=to.parse().unwrap()).step_by(step.parse().unwrap())
    };
    field.split(',').flat_map(item).collect()
}

impl Line {
    fn random(rng: &mut Rng, fields: &[&str], hours: u8) -> Self {
        let first_field = rng.choice(fields).unwrap().to_string();
        let (hour, which) = (rng.u8(..hours), rng.u8(1..=2));
        Self {
            minutes: minutes_of(&first_field),
            first_field,
            hours: rng.choice([vec![], vec![hour], vec![hour], vec![hour, hours]]).unwrap(),
            on: rng.choice([(0, 0), (0, 0), (0, 0), (0, which), (which, 0)]).unwrap(),
            is_kept: rng.u8(..8) == 0,
        }
    }

    fn rest(&self) -> String {
        let hours: Vec<String> = self.hours.iter().map(u8::to_string).collect();
        let hours = if hours.is_empty() { "*".into() } else { hours.join(",") };
        let star = |value: u8| if value == 0 { "*".into() } else { value.to_string() };
        format!("\t{hours}  {} * {} job # 0 0 * * *", star(self.on.0), star(self.on.1))
    }

    fn runs_in(&self, hour: u8, day: Day) -> bool {
        (self.hours.is_empty() || self.hours.contains(&hour))
            && [0, day.0].contains(&self.on.0)
            && [0, day.1].contains(&self.on.1)
    }

    fn must_precede(&self, other: &Self) -> bool {
        self.minutes.len() == 1
            && other.minutes.len() == 1
            && self.minutes < other.minutes
            && self.hours.iter().any(|hour| other.hours.contains(hour))
    }

    fn may_shift(&self, by: i32, most: i32) -> bool {
        by.abs() <= if self.is_kept { 0 } else { most }
            && self.minutes.iter().all(|minute| (0..60).contains(&(minute + by)))
    }

    fn is_left_round(&self, by: i32) -> bool {
        !self.is_kept && matches!(self.minutes[..], [minute] if (minute + by) % 15 == 0)
    }
}

fn crontab(lines: &[Line]) -> String {
    let text = |line: &Line| {
        let above = if line.is_kept { "# offpeak: keep" } else { "" };
        format!("{above}\n {}{}\n", line.first_field, line.rest())
    };
    lines.iter().map(text).collect()
}

fn spread_text(text: &str, max_shift: i32) -> Spread {
    let file = File { name: "jobs".into(), bytes: text.into() };
    spread(&file, Duration::from_secs(60 * max_shift as u64))
}

fn peak_on(days_of_month: &[u8], lines: &[Line], shifts: &[i32]) -> u32 {
    let last_hour = lines.iter().flat_map(|line| &line.hours).max().unwrap_or(&0);
    let mut peak = 0;
    for day in days_of_month.iter().flat_map(|date| [(*date, 1), (*date, 2)]) {
        for hour in 0..=*last_hour {
            let mut load = [0; 60];
            for (line, by) in lines.iter().zip(shifts).filter(|(line, _)| line.runs_in(hour, day)) {
                for minute in &line.minutes {
                    load[(minute + by) as usize] += 1;
                    peak = peak.max(load[(minute + by) as usize]);
                }
            }
        }
    }
    peak
}

/// Lower is better: the peak of any day, that of an ordinary week, and the sum of the moves.
fn score(lines: &[Line], shifts: &[i32]) -> (u32, u32, i32) {
    let moved = shifts.iter().map(|by| by.abs()).sum();
    (peak_on(&[1, 2], lines, shifts), peak_on(&[0], lines, shifts).max(1), moved)
}

/// Whether the last line that has a shift is in order with those before it.
fn keeps_order(lines: &[Line], shifts: &[i32]) -> bool {
    let at = |index: usize| lines[index].minutes[0] + shifts[index];
    let holds = |a: usize, b: usize| !lines[a].must_precede(&lines[b]) || at(a) < at(b);
    let last = shifts.len() - 1;
    (0..last).all(|other| holds(other, last) && holds(last, other))
}

fn brute_force(lines: &[Line], most: i32, shifts: &mut Vec<i32>) -> Option<(u32, u32, i32)> {
    let Some(line) = lines.get(shifts.len()) else { return Some(score(lines, shifts)) };
    let allowed = (-most..=most).filter(|by| line.may_shift(*by, most) && !line.is_left_round(*by));
    let best = |by: i32| {
        shifts.push(by);
        let best = keeps_order(lines, shifts).then(|| brute_force(lines, most, shifts));
        shifts.pop();
        best?
    };
    allowed.filter_map(best).min()
}

/// Checks every promise but the lowest peak, and gives each line's shift.
fn checked_shifts(lines: &[Line], most: i32) -> Vec<i32> {
    let before = crontab(lines);
    let result = spread_text(&before, most);
    let after = result.file.text();
    let case = format!("--max-shift {most}m\n{before}\nbecame\n{after}");
    assert_eq!(spread_text(&after, most).file.text(), after, "a second pass: {case}");

    let mut shifts = Vec::new();
    let mut rewritten = lines.to_vec();
    for (line, text) in rewritten.iter_mut().zip(after.lines().skip(1).step_by(2)) {
        line.first_field = text.split_whitespace().next().unwrap().into();
        let minutes = minutes_of(&line.first_field);
        let by = minutes[0] - line.minutes[0];
        assert!(minutes.iter().copied().eq(line.minutes.iter().map(|at| at + by)), "{case}");
        assert!(line.may_shift(by, most), "{case}");
        shifts.push(by);
        assert!(keeps_order(lines, &shifts), "{case}");
        let number = 2 * shifts.len();
        assert_eq!(line.is_left_round(by), result.still_round.contains(&number), "{case}");
    }
    assert_eq!(crontab(&rewritten), after, "only minutes change");
    assert_eq!(result.peak_before, peak_on(&[1, 2], lines, &vec![0; lines.len()]), "{case}");
    assert_eq!(result.peak_after, peak_on(&[1, 2], lines, &shifts), "{case}");
    shifts
}

#[test]
fn small_crontabs_come_out_as_well_as_by_brute_force() {
    let fields = ["0", "0", "0", "1", "2", "3", "29", "30", "59", "*/2", "*/30", "1,31", "0-2"];
    let (mut compared, mut passed_over) = (0, 0);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (count, most) = (rng.usize(2..=6), rng.i32(1..=3));
        let lines: Vec<Line> = (0..count).map(|_| Line::random(&mut rng, &fields, 2)).collect();
        let shifts = checked_shifts(&lines, most);
        let Some(best) = brute_force(&lines, most, &mut Vec::new()) else { continue };
        let (ours, case) = (score(&lines, &shifts), format!("seed {seed}\n{}", crontab(&lines)));
        assert!(lines.iter().zip(&shifts).all(|(line, by)| !line.is_left_round(*by)), "{case}");
        // With no job on a round minute, it may look like the result of a pass with so small a limit.
        if shifts.iter().all(|by| *by == 0) && ours != best {
            passed_over += 1;
            continue;
        }
        assert_eq!((ours.0, ours.1), (best.0, best.1), "{case}");
        // Where a date is worse than the week, the other dates are worth longer moves.
        assert!(ours.2 == best.2 || best.1 < best.0, "{ours:?} for {best:?}: {case}");
        compared += 1;
    }
    assert!(compared > 300 && passed_over < 20, "{compared} and {passed_over}");
}

#[test]
fn large_crontabs_keep_every_promise() {
    let fields = ["0", "0", "0", "05", "10", "15", "30", "45", "*/5", "*/15", "*/20", "15,45"];
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (count, most) = (rng.usize(20..60), rng.choice([5, 15]).unwrap());
        let lines: Vec<Line> = (0..count).map(|_| Line::random(&mut rng, &fields, 6)).collect();
        let shifts = checked_shifts(&lines, most);
        assert!(score(&lines, &shifts).0 < score(&lines, &vec![0; count]).0);
    }
}

#[test]
fn one_crowded_date_does_not_excuse_another() {
    let kept = "# offpeak: keep\n7 3 1 * * a\n".repeat(3);
    let after = spread_text(&format!("{kept}7 3 2 * * b\n7 3 2 * * c\n0 9 * * * d\n"), 15);
    assert_eq!((after.peak_after, after.moves.len()), (3, 2));
}

#[test]
fn a_peak_that_the_limit_holds_up_stays_with_plain_minutes() {
    let once = spread_text(&"0 3 * * * a\n".repeat(28), 15).file.text().into_owned();
    let expected: String = (1..=14).map(|at| format!("{at} 3 * * * a\n").repeat(2)).collect();
    assert_eq!(once, expected);
    assert!(spread_text(&once, 15).moves.is_empty());
    assert_eq!(spread_text(&once, 30).peak_after, 1);
}

#[test]
fn no_job_is_pushed_onto_a_round_minute_to_free_another() {
    let text: String = (0..15).map(|at| format!("{at} 3 * * * a\n")).collect();
    let after = spread_text(&text, 1);
    assert_eq!((after.moves.len(), after.still_round), (0, vec![1]));
}

#[test]
fn thousands_of_lines_are_spread() {
    let after = spread_text(&"0 3 * * * a\n7 3 * * * b\n".repeat(5_000), 15);
    assert_eq!((after.peak_before, after.still_round.len()), (5_000, 0));
    assert!(after.peak_after < 1_000, "{}", after.peak_after);
}
