//! What people do by hand: call, pause and stop jobs, book and change cards, and hold quotas.

use std::rc::Rc;

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::duration::{DAY, MINUTE, SECOND, exact};
use offpeak_core::model::job::Job;
use offpeak_core::quota::{self, Change, Request};
use offpeak_core::run::control::{self, Stopping};
use offpeak_core::run::supervisor::Options;

use super::{SOUND_STORE, Story};
use crate::file::{API, SITE, Spec};
use crate::record::{Ban, Booking, Listing};

/// No more cards are booked while so many wait, so that the calm can post them all.
const MOST_WAITING: usize = 5;

impl Story<'_> {
    fn any_job_but_the_canary(&self) -> Rc<Spec> {
        self.rng.pick(&self.file.specs[1..])
    }

    /// As the daemon loads it. `None` if the one that came up is not in the file now.
    pub(super) fn any_listed_job(&self) -> Option<Job> {
        let name = &self.any_job_but_the_canary().job.name;
        self.file.resolved().1.into_iter().find(|job| job.name == *name)
    }

    pub(super) fn any_host(&self) -> usize {
        self.rng.roll(0..self.world.hosts() as u32) as usize
    }

    /// Standalone runs, often several at once.
    pub(super) fn call(&self) {
        for _ in 0..self.rng.roll(1..5) {
            let job = &self.any_job_but_the_canary().job.name;
            self.stage.say(self.world, format_args!("offpeak run {job}"));
            let settle = self.rng.pick(&[0, 30]) * SECOND;
            self.world.call_on(self.any_host(), job, Options { settle, ..Options::default() });
            self.run_for(self.rng.length(SECOND / 1000, 10 * SECOND));
        }
    }

    pub(super) fn pause(&self) {
        let (world, job) = (self.world, &self.any_job_but_the_canary().job.name);
        let (set, length) = (self.stage.moment(world), self.rng.length(10 * MINUTE, 2 * DAY));
        self.stage.say(world, format_args!("offpeak pause {job} --for {}", exact(length)));
        let until = world.now() + length;
        world
            .transact(|txn| Ok(control::pause(txn, Some(job), Some(until), None)?))
            .expect(SOUND_STORE);
        let pauses = &mut self.stage.record.borrow_mut().pauses;
        Ban::lift(pauses, Some(job.as_str()), set);
        pauses.push(Ban::new(job.as_str(), set, length));
    }

    pub(super) fn stop(&self) {
        let (world, job) = (self.world, &self.any_job_but_the_canary().job.name);
        self.stage.say(world, format_args!("offpeak stop {job}"));
        for (run, stopping) in world.transact(|txn| control::stop(txn, job)).expect(SOUND_STORE) {
            self.stage.record.borrow_mut().stopped.insert(run.id);
            match stopping {
                Stopping::Signal(supervisor) => world.terminate(&supervisor),
                Stopping::EndTree(job) => self.stage.kill_with(|| world.kill(&job)),
                Stopping::Ended | Stopping::Elsewhere => {}
            }
        }
    }

    pub(super) fn hold(&self) {
        let (name, length) = (self.rng.pick(&[API, SITE]), self.rng.length(10 * MINUTE, 3 * DAY));
        self.stage.replace_hold(self.world, name, Some(length));
        self.stage.meet("holds");
    }

    /// Lifts every pause and hold.
    pub(super) fn lift(&self) {
        self.stage.say(self.world, format_args!("offpeak resume"));
        self.world.transact(|txn| Ok(control::resume(txn, None)?)).expect(SOUND_STORE);
        Ban::lift(&mut self.stage.record.borrow_mut().pauses, None, self.stage.moment(self.world));
        [API, SITE].into_iter().for_each(|name| self.stage.replace_hold(self.world, name, None));
    }

    pub(super) fn cards(&self) -> Vec<CardView> {
        let cards = self.world.transact(|txn| quota::list_cards(txn.tx, &txn.policy.quotas, None));
        cards.expect(SOUND_STORE)
    }

    pub(super) fn list_cards(&self) {
        let listing = Listing { at: self.world.now(), cards: self.cards() };
        self.stage.record.borrow_mut().listings.push(listing);
    }

    /// The site's date, by the machine's clock.
    pub(super) fn today(&self) -> Date {
        self.file.zone_of(SITE).to_datetime(self.world.now()).date()
    }

    fn waiting_cards(&self) -> Vec<CardView> {
        self.cards().into_iter().filter(|view| view.card.state.is_waiting()).collect()
    }

    /// Books a new card, or one of the earlier ones again.
    pub(super) fn book_card(&self) {
        let (rng, at) = (self.rng, self.stage.moment(self.world));
        if self.file.specs.iter().all(|spec| spec.job.cards.is_empty())
            || self.waiting_cards().len() >= MOST_WAITING
        {
            return;
        }
        let count = self.stage.record.borrow().cards.len() as u32;
        let id = format!("card{}", if rng.one_in(6) { rng.roll(0..count + 1) } else { count });
        // A person types a date from the real calendar, whatever the machine's clock says.
        let real_date = self.file.zone_of(SITE).to_datetime(at.real).date();
        let date = rng.one_in(3).then(|| real_date + rng.pick(&[0, 1, 2, 5, 9]).days());
        let request = Request {
            date,
            pin: date.is_some() && !rng.one_in(3),
            draft: rng.one_in(4),
            ..Request::new(SITE.parse().unwrap(), id.parse().unwrap())
        };
        let added =
            self.world.transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &request));
        let Ok(booked) = added.expect(SOUND_STORE) else { return };
        let told = booked.view.card.date;
        let Request { pin, draft, .. } = request;
        self.stage.say(
            self.world,
            format_args!("{id} is booked for {told} (date {date:?}, pin {pin}, draft {draft})"),
        );
        if !booked.existing {
            let kinds = [(pin, "pinned cards"), (draft, "drafts")];
            kinds.into_iter().filter(|(is, _)| *is).for_each(|(_, case)| self.stage.meet(case));
        }
        self.stage.record.borrow_mut().cards.entry(id).or_insert(Booking {
            at,
            asked: date.unwrap_or(self.today()),
            is_dated: date.is_some(),
            told,
            is_pinned: pin,
            ready_from: (!draft).then_some(at.awake),
            may_return: false,
            is_cancelled: false,
            posts: 0,
        });
    }

    /// Makes a draft ready, or now and then cancels a card, which leaves a date free.
    pub(super) fn change_card(&self) {
        let waiting = self.waiting_cards();
        let draft = waiting.iter().find(|view| view.card.state == State::Draft);
        let (view, change) = match draft {
            _ if !waiting.is_empty() && self.rng.one_in(5) => {
                (self.rng.pick(&waiting), Change::Cancel)
            }
            Some(draft) => (draft.clone(), Change::Ready(None)),
            None => return,
        };
        let (to, id) = (&view.quota, &view.card.id);
        self.stage.say(self.world, format_args!("offpeak card {change:?} {id}"));
        let changed = self
            .world
            .transact(|txn| quota::change_card(txn.tx, &txn.policy.quotas, to, id, &change, None));
        changed.expect(SOUND_STORE).expect("a waiting card allows both");
        let cards = &mut self.stage.record.borrow_mut().cards;
        let booking = cards.get_mut(id.as_str()).expect("it was booked");
        match change {
            Change::Cancel => booking.is_cancelled = true,
            _ => booking.ready_from = Some(self.world.elapsed()),
        }
    }
}
