//! Limits on use over time, and the cards booked against them.
//!
//! Every operation takes its quota's lock, which gives the time, and opens an `AccountLedger`.
//! Opening it expires overdue cards and moves late ones, in memory. An operation that
//! changes something saves that too; one that only reads shows it and writes nothing.

mod account_ledger;
mod accounts;
mod allowance;
mod booking;
mod drafts;
mod due;
mod excess;
mod hold;
mod later_room;
mod life;
mod live;
mod locked;
mod moving;
mod obstacle;
mod outlook;
mod rebook;
mod record;
mod repeats;
mod runs;
mod settlement;
mod timeline;
mod upkeep;
mod wanted;
mod wrong_clock;

use jiff::Timestamp;

pub use self::accounts::require_known_account;
pub use self::allowance::{Allowance, allowances};
pub use self::booking::{Booked, Mismatch, Request, add_card};
pub use self::drafts::{Claim, claim_draft, is_draft, next_draft, release_draft};
pub use self::excess::Excess;
pub use self::hold::{
    Held, Until, end_agent_hold, extend_hold, held_until, hold, hold_for_agent, own_hold,
};
pub use self::later_room::{Lack, LaterRoom};
pub use self::life::{Change, Changed, change_card, set_card_source};
pub use self::live::{LedgerState, Need, follow_ledger, follow_ledger_for_all, ledger_state};
pub use self::moving::{Moved, Rebooking, move_card};
pub use self::outlook::{Day, Outlook, Story, list_cards, outlook, show_card, uses_on};
pub use self::record::{Exported, Importer, Namesake, Recorded, export};
pub use self::runs::{
    CardRef, NextCard, Settlement, charge, next_card, next_room, room, settle_card, start_card,
    unknown_card,
};
pub use self::settlement::{raise_reservations, refund, settle_cost};
pub use self::upkeep::{Swept, prune, sweep};
pub use self::wanted::Wanted;
use crate::model::card::Move;
pub use crate::model::record::{Record, When};

/// Why there is no room now.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// `agent-runs is full for 2026-09-02: 45 done + 0 queued of 45 per day`.
    pub message: String,
    /// When `rolling`, `min_gap` or a hold will give room. `None` if a calendar period is full.
    pub opens_at: Option<Timestamp>,
}

impl Refusal {
    /// A refusal that waiting a little will not lift.
    fn firm(message: String) -> Self {
        Self { message, opens_at: None }
    }
}
