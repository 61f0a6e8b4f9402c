//! Sees each notice as it is raised, before a repeat or a recovery can take its place in the store.

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::notice::Kind;
use offpeak_store::Driver;

#[derive(Clone, Debug)]
pub struct Raised {
    pub kind: Kind,
    pub job: Option<JobName>,
    /// The last of the runs that one transaction reported together.
    pub run: Option<RunId>,
    pub at: Timestamp,
}

/// Has the store keep a copy of each new notice.
pub fn watch(store: &mut dyn Driver) -> StoreResult<()> {
    let statements = [
        "CREATE TABLE raised (kind, job, run, at)",
        "CREATE TRIGGER raising AFTER INSERT ON letters
         BEGIN INSERT INTO raised VALUES (NEW.kind, NEW.job, NEW.run, NEW.last_at); END",
    ];
    statements.into_iter().try_for_each(|sql| store.execute(sql, &[]).map(drop))
}

/// Moves the copies into `seen`.
pub fn collect(store: &mut dyn Driver, seen: &mut Vec<Raised>) -> StoreResult<()> {
    store.query("DELETE FROM raised RETURNING kind, job, run, at", &[], &mut |row| {
        seen.push(Raised {
            kind: row.take()?,
            job: row.take()?,
            run: row.take()?,
            at: row.take()?,
        });
        Ok(())
    })
}
