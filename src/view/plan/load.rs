//! The charts of a plan. All that run across the day share one axis, so that they read downwards.

use std::io::{self, Write};

use offpeak_core::model::duration::{DAY, exact, rough};
use offpeak_core::model::text::counted;

use super::{NAME_COLUMNS, PlanReport, wrapped};
use crate::app::plan::usage::{LimitUse, Load, MINUTES_IN_DAY, Per, PoolUse};
use crate::base::output::style;
use crate::base::output::table::{Table, clip};
use crate::view::chart::{self, MINUTES_PER_COLUMN};

/// The columns to the left of the axis.
const MARGIN: usize = 6;
/// Those with the most trouble are drawn, unless all are asked for.
const MOST_POOLS: usize = 6;
const GAUGE: u64 = 20;

/// One line across the day, with a mark for the highest figure in each column.
fn lane(
    label: &str,
    load: &Load,
    mark: impl Fn(u32) -> char,
    paint: fn(String) -> String,
) -> String {
    let highest = load.by_minute.chunks(MINUTES_PER_COLUMN).flat_map(|column| column.iter().max());
    let marks: String = highest.map(|level| if *level == 0 { ' ' } else { mark(*level) }).collect();
    format!("{label:>MARGIN$} |{}\n", paint(marks.trim_end().into()))
}

fn digit(level: u32) -> char {
    char::from_digit(level, 10).unwrap_or('+')
}

/// The bars of `load`, then `lanes`, then the axis.
fn chart(load: &[u32; MINUTES_IN_DAY], lanes: &str) -> String {
    let drawn = chart::day(load);
    let lines: Vec<&str> = drawn.lines().collect();
    let (bars, axis) = lines.split_at(lines.len() - 2);
    let indent = (MARGIN + 2).saturating_sub(axis[0].find('+').unwrap_or(0));
    let indented = |lines: &[&str]| -> String {
        lines.iter().map(|line| format!("{:indent$}{line}\n", "")).collect()
    };
    indented(bars) + lanes + &indented(axis)
}

impl PlanReport {
    fn outage_lanes(&self) -> String {
        let (input, outages) = (&self.plan.input, &self.plan.outages);
        let lanes = [("asleep", 'z', &outages.sleep), ("no net", 'x', &outages.offline)];
        let lanes = lanes.into_iter().filter(|(.., windows)| !windows.is_empty());
        let lanes = lanes.map(|(label, mark, windows)| {
            let first = windows.around_or_after(input.span.start, &input.zone);
            let each = std::iter::successors(first, |outage| {
                windows.around_or_after(outage.end, &input.zone)
            });
            let load =
                Load::at_once(each.take_while(|outage| outage.start < input.span.end), &input.zone);
            lane(label, &load, |_| mark, style::faint)
        });
        lanes.collect()
    }

    pub(super) fn write_load(&self, out: &mut dyn Write, starts: &Load) -> io::Result<()> {
        let days = if self.days > 1 { ", on the worst of the days" } else { "" };
        writeln!(out, "{}", style::heading(format_args!("Most starts in one minute{days}")))?;
        writeln!(out, "{}", chart(&starts.by_minute, &self.outage_lanes()))?;
        if self.plan.input.jobs.iter().any(|job| job.takes.is_some()) {
            writeln!(
                out,
                "{}",
                style::heading(format_args!("Most jobs with `takes` running at once{days}"))
            )?;
            writeln!(out, "{}", chart(&self.plan.running().by_minute, ""))?;
        }
        Ok(())
    }

