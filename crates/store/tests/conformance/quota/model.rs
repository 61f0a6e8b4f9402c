//! Random bookings, moves, starts, failures, cancels, clock moves and limit changes, with the invariant
//! checked after each step against the model's own record of what was spent.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::quota::{
    self, CardRef, Change, NextCard, Rebooking, Request, Settlement, Until, Wanted,
};

use super::checker::{DAY, HOUR, Limits, MINUTE, Spend, day_number, day_start};
use super::{Site, card, q, record};

struct Model {
    site: Site,
    rng: Rng,
    limits: Limits,
    /// What really happened, by card id or by a name of the model's own.
    spent: BTreeMap<String, Spend>,
    held_until: i64,
    running: Vec<(CardRef, i64)>,
    cards: Vec<CardView>,
    starts: usize,
    /// The calls of `card move` that changed a date.
    moves: usize,
}

fn random_limits(rng: &mut Rng) -> Limits {
    loop {
        let mut sometimes = |one_in| rng.u8(..one_in) == 0;
        let picks = [sometimes(4), sometimes(2), sometimes(4), sometimes(3), sometimes(4)];
        let limits = Limits {
            hour: picks[0].then(|| rng.u64(1..3)),
            day: picks[1].then(|| rng.u64(1..5)),
            week: picks[2].then(|| rng.u64(3..12)),
            rolling: picks[3].then(|| (rng.u64(1..5), rng.i64(1..50))),
            gap: picks[4].then(|| rng.i64(1..600)),
        };
        if picks.contains(&true) {
            return limits;
        }
    }
}

