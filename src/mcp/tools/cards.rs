//! The tools of `--allow cards`.

use offpeak_core::model::duration;
use offpeak_core::model::name::QuotaRef;
use offpeak_core::quota::{Change, Rebooking, Request, Until};

use crate::app::{card, quota, times};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::mcp::arguments::Shape::{Number, Object, Switch, Text};
use crate::mcp::arguments::{Arguments, Parameter, optional, required};
use crate::mcp::reply::Reply;
use crate::mcp::tool::{Effect, Tool};
use crate::view::card::warnings;

fn quota() -> Parameter {
    required("quota", Text, "QUOTA, or QUOTA/ACCOUNT if it is counted for each account")
}

/// The parameters that name a card, and then `more`.
fn of_card(more: impl IntoIterator<Item = Parameter>) -> Vec<Parameter> {
    let id =
        required("id", Text, "The card's id, which is unique in its quota and account for good");
    [quota(), id].into_iter().chain(more).collect()
}

pub fn tools() -> Vec<Tool> {
    let date = || {
        let about =
            "The first date that will do: YYYY-MM-DD or tomorrow, with a time of day if you like";
        optional("date", Text, about)
    };
    let pin =
        || optional("pin", Switch, "That very date or nothing; the card expires if it misses it");
    let note = || optional("note", Text, "The reason, for the card's story");
    vec![
        Tool {
            name: "card_add",
            about: "Book one piece of work, such as a post, for the first date on which its quota has \
                    room. Book before you make the content. The result's `date` may be later than \
                    you asked. The same id again returns the same card. If a job publishes this \
                    quota, it posts the card on that date.",
            effect: Effect::Adds,
            is_idempotent: true,
            parameters: of_card([
                date(),
                optional("data", Object, "JSON for whoever posts it, up to 64 KiB"),
                optional("cost", Number, "How much of the quota it uses; the default is 1"),
                optional("within", Text, "Book nothing unless there is room this soon, such as 2d"),
                pin(),
                optional("draft", Switch, "Hold the date only; it cannot start until `card_ready`"),
            ]),
            run: add,
        },
        Tool {
            name: "card_ready",
            about: "Let a draft card start on its date.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: of_card([optional("data", Object, "JSON that replaces the card's data")]),
            run: |args, globals| change(args, globals, Change::Ready(args.json("data")?)),
        },
        Tool {
            name: "card_start",
            about: "Take a due card just before you post it yourself. It succeeds for one caller \
                    only: on any error, do not post. Call `card_done` after the post, or the card \
                    becomes unknown in an hour.",
            effect: Effect::Adds,
            is_idempotent: false,
            parameters: vec![
                quota(),
                optional("id", Text, "The card; the default is the first that is due"),
            ],
            run: |args, globals| match args.value("id") {
                Some(_) => change(args, globals, Change::Start),
                None => {
                    Reply::of(&(&Change::Start, card::start_next(globals, &args.need("quota")?)?))
                }
            },
        },
        Tool {
            name: "card_done",
            about: "Record that a started or unknown card went out. It cannot be undone.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: of_card([
                optional("source", Text, "The post's address or number"),
                optional("force", Switch, "Also for a card that was never started"),
                note(),
            ]),
            run: |args, globals| {
                let done =
                    Change::Done { source: args.get("source")?, force: args.switch("force")? };
                change(args, globals, done)
            },
        },
        Tool {
            name: "card_move",
            about: "Book a waiting card again, for the first date with room from `date` on. If it \
                    cannot be moved, nothing changes.",
            effect: Effect::Changes,
            is_idempotent: false,
            parameters: of_card([
                date(),
                pin(),
                optional("first", Switch, "Go ahead of the unpinned cards, which move later"),
            ]),
            run: move_card,
        },
        Tool {
            name: "card_cancel",
            about: "Give up a draft, queued or unknown card, and free its date. Its id cannot be \
                    used again.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: of_card([note()]),
            run: |args, globals| change(args, globals, Change::Cancel),
        },
        Tool {
            name: "quota_hold",
            about: "Stop all use of a quota until a time, when a provider says to come back later. \
                    Give `until` or `for`. It only extends a hold: only the user can shorten or lift one.",
            // Cards move past the hold, and pinned ones expire.
            effect: Effect::Changes,
            is_idempotent: false,
            parameters: vec![
                quota(),
                optional("until", Text, "An instant, @EPOCH, or words such as 3pm (Asia/Tokyo)"),
                optional("for", Text, "A duration from now, such as 2h"),
            ],
            run: hold,
        },
    ]
}

/// The `quota` of a call that would otherwise add the account that it names.
fn known_quota(args: &Arguments, globals: &Globals) -> Result<QuotaRef> {
    let to = args.need("quota")?;
    quota::require_known_account(globals, &to).map(|()| to)
}

fn add(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let request = Request {
        cost: args.get("cost")?,
        data: args.json("data")?,
        within: args.read("within", duration::parse)?,
        pin: args.switch("pin")?,
        draft: args.switch("draft")?,
        ..Request::new(known_quota(args, globals)?, args.need("id")?)
    };
    let booking = card::add(globals, request, args.read("date", card::parse_date)?)?;
    Ok(Reply::of(&booking)?.noting(warnings(&booking.result, &booking.no_slot)))
}

fn change(args: &Arguments, globals: &Globals, change: Change) -> Result<Reply> {
    let (quota, id, note) = (args.need("quota")?, args.need("id")?, args.text("note")?);
    Reply::of(&(&change, card::change(globals, &quota, &id, &change, note.as_deref(), None)?))
}

fn move_card(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let rebooking = Rebooking {
        date: args.read("date", card::parse_date)?,
        pin: args.switch("pin")?,
        first: args.switch("first")?,
    };
    let moved = card::move_card(globals, &args.need("quota")?, &args.need("id")?, rebooking, None)?;
    Ok(Reply::of(&moved)?.noting(warnings(&moved.result.booked, &moved.no_slot)))
}

fn hold(args: &Arguments, globals: &Globals) -> Result<Reply> {
    args.at_most_one(&["until", "for"])?;
    let length = args.read("for", duration::parse)?.map(Until::For);
    let until = args.read("until", times::future)?.or(length);
    let until = until.ok_or_else(|| Failure::input("give `until` or `for`"))?;
    let report = quota::hold(globals, known_quota(args, globals)?, &until, true)?;
    Ok(Reply::of(&report)?.noting(report.warning()))
}
