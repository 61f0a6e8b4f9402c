//! `offpeak quota hold`, as a person or a job calls it.

use std::time::Duration;

use offpeak_core::quota::{self, Until};
use offpeak_playback::World;

use crate::faults::SOUND_STORE;
use crate::file::SITE;
use crate::record::Ban;
use crate::stage::Stage;

impl Stage {
    /// Replaces the hold on a quota. `None` lifts it.
    pub fn replace_hold(&self, world: &World, name: &str, length: Option<Duration>) {
        let (on, until) = (name.parse().unwrap(), length.map_or(Until::Lifted, Until::For));
        self.say(world, format_args!("offpeak quota hold {name} {until:?}"));
        let held =
            world.transact(|txn| quota::hold(txn.tx, &txn.policy.quotas, &on, until.clone()));
        let (record, set) = (&mut *self.record.borrow_mut(), self.moment(world));
        Ban::lift(&mut record.holds, Some(name), set);
        record.holds.extend(length.map(|length| Ban::new(name, set, length)));
        if held.expect(SOUND_STORE).was_held && name == SITE {
            record.cards.values_mut().for_each(|booking| booking.may_return = true);
        }
    }

    /// With `--extend`, as a job that has met its provider's limit calls it.
    pub fn extend_hold(&self, world: &World, name: &str, length: Duration) {
        let (on, until) = (name.parse().unwrap(), Until::For(length));
        self.say(world, format_args!("offpeak quota hold {name} {until:?} --extend"));
        world
            .transact(|txn| quota::extend_hold(txn.tx, &txn.policy.quotas, &on, until.clone()))
            .expect(SOUND_STORE);
        self.record.borrow_mut().holds.push(Ban::new(name, self.moment(world), length));
    }
}
