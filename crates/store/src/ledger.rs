//! The rows of quotas and cards. What a booking reads is always one range of an index.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::amount::{Cost, Measure, Usd};
use offpeak_core::model::card::{Card, CardData, Move, Source, State};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{Account, CardId, QuotaName, QuotaRef};
use offpeak_core::model::period::Period;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::ledger::{
    Attempt, CardQuery, Hold, Known, Ledger, LedgerRead, Misdating, StoredData, Use, UseQuery,
    Waiting,
};

use crate::transaction::Transaction;
use crate::value::{FromValue, Row, ToValue, Value, text_columns};

text_columns!(State, Source, CardData);

/// Rows in one INSERT. It saves a server's round trips, and its text is the same every time.
const CHUNK: usize = 32;

const USE_COLUMNS: &str =
    "id, used_at, cost, millionths, run, source, noted_at, also_at, contradicted_by";
const CARD_COLUMNS: &str = "id, state, cost, millionths, ready, pinned, wanted, booked_date, booked_for, turn, \
                            booked_at, changed_at, started_at, run, not_before, source, moves";
const MOVE_COLUMNS: &str = "id, number, moved_at, state, booked_date, why";
const NAMED: &str = "AND id = ?3";
const OPEN: &str = "AND state IN ('draft', 'queued', 'started', 'unknown')";
/// Must match the condition of the index `cards_waiting`, or the database would not use it.
const WAITING: &str = "AND state IN ('draft', 'queued')";

/// An account as part of a key, where null would not compare equal to itself.
struct AccountKey(Option<Account>);

impl FromValue for AccountKey {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Text(text) if text.is_empty() => Some(Self(None)),
            other => Account::from_value(other).map(Some).map(Self),
        }
    }
}

fn account_key(to: &QuotaRef) -> &str {
    to.account.as_ref().map_or("", Account::as_str)
}

/// The column `cost`.
impl ToValue for Cost {
    fn to_value(&self) -> Value<'_> {
        Value::Int(self.whole().min(u32::MAX.into()) as i64)
    }
}

/// The column `millionths`.
fn millionths(cost: &Cost) -> &dyn ToValue {
    match cost {
        Cost::Count(_) => &None::<Usd>,
        Cost::Usd(usd) => usd,
    }
}

fn read_cost(row: &mut Row<'_>) -> StoreResult<Cost> {
    let count = Cost::Count(row.take()?);
    Ok(row.take::<Option<Usd>>()?.map_or(count, Cost::Usd))
}

/// [`Measure::of`], in SQL.
fn figure(unit: Measure) -> &'static str {
    match unit {
        Measure::Count => "cost",
        Measure::Usd => "COALESCE(millionths, cost * 1000000)",
    }
}

fn read_use(row: &mut Row<'_>) -> StoreResult<Use> {
    Ok(Use {
        id: row.take()?,
        at: row.take()?,
        cost: read_cost(row)?,
        run: row.take()?,
        source: row.take()?,
        noted_at: row.take()?,
        misdated: match (row.take()?, row.take::<Option<_>>()?) {
            (Some(instant), _) => Some(Misdating::AlsoAt(instant)),
            (None, later) => later.map(Misdating::ContradictedBy),
        },
    })
}

/// The columns `also_at` and `contradicted_by`.
fn misdated_values(row: &Use) -> [&dyn ToValue; 2] {
    const NULL: &Option<Timestamp> = &None;
    match &row.misdated {
        None => [NULL, NULL],
        Some(Misdating::AlsoAt(instant)) => [instant, NULL],
        Some(Misdating::ContradictedBy(later)) => [NULL, later],
    }
}

fn use_values(row: &Use) -> [&dyn ToValue; 9] {
    let [also_at, contradicted_by] = misdated_values(row);
    [
        &row.id,
        &row.at,
        &row.cost,
        millionths(&row.cost),
        &row.run,
        &row.source,
        &row.noted_at,
        also_at,
        contradicted_by,
    ]
}

fn read_card(row: &mut Row<'_>) -> StoreResult<Card> {
    Ok(Card {
        id: row.take()?,
        state: row.take()?,
        cost: read_cost(row)?,
        ready: row.take()?,
        pinned: row.take()?,
        wanted: row.take()?,
        date: row.take()?,
        at: row.take()?,
        turn: row.take()?,
        booked_at: row.take()?,
        changed_at: row.take()?,
        started_at: row.take()?,
        run: row.take()?,
        not_before: row.take()?,
        source: row.take()?,
        moves: row.take()?,
    })
}

