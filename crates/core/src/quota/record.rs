//! Records use that was made elsewhere, and exports the whole ledger.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::account_ledger::AccountLedger;
use super::locked::{LockedQuota, mixed_forms};
use super::outlook::select;
use super::repeats;
use crate::model::amount::Cost;
use crate::model::card::{Card, Source, State};
use crate::model::clock::after;
use crate::model::duration::DAY;
use crate::model::error::{CoreError, CoreResult};
use crate::model::input::InputError;
use crate::model::name::{CardId, QuotaName, QuotaRef};
use crate::model::quota::Quotas;
use crate::model::record::{Record, When};
use crate::model::zone::Zone;
use crate::ports::ledger::{CardQuery, Ledger, Use, UseQuery};

/// Rows are written, and read, this many at a time.
const BATCH: usize = 2000;
/// Up to this many records of an account are looked up one by one. For more, all names are loaded.
const FEW: u64 = 50;

impl When {
    /// In whole microseconds. A date stands for its first instant.
    pub(super) fn instant(self, locked: &LockedQuota) -> Timestamp {
        let calendar = &locked.calendar;
        let instant = match self {
            Self::Instant(instant) => instant,
            Self::Civil(civil) => calendar.zone.first_instant(civil),
            Self::Date(date) => calendar.start_of(date),
            Self::FromToday(days) => calendar.start_of(locked.today.saturating_add(days.days())),
            Self::Last(time) => match locked.showing(time, 0) {
                today if today <= locked.now => today,
                _ => locked.showing(time, -1),
            },
        };
        Timestamp::from_microsecond(instant.as_microsecond()).unwrap_or(instant)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recorded {
    pub added: u64,
    /// The records that the ledger had already, as use or as a card.
    pub known: u64,
    /// The waiting cards that moved to a later date.
    pub moved: u64,
    /// Cards that a record named, though they are not known to have gone out.
    pub doubtful: Vec<(QuotaRef, CardId, State)>,
    pub namesakes: Vec<Namesake>,
}

/// A record that a rule would count, but whose name the ledger has for another date. If it is
/// another post, its date looks emptier than it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Namesake {
    pub to: QuotaRef,
    pub name: String,
    pub date: Date,
    pub known_for: Date,
}

impl Recorded {
    fn write(
        &mut self,
        tx: &mut dyn Ledger,
        locked: &LockedQuota,
        to: &QuotaRef,
        uses: &[Use],
        is_live: bool,
    ) -> CoreResult<()> {
        let added = tx.add_uses(to, uses)?;
        self.added += added;
        let Some(rules) = locked.rules.filter(|_| added < uses.len() as u64) else { return Ok(()) };
        let sight = locked.sight(rules, locked.now);
        for row in uses.iter().filter(|row| row.at >= sight) {
            if is_live {
                self.added += repeats::count(tx, locked, to, row)?;
                continue;
            }
            let date = locked.calendar.date_of(row.at);
            let known = tx.uses(to, UseQuery::Named(&row.id))?.pop();
            let known_for = known.map_or(date, |known| locked.calendar.date_of(known.at));
            if known_for != date {
                let (to, name) = (to.clone(), row.id.clone());
                self.namesakes.push(Namesake { to, name, date, known_for });
            }
        }
        Ok(())
    }
}

/// Takes any number of records within one transaction, holding few of them in memory.
pub struct Importer<'a> {
    quotas: &'a Quotas,
    locked_quotas: BTreeMap<QuotaName, LockedQuota<'a>>,
    accounts: BTreeMap<QuotaRef, Intake>,
    is_live: bool,
    offered: u64,
    outcome: Recorded,
}

#[derive(Default)]
struct Intake {
    records: u64,
    /// Every card, by its id and by its source.
    cards: Option<HashMap<String, (CardId, State)>>,
    /// The sources of use that has an id as well.
    sources: Option<HashSet<String>>,
    pending: Vec<Use>,
}

impl<'a> Importer<'a> {
    /// Locks `names`, which must hold the quota of every record to come.
    pub fn begin(tx: &mut dyn Ledger, quotas: &'a Quotas, names: &[QuotaName]) -> CoreResult<Self> {
        for name in names {
            quotas.get(name)?;
        }
        let locked_quotas = LockedQuota::open_all(tx, quotas, names.iter().cloned())?;
        let locked_quotas =
            locked_quotas.into_iter().map(|locked| (locked.name.clone(), locked)).collect();
        Ok(Self {
            quotas,
            locked_quotas,
            accounts: BTreeMap::new(),
            is_live: false,
            offered: 0,
            outcome: Recorded::default(),
        })
    }

