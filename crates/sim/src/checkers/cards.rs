//! No card is posted twice or early, and the ledger does not lie about one.

use jiff::Timestamp;
use jiff::civil::Date;
use offpeak_core::model::card::{CardView, State};

use super::{Verdict, require};
use crate::file::SITE;
use crate::record::{Booking, Record, Remains};

pub fn site_date(record: &Record, instant: Timestamp) -> Date {
    record.file().zone_of(SITE).to_datetime(instant).date()
}

/// The date before which a right clock must not let the card out, if that is known.
fn earliest(booking: &Booking) -> Option<Date> {
    match booking.at.clock_is_sane() {
        true if !booking.may_return => Some(booking.told),
        true => Some(booking.asked),
        false => Some(booking.asked).filter(|_| booking.is_dated),
    }
}

pub fn none_twice_or_lost(record: &Record, remains: &Remains) -> Verdict {
    for (id, booking @ Booking { posts, .. }) in &record.cards {
        require(*posts <= 1, || format!("{id} was posted {posts} times"))?;
        let card = remains.cards.iter().find(|view| view.card.id.as_str() == id);
        let state = card.ok_or_else(|| format!("{id} was booked, and is gone"))?.card.state;
        let is_draft = booking.ready_from.is_none();
        let is_true = match state {
            State::Done => *posts == 1,
            State::Started | State::Unknown => true,
            _ if *posts > 0 => false,
            State::Queued => !is_draft && !booking.is_cancelled,
            State::Draft => is_draft && !booking.is_cancelled,
            State::Cancelled => booking.is_cancelled,
            State::Expired => is_draft || booking.is_pinned,
        };
        require(is_true, || format!("{id} is {state} after {posts} posts"))?;
    }
    Ok(())
}

pub fn none_early(record: &Record, _: &Remains) -> Verdict {
    for start in &record.starts {
        let Some(id) = start.card() else { continue };
        let (booking, date) = (&record.cards[id], site_date(record, start.admitted()));
        let wrong = |how: &str| format!("{id} started on {date}, {how}");
        let is_ready = booking.ready_from.is_some_and(|from| from <= start.began.awake);
        require(is_ready, || wrong("as a draft"))?;
        require(!booking.is_pinned || date == booking.asked, || wrong("not on its pinned date"))?;
        let earliest = match start.began.clock_is_sane() {
            true => earliest(booking),
            false => Some(booking.asked).filter(|_| booking.is_dated),
        };
        require(earliest.is_none_or(|earliest| date >= earliest), || wrong("before its date"))?;
    }
    Ok(())
}

/// Once the clock is right, every card has its pin, no earlier date, and no early expiry.
pub fn dates_and_pins_stand(record: &Record, remains: &Remains) -> Verdict {
    let listings = record.listings.iter().map(|listing| (listing.at, &listing.cards));
    for (at, cards) in listings.chain([(remains.now, &remains.cards)]) {
        for CardView { card, .. } in cards {
            let (booking, id, date) = (&record.cards[card.id.as_str()], &card.id, card.date);
            let wrong = |how: &str| format!("at {at} {id} is {} for {date}, {how}", card.state);
            require(card.pinned == booking.is_pinned, || wrong("and has lost its pin"))?;
            if card.state.is_waiting() || card.state == State::Expired {
                let is_kept = earliest(booking).is_none_or(|earliest| date >= earliest)
                    && (!booking.is_pinned || date == booking.asked);
                require(is_kept, || wrong(&format!("but was booked for {}", booking.told)))?;
            }
            require(card.state != State::Expired || date < site_date(record, at), || {
                wrong("which has not passed")
            })?;
        }
    }
    Ok(())
}
