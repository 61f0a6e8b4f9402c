//! The user's own record of what was published: the `[ledger]` table, and a scan of its file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::input::InputError;
use crate::model::name::{QuotaName, QuotaRef};
use crate::model::quota::Quotas;

/// How long a booking or a start waits for a file that is being written.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// The time between two scans of such a file.
pub const RESCAN: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveLedger {
    pub file: PathBuf,
    /// Each as `quota import --column` takes it.
    pub columns: Vec<String>,
    /// Each as `quota import --status` takes it.
    pub statuses: Vec<String>,
    /// With the account of the rows that name none. If empty, every quota that has cards.
    pub quotas: Vec<QuotaRef>,
    /// The quotas that the file's jobs name in `cards` or `drafts`.
    pub of_jobs: BTreeSet<QuotaName>,
}

/// A request for the rows that have come since `bookmark`.
pub struct Scan<'a> {
    pub ledger: &'a LiveLedger,
    pub quotas: &'a Quotas,
    /// The rows of other platforms are left out. If there is one, a row need not name it.
    pub covered: &'a BTreeSet<QuotaName>,
    pub bookmark: Option<&'a str>,
    /// Compare all that was read earlier, and not only its end, even if the file has only grown.
    pub is_thorough: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scanned {
    /// The same as in the request if the file has not changed.
    pub bookmark: Option<String>,
    pub unreadable: Option<Unreadable>,
}

/// Why some rows may not have been counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub error: InputError,
    /// The file is being written, so another scan may succeed.
    pub may_pass: bool,
}