    /// A live ledger is read with nobody there to heed a warning, so it errs towards fewer posts: a
    /// card that a row names is done, and a name that comes again for another post counts again.
    pub(super) fn of_live_ledger(self) -> Self {
        Self { is_live: true, ..self }
    }

    /// Refuses what [`Self::add`] would, and adds nothing.
    pub(super) fn check(&self, record: &Record) -> CoreResult<()> {
        resolve(record, locked_for(&self.locked_quotas, &record.to)?, self.quotas).map(drop)
    }

    /// After an input error the importer can go on, so that every bad record can be named.
    pub fn add(&mut self, tx: &mut dyn Ledger, record: Record) -> CoreResult<()> {
        let locked = locked_for(&self.locked_quotas, &record.to)?;
        let (id, at, cost) = resolve(&record, locked, self.quotas)?;
        let Record { to, id: own_id, source, when, .. } = record;
        let intake = match self.accounts.get_mut(&to) {
            Some(intake) => intake,
            None => {
                // The accounts of one quota all have the same form, so only the first is checked.
                if let Some((other, _)) = accounts_of(&self.accounts, &to.quota).next()
                    && other.account.is_some() != to.account.is_some()
                {
                    return Err(mixed_forms(other).into());
                }
                self.accounts.entry(to.clone()).or_insert(Intake::open(tx, locked, &to)?)
            }
        };
        self.offered += 1;
        intake.records += 1;
        let card = match (intake.card(tx, &to, &id)?, &source) {
            (None, Some(source)) if source.as_str() != id => {
                intake.card(tx, &to, source.as_str())?
            }
            (card, _) => card,
        };
        let may_be_known =
            own_id.is_none() && (!self.is_live || source.as_ref().is_some_and(Source::is_url));
        match card {
            Some((_, State::Done)) => return Ok(()),
            Some((card, _)) if self.is_live => {
                return AccountLedger::open(tx, locked, &to)?.note_post(tx, &card, at, source);
            }
            Some((_, State::Started)) => return Ok(()),
            Some((card, state)) => {
                self.outcome.doubtful.push((to, card, state));
                return Ok(());
            }
            None if may_be_known && intake.has_source(tx, &to, &id)? => return Ok(()),
            None => {}
        }
        // A time that the record gives whole does not depend on this clock.
        let is_by_clock = matches!(when, None | Some(When::FromToday(_) | When::Last(_)));
        let misdated = if is_by_clock { locked.misdating(tx, &to)? } else { None };
        intake.pending.push(Use {
            id,
            at,
            cost,
            run: None,
            source,
            noted_at: locked.now,
            misdated,
        });
        if intake.pending.len() >= BATCH {
            let batch = std::mem::take(&mut intake.pending);
            self.outcome.write(tx, locked, &to, &batch, self.is_live)?;
        }
        Ok(())
    }

    /// Writes the rest, and moves the waiting cards that no longer fit.
    pub fn finish(mut self, tx: &mut dyn Ledger) -> CoreResult<Recorded> {
        for locked in self.locked_quotas.values() {
            for (to, intake) in accounts_of(&self.accounts, &locked.name) {
                self.outcome.write(tx, locked, to, &intake.pending, self.is_live)?;
                let mut ledger = AccountLedger::open(tx, locked, to)?;
                let waiting = ledger.entries.iter().filter(|entry| entry.card.state.is_waiting());
                self.outcome.moved += waiting.filter(|entry| !entry.news.is_empty()).count() as u64;
                ledger.remember(tx)?;
                ledger.save(tx)?;
            }
        }
        Ok(Recorded { known: self.offered - self.outcome.added, ..self.outcome })
    }
}

fn accounts_of<'a>(
    accounts: &'a BTreeMap<QuotaRef, Intake>,
    quota: &'a QuotaName,
) -> impl Iterator<Item = (&'a QuotaRef, &'a Intake)> {
    let from_first = accounts.range(QuotaRef { quota: quota.clone(), account: None }..);
    from_first.take_while(move |(to, _)| to.quota == *quota)
}

impl Intake {
    fn open(tx: &mut dyn Ledger, locked: &LockedQuota, to: &QuotaRef) -> CoreResult<Self> {
        locked.check_form(tx, to)?;
        AccountLedger::open(tx, locked, to)?.save(tx)?;
        Ok(Self::default())
    }

