//! Runs, cursors, pauses and events, in SQL that both databases accept.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::clock::Awake;
use offpeak_core::model::cursor::Cursor;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::job::EndRules;
use offpeak_core::model::name::{HostName, JobName, PoolName};
use offpeak_core::model::process::ProcessId;
use offpeak_core::model::progress::Progress;
use offpeak_core::model::queue::{Queued, RequestId};
use offpeak_core::model::result::{RunResult, Summary};
use offpeak_core::model::run::retrying::Retrying;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::ports::records::{DoneMark, Event, EventKind, Filter, Held, Pause, Records};

use crate::transaction::Transaction;
use crate::value::{Json, Row, ToValue, text_columns};

text_columns!(Outcome, Reason, Origin, EventKind, Summary);

/// The columns that saving a run never writes.
const READ_ONLY: &str = "id, first_name";

/// In the order of [`read_run`] and [`with_columns`]: those that never change come first.
const COLUMNS: &str = "queue_timed, queue_id, queue_card, request, generation, \
    job, slot, attempt, slots, last_slot, due, origin, local_slot, not_before, \
    retrying, forced, acked_at, \
    follows, end_rules, \
    paced, outcome, reason, detail, notes, host, supervisor, heard_at, process, timeout_at, pool, \
    ticket, card_quota, card_id, started_at, ended_at, took, exit_code, \
    summary, cost, source, agent, cause, daemon, progress";
const FIXED_COLUMNS: usize = 10;

fn read_run(row: &mut Row<'_>) -> StoreResult<Run> {
    Ok(Run {
        id: row.take()?,
        first_name: row.take()?,
        queued: read_queued(row)?,
        generation: row.take()?,
        job: row.take()?,
        slot: row.take()?,
        attempt: row.take()?,
        slots: row.take()?,
        last_slot: row.take()?,
        due: row.take()?,
        origin: row.take()?,
        local_slot: row.take()?,
        not_before: row.take()?,
        retrying: row.take::<Option<Json<_>>>()?.map(|json| json.0).unwrap_or_default(),
        forced: row.take()?,
        acked_at: row.take()?,
        follows: row.take::<Option<Json<_>>>()?.map(|json| json.0),
        end_rules: row.take::<Option<Json<_>>>()?.map(|json| json.0).unwrap_or_default(),
        paced: row.take()?,
        outcome: row.take()?,
        reason: row.take()?,
        detail: row.take()?,
        notes: row.take::<Json<_>>()?.0,
        host: row.take()?,
        supervisor: row.take()?,
        heard_at: row.take()?,
        process: row.take()?,
        timeout_at: row.take::<Option<Duration>>()?.map(Awake),
        pool: row.take()?,
        ticket: row.take()?,
        card: row.take::<Option<_>>()?.zip(row.take()?),
        started_at: row.take()?,
        ended_at: row.take()?,
        took: row.take()?,
        exit_code: row.take()?,
        result: RunResult { summary: row.take()?, cost: row.take()?, source: row.take()? },
        agent: row.take::<Option<Json<_>>>()?.map(|json| json.0),
        // `detail` stands in for a cause that a later release has added.
        cause: row.take::<Option<String>>()?.and_then(|json| serde_json::from_str(&json).ok()),
        daemon: row.take()?,
        progress: row.take::<Option<Json<_>>>()?.map(|json| json.0).unwrap_or_default(),
    })
}

fn read_queued(row: &mut Row<'_>) -> StoreResult<Option<Box<Queued>>> {
    let is_timed: Option<bool> = row.take()?;
    let (id, only_card, request) = (row.take()?, row.take()?, row.take()?);
    Ok(is_timed.map(|is_timed| Queued { is_timed, id, only_card, request }.into()))
}

