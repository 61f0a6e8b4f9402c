//! Letters, channels and streaks, in SQL that both databases accept.

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::notice::{Channel, Kind, Notice, QueuedNotice, Route, Streak};
use offpeak_core::ports::mailbox::Mailbox;

use crate::transaction::Transaction;
use crate::value::{Row, ToValue, text_columns};

text_columns!(Kind);

/// In the order of [`read_notice`].
const COLUMNS: &str =
    "sender, channel, due, kind, topic, job, run, sentence, events, first_at, last_at";

fn read_notice(row: &mut Row<'_>) -> StoreResult<QueuedNotice> {
    Ok(QueuedNotice {
        id: row.take()?,
        route: Route { sender: row.take()?, channel: row.take()? },
        due: row.take()?,
        notice: Notice {
            kind: row.take()?,
            topic: row.take()?,
            job: row.take()?,
            run: row.take()?,
            text: row.take()?,
            count: row.take()?,
            first_at: row.take()?,
            last_at: row.take()?,
        },
    })
}

impl Transaction<'_> {
    fn select_notices(
        &mut self,
        clause: &str,
        params: &[&dyn ToValue],
    ) -> StoreResult<Vec<QueuedNotice>> {
        self.query(
            &format!("SELECT id, {COLUMNS} FROM letters {clause} ORDER BY id"),
            params,
            read_notice,
        )
    }
}

impl Mailbox for Transaction<'_> {
    fn queue_notice(&mut self, route: &Route, notice: &Notice, due: Timestamp) -> StoreResult<()> {
        let Notice { kind, topic, job, run, text, count, first_at, last_at } = notice;
        self.execute(
            &format!("INSERT INTO letters ({COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"),
            &[&route.sender, &route.channel, &due, kind, topic, job, run, text, count, first_at, last_at],
        )
        .map(drop)
    }

    fn queued_notices(&mut self, route: Option<&Route>) -> StoreResult<Vec<QueuedNotice>> {
        match route {
            Some(Route { sender, channel }) => {
                self.select_notices("WHERE sender = ?1 AND channel = ?2", &[sender, channel])
            }
            None => self.select_notices("", &[]),
        }
    }

    fn delayed_notices(
        &mut self,
        topic: &str,
        instant: Timestamp,
    ) -> StoreResult<Vec<QueuedNotice>> {
        self.select_notices("WHERE topic = ?1 AND due > ?2", &[&topic, &instant])
    }

    fn first_due(&mut self, route: &Route) -> StoreResult<Option<Timestamp>> {
        let sql = "SELECT due FROM letters WHERE sender = ?1 AND channel = ?2 ORDER BY due LIMIT 1";
        self.query_one(sql, &[&route.sender, &route.channel], |row| row.take())
    }

    fn delete_notice(&mut self, id: i64) -> StoreResult<()> {
        self.execute("DELETE FROM letters WHERE id = ?1", &[&id]).map(drop)
    }

    fn channel(&mut self, route: &Route) -> StoreResult<Channel> {
        let sql = "SELECT courier, failures, retry_at, problem, rested_at FROM channels
                   WHERE sender = ?1 AND channel = ?2";
        let found = self.query_one(sql, &[&route.sender, &route.channel], |row| {
            Ok(Channel {
                courier: row.take()?,
                failures: row.take()?,
                retry_at: row.take()?,
                problem: row.take()?,
                rested_at: row.take()?,
            })
        });
        Ok(found?.unwrap_or_default())
    }

    fn set_channel(&mut self, route: &Route, channel: &Channel) -> StoreResult<()> {
        let Channel { courier, failures, retry_at, problem, rested_at } = channel;
        self.execute(
            "INSERT INTO channels VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (sender, channel)
             DO UPDATE SET courier = excluded.courier, failures = excluded.failures,
                retry_at = excluded.retry_at, problem = excluded.problem, rested_at = excluded.rested_at",
            &[&route.sender, &route.channel, courier, failures, retry_at, problem, rested_at],
        )
        .map(drop)
    }

    fn streak(&mut self, topic: &str) -> StoreResult<Option<Streak>> {
        let sql = "SELECT troubles, since, notices, relapses, due, was_troubled FROM streaks WHERE topic = ?1";
        self.query_one(sql, &[&topic], |row| {
            Ok(Streak {
                troubles: row.take()?,
                since: row.take()?,
                notices: row.take()?,
                relapses: row.take()?,
                due: row.take()?,
                was_troubled: row.take()?,
            })
        })
    }

    fn set_streak(&mut self, topic: &str, streak: &Streak) -> StoreResult<()> {
        let Streak { troubles, since, notices, relapses, due, was_troubled } = streak;
        self.execute(
            "INSERT INTO streaks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (topic)
             DO UPDATE SET troubles = excluded.troubles, since = excluded.since, notices = excluded.notices,
                relapses = excluded.relapses, due = excluded.due, was_troubled = excluded.was_troubled",
            &[&topic, troubles, since, notices, relapses, due, was_troubled],
        )
        .map(drop)
    }

    fn delete_notices_before(&mut self, instant: Timestamp) -> StoreResult<()> {
        self.execute("DELETE FROM letters WHERE due < ?1", &[&instant])?;
        self.execute("DELETE FROM streaks WHERE due < ?1", &[&instant]).map(drop)
    }
}