    /// The card that has `name` as its id or its source.
    fn card(
        &mut self,
        tx: &mut dyn Ledger,
        to: &QuotaRef,
        name: &str,
    ) -> CoreResult<Option<(CardId, State)>> {
        if self.records <= FEW {
            let found = tx.cards(to, CardQuery::KnownAs(name))?.into_iter().next();
            return Ok(found.map(|card| (card.id, card.state)));
        }
        if self.cards.is_none() {
            let all = tx.cards(to, CardQuery::All)?;
            let entry = |name: String, card: &Card| (name, (card.id.clone(), card.state));
            let by_source =
                all.iter().filter_map(|it| Some(entry(it.source.as_ref()?.to_string(), it)));
            let by_id = all.iter().map(|it| entry(it.id.to_string(), it));
            self.cards = Some(by_source.chain(by_id).collect());
        }
        Ok(self.cards.as_ref().and_then(|cards| cards.get(name)).cloned())
    }

    fn has_source(&mut self, tx: &mut dyn Ledger, to: &QuotaRef, name: &str) -> CoreResult<bool> {
        if self.records <= FEW {
            return Ok(!tx.uses(to, UseQuery::Sourced(name))?.is_empty());
        }
        if self.sources.is_none() {
            let uses = tx.uses(to, UseQuery::WithIdAndSource)?.into_iter();
            self.sources = Some(uses.filter_map(|row| Some(row.source?.to_string())).collect());
        }
        Ok(self.sources.as_ref().is_some_and(|sources| sources.contains(name)))
    }
}

/// The name that a record is known by, its instant and its cost.
fn resolve(
    record: &Record,
    locked: &LockedQuota,
    quotas: &Quotas,
) -> CoreResult<(String, Timestamp, Cost)> {
    let at = instant_of(record.when, locked)?;
    let cost = quotas.cost(&record.to.quota, record.cost)?;
    let id = record.id.as_ref().map(CardId::to_string);
    let name = id.or(record.source.as_ref().map(Source::to_string)).ok_or_else(|| {
        InputError::new("there is neither an id nor a source")
            .with_hint("give one, so that importing again adds nothing twice")
    })?;
    Ok((name, at, cost))
}

fn locked_for<'l, 'a>(
    locked_quotas: &'l BTreeMap<QuotaName, LockedQuota<'a>>,
    to: &QuotaRef,
) -> Result<&'l LockedQuota<'a>, InputError> {
    locked_quotas.get(&to.quota).ok_or_else(|| {
        InputError::new(format!("the quota `{}` was not expected", to.quota))
            .with_hint("import the file again when nothing is writing to it")
    })
}

fn instant_of(when: Option<When>, locked: &LockedQuota) -> Result<Timestamp, InputError> {
    let at = match when {
        None => locked.now,
        // With no time of day, a rolling limit is safe only if the use came as late as it could.
        Some(day @ (When::Date(_) | When::FromToday(_))) if day.instant(locked) <= locked.now => {
            locked.last_instant_of(locked.calendar.date_of(day.instant(locked))).min(locked.now)
        }
        Some(when) => when.instant(locked),
    };
    let horizon = locked.rules.map_or(DAY, |rules| rules.horizon().max(366 * DAY));
    if at > after(locked.now, horizon) {
        return Err(InputError::new(format!("{} is more than a year ahead", locked.brief(at)))
            .with_hint("check the year"));
    }
    Ok(at)
}

/// One row of the ledger.
pub struct Exported<'a> {
    pub to: &'a QuotaRef,
    pub spent: &'a Use,
    /// `done`, unless it is a card that has not been settled.
    pub state: State,
    pub zone: &'a Zone,
}

/// Gives `write` all the use of `only`, or of every quota: account by account, oldest first.
pub fn export<E: From<CoreError>>(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    only: Option<&QuotaRef>,
    write: &mut dyn FnMut(Exported<'_>) -> Result<(), E>,
) -> Result<(), E> {
    for (locked, accounts) in select(tx, quotas, only)? {
        for to in &accounts {
            let ledger = AccountLedger::open(tx, &locked, to)?;
            let cards =
                ledger.entries.iter().map(|entry| (entry.card.id.as_str(), entry.card.state));
            let unsettled: HashMap<_, _> =
                cards.filter(|(_, state)| state.is_unsettled()).collect();
            let (mut at, mut id) = (Timestamp::MIN, String::new());
            loop {
                let query = UseQuery::After { at, id: &id, limit: BATCH as u32 };
                let mut page = tx.uses(to, query).map_err(CoreError::from)?;
                for spent in &page {
                    let state = unsettled.get(spent.id.as_str()).copied().unwrap_or(State::Done);
                    write(Exported { to, spent, state, zone: &locked.calendar.zone })?;
                }
                let Some(last) = page.pop() else { break };
                (at, id) = (last.at, last.id);
            }
        }
    }
    Ok(())
}
