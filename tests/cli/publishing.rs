//! The publishing pipeline: drafts, cards that move, slow sites and the user's own ledger.

mod drafts;
mod ledger;
pub mod ledger_edits;
mod moving;
mod slow_site;
