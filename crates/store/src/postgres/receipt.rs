//! Whether a commit whose reply was lost took effect.
//!
//! Every transaction that writes adds a receipt. To settle one, the same receipt is added again as
//! void. Either it is there already, or the first commit can now never succeed. The server's own
//! transaction ids would not do: after a crash it may give the same one out again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::clock::before;

use super::connection::Statement;
use crate::value::{ToValue, Value};

const KEPT_FOR: Duration = Duration::from_secs(60 * 60);
/// One commit in so many clears away old receipts.
const TIDIES_EVERY: i64 = 256;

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

    pub fn issue(&self) -> impl Iterator<Item = Statement> {
        let tidy = (self.nonce % TIDIES_EVERY == 0).then(|| {
            Statement::new(
                "DELETE FROM receipts WHERE ctid = ANY (ARRAY(SELECT ctid FROM receipts
                 WHERE begun_at < ?1 ORDER BY begun_at LIMIT 2000 FOR UPDATE SKIP LOCKED))",
                &[before(self.begun_at, KEPT_FOR).to_value()],
            )
        });
        tidy.into_iter().chain([self.statement("INSERT INTO receipts VALUES (?1, ?2, 1)")])
    }

    /// It gives whether the commit took effect, and the time.
    pub fn settle(&self) -> Statement {
        self.statement(
            "INSERT INTO receipts VALUES (?1, ?2, 0) ON CONFLICT (begun_at, nonce)
             DO UPDATE SET committed = receipts.committed RETURNING committed, store_time()",
        )
    }

    /// If so, as after a long sleep, its absence proves nothing.
    pub fn may_have_been_cleared(&self, now: Timestamp) -> bool {
        self.begun_at < before(now, KEPT_FOR)
    }
}