fn card_values<'a>(card: &'a &Card) -> [&'a dyn ToValue; 17] {
    [
        &card.id,
        &card.state,
        &card.cost,
        millionths(&card.cost),
        &card.ready,
        &card.pinned,
        &card.wanted,
        &card.date,
        &card.at,
        &card.turn,
        &card.booked_at,
        &card.changed_at,
        &card.started_at,
        &card.run,
        &card.not_before,
        &card.source,
        &card.moves,
    ]
}

fn read_move(row: &mut Row<'_>) -> StoreResult<Move> {
    Ok(Move {
        card: row.take()?,
        number: row.take()?,
        at: row.take()?,
        state: row.take()?,
        date: row.take()?,
        why: row.take()?,
    })
}

fn move_values(line: &Move) -> [&dyn ToValue; 6] {
    [&line.card, &line.number, &line.at, &line.state, &line.date, &line.why]
}

/// Some columns, and their table.
type Columns<'a> = (&'a str, &'a str);

fn selection((columns, table): Columns, filter: &str) -> String {
    format!("SELECT {columns} FROM {table} WHERE quota = ?1 AND account = ?2 {filter}")
}

fn params_of<'a>(
    to: &'a QuotaRef,
    account: &'a &str,
    more: &[&'a dyn ToValue],
) -> Vec<&'a dyn ToValue> {
    [&[&to.quota as &dyn ToValue, account], more].concat()
}

/// In these, `?1` and `?2` are the quota and the account, and `more` begins at `?3`.
impl Transaction<'_> {
    fn select_of<T>(
        &mut self,
        to: &QuotaRef,
        from: Columns,
        filter: &str,
        more: &[&dyn ToValue],
        read: impl FnMut(&mut Row<'_>) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        self.query(&selection(from, filter), &params_of(to, &account_key(to), more), read)
    }

    fn execute_of(&mut self, to: &QuotaRef, sql: &str, more: &[&dyn ToValue]) -> StoreResult<u64> {
        self.execute(sql, &params_of(to, &account_key(to), more))
    }

    fn send_of(&mut self, to: &QuotaRef, sql: &str, more: &[&dyn ToValue]) -> StoreResult<()> {
        self.send(sql, &params_of(to, &account_key(to), more))
    }

    fn insert_of<T, const WIDTH: usize>(
        &mut self,
        to: &QuotaRef,
        (columns, table): (&str, &str),
        on_conflict: &str,
        rows: &[T],
        values: impl Fn(&T) -> [&dyn ToValue; WIDTH],
        mut write: impl FnMut(&mut Self, &QuotaRef, &str, &[&dyn ToValue]) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let (chunked, rest) = rows.split_at(rows.len() / CHUNK * CHUNK);
        for (rows, size) in [(chunked, CHUNK), (rest, 1)] {
            if rows.is_empty() {
                continue;
            }
            let tuple = |row: usize| {
                let own: String =
                    (0..WIDTH).map(|n| format!(", ?{}", 3 + row * WIDTH + n)).collect();
                format!("(?1, ?2{own})")
            };
            let tuples = (0..size).map(tuple).collect::<Vec<_>>().join(", ");
            let sql = format!(
                "INSERT INTO {table} (quota, account, {columns}) VALUES {tuples} {on_conflict}"
            );
            for chunk in rows.chunks(size) {
                let params: Vec<_> = chunk.iter().flat_map(&values).collect();
                write(self, to, &sql, &params)?;
            }
        }
        Ok(())
    }
}