fn with_columns<T>(run: &Run, use_them: impl FnOnce(&[&dyn ToValue]) -> T) -> T {
    use_them(&[
        &run.queued.as_ref().map(|queued| queued.is_timed),
        &run.queued.as_ref().and_then(|queued| queued.id.as_ref()),
        &run.only_card(),
        &run.request(),
        &run.generation,
        &run.job,
        &run.slot,
        &run.attempt,
        &run.slots,
        &run.last_slot,
        &run.due,
        &run.origin,
        &run.local_slot,
        &run.not_before,
        &(run.retrying != Retrying::default()).then_some(Json(&run.retrying)),
        &run.forced,
        &run.acked_at,
        &run.follows.as_ref().map(Json),
        &(run.end_rules != EndRules::default()).then_some(Json(&run.end_rules)),
        &run.paced,
        &run.outcome,
        &run.reason,
        &run.detail,
        &Json(&run.notes),
        &run.host,
        &run.supervisor,
        &run.heard_at,
        &run.process,
        &run.timeout_at.map(|limit| limit.0),
        &run.pool,
        &run.ticket,
        &run.card.as_ref().map(|(quota, _)| quota),
        &run.card.as_ref().map(|(_, id)| id),
        &run.started_at,
        &run.ended_at,
        &run.took,
        &run.exit_code,
        &run.result.summary,
        &run.result.cost,
        &run.result.source,
        &run.agent.as_ref().map(Json),
        &run.cause.as_ref().map(Json),
        &run.daemon,
        &(run.progress != Progress::default()).then_some(Json(&run.progress)),
    ])
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// The `WHERE` clause for `filter`, and its parameters.
fn conditions(filter: &Filter) -> (String, Vec<&dyn ToValue>) {
    fn some<T: ToValue>(value: &Option<T>) -> Option<&dyn ToValue> {
        value.as_ref().map(|value| value as &dyn ToValue)
    }
    let (mut sql, mut params) = (String::from("1 = 1"), Vec::new());
    for (test, value) in [
        ("job =", some(&filter.job)),
        ("slot >=", some(&filter.from)),
        ("slot <=", some(&filter.through)),
        ("slot <>", some(&filter.except_slot)),
        ("reason =", some(&filter.reason)),
        ("COALESCE(reason, '') <>", some(&filter.except_reason)),
        ("host =", some(&filter.host)),
        ("card_id =", some(&filter.card)),
    ] {
        if let Some(value) = value {
            params.push(value);
            let _ = write!(sql, " AND {test} ?{}", params.len());
        }
    }
    // Written out, so that the index of successes can be chosen. They are fixed words.
    let _ = match filter.outcomes.as_slice() {
        [] => Ok(()),
        [only] => write!(sql, " AND outcome = '{only}'"),
        several => write!(
            sql,
            " AND outcome IN ({})",
            listed(several.iter().map(|word| format!("'{word}'")))
        ),
    };
    if filter.only_stretches {
        sql += " AND slots > 1";
    }
    if filter.except_queued {
        sql += " AND queue_timed IS NULL";
    }
    if filter.only_started {
        sql += " AND started_at IS NOT NULL";
    }
    if filter.only_scheduled {
        let scheduled = Origin::ALL.iter().filter(|origin| origin.is_scheduled());
        let _ =
            write!(sql, " AND origin IN ({})", listed(scheduled.map(|word| format!("'{word}'"))));
    }
    (sql, params)
}

impl Transaction<'_> {
    pub(crate) fn runs_where(
        &mut self,
        clause: &str,
        params: &[&dyn ToValue],
    ) -> StoreResult<Vec<Run>> {
        self.query(
            &format!("SELECT {READ_ONLY}, {COLUMNS} FROM runs WHERE {clause}"),
            params,
            read_run,
        )
    }
}

fn read_pause(row: &mut Row<'_>) -> StoreResult<Pause> {
    Ok(Pause { job: row.take()?, since: row.take()?, until: row.take()?, note: row.take()? })
}

fn pause_key(job: Option<&JobName>) -> &str {
    job.map_or("", JobName::as_str)
}

