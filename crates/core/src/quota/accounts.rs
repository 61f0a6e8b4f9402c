//! The accounts that a caller may name if it must stay within the user's limits.

use crate::model::error::CoreResult;
use crate::model::input::InputError;
use crate::model::job::Job;
use crate::model::name::QuotaRef;
use crate::model::text;
use crate::ports::ledger::Ledger;

/// Refuses an account that has not been used and is in no job's `cards`. Each account has the whole
/// limit to itself, so a made-up or misspelt one would add to the limit.
pub fn require_known_account(
    tx: &mut dyn Ledger,
    publishers: &[Job],
    to: &QuotaRef,
) -> CoreResult<()> {
    let used = tx.known(&to.quota)?.into_iter().flat_map(|known| known.accounts);
    let used = used.map(|account| QuotaRef { quota: to.quota.clone(), account });
    let named = publishers.iter().flat_map(|job| &job.cards).filter(|it| it.quota == to.quota);
    let known: Vec<QuotaRef> = used.chain(named.cloned()).collect();
    if to.account.is_none() || known.contains(to) {
        return Ok(());
    }
    let mut names: Vec<String> =
        known.iter().filter(|it| it.account.is_some()).map(ToString::to_string).collect();
    names.sort();
    names.dedup();
    if names.is_empty() {
        names.push(to.quota.to_string());
    }
    let names = text::listed(names.iter().map(String::as_str));
    let error = InputError::new(format!("`{to}` is a new account, and only the user can add one"));
    let hint = format!("choose from {names}, or ask the user to name it in a job's `cards`");
    Err(error.with_hint(hint).into())
}
