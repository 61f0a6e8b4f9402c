//! The overview as one screen of text.

use jiff::Timestamp;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{DAY, SECOND, rough};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::{counted, printable};
use offpeak_core::ports::transaction::Machine;
use offpeak_core::quota::Outlook;
use offpeak_core::report::{JobState, Keeper, Level, Open, Overview, Topic};

use crate::app::reporter::Reporter;
use crate::base::output::prose::wrapped;
use crate::base::output::style;
use crate::base::output::table::{Table, clip};
use crate::view::run;

const NAME_COLUMNS: usize = 26;
/// The jobs get this many rows even if the screen then scrolls.
const FEWEST_JOBS: usize = 6;

pub struct Screen<'a> {
    pub reporter: &'a Reporter,
    pub overview: &'a Overview,
    pub columns: usize,
    /// `None` leaves nothing out.
    pub rows: Option<usize>,
}

impl Screen<'_> {
    pub fn render(&self) -> String {
        let above = [self.heading(), self.attention(), self.open_runs()];
        let below = [self.pools(), self.agents(), self.quotas(), self.hosts()];
        let height = |part: &String| if part.is_empty() { 0 } else { part.lines().count() + 1 };
        // The table's heading, its last line, and the shell's prompt.
        let taken = above.iter().chain(&below).map(height).sum::<usize>() + 3;
        let jobs = self.jobs(self.rows.map(|rows| rows.saturating_sub(taken).max(FEWEST_JOBS)));
        let parts = above.into_iter().chain([jobs]).chain(below).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("\n")
    }

    /// As many of `items` as a part that may take one row in `share` has room for, and a line that
    /// counts the rest.
    fn some<'i, T>(&self, items: &'i [T], share: usize, noun: &str) -> (&'i [T], String) {
        match self.rows.map(|rows| (rows / share).max(2)) {
            Some(most) if items.len() > most + 1 => {
                (&items[..most], more(items.len() - most, noun))
            }
            _ => (items, String::new()),
        }
    }

    fn name(&self, name: impl ToString) -> String {
        clip(&name.to_string(), if self.rows.is_some() { NAME_COLUMNS } else { usize::MAX })
    }

    fn fitted(&self, table: Table) -> String {
        table.fit(if self.rows.is_some() { self.columns } else { usize::MAX }).to_string()
    }

    /// `06:41` today, `Tue 06:41` within six days, else the date.
    fn time(&self, instant: Timestamp) -> String {
        let (zone, now) = (self.reporter.zone(), self.overview.now);
        let form = match between(instant.min(now), instant.max(now)) {
            _ if zone.date(instant) == zone.date(now) => "%H:%M",
            distance if distance < 6 * DAY => "%a %H:%M",
            _ => "%Y-%m-%d",
        };
        zone.civil(instant).strftime(form).to_string()
    }

    fn age(&self, instant: Timestamp) -> String {
        rough(between(instant, self.overview.now).max(SECOND))
    }

    fn heading(&self) -> String {
        let Overview { daemon, now, pauses, .. } = self.overview;
        let since = daemon.since().map(|since| format!(" since {}", self.time(since)));
        let pid = self.reporter.machine.daemon().map(|daemon| format!(" (pid {})", daemon.pid));
        let (since, pid) = (since.unwrap_or_default(), pid.unwrap_or_default());
        let state = match daemon.is_alive {
            true => format!("daemon {}{since}{pid}", style::good("running")),
            false => format!("daemon {}", style::caution("not running")),
        };
        let mut text = format!("{state}; it is {} in {}\n", self.time(*now), self.reporter.zone());
        if let Some(pause) = pauses.iter().find(|pause| pause.job.is_none()) {
            let until = pause.until.map_or("`offpeak resume`".into(), |until| self.time(until));
            let note = pause.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            let lines = wrapped(&format!("every job is paused until {until}{note}"), "", "  ");
            text += &(style::caution(lines.trim_end()) + "\n");
        }
        text
    }

    fn attention(&self) -> String {
        if self.overview.concerns.is_empty() {
            return String::new();
        }
        let (shown, rest) = self.some(&self.overview.concerns, 6, "thing");
        let mut text = style::heading("NEEDS ATTENTION") + "\n";
        let is_of_a_run = |kind| matches!(kind, Topic::Failed | Topic::Missed | Topic::Overlap);
        for (index, concern) in shown.iter().enumerate() {
            let mark = match concern.level {
                Level::Error => style::bad("!"),
                Level::Warning => style::caution("?"),
            };
            text += &match is_of_a_run(concern.kind) && self.rows.is_some() {
                true => {
                    format!("{mark} {}\n", clip(&concern.message, self.columns.saturating_sub(2)))
                }
                false => wrapped(&concern.message, &format!("{mark} "), "  "),
            };
            // Consecutive concerns of one kind share one next step.
            if shown.get(index + 1).is_none_or(|next| next.kind != concern.kind) {
                text += &wrapped(&concern.next_step, "  next: ", "        ");
            }
        }
        text + &rest
    }

    fn open_runs(&self) -> String {
        if self.overview.open.is_empty() {
            return String::new();
        }
        let (shown, rest) = self.some(&self.overview.open, 6, "run");
        let mut table = Table::new(&["NOW", "STATE", "FOR", "DETAIL"]);
        for Open { run, is_here, .. } in shown {
            let state = if run.outcome == Outcome::Running { "running" } else { "waiting" };
            let host = (!is_here).then(|| format!("on {}", run.host));
            let seat = run.started_at.and(run.pool.as_ref()).map(|pool| format!("in pool {pool}"));
            let is_next = run.started_at.is_none() && run.reason.is_none();
            let detail = match (is_next, run.supervisor.is_some() || self.overview.daemon.is_alive)
            {
                (true, true) => "is about to start".into(),
                (true, false) => "waits for a daemon".into(),
                (false, _) => run::detail(run),
            };
            let parts = [host, seat, Some(detail).filter(|detail| !detail.is_empty())];
            table.row([
                self.name(&run.job),
                style::outcome(run.outcome, state),
                match run.started_at.unwrap_or(if run.is_by_hand() {
                    run.not_before
                } else {
                    run.due
                }) {
                    since if since > self.overview.now && run.is_timed() => "-".into(),
                    since => self.age(since),
                },
                parts.into_iter().flatten().collect::<Vec<_>>().join("; "),
            ]);
        }
        self.fitted(table) + &rest
    }

    fn jobs(&self, room: Option<usize>) -> String {
        let is_shown = |job: &&JobState| room.is_none() || job.source != Keeper::Retired;
        let mut jobs: Vec<&JobState> = self.overview.jobs.iter().filter(is_shown).collect();
        if jobs.is_empty() {
            let words = "no jobs: `offpeak init` writes a jobs file, and \
                         `offpeak run NAME -- COMMAND` needs none";
            let is_known = self.reporter.problem.is_none();
            return if is_known { wrapped(words, "", "") } else { String::new() };
        }
        let mut rest = String::new();
        if let Some(room) = room.filter(|room| jobs.len() > *room + 1) {
            jobs.sort_by_key(|job| {
                (job.failure.is_none(), job.next_start.unwrap_or(Timestamp::MAX))
            });
            let failing = jobs.iter().filter(|job| job.failure.is_some()).count();
            // Upcoming jobs get half of the rows, however many jobs have failed.
            let coming = (jobs.len() - failing).min(room / 2);
            jobs.drain((room - coming).min(failing)..failing);
            let total = self.overview.jobs.iter().filter(is_shown).count();
            jobs.truncate(room);
            rest = more(total - jobs.len(), "job");
        }
        let mut table = Table::new(&["JOB", "LAST", "AT", "NEXT", "DETAIL"]);
        for job in jobs {
            let last = job.last.as_ref();
            table.row([
                self.name(&job.name),
                last.map_or(style::faint("-"), |run| style::outcome(run.outcome, run.outcome)),
                last.map(|run| self.time(happened_at(run))).unwrap_or_default(),
                self.next(job),
                self.job_detail(job),
            ]);
        }
        self.fitted(table) + &rest
    }

    fn next(&self, job: &JobState) -> String {
        match job.next_start {
            Some(start) => self.time(start),
            None if job.is_paused => style::caution("paused"),
            None if job.source == Keeper::Retired => style::faint("retired"),
            None => style::faint("-"),
        }
    }

    fn job_detail(&self, job: &JobState) -> String {
        let pause = self.overview.pauses.iter().find(|pause| pause.job.as_ref() == Some(&job.name));
        let pause =
            pause.filter(|pause| pause.until.is_some() || pause.note.is_some()).map(|pause| {
                let until = pause.until.map(|until| format!(" until {}", self.time(until)));
                let note = pause.note.as_ref().map(|note| format!(" ({})", printable(note)));
                format!("paused{}{}", until.unwrap_or_default(), note.unwrap_or_default())
            });
        let last = job.last.as_ref().map(|run| match (run::detail(run), run.took) {
            (detail, Some(took)) if detail.is_empty() => format!("took {}", rough(took)),
            (detail, _) => detail,
        });
        let schedule = || job.schedule.join(", ");
        let awaited = (!job.awaited.is_empty()).then(|| format!("waits for {}", job.awaited));
        let parts = pause.into_iter().chain(awaited).chain([last.unwrap_or_else(schedule)]);
        parts.collect::<Vec<_>>().join("; ")
    }

    fn pools(&self) -> String {
        if self.overview.pools.is_empty() {
            return String::new();
        }
        let mut pools: Vec<_> = self.overview.pools.iter().collect();
        pools.sort_by_key(|pool| (pool.waiters.is_empty(), pool.holders.is_empty()));
        let (shown, rest) = self.some(&pools, 12, "pool");
        let mut table = Table::new(&["POOL", "SEATS", "WAITING", "TAKEN BY"]);
        for pool in shown {
            let size = pool.size.map(|size| format!(" of {size}")).unwrap_or_default();
            let holders: Vec<_> = pool.holders.iter().map(|run| run.job.as_str()).collect();
            table.row([
                self.name(&pool.name),
                format!("{}{size}", holders.len()),
                pool.waiters.len().to_string(),
                holders.join(", "),
            ]);
        }
        self.fitted(table) + &rest
    }

    fn agents(&self) -> String {
        if self.overview.agents.is_empty() {
            return String::new();
        }
        let (shown, rest) = self.some(&self.overview.agents, 10, "agent");
        self.fitted(super::agent::table(shown, |instant| self.time(instant))) + &rest
    }

    fn quotas(&self) -> String {
        // One with no rule is an agent's.
        let mut quotas =
            Vec::from_iter(self.overview.quotas.iter().filter(|it| !it.rules.is_empty()));
        if quotas.is_empty() {
            return String::new();
        }
        let has_room = |quota: &Outlook| quota.next_free.is_some_and(|at| at <= quota.now);
        quotas.sort_by_key(|quota| (quota.held_until.is_none(), has_room(quota)));
        let (shown, rest) = self.some(&quotas, 10, "quota");
        let mut table = Table::new(&["QUOTA TODAY", "USED", "QUEUED", "ROOM", "LIMIT"]);
        for (quota, today) in shown.iter().filter_map(|quota| Some((quota, quota.days.first()?))) {
            let room = match (quota.held_until, quota.next_free) {
                (Some(until), _) => style::caution(format_args!("held to {}", self.time(until))),
                _ if has_room(quota) => "now".into(),
                (_, Some(at)) => style::caution(self.time(at)),
                (_, None) => style::caution("none"),
            };
            table.row([
                self.name(&quota.quota),
                quota.rules.unit.show(today.used).to_string(),
                quota.rules.unit.show(today.queued).to_string(),
                room,
                quota.rules.to_string(),
            ]);
        }
        self.fitted(table) + &rest
    }

    fn hosts(&self) -> String {
        if self.overview.hosts.is_empty() {
            return String::new();
        }
        let (now, me) = (self.overview.now, &self.reporter.machine.identity().host);
        let mut hosts: Vec<_> = self.overview.hosts.iter().collect();
        hosts.sort_by_key(|host| {
            (self.overview.running_on(&host.name).next().is_none(), host.is_lost(now))
        });
        let (shown, rest) = self.some(&hosts, 10, "host");
        let mut table = Table::new(&["HOST", "LAST HEARD", "RUNNING"]);
        for host in shown {
            let heard = format!("{} ago", self.age(host.heard_at));
            let running = self.overview.running_on(&host.name).map(|run| run.job.as_str());
            table.row([
                self.name(&host.name) + if host.name == *me { " (here)" } else { "" },
                if host.is_lost(now) { style::caution(heard) } else { heard },
                running.collect::<Vec<_>>().join(", "),
            ]);
        }
        self.fitted(table) + &rest
    }
}

/// A missed slot is recorded long after its time.
fn happened_at(run: &Run) -> Timestamp {
    match run.outcome {
        Outcome::Missed => run.due.max(run.last_slot),
        _ => run.ended_at.unwrap_or(run.due),
    }
}

fn more(count: usize, noun: &str) -> String {
    let rest = counted(count, &format!("more {noun}"));
    style::faint(format_args!("and {rest}: `offpeak status --all`")) + "\n"
}