impl Records for Transaction<'_> {
    fn skip_sync(&mut self) {
        self.durable = false;
    }

    fn insert_run(&mut self, run: &mut Run) -> StoreResult<()> {
        let id = with_columns(run, |params| {
            let marks = listed((1..=params.len()).map(|number| format!("?{number}")));
            let sql = format!("INSERT INTO runs ({COLUMNS}) VALUES ({marks}) RETURNING id");
            self.query_one(&sql, params, |row| row.take())
        })?;
        run.id = id.unwrap_or(run.id);
        Ok(())
    }

    fn update_run(&mut self, run: &Run) -> StoreResult<()> {
        static UPDATE: LazyLock<String> = LazyLock::new(|| {
            let names = COLUMNS.split(", ").skip(FIXED_COLUMNS);
            let changes =
                listed(names.zip(2..).map(|(name, number)| format!("{name} = ?{number}")));
            format!("UPDATE runs SET {changes} WHERE id = ?1")
        });
        with_columns(run, |params| {
            let params = [&[&run.id as &dyn ToValue], &params[FIXED_COLUMNS..]].concat();
            self.send(&UPDATE, &params)
        })
    }

    fn delete_run(&mut self, id: RunId) -> StoreResult<()> {
        self.send("DELETE FROM runs WHERE id = ?1", &[&id])
    }

    fn run(&mut self, id: RunId) -> StoreResult<Option<Run>> {
        Ok(self.runs_where("id = ?1", &[&id])?.pop())
    }

    fn open_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>> {
        // Sorted here: ORDER BY id would tempt the database to walk the whole table.
        let mut runs = match job {
            Some(job) => self.runs_where("ended_at IS NULL AND job = ?1", &[job]),
            None => self.runs_where("ended_at IS NULL", &[]),
        }?;
        runs.sort_by_cached_key(|run| run.id);
        Ok(runs)
    }

    fn supervised_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>> {
        const SUPERVISED: &str = "outcome IN ('pending', 'running') AND supervisor IS NOT NULL";
        let mut runs = match job {
            Some(job) => self.runs_where(&format!("{SUPERVISED} AND job = ?1"), &[job]),
            None => self.runs_where(SUPERVISED, &[]),
        }?;
        runs.sort_by_key(|run| run.id);
        Ok(runs)
    }

    fn unowned_runs(&mut self, host: Option<&HostName>) -> StoreResult<Vec<Run>> {
        let clause = "outcome = 'pending' AND supervisor IS NULL AND daemon IS NULL
                      AND (origin <> 'queue' OR ?1 IN ('', host))";
        self.runs_where(clause, &[&host.map_or("", HostName::as_str)])
    }

    fn waiting_ahead(
        &mut self,
        job: &JobName,
        id: RunId,
        followers_due_by: Option<Timestamp>,
        most: u32,
    ) -> StoreResult<Vec<Run>> {
        let at_a_gate = listed(Reason::AT_A_GATE.iter().map(|word| format!("'{word}'")));
        let clause = format!(
            "outcome = 'pending' AND supervisor IS NULL AND origin <> 'queue' AND job = ?1 AND id < ?2
             AND (daemon IS NOT NULL AND reason IN ({at_a_gate}) OR origin = 'after' AND not_before <= ?3)
             ORDER BY id LIMIT ?4"
        );
        self.runs_where(&clause, &[job, &id, &followers_due_by.unwrap_or(Timestamp::MIN), &most])
    }

    fn first_held_by_each_daemon(&mut self) -> StoreResult<Vec<Run>> {
        self.runs_where(
            "id IN (SELECT MIN(id) FROM runs WHERE daemon IS NOT NULL GROUP BY daemon)",
            &[],
        )
    }

    fn held_by(
        &mut self,
        daemon: &ProcessId,
    ) -> StoreResult<Vec<(RunId, JobName, Option<RequestId>)>> {
        self.query("SELECT id, job, request FROM runs WHERE daemon = ?1", &[daemon], |row| {
            Ok((row.take()?, row.take()?, row.take()?))
        })
    }

    fn release_held(&mut self, held: Held<'_>) -> StoreResult<()> {
        const RELEASE: &str = "UPDATE runs SET daemon = NULL, pool = NULL WHERE daemon IS NOT NULL";
        match held {
            Held::By(daemon) => self.send(&format!("{RELEASE} AND daemon = ?1"), &[daemon]),
            Held::Due { job, by } => self.send(
                &format!("{RELEASE} AND ?1 IN ('', job) AND not_before <= ?2"),
                &[&pause_key(job), &by],
            ),
        }
    }

    fn each_run(&mut self, filter: &Filter, visit: &mut dyn FnMut(Run)) -> StoreResult<()> {
        let (clause, params) = conditions(filter);
        if let Some(count) = filter.latest {
            let newest = self.runs_where(
                &format!("{clause} ORDER BY slot DESC, id DESC LIMIT {count}"),
                &params,
            )?;
            newest.into_iter().rev().for_each(visit);
            return Ok(());
        }
        let sql =
            format!("SELECT {READ_ONLY}, {COLUMNS} FROM runs WHERE {clause} ORDER BY slot, id");
        self.each(&sql, &params, |row| read_run(row).map(&mut *visit))
    }

    fn latest_of_each_job(&mut self, outcomes: &[Outcome]) -> StoreResult<Vec<Run>> {
        let (wanted, _) = conditions(&Filter { outcomes: outcomes.into(), ..Filter::default() });
        // It hops from name to name in the index: DISTINCT or GROUP BY would read every run.
        let clause = format!(
            "id IN (WITH RECURSIVE names (name) AS (
                 SELECT MIN(job) FROM runs
                 UNION ALL
                 SELECT (SELECT MIN(job) FROM runs WHERE job > name) FROM names WHERE name IS NOT NULL)
             SELECT (SELECT id FROM runs WHERE job = name AND {wanted}
                     ORDER BY slot DESC, id DESC LIMIT 1) FROM names)"
        );
        self.runs_where(&clause, &[])
    }

    fn jobs_with_runs_before(&mut self, instant: Timestamp) -> StoreResult<Vec<JobName>> {
        // `|| ''` keeps SQLite on the index of slots, which holds few such rows.
        self.query("SELECT DISTINCT job || '' FROM runs WHERE slot < ?1", &[&instant], |row| {
            row.take()
        })
    }

    fn delete_runs_before(
        &mut self,
        job: &JobName,
        instant: Timestamp,
        except: Option<RunId>,
        most: u32,
    ) -> StoreResult<u64> {
        self.execute(
            "DELETE FROM runs WHERE id IN (SELECT id FROM runs
             WHERE job = ?1 AND slot < ?2 AND ended_at < ?2 AND id <> ?3
             AND (attempt = 1 OR NOT EXISTS (SELECT 1 FROM runs AS earlier
                 WHERE earlier.job = ?1 AND earlier.slot = runs.slot
                 AND earlier.attempt < runs.attempt AND earlier.ended_at >= ?2))
             ORDER BY slot LIMIT ?4)",
            &[job, &instant, &except.unwrap_or(0), &most],
        )
    }

    fn done_marks(&mut self, job: &JobName) -> StoreResult<Vec<DoneMark>> {
        self.query(
            "SELECT slot, local_slot, ended_at FROM done_marks WHERE job = ?1",
            &[job],
            |row| {
                Ok(DoneMark { slot: row.take()?, local_slot: row.take()?, ended_at: row.take()? })
            },
        )
    }

    fn add_done_marks(&mut self, job: &JobName, marks: &[DoneMark], most: u32) -> StoreResult<()> {
        for DoneMark { slot, local_slot, ended_at } in marks {
            let sql = "INSERT INTO done_marks VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
            self.send(sql, &[job, slot, local_slot, ended_at])?;
        }
        self.send(
            "DELETE FROM done_marks WHERE job = ?1 AND slot NOT IN
             (SELECT slot FROM done_marks WHERE job = ?1 ORDER BY slot DESC LIMIT ?2)",
            &[job, &most],
        )
    }

    fn seat_holders(&mut self, pool: &PoolName) -> StoreResult<Vec<Run>> {
        self.runs_where("pool = ?1 AND outcome = 'running' ORDER BY ticket", &[pool])
    }

    fn seat_waiters(&mut self, pool: &PoolName, most: u32) -> StoreResult<Vec<Run>> {
        let clause = "pool = ?1 AND outcome = 'pending' ORDER BY ticket, id LIMIT ?2";
        self.runs_where(clause, &[pool, &most])
    }

    fn last_ticket(&mut self, pool: &PoolName) -> StoreResult<Option<i64>> {
        let sql = "SELECT MAX(ticket) FROM runs WHERE pool = ?1 AND outcome = 'pending'";
        Ok(self.query_one(sql, &[pool], |row| row.take())?.flatten())
    }

    fn cursor(&mut self, job: &JobName) -> StoreResult<Option<Cursor>> {
        self.query_one("SELECT state FROM cursors WHERE job = ?1", &[job], |row| {
            Ok(row.take::<Json<_>>()?.0)
        })
    }

    fn set_cursor(&mut self, job: &JobName, cursor: Option<&Cursor>) -> StoreResult<()> {
        match cursor {
            Some(cursor) => self.send(
                "INSERT INTO cursors VALUES (?1, ?2) ON CONFLICT (job) DO UPDATE SET state = excluded.state",
                &[job, &Json(cursor)],
            ),
            None => self.send("DELETE FROM cursors WHERE job = ?1", &[job]),
        }
    }

    fn jobs_with_cursors(&mut self) -> StoreResult<Vec<JobName>> {
        self.query("SELECT job FROM cursors", &[], |row| row.take())
    }

    fn pauses(&mut self) -> StoreResult<Vec<Pause>> {
        self.query(
            "SELECT NULLIF(job, ''), since, until, note FROM pauses ORDER BY job",
            &[],
            read_pause,
        )
    }

    fn past_pauses(&mut self, job: &JobName) -> StoreResult<Vec<Pause>> {
        let sql =
            "SELECT NULLIF(job, ''), since, until, note FROM past_pauses WHERE job IN ('', ?1)";
        self.query(sql, &[job], read_pause)
    }

    fn add_past_pause(&mut self, pause: &Pause) -> StoreResult<()> {
        self.send(
            "INSERT INTO past_pauses VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
            &[&pause_key(pause.job.as_ref()), &pause.since, &pause.until, &pause.note],
        )
    }

    fn delete_past_pauses_before(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.send("DELETE FROM past_pauses WHERE until < ?1", &[&instant])
    }

    fn set_pause(&mut self, pause: &Pause) -> StoreResult<()> {
        self.send(
            "INSERT INTO pauses VALUES (?1, ?2, ?3, ?4) ON CONFLICT (job)
             DO UPDATE SET since = excluded.since, until = excluded.until, note = excluded.note",
            &[&pause_key(pause.job.as_ref()), &pause.since, &pause.until, &pause.note],
        )
    }

    fn delete_pause(&mut self, job: Option<&JobName>) -> StoreResult<()> {
        self.send("DELETE FROM pauses WHERE job = ?1", &[&pause_key(job)])
    }

    fn last_paced_start(&mut self, host: &HostName) -> StoreResult<Option<Timestamp>> {
        self.query_one("SELECT started_at FROM paces WHERE host = ?1", &[host], |row| row.take())
    }

    fn set_last_paced_start(&mut self, host: &HostName, at: Timestamp) -> StoreResult<()> {
        self.send(
            "INSERT INTO paces VALUES (?1, ?2) ON CONFLICT (host) DO UPDATE SET started_at = excluded.started_at",
            &[host, &at],
        )
    }

    fn add_event(&mut self, event: &Event) -> StoreResult<()> {
        self.send(
            "INSERT INTO events (host, kind, began_at, ended_at, detail) VALUES (?1, ?2, ?3, ?4, ?5)",
            &[&event.host, &event.kind, &event.began_at, &event.ended_at, &event.detail],
        )
    }

    fn events(&mut self, since: Timestamp) -> StoreResult<Vec<Event>> {
        let sql = "SELECT host, kind, began_at, ended_at, detail FROM events WHERE ended_at >= ?1 ORDER BY id";
        self.query(sql, &[&since], |row| {
            Ok(Event {
                host: row.take()?,
                kind: row.take()?,
                began_at: row.take()?,
                ended_at: row.take()?,
                detail: row.take()?,
            })
        })
    }

    fn delete_events_before(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.send("DELETE FROM events WHERE ended_at < ?1", &[&instant])
    }
}
