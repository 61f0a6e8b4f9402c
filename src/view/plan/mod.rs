//! The report of `offpeak plan`.

mod json;
mod load;
mod runs;

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text::counted;

use crate::app::plan::cost::{Cost, Costs};
use crate::app::plan::usage::Load;
use crate::app::plan::{Plan, PlanReport};
use crate::base::output::prose::{self, COLUMNS};
use crate::base::output::style;
use crate::base::output::table::{Table, clip, width};

const NAME_COLUMNS: usize = 24;
/// A table by job shows this many of the worst, unless all are asked for.
const MOST_JOBS: usize = 20;

/// A name may be wider than a line, and is then cut.
fn wrapped(text: &str, first: &str, later: &str) -> String {
    let room = COLUMNS - width(first).max(width(later));
    let words: Vec<String> = text.split(' ').map(|word| clip(word, room)).collect();
    prose::wrapped(&words.join(" "), first, later)
}

/// A dash for none, so that the other figures are easy to see.
fn figure(count: usize) -> String {
    if count == 0 { "-".into() } else { count.to_string() }
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a JobName>) -> String {
    const NAMED: usize = 3;
    let more = names.len().saturating_sub(NAMED);
    let named: Vec<String> =
        names.take(NAMED).map(|name| clip(name.as_str(), NAME_COLUMNS)).collect();
    named.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

impl PlanReport {
    /// What matters most comes last, where a terminal leaves it in view.
    pub fn write(&self, out: &mut dyn Write, all: bool) -> io::Result<()> {
        let starts = self.plan.starts_per_minute();
        if !self.plan.runs.is_empty() {
            self.write_runs(out, all)?;
            self.write_load(out, &starts)?;
            self.write_pools(out, all)?;
            self.write_quotas(out)?;
            self.write_costs(out, all)?;
        }
        for Warning { message, hint, .. } in &self.warnings {
            let label = style::caution("warning:") + " ";
            write!(out, "{}", wrapped(message, &label, "         "))?;
            writeln!(
                out,
                "{}",
                wrapped(hint, &format!("   {} ", style::accent("hint:")), "         ")
            )?;
        }
        let mut lines = self.summary(&starts).into_iter().chain(self.assumptions());
        lines.try_for_each(|line| write!(out, "{}", wrapped(&line, "", "  ")))
    }

    /// With its date, unless it falls in a plan of that one day.
    fn moment(&self, at: Timestamp) -> String {
        let input = &self.plan.input;
        let form =
            if self.days == 1 && input.span.contains(at) { "%H:%M" } else { "%a %m-%d %H:%M" };
        input.zone.civil(at).strftime(form).to_string()
    }

    fn write_costs(&self, out: &mut dyn Write, all: bool) -> io::Result<()> {
        let outages = &self.plan.outages;
        let causes = [("sleeping", &outages.sleep), ("being offline", &outages.offline)];
        let causes =
            causes.iter().filter(|(_, windows)| !windows.is_empty()).map(|(what, windows)| {
                let windows: Vec<String> =
                    windows.windows().iter().map(ToString::to_string).collect();
                format!("{what} {}", windows.join(", "))
            });
        let causes = causes.collect::<Vec<_>>().join(" and ");
        if causes.is_empty() {
            return Ok(());
        }
        write!(out, "{}", style::heading(wrapped(&format!("The cost of {causes}"), "", "  ")))?;
        if self.costs.by_job.is_empty() {
            return writeln!(
                out,
                "  None: no run is lost, and none starts later than it would have.\n"
            );
        }
        let mut worst: Vec<_> = self.costs.by_job.iter().collect();
        worst.sort_by_key(|(_, cost)| std::cmp::Reverse((cost.lost, cost.longest_delay)));
        let shown = if all { worst.len() } else { MOST_JOBS };
        let mut table =
            Table::new(&["  JOB", "LOST", "LATE", "BY UP TO", "SLEEP MID-RUN", "RUN OFFLINE"]);
        for (job, cost) in worst.iter().take(shown) {
            table.row([
                format!("  {}", clip(job.as_str(), NAME_COLUMNS)),
                figure(cost.lost),
                figure(cost.late),
                if cost.late > 0 { rough(cost.longest_delay) } else { "-".into() },
                figure(cost.suspended),
                figure(cost.offline),
            ]);
        }
        write!(out, "{table}")?;
        if worst.len() > shown {
            writeln!(out, "  and {} more; --all lists them", worst.len() - shown)?;
        }
        let is_unguarded =
            |name: &JobName| self.plan.input.job(name).is_some_and(|job| job.needs.is_empty());
        let unguarded: Vec<_> = self
            .costs
            .by_job
            .iter()
            .filter(|(job, cost)| cost.offline > 0 && is_unguarded(job))
            .collect();
        if !unguarded.is_empty() {
            let names = listed(unguarded.into_iter().map(|(job, _)| job));
            let advice =
                format!("These have no `needs`, so they do not wait for the network: {names}.");
            write!(out, "{}", wrapped(&advice, "  ", "  "))?;
        }
        writeln!(out)
    }

    fn summary(&self, starts: &Load) -> Vec<String> {
        let Plan { input, runs, outages, .. } = &self.plan;
        let days = format!(
            "{} from {} ({})",
            counted(self.days, "day"),
            input.zone.date(input.span.start),
            input.zone
        );
        if runs.is_empty() {
            return vec![format!("Nothing is due in {days}.")];
        }
        let mut outcomes: BTreeMap<Outcome, usize> = BTreeMap::new();
        runs.iter().for_each(|run| *outcomes.entry(run.outcome).or_default() += 1);
        let succeeded = outcomes.remove(&Outcome::Succeeded).unwrap_or_default();
        let late = runs.iter().filter(|run| run.is_late()).count();
        let mut tally = vec![format!("{} on time", succeeded - late)];
        tally.extend((late > 0).then(|| format!("{late} late")));
        let usual = [Outcome::Skipped, Outcome::Missed, Outcome::Failed];
        let usual = usual.map(|outcome| outcomes.remove_entry(&outcome));
        for (outcome, count) in usual.into_iter().flatten().chain(outcomes) {
            tally.push(format!("{count} {}", runs::words(outcome.as_str())));
        }
        let mut lines =
            vec![format!("{} due in {days}.", counted(runs.len(), "run")), tally.join(", ") + "."];
        lines.extend(starts.peak_at.map(|at| match starts.peak {
            1 => "No two starts share a minute.".into(),
            peak => format!("The peak is {peak} starts in one minute, at {}.", self.moment(at)),
        }));
        if !outages.is_empty() {
            lines.extend(self.comparison());
        }
        lines
    }

    /// The total cost, and each way in which that differs from the count of late and missed runs.
    fn comparison(&self) -> Vec<String> {
        let Costs { ref by_job, missed_anyway, late_anyway } = self.costs;
        let total = |part: fn(&Cost) -> usize| by_job.values().map(part).sum::<usize>();
        let (lost, late) = (total(|cost| cost.lost), total(|cost| cost.late));
        let mut lines = vec![format!(
            "Against a machine that is always up, it loses {} and delays {late}.",
            counted(lost, "run")
        )];
        let runs = || self.plan.runs.iter();
        if lost == runs().filter(|run| run.outcome == Outcome::Missed).count()
            && late == runs().filter(|run| run.is_late()).count()
        {
            return lines;
        }
        let follows = |name| self.plan.input.job(name).is_some_and(|job| !job.after.is_empty());
        let followers = by_job.iter().filter(|(job, _)| follows(job));
        let followers = followers.map(|(_, cost)| cost.lost + cost.late).sum();
        for (count, noun, before, after) in [
            (
                total(|cost| cost.made_up),
                "run",
                "That counts",
                "as delayed, not lost: a later slot does the work.",
            ),
            (followers, "run", "That counts", "with `after`, due only when another job succeeds."),
            (
                missed_anyway,
                "missed slot",
                "That leaves out",
                "which would not have started anyway.",
            ),
            (late_anyway, "late run", "That leaves out", "which would have been as late anyway."),
        ] {
            lines.extend((count > 0).then(|| format!("{before} {} {after}", counted(count, noun))));
        }
        lines
    }

    fn assumptions(&self) -> Vec<String> {
        let Plan { input, runs, .. } = &self.plan;
        let mut lines = Vec::new();
        if !runs.is_empty() {
            let instant = input.jobs.iter().any(|job| job.takes.is_none());
            let without = if instant { ", or at once without one" } else { "" };
            let is_cut =
                runs.iter().any(|run| run.running.is_some() && run.outcome != Outcome::Succeeded);
            let unless = if is_cut { ", unless its `timeout` is shorter" } else { "" };
            lines.push(format!("Assumed: each run succeeds after its `takes`{without}{unless}."));
        }
        let standing = &input.standing;
        let is_past = |at: &Timestamp| runs.iter().any(|run| run.due < *at && run.id.is_none());
        lines.extend(standing.at.filter(is_past).map(|at| {
            format!("Runs before {} are shown as planned, and not as they went.", self.moment(at))
        }));
        let taken_over = [
            (!standing.uses.is_empty()).then(|| "the quota that has been used".into()),
            (!standing.holds.is_empty()).then(|| counted(standing.holds.len(), "hold")),
            (!standing.pauses.is_empty()).then(|| counted(standing.pauses.len(), "pause")),
            (!standing.open.is_empty()).then(|| counted(standing.open.len(), "open run")),
            (!standing.behind.is_empty())
                .then(|| format!("the catch-up of {}", counted(standing.behind.len(), "job"))),
        ];
        let taken_over = Vec::from_iter(taken_over.into_iter().flatten()).join(", ");
        lines.extend((!taken_over.is_empty()).then(|| format!("Included: {taken_over}.")));
        for (count, before, after) in [
            (input.queue.runs.len(), "Included:", "."),
            (input.queue.left_out, "Left out:", "; `offpeak queue list` shows all."),
        ] {
            lines.extend(
                (count > 0).then(|| format!("{before} {}{after}", counted(count, "queued run"))),
            );
        }
        for (names, before, after) in [
            (&input.with_cards, "Assumed: a card is waiting at each slot of", "."),
            (&input.elsewhere, "Left out:", ", which other hosts run."),
            (&input.leaderless(), "Left out:", ", with `after` a job that is left out."),
            (&input.not_caught_up, "Left out: the catch-up of", ", with too many runs to play."),
            (&input.at_boot, "Left out: the @reboot of", "."),
        ] {
            lines.extend(
                (!names.is_empty()).then(|| format!("{before} {}{after}", listed(names.iter()))),
            );
        }
        if (self.is_partial || !input.elsewhere.is_empty())
            && self.warnings.iter().any(|warning| warning.kind == Kind::Placement)
        {
            lines.push("The warnings count the jobs that are left out, too.".into());
        }
        lines
    }
}