fn date_number(view: &CardView) -> i64 {
    let noon = view.card.date.at(12, 0, 0, 0);
    day_number(view.zone.first_instant(noon).as_microsecond())
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let limits = random_limits(&mut rng);
        let site = Site::new("09-07 00:00", &limits.written());
        let (spent, running, cards) = Default::default();
        Self { site, rng, limits, spent, held_until: 0, running, cards, starts: 0, moves: 0 }
    }

    fn now(&self) -> i64 {
        self.site.fixture.now().as_microsecond()
    }

    fn real_use(&self) -> Vec<Spend> {
        self.spent.values().copied().collect()
    }

    /// Each waiting card that has room, at the instant that it would start.
    fn bookings(&self) -> Vec<Spend> {
        let waiting = self.cards.iter().filter(|view| view.card.state.is_waiting());
        let booking = |view: &CardView| {
            let at = view.due?.as_microsecond().max(self.now());
            Some(Spend { at, cost: view.card.cost.whole() })
        };
        waiting.filter_map(booking).collect()
    }

    /// A pinned card with no room still takes up its date, which the checker does not model.
    fn all_have_room(&self) -> bool {
        self.cards.iter().all(|view| view.due.is_some())
    }

    fn pick(&mut self, states: &[State]) -> Option<CardView> {
        let fitting: Vec<_> =
            self.cards.iter().filter(|view| states.contains(&view.card.state)).collect();
        self.rng.choice(fitting).cloned()
    }

    /// Notes a start, which must have been within the limits at that moment.
    fn spend(&mut self, name: String, cost: u64, beside: &[Spend]) {
        let one = Spend { at: self.now(), cost };
        assert!(one.at >= self.held_until, "{name} started during a hold");
        assert_eq!(
            self.limits.broken_by(one, &[beside, &self.real_use()].concat()),
            None,
            "{name}"
        );
        assert_eq!(self.spent.insert(name.clone(), one), None, "{name} started twice");
        self.starts += 1;
    }

    fn book(&mut self, id: String) {
        let (ahead, cost) = (self.rng.i64(-4..4).max(0), self.rng.u32(0..3).max(1));
        let day = day_number(self.now()) + ahead;
        let request = Request {
            date: Some(jiff::civil::date(1970, 1, 1) + day.days()),
            cost: cost.to_string().parse().ok(),
            pin: self.rng.u8(..6) == 0,
            draft: self.rng.u8(..5) == 0,
            ..card(&id)
        };
        let from = day_start(day).max(self.now()).max(self.held_until);
        let first_fit =
            self.limits.first_fit(from, cost.into(), &[self.real_use(), self.bookings()].concat());
        let first_fit = first_fit.filter(|at| !request.pin || day_number(*at) == day);
        let booked = self.site.try_add(request).unwrap().ok();
        if self.all_have_room() && first_fit.is_some() {
            let due = booked.and_then(|booked| booked.view.due).map(Timestamp::as_microsecond);
            assert_eq!(due, first_fit, "{id} was not given the first opening");
        }
    }

    fn move_a_card(&mut self) {
        let states = [State::Queued, State::Draft, State::Done, State::Expired];
        let Some(CardView { card: own, .. }) = self.pick(&states) else { return };
        let day = day_number(self.now()) + self.rng.i64(-1..5);
        let date = jiff::civil::date(1970, 1, 1) + day.days();
        let time = day_start(day) + self.rng.i64(0..DAY);
        let wishes = [
            (None, self.now()),
            (Some(Wanted::Date(date)), day_start(day)),
            (Some(Wanted::Instant(Timestamp::from_microsecond(time).unwrap())), time),
        ];
        let (wanted, from) = self.rng.choice(wishes).unwrap();
        let rebooking =
            Rebooking { date: wanted, pin: self.rng.u8(..4) == 0, first: self.rng.bool() };
        let before = self.site.cards();
        let moved =
            self.site.write(|tx, quotas| quota::move_card(tx, quotas, &q(), &own.id, rebooking));
        let after = self.site.cards();
        let Ok(moved) = moved.unwrap() else { return assert_eq!(after, before, "a refusal wrote") };

        let view = &moved.booked.view;
        assert!(own.state.is_waiting() && view.card.state == own.state, "{own:?}");
        assert_eq!(view.card.pinned, rebooking.pin);
        assert!(view.due.is_some_and(|due| due.as_microsecond() >= from), "{view:?} is early");
        assert!(!rebooking.pin || wanted.is_none() || view.card.date == date, "{view:?}");
        let mut slid = 0;
        for old in before.iter().filter(|old| old.card.id != own.id && old.due.is_some()) {
            let new = after.iter().find(|new| new.card.id == old.card.id).unwrap();
            assert!(new.due.is_some(), "{old:?} lost its room");
            assert_eq!(new.card.state, old.card.state);
            let may_slide = rebooking.first && !old.card.pinned;
            assert!(
                may_slide || new.card.date <= old.card.date,
                "{rebooking:?} of {own:?} moved {old:?} to {new:?}"
            );
            slid += usize::from(new.card.date > old.card.date);
        }
        assert!(moved.slid >= slid);
        self.moves += usize::from(view.card.date != own.date);
    }

    fn run_next_card(&mut self) {
        if let NextCard::Due(_) = self.site.next_card() {
            let (work, run) = self.site.start_next();
            let view = self.cards.iter().find(|view| view.card.id == work.id).unwrap();
            self.spend(work.id.to_string(), view.card.cost.whole(), &[]);
            self.running.push((work, run));
        }
    }

    fn end_a_run(&mut self) {
        let Some(running) = self.running.pop() else { return };
        let ends = [Settlement::Done, Settlement::Done, Settlement::Requeue, Settlement::Unknown];
        let settlement = self.rng.choice(ends).unwrap();
        if self.site.settle(&running, settlement) && settlement == Settlement::Requeue {
            self.spent.remove(running.0.id.as_str());
        }
    }

    /// Tries any change on any card: those that are not allowed must do nothing.
    fn try_any_change(&mut self, states: &[State], change: Change) {
        let Some(before) = self.pick(states) else { return };
        let id = before.card.id.to_string();
        if let Ok(Ok(_)) = self.site.try_change(&id, change.clone()) {
            match change {
                Change::Start => self.spend(id, before.card.cost.whole(), &[]),
                Change::Requeue | Change::Cancel => {
                    assert_ne!(before.card.state, State::Done);
                    self.spent.remove(&id);
                }
                _ => {}
            }
        }
    }

    fn charge(&mut self, name: String) {
        let bookings = self.bookings();
        match self.site.charge("q") {
            Ok(run) if self.rng.u8(..4) == 0 => {
                self.site.write(|tx, quotas| quota::refund(tx, quotas, run)).unwrap();
            }
            Ok(_) => self.spend(name, 1, &bookings),
            Err(_) if self.all_have_room() && self.now() >= self.held_until => {
                let one = Spend { at: self.now(), cost: 1 };
                let broken = self.limits.broken_by(one, &[bookings, self.real_use()].concat());
                assert_ne!(broken, None, "a run was refused for nothing");
            }
            Err(_) => {}
        }
    }

    fn step(&mut self, name: String) {
        let done = Change::Done { source: None, force: false };
        match self.rng.u8(..112) {
            0..22 => self.book(name),
            22..36 => self.run_next_card(),
            36..46 => self.end_a_run(),
            46..52 => self.try_any_change(&[State::Queued, State::Unknown], Change::Start),
            52..56 => self.try_any_change(&[State::Draft], Change::Ready(None)),
            56..59 => self.try_any_change(&[State::Started, State::Unknown, State::Queued], done),
            59..63 => self.try_any_change(State::ALL, Change::Requeue),
            63..68 => self.try_any_change(State::ALL, Change::Cancel),
            68..73 => self.charge(name),
            73..76 => {
                let at = self.now() - self.rng.i64(0..2 * DAY);
                self.site
                    .record(&[record(&name, Timestamp::from_microsecond(at).unwrap())])
                    .unwrap();
                self.spent.insert(name, Spend { at, cost: 1 });
            }
            76..78 => {
                let length = self.rng.i64(-10 * HOUR..30 * HOUR).max(0);
                self.site.hold("q", Until::For(Duration::from_micros(length as u64)));
                // Lifting a hold that does not stand sets none for a clock to step back into.
                if length > 0 || self.held_until > self.now() {
                    self.held_until = self.now() + length;
                }
            }
            78..80 => {
                self.limits = random_limits(&mut self.rng);
                self.site.define("q", &self.limits.written());
            }
            80..83 => drop(self.site.sweep()),
            83..85 => {
                let back = Duration::from_micros(self.rng.u64(..HOUR as u64));
                self.site.fixture.set_clock(self.site.fixture.now() - back);
            }
            100.. => self.move_a_card(),
            _ => {
                let scale = self.rng.choice([MINUTE, HOUR, DAY, 3 * DAY]).unwrap();
                self.site.fixture.advance(Duration::from_micros(self.rng.u64(..scale as u64)));
            }
        }
    }

    fn check(&mut self) {
        let earlier = std::mem::replace(&mut self.cards, self.site.cards());
        let mut real = self.real_use();
        real.sort();
        let stored = self.site.uses().into_iter();
        let mut stored: Vec<_> =
            stored.map(|(_, at, cost)| Spend { at: at.as_microsecond(), cost }).collect();
        stored.sort();
        assert_eq!(stored, real, "the ledger is not what happened");

        let bookings = self.bookings();
        for (index, one) in bookings.iter().enumerate() {
            let others = [&real, &bookings[..index], &bookings[index + 1..]].concat();
            assert_eq!(self.limits.broken_by(*one, &others), None, "{one:?} among {others:?}");
            assert!(one.at >= self.held_until);
        }
        for view in &self.cards {
            let card = &view.card;
            assert_eq!(
                card.state.is_spent(),
                self.spent.contains_key(card.id.as_str()),
                "{card:?}"
            );
            if let Some(due) = view.due.filter(|_| card.state.is_waiting()) {
                assert_eq!(date_number(view), day_number(due.as_microsecond().max(self.now())));
                assert!(Some(card.date) >= card.wanted, "{card:?} is early");
                assert!(!card.pinned || Some(card.date) == card.wanted, "{card:?} lost its pin");
            }
        }
        for old in earlier {
            let new =
                self.cards.iter().find(|new| new.card.id == old.card.id).expect("a card is lost");
            if matches!(old.card.state, State::Done | State::Cancelled) {
                assert_eq!(new.card, old.card);
            }
        }
    }
}

#[test]
fn no_sequence_of_events_overbooks_or_starts_a_card_twice() {
    let seeds = std::env::var("OFFPEAK_SEEDS").map_or(24, |count| count.parse().unwrap());
    let (mut starts, mut moves) = (0, 0);
    for seed in 0..seeds {
        let mut model = Model::new(seed);
        println!("seed {seed}");
        for step in 0..150 {
            model.step(format!("c{step}"));
            model.check();
        }
        starts += model.starts;
        moves += model.moves;
    }
    assert!(starts as u64 > seeds * 5, "only {starts} starts: the model proves little");
    assert!(moves as u64 > seeds * 2, "only {moves} moves");
}