    pub(super) fn write_pools(&self, out: &mut dyn Write, all: bool) -> io::Result<()> {
        let mut pools = self.plan.pools();
        pools.sort_by_key(|usage| std::cmp::Reverse((usage.lost, usage.queued.len())));
        let undrawn = if all { 0 } else { pools.len().saturating_sub(MOST_POOLS) };
        pools.truncate(pools.len() - undrawn);
        for PoolUse { pool, seats, queue, queued, lost } in pools {
            let name = clip(pool.name.as_str(), NAME_COLUMNS);
            let mut title = format!(
                "Pool {name}: up to {} of {} taken",
                seats.peak,
                counted(pool.size.get(), "seat")
            );
            let mut lanes = lane("seats", &seats, digit, style::accent);
            let mut caption = String::new();
            if let Some((run, longest)) = queued.iter().max_by_key(|(_, waited)| *waited) {
                title += &format!(", and {} queued", counted(queued.len(), "run"));
                lanes += &lane("queue", &queue, digit, style::caution);
                let (job, time) = (clip(run.job.as_str(), NAME_COLUMNS), self.moment(run.due));
                caption =
                    format!("The longest wait is {}, by {job} from {time}. ", rough(*longest));
            } else {
                title += ", and no queue";
            }
            if lost > 0 {
                caption += &format!("There is never a seat for {}.", counted(lost, "run"));
            }
            write!(out, "{}", style::heading(wrapped(&title, "", "  ")))?;
            write!(out, "{}", chart(&[0; MINUTES_IN_DAY], &lanes))?;
            if !caption.is_empty() {
                write!(out, "{}", wrapped(caption.trim_end(), "  ", "  "))?;
            }
            writeln!(out)?;
        }
        if undrawn > 0 {
            writeln!(out, "And {}; --all draws them.\n", counted(undrawn, "other pool"))?;
        }
        Ok(())
    }

    pub(super) fn write_quotas(&self, out: &mut dyn Write) -> io::Result<()> {
        let quotas = self.plan.quotas();
        if quotas.is_empty() {
            return Ok(());
        }
        let mut table = Table::default();
        for usage in &quotas {
            let mut name = format!("  {}", clip(&usage.quota.to_string(), NAME_COLUMNS));
            let mut row = |gauge: String, words: String| {
                table.row([std::mem::take(&mut name), gauge, words]);
            };
            for limit in &usage.limits {
                let per = match limit.per {
                    Per::Calendar(unit) => format!("per {unit}"),
                    Per::Rolling(DAY) => "in any 24h".into(),
                    Per::Rolling(within) => format!("in any {}", exact(within)),
                };
                let [peak, usable] = [limit.peak, limit.usable].map(|it| usage.unit.show(it));
                row(gauge(limit), format!("{peak} of {usable} {per}"));
            }
            if usage.limits.is_empty() {
                row(String::new(), format!("{} used", usage.unit.show(usage.used)));
            }
            for (count, how) in [(usage.lost - usage.missed, "skipped"), (usage.missed, "missed")] {
                if count > 0 {
                    row(String::new(), style::caution(format!("{} {how}", counted(count, "run"))));
                }
            }
        }
        let title = style::heading("Quotas at their fullest");
        let has_headroom = quotas.iter().flat_map(|it| &it.limits).any(|it| it.usable < it.limit);
        let key = if has_headroom { "(# used, . free, = headroom)" } else { "(# used, . free)" };
        writeln!(out, "{title} {}\n{table}", style::faint(key))
    }
}

/// Any use, any room and any headroom each get at least one mark.
fn gauge(&LimitUse { limit, usable, peak, .. }: &LimitUse) -> String {
    let marks =
        |part: u64| (u128::from(part) * u128::from(GAUGE)).div_ceil(limit.max(1).into()) as usize;
    let (is_used, has_room) = (usize::from(peak > 0), usize::from(peak < usable));
    let kept = marks(limit - usable).min(GAUGE as usize - is_used - has_room);
    let open = GAUGE as usize - kept;
    let used = if has_room == 0 { open } else { marks(peak).min(open - 1) };
    let paint = if has_room == 0 { style::caution } else { style::accent };
    format!("[{}{}{}]", paint("#".repeat(used)), ".".repeat(open - used), "=".repeat(kept))
}
