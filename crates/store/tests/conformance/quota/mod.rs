//! Quotas and cards, on a clock that the test sets.

mod cards;
mod checker;
mod clock;
mod ledgers;
mod limits;
mod model;

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::amount::Cost;
use offpeak_core::model::card::CardView;
use offpeak_core::model::duration;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::{JobName, QuotaRef};
use offpeak_core::model::quota::{Charge, Quotas, Rolling, Rules};
use offpeak_core::model::run::{Origin, Run};
use offpeak_core::model::schedule::Slot;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::ledger::{Attempt, Ledger};
use offpeak_core::ports::records::Records;
use offpeak_core::quota::{
    self, Booked, CardRef, Change, Importer, NextCard, Record, Recorded, Refusal, Request,
    Settlement, Until, When,
};

use crate::fixture::Fixture;

/// A store, and a file whose quota `q` the test is about.
pub struct Site {
    pub fixture: Fixture,
    pub quotas: Quotas,
    runs: i64,
}

/// Reads `day=1 gap=10m rolling=2/24h zone=Asia/Tokyo`.
pub fn rules(written: &str) -> Rules {
    let mut rules = Rules::default();
    for (key, value) in written.split(' ').map(|pair| pair.split_once('=').unwrap()) {
        match key {
            "rolling" => {
                let (limit, within) = value.split_once('/').unwrap();
                rules
                    .rolling
                    .push(Rolling { limit: limit.parse().unwrap(), within: length(within) });
            }
            "gap" => rules.min_gap = Some(length(value)),
            "horizon" => rules.horizon = Some(length(value)),
            "headroom" => rules.headroom = Some(value.parse().unwrap()),
            "zone" => rules.timezone = Some(value.parse().unwrap()),
            "week_starts" => rules.week_starts = Some(value.replace('_', " ").parse().unwrap()),
            "month_starts" => rules.month_starts = Some(value.parse().unwrap()),
            "starts" => rules.day_starts = Some(value.parse().unwrap()),
            unit => drop(rules.per.insert(unit.parse().unwrap(), value.parse().unwrap())),
        }
    }
    rules
}

pub fn length(text: &str) -> Duration {
    duration::parse(text).unwrap()
}

/// A whole instant, or `09-02 10:00` in 2026 and UTC. 2026-09-07 is a Monday.
pub fn at(text: &str) -> Timestamp {
    text.parse().or_else(|_| format!("2026-{text}Z").parse()).unwrap()
}

pub fn q() -> QuotaRef {
    "q".parse().unwrap()
}

pub fn card(id: &str) -> Request {
    Request::new(q(), id.parse().unwrap())
}

/// A card for `09-02` or later.
pub fn card_on(id: &str, date: &str) -> Request {
    Request { date: Some(format!("2026-{date}").parse().unwrap()), ..card(id) }
}

pub fn record(id: &str, instant: Timestamp) -> Record {
    let (id, when) = (Some(id.parse().unwrap()), Some(When::Instant(instant)));
    Record { to: q(), id, source: None, when, cost: Cost::ONE }
}

impl Site {
    pub fn new(now: &str, written: &str) -> Self {
        let fixture = Fixture::at(&at(now).to_string());
        let mut site = Self { fixture, quotas: Quotas::default(), runs: 0 };
        site.define("q", written);
        site
    }

    pub fn define(&mut self, name: &str, written: &str) {
        self.quotas.rules.insert(name.parse().unwrap(), rules(written));
    }

    pub fn go_to(&mut self, now: &str) {
        self.fixture.set_clock(at(now));
    }

    pub fn write<T>(
        &mut self,
        mut work: impl FnMut(&mut dyn Ledger, &Quotas) -> CoreResult<T>,
    ) -> CoreResult<T> {
        self.fixture.apply(&self.quotas);
        self.fixture.store.write(|tx| work(tx, &self.quotas))
    }

    pub fn read<T>(
        &mut self,
        mut work: impl FnMut(&mut dyn Ledger, &Quotas) -> CoreResult<T>,
    ) -> T {
        self.fixture.apply(&self.quotas);
        self.fixture.store.read(|tx| work(tx, &self.quotas)).unwrap()
    }

    pub fn try_add(&mut self, request: Request) -> CoreResult<Result<Booked, Refusal>> {
        self.write(|tx, quotas| quota::add_card(tx, quotas, &request))
    }

    #[track_caller]
    pub fn add(&mut self, request: Request) -> Booked {
        self.try_add(request).unwrap().unwrap()
    }

    pub fn add_all(&mut self, ids: &str) {
        for id in ids.split(' ') {
            self.add(card(id));
        }
    }

    pub fn try_change(
        &mut self,
        id: &str,
        change: Change,
    ) -> CoreResult<Result<CardView, Refusal>> {
        let id = id.parse().unwrap();
        let changed =
            self.write(|tx, quotas| quota::change_card(tx, quotas, &q(), &id, &change, None));
        changed.map(|changed| changed.map(|changed| changed.view))
    }

