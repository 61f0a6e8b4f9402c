//! No card is posted twice, and the ledger does not lie about one.

use offpeak_core::quota::State;

use super::{Verdict, require};
use crate::record::{Record, Remains};

pub fn none_twice_or_lost(record: &Record, remains: &Remains) -> Verdict {
    for (id, posts) in &record.posts {
        require(*posts <= 1, || format!("{id} was posted {posts} times"))?;
        let card = remains.cards.iter().find(|view| view.card.id.as_str() == id);
        let state = card.ok_or_else(|| format!("{id} was booked, and is gone"))?.card.state;
        let is_true = match state {
            State::Done => *posts == 1,
            State::Started | State::Unknown => true,
            State::Queued => *posts == 0,
            State::Draft | State::Cancelled | State::Expired => false,
        };
        require(is_true, || format!("{id} is {state} after {posts} posts"))?;
    }
    Ok(())
}
