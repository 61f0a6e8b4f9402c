//! The buttons of `--allow-actions`. Without it, each function here draws nothing.

use maud::{Markup, html};
use offpeak_core::fleet::hosts;
use offpeak_core::model::card::{Card, CardView, State};
use offpeak_core::model::cause::Reason;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::{JobName, QuotaRef};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::ports::ledger::CardQuery;
use offpeak_core::ports::records::Pause;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota;
use offpeak_core::report::{Concern, Fix, Scene};

use super::Page;
use crate::app::offers;
use crate::web::action::{self, Action, CardRef, CardStep, RunRef};
use crate::web::route::Links;

/// With its label.
type Button = (&'static str, Action);

/// What a page with buttons has in its head.
pub fn head(links: &Links) -> Markup {
    html! {
        @if links.allows_actions() {
            // Under `no-referrer`, a browser does not name the origin of a form either.
            meta name="referrer" content="same-origin";
            link rel="stylesheet" href=(links.asset("actions.css"));
            script type="module" src=(links.asset("actions.js")) {}
        }
    }
}

/// Its key is all that it says, so a refresh never turns one button into another.
pub fn form(links: &Links, action: &Action, content: Markup) -> Markup {
    let (name, fields) = (action.name(), action.fields());
    let key = fields.iter().fold(name.to_owned(), |key, (_, value)| format!("{key} {value}"));
    let address = links.asset(&format!("{}{name}", &action::PATH[1..]));
    html! {
        form.action method="post" action=(address) data-key=(key) {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            (content)
        }
    }
}

fn of_run(run: &Run) -> RunRef {
    RunRef { job: run.job.clone(), id: run.id }
}

fn retry(txn: &mut Transaction<'_>, run: &Run) -> CoreResult<Button> {
    Ok(("Retry", Action::Retry { run: of_run(run), last_attempt: offers::last_attempt(txn, run)? }))
}

/// A page that showed a run as waiting must not stop it once it has started.
fn end(run: &Run) -> Button {
    match run.outcome {
        Outcome::Pending => ("Cancel", Action::Cancel(of_run(run))),
        _ => ("Stop", Action::Stop(of_run(run))),
    }
}

/// The buttons of the card that the run left unknown, which has to be settled before anything else.
fn settle(txn: &mut Transaction<'_>, run: &Run) -> CoreResult<Option<Vec<Button>>> {
    let Some((to, id)) = &run.card else { return Ok(None) };
    let card = txn.tx.cards(to, CardQuery::Named(id))?.pop();
    let is_its_own = |card: &Card| card.state == State::Unknown && card.run == Some(run.id);
    Ok(card.filter(is_its_own).map(|card| of_card(to, &card)))
}

fn run_now(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    job: &JobName,
) -> CoreResult<Option<Button>> {
    if scene.job(job).is_none() || offers::is_busy(txn, job)? {
        return Ok(None);
    }
    Ok(Some((
        "Run now",
        Action::RunNow { job: job.clone(), last_run: offers::last_run(txn, job)? },
    )))
}

fn resume(pause: &Pause) -> Button {
    let label = if pause.job.is_some() { "Resume" } else { "Resume every job" };
    (label, Action::Resume { job: pause.job.clone(), since: pause.since })
}

fn release(run: RunRef) -> Button {
    ("Release", Action::Release(run))
}

fn lift_hold(run: RunRef) -> Button {
    ("Lift the hold", Action::LiftHold(run))
}

/// What `why` advises about a run, where that acts on something else and is still in the way.
fn of_obstacle(txn: &mut Transaction<'_>, run: &Run) -> CoreResult<Option<Button>> {
    if let Some((held, _)) = hosts::stranded(txn)?.iter().rfind(|(held, _)| held.job == run.job) {
        return Ok(Some(release(of_run(held))));
    }
    Ok(match run.reason {
        Some(Reason::Paused) => offers::pause_over(txn, &run.job)?.as_ref().map(resume),
        Some(Reason::Auth) => offers::holds_agent(txn, run.id)?.then(|| lift_hold(of_run(run))),
        Some(Reason::Overlap) if run.queued.is_none() => {
            let running = txn.tx.supervised_runs(Some(&run.job))?;
            let is_ahead = |other: &&Run| other.outcome == Outcome::Running && other.id < run.id;
            running.iter().find(is_ahead).map(|ahead| ("Stop the run ahead", end(ahead).1))
        }
        _ => None,
    })
}

fn of_card(quota: &QuotaRef, card: &Card) -> Vec<Button> {
    use CardStep::{Cancel, Done, Move, Requeue};
    let steps: &[_] = match card.state {
        State::Unknown => &[("It was posted", Done), ("It was not", Requeue), ("Drop", Cancel)],
        State::Expired => &[("Book again", Requeue), ("Drop", Cancel)],
        State::Draft | State::Queued => &[("Move", Move), ("Drop", Cancel)],
        State::Started | State::Done | State::Cancelled => &[],
    };
    let card = CardRef { quota: quota.clone(), id: card.id.clone(), moves: card.moves };
    steps.iter().map(|(label, step)| (*label, Action::Card(*step, card.clone()))).collect()
}

fn of_fix(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    concern: &Concern,
) -> CoreResult<Vec<Button>> {
    let run = |job: &JobName, id| RunRef { job: job.clone(), id };
    Ok(match (&concern.fix, &concern.job) {
        (Some(Fix::Settle(to, id)), _) => match txn.tx.cards(to, CardQuery::Named(id))?.pop() {
            Some(card) if matches!(card.state, State::Unknown | State::Expired) => {
                of_card(to, &card)
            }
            // Time has changed it, and no daemon has stored that. This read is the slower one.
            _ => of_card(to, &quota::show_card(txn.tx, &txn.policy.quotas, to, id)?.view.card),
        },
        (Some(Fix::Retry(id)), _) => match txn.tx.run(*id)? {
            Some(run) => match settle(txn, &run)? {
                Some(buttons) => buttons,
                None if offers::can_retry(txn, scene, &run)? => vec![retry(txn, &run)?],
                None => Vec::new(),
            },
            None => Vec::new(),
        },
        (Some(Fix::RunNow), Some(job)) => Vec::from_iter(run_now(txn, scene, job)?),
        (Some(Fix::Stop(id)), _) => Vec::from_iter(txn.tx.run(*id)?.as_ref().map(end)),
        (Some(Fix::Release(id)), Some(job)) => vec![release(run(job, *id))],
        (Some(Fix::LiftHold(id)), Some(job)) => vec![lift_hold(run(job, *id))],
        (None, _) | (_, None) => Vec::new(),
    })
}

impl Page<'_> {
    /// The fix that a problem names, and `offpeak ack`.
    pub fn fix_buttons(&self, concern: &Concern) -> Markup {
        self.read_buttons(|txn, scene| {
            let mut buttons = of_fix(txn, scene, concern)?;
            let seen = concern.job.clone().zip(concern.cleared_by);
            buttons.extend(seen.map(|(job, id)| ("Dismiss", Action::Ack(RunRef { job, id }))));
            Ok(buttons)
        })
    }

    pub fn run_buttons(&self, run: &Run) -> Markup {
        if run.is_open() {
            return self.buttons(&[end(run)]);
        }
        self.read_buttons(|txn, scene| {
            Ok(match settle(txn, run)? {
                Some(buttons) => buttons,
                None if offers::needs_retry(txn, scene, run)? => vec![retry(txn, run)?],
                None => Vec::new(),
            })
        })
    }

    /// For the next step of a run's explanation, beyond its [`Self::run_buttons`].
    pub fn obstacle_buttons(&self, run: &Run) -> Markup {
        self.read_buttons(|txn, _| Ok(Vec::from_iter(of_obstacle(txn, run)?)))
    }

    pub fn job_buttons(&self, job: &JobName) -> Markup {
        self.read_buttons(|txn, scene| {
            let mut buttons = Vec::from_iter(run_now(txn, scene, job)?);
            buttons.push(match offers::pause_over(txn, job)? {
                Some(pause) => resume(&pause),
                None => {
                    let last_pause = offers::last_pause(txn, job)?;
                    ("Pause", Action::Pause { job: job.clone(), last_pause })
                }
            });
            Ok(buttons)
        })
    }

    pub fn card_buttons(&self, view: &CardView) -> Markup {
        self.buttons(&of_card(&view.quota, &view.card))
    }

    pub fn resume_button(&self, pause: &Pause) -> Markup {
        self.buttons(&[resume(pause)])
    }

    fn read_buttons(
        &self,
        read: impl FnMut(&mut Transaction<'_>, &Scene<'_>) -> CoreResult<Vec<Button>>,
    ) -> Markup {
        match self.links.allows_actions().then(|| self.reporter.look(read)) {
            Some(Ok(buttons)) => self.buttons(&buttons),
            Some(Err(failure)) => html! { div.actions.faint { "No buttons: " (failure.message) } },
            None => Markup::default(),
        }
    }

    fn buttons(&self, buttons: &[Button]) -> Markup {
        html! {
            @if self.links.allows_actions() && !buttons.is_empty() {
                div.actions {
                    @for (label, action) in buttons {
                        (form(self.links, action, html! {
                            button.(action.name()) aria-label={ (label) ": " (action.subject()) } { (label) }
                        }))
                    }
                }
            }
        }
    }
}
