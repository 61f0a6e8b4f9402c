//! Counts the new rows of the user's own ledger, in the transaction that books or starts.
//!
//! Each quota has its own bookmark, which is read and written under that quota's lock.

use std::collections::BTreeSet;

use super::excess::{self, Excess};
use super::locked::LockedQuota;
use super::record::Importer;
use crate::model::error::{CoreError, CoreResult, StoreResult};
use crate::model::input::InputError;
use crate::model::live_ledger::{LiveLedger, Scan, Scanned, Unreadable};
use crate::model::name::{Account, QuotaName, QuotaRef};
use crate::model::notice::{Kind, Notice};
use crate::model::record::Record;
use crate::ports::ledger::{CardQuery, LedgerRead};
use crate::ports::locks::Lock;
use crate::ports::transaction::Transaction;

/// Why the ledger is read.
#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    /// Nothing depends on it yet, so a file that is being written is left for later.
    Upkeep(&'a QuotaName),
    /// To show the quota, in a transaction that is undone.
    Preview(&'a QuotaName),
    NewCard(&'a QuotaRef),
    /// To start, move or requeue a card.
    Cards(&'a QuotaName),
    /// To charge a run.
    Charge(&'a QuotaRef),
}

impl<'a> Need<'a> {
    pub fn quota(self) -> &'a QuotaName {
        match self {
            Self::Upkeep(name) | Self::Preview(name) | Self::Cards(name) => name,
            Self::NewCard(to) | Self::Charge(to) => &to.quota,
        }
    }

    /// The account that is about to be used, perhaps for the first time.
    fn account(self) -> Option<&'a QuotaRef> {
        match self {
            Self::NewCard(to) | Self::Charge(to) => Some(to),
            _ => None,
        }
    }
}

/// Which account a row counts against.
#[derive(Debug, PartialEq)]
enum Accounts {
    /// The quota has not been used, and its first use will decide whether it has accounts.
    Undecided,
    /// The quota is counted without accounts, so every row counts against it.
    Ignored,
    /// The row's own, or else this one.
    Default(Account),
    /// The row's own, which it must name.
    Required,
}

impl Accounts {
    fn of(
        txn: &mut Transaction<'_>,
        locked: &LockedQuota,
        ledger: &LiveLedger,
        about_to_use: Option<&QuotaRef>,
    ) -> CoreResult<Self> {
        about_to_use.map(|to| locked.check_form(txn.tx, to)).transpose()?;
        let written = ledger.quotas.iter().find(|it| it.quota == locked.name);
        if let Some(account) = written.and_then(|it| it.account.clone()) {
            return Ok(Self::Default(account));
        }
        let bare = QuotaRef { quota: locked.name.clone(), account: None };
        let is_bare = match about_to_use {
            Some(to) => *to == bare,
            None if !locked.accounts.contains(&None) => false,
            None => match locked.check_form(txn.tx, &bare) {
                Err(CoreError::Input(_)) => false,
                checked => checked.map(|()| true)?,
            },
        };
        let known = locked.accounts.iter().chain(about_to_use.map(|to| &to.account));
        let mut named: BTreeSet<_> = known.flatten().collect();
        Ok(match (named.pop_first(), named.is_empty()) {
            _ if is_bare => Self::Ignored,
            (None, _) => Self::Undecided,
            (Some(only), true) => Self::Default(only.clone()),
            (Some(_), false) => Self::Required,
        })
    }

    fn apply(&self, to: &mut QuotaRef) -> Result<(), InputError> {
        match (self, &to.account) {
            (Self::Ignored, _) => to.account = None,
            (Self::Default(account), None) => to.account = Some(account.clone()),
            (Self::Required, None) => {
                let quota = &to.quota;
                return Err(InputError::new(format!(
                    "there is no account, and {quota} has several"
                ))
                .with_hint(format!(
                    "say whose such rows are with `quotas = [\"{quota}/ACCOUNT\"]` under [ledger]"
                )));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The quotas that the ledger counts against.
fn covered(txn: &mut Transaction<'_>, ledger: &LiveLedger) -> StoreResult<BTreeSet<QuotaName>> {
    if !ledger.quotas.is_empty() {
        return Ok(ledger.quotas.iter().map(|it| it.quota.clone()).collect());
    }
    let mut names = ledger.of_jobs.clone();
    for quota in txn.tx.quota_names()? {
        if names.contains(&quota) || txn.policy.quotas.get(&quota).is_err() {
            continue;
        }
        for account in txn.tx.known(&quota)?.into_iter().flat_map(|known| known.accounts) {
            let to = QuotaRef { quota: quota.clone(), account };
            if !txn.tx.cards(&to, CardQuery::Any)?.is_empty() {
                names.insert(to.quota);
                break;
            }
        }
    }
    Ok(names)
}

/// Names the file in the store. Each host of a fleet reads its own.
fn reader(txn: &Transaction<'_>, ledger: &LiveLedger) -> String {
    match txn.me().shares_store {
        true => format!("{}:{}", txn.me().host, ledger.file.display()),
        false => ledger.file.display().to_string(),
    }
}

/// Counts the ledger's new rows of one quota, if it is one of the ledger's. If this gives a problem,
/// the caller must book and start nothing, and must still commit: that keeps the good rows and
/// reports the problem. With `can_wait`, a problem that may pass is not reported.
pub fn follow_ledger(
    txn: &mut Transaction<'_>,
    need: Need<'_>,
    can_wait: bool,
) -> CoreResult<Option<Unreadable>> {
    let Some(ledger) = &txn.policy.ledger else { return Ok(None) };
    let (quotas, name) = (&txn.policy.quotas, need.quota());
    let mut covered = covered(txn, ledger)?;
    if ledger.quotas.is_empty() && matches!(need, Need::NewCard(_)) {
        covered.insert(name.clone());
    }
    if !covered.contains(name) || quotas.get(name).is_err() {
        return Ok(None);
    }
    let locked = LockedQuota::open(txn.tx, quotas, name)?;
    if locked.rules.is_none() {
        // The hosts dispute the quota, which stops its bookings and starts by itself.
        return Ok(None);
    }
    let accounts = Accounts::of(txn, &locked, ledger, need.account())?;
    let reader = reader(txn, ledger);
    let mut others = txn.tx.ledger_reads(&reader)?;
    let last = others.remove(name).unwrap_or_default();

    let is_upkeep = matches!(need, Need::Upkeep(_));
    let LiveLedger { columns, statuses, .. } = ledger;
    let settings = format!("{columns:?} {statuses:?} {accounts:?} {}", covered.len() == 1);
    // The cause of a problem may lie outside the file, such as a clock that was a year behind.
    let resumes = last.settings == settings
        && (is_upkeep || last.problem.is_none())
        && (accounts != Accounts::Undecided || !matches!(need, Need::Preview(_)));
    let scan = Scan {
        ledger,
        quotas,
        covered: &covered,
        bookmark: last.bookmark.as_deref().filter(|_| resumes),
        is_thorough: matches!(need, Need::Cards(_) | Need::Charge(_)),
    };
    let only_checks = accounts == Accounts::Undecided && !matches!(need, Need::Preview(_));
    let mut importer =
        Importer::begin(txn.tx, quotas, std::slice::from_ref(name))?.of_live_ledger();
    let Scanned { bookmark, unreadable } =
        txn.machine.scan_ledger(&scan, &mut |mut record: Record| {
            if record.to.quota != *name {
                return Ok(());
            }
            accounts.apply(&mut record.to)?;
            if only_checks { importer.check(&record) } else { importer.add(txn.tx, record) }
        })?;
    let has_new_use = importer.finish(txn.tx)?.added > 0;

    let is_unchanged = bookmark.is_some() && bookmark.as_deref() == scan.bookmark;
    let problem = match &unreadable {
        Some(found) if found.may_pass && can_wait => last.problem.clone(),
        Some(found) => Some(found.error.clone()),
        None => last.problem.clone().filter(|_| is_unchanged),
    };
    // A problem that was put off has no bookmark of its own, and is looked for again.
    let is_put_off = unreadable.as_ref().is_some_and(|it| it.may_pass) && problem.is_some();
    let read = LedgerRead { settings, bookmark: bookmark.filter(|_| !is_put_off), problem };
    if read != last {
        txn.tx.put_ledger_read(&reader, name, &read)?;
    }
    let is_known = |(quota, other): (&QuotaName, &LedgerRead)| {
        covered.contains(quota) && other.problem.is_some()
    };
    if read.problem != last.problem && !others.iter().any(is_known) {
        txn.notices.push(notice(txn, ledger, &reader, read.problem.as_ref()));
    }
    if (is_upkeep || has_new_use) && txn.policy.audience.wants(Kind::OverLimit) {
        let notices = excess::notices(txn.tx, quotas, name)?;
        txn.notices.extend(notices);
    }
    Ok(unreadable)
}

fn notice(
    txn: &Transaction<'_>,
    ledger: &LiveLedger,
    reader: &str,
    problem: Option<&InputError>,
) -> Notice {
    let (kind, text) = match problem {
        Some(problem) => {
            (Kind::Ledger, format!("nothing of its quotas is booked or started: {problem}"))
        }
        None => {
            (Kind::Recovered, format!("the ledger {} can be read again", ledger.file.display()))
        }
    };
    Notice::new(kind, format!("ledger {reader}"), text, txn.now)
}

/// Reads the ledger for each of its quotas, with the purpose that `need` makes.
pub fn follow_ledger_for_all(
    txn: &mut Transaction<'_>,
    need: impl Fn(&QuotaName) -> Need<'_>,
) -> CoreResult<()> {
    let Some(ledger) = &txn.policy.ledger else { return Ok(()) };
    let names = covered(txn, ledger)?;
    // Every quota's lock is taken at once, and so in order, because a sweep may follow.
    let all = BTreeSet::from_iter(txn.tx.quota_names()?.into_iter().chain(names.iter().cloned()));
    txn.tx.lock(&Vec::from_iter(all.into_iter().map(Lock::Quota)))?;
    names.iter().try_for_each(|name| follow_ledger(txn, need(name), true).map(drop))
}

/// What the latest reads of this host's ledger found.
#[derive(Clone, Debug, Default)]
pub struct LedgerState {
    /// Each problem, with the quotas that it stops.
    pub problems: Vec<(InputError, Vec<QuotaName>)>,
    pub excesses: Vec<Excess>,
}

/// Writes nothing, and does not read the file.
pub fn ledger_state(txn: &mut Transaction<'_>) -> CoreResult<LedgerState> {
    let mut state = LedgerState::default();
    let Some(ledger) = &txn.policy.ledger else { return Ok(state) };
    let mut reads = txn.tx.ledger_reads(&reader(txn, ledger))?;
    for name in covered(txn, ledger)? {
        if txn.policy.quotas.get(&name).is_err() {
            continue;
        }
        state.excesses.extend(excess::at_present(txn.tx, &txn.policy.quotas, &name)?);
        let Some(problem) = reads.remove(&name).and_then(|read| read.problem) else { continue };
        match state.problems.iter_mut().find(|(known, _)| *known == problem) {
            Some((_, names)) => names.push(name),
            None => state.problems.push((problem, vec![name])),
        }
    }
    Ok(state)
}