impl Ledger for Transaction<'_> {
    fn quota_names(&mut self) -> StoreResult<Vec<QuotaName>> {
        self.query("SELECT quota FROM quotas", &[], |row| row.take())
    }

    fn known(&mut self, quota: &QuotaName) -> StoreResult<Option<Known>> {
        let sql = "SELECT zone FROM quotas WHERE quota = ?1";
        let zone = self.query_one(sql, &[quota], |row| row.take())?;
        let Some(zone) = zone else { return Ok(None) };
        let sql = "SELECT account FROM quota_accounts WHERE quota = ?1";
        let accounts = self.query(sql, &[quota], |row| Ok(row.take::<AccountKey>()?.0))?;
        Ok(Some(Known { zone, accounts }))
    }

    fn remember(&mut self, to: &QuotaRef, zone: &Zone) -> StoreResult<()> {
        let sql = "INSERT INTO quotas (quota, zone) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        self.send(sql, &[&to.quota, zone])?;
        let sql =
            "INSERT INTO quota_accounts (quota, account) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        self.send_of(to, sql, &[])
    }

    fn holds(&mut self, quota: &QuotaName) -> StoreResult<Vec<Hold>> {
        let sql = "SELECT account, held_since, held_until, also_since FROM holds WHERE quota = ?1";
        self.query(sql, &[quota], |row| {
            let on = QuotaRef { quota: quota.clone(), account: row.take::<AccountKey>()?.0 };
            Ok(Hold { on, since: row.take()?, until: row.take()?, also_since: row.take()? })
        })
    }

    fn put_hold(&mut self, hold: &Hold) -> StoreResult<()> {
        let sql = "INSERT INTO holds (quota, account, held_since, held_until, also_since)
                   VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (quota, account) DO UPDATE SET held_since = excluded.held_since,
                   held_until = excluded.held_until, also_since = excluded.also_since";
        self.send_of(&hold.on, sql, &[&hold.since, &hold.until, &hold.also_since])
    }

    fn used(&mut self, to: &QuotaRef, unit: Measure, period: Period) -> StoreResult<u64> {
        let sum = format!("CAST(COALESCE(SUM({}), 0) AS BIGINT)", figure(unit));
        let total = (&*sum, "uses");
        let filter = "AND used_at >= ?3 AND used_at < ?4";
        let totals = self
            .select_of(to, total, filter, &[&period.start, &period.end], |row| row.take::<u64>())?;
        Ok(totals.into_iter().sum())
    }

    fn amounts(
        &mut self,
        to: &QuotaRef,
        unit: Measure,
        since: Timestamp,
    ) -> StoreResult<Vec<(Timestamp, u64)>> {
        let columns = format!("used_at, {}", figure(unit));
        let (amounts, filter) = ((&*columns, "uses"), "AND used_at >= ?3 ORDER BY used_at");
        self.select_of(to, amounts, filter, &[&since], |row| Ok((row.take()?, row.take()?)))
    }

    fn uses(&mut self, to: &QuotaRef, query: UseQuery<'_>) -> StoreResult<Vec<Use>> {
        let (filter, more): (_, &[&dyn ToValue]) = match &query {
            UseQuery::Named(id) => (NAMED, &[id]),
            UseQuery::After { at, id, limit } => {
                ("AND (used_at, id) > (?3, ?4) ORDER BY used_at, id LIMIT ?5", &[at, id, limit])
            }
            UseQuery::During(Period { start, end }) => {
                ("AND used_at >= ?3 AND used_at < ?4 ORDER BY used_at, id", &[start, end])
            }
            UseQuery::LastBefore(at) => ("AND used_at < ?3 ORDER BY used_at DESC LIMIT 1", &[at]),
            UseQuery::LastSoundBefore(at) => {
                ("AND used_at < ?3 AND also_at IS NULL ORDER BY used_at DESC LIMIT 1", &[at])
            }
            UseQuery::AlsoFrom(at) => ("AND also_at >= ?3", &[at]),
            UseQuery::ContradictedUpTo(at) => ("AND contradicted_by <= ?3", &[at]),
            UseQuery::WithIdAndSource => ("AND source <> id", &[]),
            UseQuery::Sourced(source) => ("AND source <> id AND source = ?3", &[source]),
        };
        self.select_of(to, (USE_COLUMNS, "uses"), filter, more, read_use)
    }

    fn charges_of(&mut self, run: i64) -> StoreResult<Vec<(QuotaRef, String)>> {
        self.query("SELECT quota, account, id FROM uses WHERE run = ?1", &[&run], |row| {
            Ok((QuotaRef { quota: row.take()?, account: row.take::<AccountKey>()?.0 }, row.take()?))
        })
    }

    fn add_uses(&mut self, to: &QuotaRef, uses: &[Use]) -> StoreResult<u64> {
        let (mut added, ignore) = (0, "ON CONFLICT DO NOTHING");
        self.insert_of(
            to,
            (USE_COLUMNS, "uses"),
            ignore,
            uses,
            use_values,
            |tx, to, sql, more| tx.execute_of(to, sql, more).map(|count| added += count),
        )?;
        Ok(added)
    }

    fn set_misdated(&mut self, to: &QuotaRef, row: &Use) -> StoreResult<()> {
        let sql = "UPDATE uses SET also_at = ?4, contradicted_by = ?5
                   WHERE quota = ?1 AND account = ?2 AND id = ?3";
        let [also_at, contradicted_by] = misdated_values(row);
        self.send_of(to, sql, &[&row.id, also_at, contradicted_by])
    }

    fn last_written_after(
        &mut self,
        to: &QuotaRef,
        instant: Timestamp,
    ) -> StoreResult<Option<Timestamp>> {
        // `+ 0` keeps the database on the index of slots, which holds few such rows. A run that was
        // queued for later has its slot ahead of a right clock too. A later attempt or a follower has
        // the slot of an earlier run, which says nothing of when it was written.
        let run = "SELECT slot FROM runs WHERE id = (SELECT MAX(id + 0) FROM runs
                   WHERE slot > ?3 AND attempt = 1 AND follows IS NULL
                   AND (COALESCE(queue_timed, 0) = 0 OR started_at IS NOT NULL))";
        let spent = selection(("MAX(noted_at)", "uses"), "AND used_at > ?3 AND noted_at > ?3");
        let filter = format!("{WAITING} AND booked_for > ?3 AND booked_at > ?3");
        let booked = selection(("MAX(booked_at)", "cards"), &filter);
        let sql = format!("SELECT COALESCE(({run}), ({spent}), ({booked}))");
        let found =
            self.query_one(&sql, &params_of(to, &account_key(to), &[&instant]), |row| row.take());
        Ok(found?.flatten())
    }

    fn drop_use(&mut self, to: &QuotaRef, id: &str) -> StoreResult<()> {
        let sql = "DELETE FROM uses WHERE quota = ?1 AND account = ?2 AND id = ?3";
        self.send_of(to, sql, &[&id])
    }

    fn drop_uses_before(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64> {
        let sql = "DELETE FROM uses WHERE quota = ?1 AND account = ?2 AND used_at < ?3
                   AND (also_at IS NULL OR also_at < ?3)";
        self.execute_of(to, sql, &[&before])
    }

    fn cards(&mut self, to: &QuotaRef, query: CardQuery<'_>) -> StoreResult<Vec<Card>> {
        let mut select = |filter, more: &[&dyn ToValue]| {
            self.select_of(to, (CARD_COLUMNS, "cards"), filter, more, read_card)
        };
        match query {
            CardQuery::All => select("", &[]),
            CardQuery::Named(id) => select(NAMED, &[id]),
            CardQuery::KnownAs(name) => {
                Ok([select(NAMED, &[&name])?, select("AND source = ?3", &[&name])?].concat())
            }
            CardQuery::Any => select("LIMIT 1", &[]),
            CardQuery::ExpiredAfter(instant) => {
                select("AND state = 'expired' AND changed_at > ?3", &[&instant])
            }
            CardQuery::DoneSince(instant) => {
                select("AND state = 'done' AND changed_at >= ?3", &[&instant])
            }
            CardQuery::Open => select(OPEN, &[]),
            CardQuery::Unsettled => select("AND state IN ('started', 'unknown')", &[]),
            CardQuery::FirstDue { now, only, untried_in } => {
                // `|| ''` keeps SQLite on the index that has them in order.
                let mut filter =
                    format!("{WAITING} AND state || '' = 'queued' AND booked_for <= ?3");
                let mut more: Vec<&dyn ToValue> = vec![&now];
                if let Some(Attempt { job, slot, number }) = &untried_in {
                    filter += " AND NOT EXISTS (SELECT 1 FROM runs WHERE job = ?4 AND slot = ?5
                        AND attempt = ?6 AND card_quota = ?7 AND card_id = cards.id)";
                    more.extend([*job as &dyn ToValue, slot, number, to]);
                }
                if let Some(id) = only {
                    more.push(id);
                    filter += &format!(" AND id = ?{}", more.len() + 2);
                }
                select(&(filter + " ORDER BY booked_for, turn, id LIMIT 1"), &more)
            }
        }
    }

    fn waiting(
        &mut self,
        to: &QuotaRef,
        unit: Measure,
        due_by: Timestamp,
        pinned_by: Timestamp,
    ) -> StoreResult<Waiting> {
        let sums = format!(
            "CAST(COALESCE(SUM(CASE WHEN booked_for <= ?3 OR pinned <> 0 AND booked_for <= ?4
                    THEN {} END), 0) AS BIGINT), MIN(booked_date), MAX(booked_at)",
            figure(unit)
        );
        let read = |row: &mut Row<'_>| {
            Ok(Waiting { cost: row.take()?, first_date: row.take()?, last_booked_at: row.take()? })
        };
        let mut rows =
            self.select_of(to, (&sums, "cards"), WAITING, &[&due_by, &pinned_by], read)?;
        Ok(rows.pop().expect("a sum has one row"))
    }

    fn cards_tried(&mut self, to: &QuotaRef, attempt: Attempt<'_>) -> StoreResult<Vec<CardId>> {
        let sql = "SELECT card_id FROM runs WHERE job = ?1 AND slot = ?2 AND attempt = ?3
                   AND card_quota = ?4 AND card_id IS NOT NULL";
        self.query(sql, &[attempt.job, &attempt.slot, &attempt.number, to], |row| row.take())
    }

    fn put_cards(&mut self, to: &QuotaRef, cards: &[&Card], moves: &[Move]) -> StoreResult<()> {
        let changing = CARD_COLUMNS.split(", ").skip(1);
        let sets: Vec<_> = changing.map(|column| format!("{column} = excluded.{column}")).collect();
        let replace = format!("ON CONFLICT (quota, account, id) DO UPDATE SET {}", sets.join(", "));
        self.insert_of(to, (CARD_COLUMNS, "cards"), &replace, cards, card_values, Self::send_of)?;
        self.insert_of(to, (MOVE_COLUMNS, "card_moves"), "", moves, move_values, Self::send_of)
    }

    fn card_data(
        &mut self,
        to: &QuotaRef,
        only: Option<&CardId>,
    ) -> StoreResult<Vec<(CardId, StoredData)>> {
        let (filter, more): (_, &[&dyn ToValue]) = match &only {
            Some(id) => (NAMED, &[id]),
            None => ("", &[]),
        };
        self.select_of(to, ("id, first_data, data", "card_data"), filter, more, |row| {
            Ok((row.take()?, StoredData { first: row.take()?, current: row.take()? }))
        })
    }

    fn put_card_data(&mut self, to: &QuotaRef, id: &CardId, data: &StoredData) -> StoreResult<()> {
        let sql = "INSERT INTO card_data (quota, account, id, first_data, data)
                   VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (quota, account, id) DO UPDATE SET data = excluded.data";
        self.send_of(to, sql, &[id, &data.first, &data.current])
    }

    fn story(&mut self, to: &QuotaRef, id: &CardId) -> StoreResult<Vec<Move>> {
        let filter = "AND id = ?3 ORDER BY number";
        self.select_of(to, (MOVE_COLUMNS, "card_moves"), filter, &[id], read_move)
    }

    fn stories_booked_after(
        &mut self,
        to: &QuotaRef,
        instant: Timestamp,
    ) -> StoreResult<Vec<Move>> {
        let cards = selection(("id", "cards"), &format!("{OPEN} AND booked_at > ?3"));
        let filter = format!("AND id IN ({cards}) ORDER BY id, number");
        self.select_of(to, (MOVE_COLUMNS, "card_moves"), &filter, &[&instant], read_move)
    }

    fn ledger_reads(&mut self, reader: &str) -> StoreResult<BTreeMap<QuotaName, LedgerRead>> {
        let sql =
            "SELECT quota, settings, bookmark, problem, hint FROM ledger_reads WHERE reader = ?1";
        let reads = self.query(sql, &[&reader], |row| {
            let (quota, settings, bookmark) = (row.take()?, row.take()?, row.take()?);
            let (message, hint) = (row.take::<Option<String>>()?, row.take()?);
            let problem = message.map(|message| InputError { message, hint });
            Ok((quota, LedgerRead { settings, bookmark, problem }))
        });
        Ok(reads?.into_iter().collect())
    }

    fn put_ledger_read(
        &mut self,
        reader: &str,
        quota: &QuotaName,
        read: &LedgerRead,
    ) -> StoreResult<()> {
        let sql =
            "INSERT INTO ledger_reads VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (reader, quota)
                   DO UPDATE SET settings = excluded.settings, bookmark = excluded.bookmark,
                                 problem = excluded.problem, hint = excluded.hint";
        let (message, hint) = read.problem.clone().map(|it| (it.message, it.hint)).unzip();
        self.send(sql, &[&reader, quota, &read.settings, &read.bookmark, &message, &hint.flatten()])
    }

    fn drop_stories(&mut self, to: &QuotaRef, before: Timestamp) -> StoreResult<u64> {
        let sql = "DELETE FROM card_moves WHERE quota = ?1 AND account = ?2 AND id IN (
                       SELECT id FROM cards WHERE quota = ?1 AND account = ?2
                       AND state IN ('done', 'cancelled', 'expired') AND changed_at < ?3)";
        self.execute_of(to, sql, &[&before])
    }
}