    #[track_caller]
    pub fn change(&mut self, id: &str, change: Change) -> CardView {
        self.try_change(id, change).unwrap().unwrap()
    }

    /// An outside worker starts the card and says that it is done.
    #[track_caller]
    pub fn post(&mut self, id: &str) {
        self.change(id, Change::Start);
        self.change(id, Change::Done { source: None, force: false });
    }

    pub fn next_card(&mut self) -> NextCard {
        self.read(|tx, quotas| quota::next_card(tx, quotas, &q(), None, None))
    }

    /// The next card for an attempt that has tried `tried`.
    pub fn next_card_after(&mut self, tried: &CardRef) -> NextCard {
        let (job, slot): (JobName, _) = ("post".parse().unwrap(), at("09-07 09:00"));
        let local_slot = Zone::utc().civil(slot);
        let run = Run::pending(
            job.clone(),
            Origin::Manual,
            Slot { at: slot, due: slot },
            local_slot,
            "mini".parse().unwrap(),
        );
        let run = Run { card: Some((tried.quota.clone(), tried.id.clone())), ..run };
        self.fixture.store.write(|tx| tx.insert_run(&mut run.clone())).unwrap();
        let attempt = Attempt { job: &job, slot, number: 1 };
        self.read(|tx, quotas| quota::next_card(tx, quotas, &q(), None, Some(attempt)))
    }

    /// A run takes the next card, which must be due.
    #[track_caller]
    pub fn start_next(&mut self) -> (CardRef, i64) {
        let work = match self.next_card() {
            NextCard::Due(work) => work,
            other => panic!("no card is due: {other:?}"),
        };
        let run = self.new_run();
        self.write(|tx, quotas| quota::start_card(tx, quotas, &work, run)).unwrap().unwrap();
        (work, run)
    }

    pub fn settle(&mut self, (work, run): &(CardRef, i64), settlement: Settlement) -> bool {
        self.write(|tx, quotas| {
            quota::settle_card(tx, quotas, &work.quota, &work.id, *run, settlement, "the job ended")
        })
        .unwrap()
    }

    pub fn new_run(&mut self) -> i64 {
        self.runs += 1;
        self.runs
    }

    /// A new run is charged `a=2 b/x`. `room` must have predicted the result.
    pub fn try_charge(&mut self, written: &str) -> CoreResult<Result<i64, Refusal>> {
        let charges: Vec<Charge> = written.split(' ').map(|one| one.parse().unwrap()).collect();
        let run = self.new_run();
        self.write(|tx, quotas| {
            let foretold = quota::room(tx, quotas, &charges)?;
            let charged = quota::charge(tx, quotas, &charges, run)?;
            assert_eq!(foretold, charged.clone().err());
            Ok(charged.map(|()| run))
        })
    }

    #[track_caller]
    pub fn charge(&mut self, written: &str) -> Result<i64, Refusal> {
        self.try_charge(written).unwrap()
    }

    pub fn record(&mut self, records: &[Record]) -> CoreResult<Recorded> {
        self.write(|tx, quotas| {
            let mut importer = Importer::begin(tx, quotas, &[q().quota])?;
            records.iter().try_for_each(|record| importer.add(tx, record.clone()))?;
            importer.finish(tx)
        })
    }

    pub fn hold(&mut self, on: &str, until: Until) {
        self.write(|tx, quotas| quota::hold(tx, quotas, &on.parse().unwrap(), until.clone()))
            .unwrap();
    }

    pub fn sweep(&mut self) -> Vec<CardRef> {
        self.write(quota::sweep).unwrap().unknown
    }

    pub fn cards(&mut self) -> Vec<CardView> {
        self.read(|tx, quotas| quota::list_cards(tx, quotas, None))
    }

    /// `a done 09-07, b queued 09-08`.
    pub fn board(&mut self) -> String {
        let line = |view: CardView| {
            format!("{} {} {}", view.card.id, view.card.state, view.card.date.strftime("%m-%d"))
        };
        self.cards().into_iter().map(line).collect::<Vec<_>>().join(", ")
    }

    pub fn story(&mut self, id: &str) -> Vec<String> {
        let story =
            self.read(|tx, quotas| quota::show_card(tx, quotas, &q(), &id.parse().unwrap()));
        story.moves.iter().map(|line| format!("{}: {}", line.state, line.why)).collect()
    }

    /// The id, instant and cost of all the use of `q`.
    pub fn uses(&mut self) -> Vec<(String, Timestamp, u64)> {
        self.read(|tx, quotas| {
            let mut uses = Vec::new();
            let exported: CoreResult<()> = quota::export(tx, quotas, Some(&q()), &mut |row| {
                uses.push((row.spent.id.clone(), row.spent.at, row.spent.cost.whole()));
                Ok(())
            });
            exported.map(|()| uses)
        })
    }
}
