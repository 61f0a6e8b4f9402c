//! Finds out whether a commit whose reply was lost took effect.
//!
//! Every transaction that writes inserts a receipt. After a lost reply, the driver inserts the same
//! receipt again as void. Either the row exists, or the first commit can now never succeed. The
//! server's own transaction ids cannot be used: after a crash it may reuse one.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::before;

use super::connection::Statement;
use crate::value::{ToValue, Value};

const KEPT_FOR: Duration = Duration::from_secs(60 * 60);
/// One commit in this many deletes old receipts.
const PRUNE_EVERY: i64 = 256;

pub struct Receipt {
    begun_at: Timestamp,
    nonce: i64,
}

impl Receipt {
    pub fn new(begun_at: Timestamp) -> Self {
        Self { begun_at, nonce: RandomState::new().hash_one(std::process::id()).cast_signed() }
    }

    fn statement(&self, sql: &str) -> Statement {
        Statement::new(sql, &[self.begun_at.to_value(), Value::Int(self.nonce)])
    }

    pub fn insert(&self) -> impl Iterator<Item = Statement> {
        let prune = (self.nonce % PRUNE_EVERY == 0).then(|| {
            Statement::new(
                "DELETE FROM receipts WHERE ctid = ANY (ARRAY(SELECT ctid FROM receipts
                 WHERE begun_at < ?1 ORDER BY begun_at LIMIT 2000 FOR UPDATE SKIP LOCKED))",
                &[before(self.begun_at, KEPT_FOR).to_value()],
            )
        });
        prune.into_iter().chain([self.statement("INSERT INTO receipts VALUES (?1, ?2, 1)")])
    }

    /// The statement returns whether the commit took effect, and the server's time.
    pub fn read_or_void(&self) -> Statement {
        self.statement(
            "INSERT INTO receipts VALUES (?1, ?2, 0) ON CONFLICT (begun_at, nonce)
             DO UPDATE SET committed = receipts.committed RETURNING committed, store_time()",
        )
    }

    /// If so, as after a long sleep, a missing receipt proves nothing.
    pub fn may_have_been_deleted(&self, now: Timestamp) -> bool {
        self.begun_at < before(now, KEPT_FOR)
    }
}
