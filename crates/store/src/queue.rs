//! The queue's reads, in SQL that both databases accept.

use jiff::Timestamp;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::{HostName, JobName, QueueId};
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::run::Run;
use offpeak_core::ports::queue::{Ahead, QueueRecords};

use crate::transaction::Transaction;
use crate::value::{ToValue, text_columns};

text_columns!(QueueId, RequestId);

/// Word for word the condition of the queue's indexes, so that they can be chosen.
const OPEN: &str = "origin = 'queue' AND outcome IN ('pending', 'running')";

impl QueueRecords for Transaction<'_> {
    fn open_queued_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>> {
        // Sorted here: ORDER BY slot would tempt the database to walk the whole table.
        let mut runs = match job {
            Some(job) => self.runs_where(&format!("{OPEN} AND job = ?1"), &[job]),
            None => self.runs_where(OPEN, &[]),
        }?;
        runs.sort_by_key(|run| (run.slot, run.id));
        Ok(runs)
    }

    fn queued_runs_since(&mut self, id: RunId) -> StoreResult<Vec<Run>> {
        self.runs_where("id > ?1 AND origin = 'queue' ORDER BY id", &[&id])
    }

    fn unsuccessful_queued_runs(&mut self, except: &[Reason]) -> StoreResult<Vec<Run>> {
        let except = String::from_iter(
            except.iter().map(|word| format!(" AND COALESCE(reason, '') <> '{word}'")),
        );
        let clause = format!(
            "queue_timed IS NOT NULL AND acked_at IS NULL AND outcome NOT IN ('pending', 'running', 'succeeded')
             AND (attempt > 1 AND started_at IS NULL OR 1 = 1 {except}) AND NOT EXISTS (SELECT 1 FROM runs later
                 WHERE later.job = runs.job AND later.slot = runs.slot AND later.attempt > runs.attempt)"
        );
        let mut runs = self.runs_where(&clause, &[])?;
        runs.sort_by_key(|run| run.id);
        Ok(runs)
    }

    fn last_untimed_slot(&mut self, through: Timestamp) -> StoreResult<Option<Timestamp>> {
        let sql = format!(
            "SELECT slot FROM runs WHERE {OPEN} AND queue_timed = 0 AND slot <= ?1
             ORDER BY slot DESC LIMIT 1"
        );
        self.query_one(&sql, &[&through], |row| row.take())
    }

    fn nearest_queued_run(&mut self, ahead: Ahead<'_>) -> StoreResult<Option<Run>> {
        let ready = match ahead.only_ready {
            true => "outcome = 'pending' AND not_before <= ?3",
            false => "(due <= ?3 OR queue_timed = 0)",
        };
        let clause = format!(
            "{OPEN} AND job = ?1 AND slot < ?2 AND {ready}
             AND (?4 IN ('', host) OR daemon IS NOT NULL OR supervisor IS NOT NULL)
             ORDER BY slot DESC LIMIT 1"
        );
        let host = ahead.host.map_or("", HostName::as_str);
        let params: [&dyn ToValue; 4] = [ahead.job, &ahead.of_slot, &ahead.now, &host];
        Ok(self.runs_where(&clause, &params)?.pop())
    }

    fn run_with_queue_id(&mut self, job: &JobName, id: &QueueId) -> StoreResult<Option<Run>> {
        Ok(self.runs_where("job = ?1 AND queue_id = ?2 ORDER BY id LIMIT 1", &[job, id])?.pop())
    }

    fn has_open_queued_runs(&mut self, count: u64) -> StoreResult<bool> {
        let mut reaches = |sql: String| -> StoreResult<bool> {
            let found = self.query_one(&sql, &[], |row| row.take::<Option<u64>>())?;
            Ok(found.flatten().unwrap_or(0) >= count)
        };
        // The span of their numbers bounds their count, and takes two lookups.
        let end = |order| format!("(SELECT id FROM runs WHERE {OPEN} ORDER BY id {order} LIMIT 1)");
        Ok(reaches(format!("SELECT {} - {} + 1", end("DESC"), end("ASC")))?
            && reaches(format!("SELECT COUNT(*) FROM runs WHERE {OPEN}"))?)
    }

    fn is_request_used(&mut self, request: &RequestId) -> StoreResult<bool> {
        let sql = "SELECT id FROM runs WHERE request = ?1 LIMIT 1";
        Ok(self.query_one(sql, &[request], |row| row.take::<RunId>())?.is_some())
    }
}
