//! What a button asks for, and the form that carries it.
//!
//! An action names a run, a job or a card, and never a command. It also carries a mark of the state
//! that its page showed. Acting changes that state, so the same form cannot act twice.

use std::collections::HashMap;
use std::str::FromStr;

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::{CardId, JobName, QuotaRef};
use offpeak_core::model::text::quoted;
use offpeak_core::quota::Rebooking;

use crate::app::card;

/// An action's address is this and its name.
pub const PATH: &str = "/actions/";

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Retry {
        run: RunRef,
        last_attempt: RunId,
    },
    Stop(RunRef),
    Cancel(RunRef),
    Ack(RunRef),
    Release(RunRef),
    LiftHold(RunRef),
    RunNow {
        job: JobName,
        last_run: Option<RunId>,
    },
    Pause {
        job: JobName,
        last_pause: Option<Timestamp>,
    },
    /// Without a job, it lifts every pause.
    Resume {
        job: Option<JobName>,
        since: Timestamp,
    },
    Card(CardStep, CardRef),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRef {
    pub job: JobName,
    pub id: RunId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CardRef {
    pub quota: QuotaRef,
    pub id: CardId,
    /// How many lines its story had.
    pub moves: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CardStep {
    Done,
    Requeue,
    Cancel,
    Move,
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Retry { .. } => "retry",
            Self::Stop(_) => "stop",
            Self::Cancel(_) => "cancel",
            Self::Ack(_) => "ack",
            Self::Release(_) => "release",
            Self::LiftHold(_) => "lift-hold",
            Self::RunNow { .. } => "run",
            Self::Pause { .. } => "pause",
            Self::Resume { .. } => "resume",
            Self::Card(CardStep::Done, _) => "card-done",
            Self::Card(CardStep::Requeue, _) => "card-requeue",
            Self::Card(CardStep::Cancel, _) => "card-cancel",
            Self::Card(CardStep::Move, _) => "card-move",
        }
    }

    pub fn fields(&self) -> Vec<(&'static str, String)> {
        fn or_empty(value: &Option<impl ToString>) -> String {
            value.as_ref().map(ToString::to_string).unwrap_or_default()
        }
        let of_run = |run: &RunRef| vec![("job", run.job.to_string()), ("run", run.id.to_string())];
        match self {
            Self::Retry { run, last_attempt } => {
                [of_run(run), vec![("seen", last_attempt.to_string())]].concat()
            }
            Self::Stop(run)
            | Self::Cancel(run)
            | Self::Ack(run)
            | Self::Release(run)
            | Self::LiftHold(run) => of_run(run),
            Self::RunNow { job, last_run } => {
                vec![("job", job.to_string()), ("seen", or_empty(last_run))]
            }
            Self::Pause { job, last_pause } => {
                vec![("job", job.to_string()), ("seen", or_empty(last_pause))]
            }
            Self::Resume { job, since } => {
                vec![("job", or_empty(job)), ("seen", since.to_string())]
            }
            Self::Card(_, CardRef { quota, id, moves }) => vec![
                ("quota", quota.to_string()),
                ("card", id.to_string()),
                ("seen", moves.to_string()),
            ],
        }
    }

    /// What it acts on, in words.
    pub fn subject(&self) -> String {
        match self {
            Self::Retry { run, .. }
            | Self::Stop(run)
            | Self::Cancel(run)
            | Self::Ack(run)
            | Self::Release(run)
            | Self::LiftHold(run) => format!("run {} of {}", run.id, run.job),
            Self::RunNow { job, .. }
            | Self::Pause { job, .. }
            | Self::Resume { job: Some(job), .. } => job.to_string(),
            Self::Resume { job: None, .. } => "every job".into(),
            Self::Card(_, card) => format!("card {} of {}", card.id, card.quota),
        }
    }
}

/// A form that was sent.
#[derive(Debug)]
pub struct Pressed {
    pub action: Action,
    /// Whether it answers the question that its action asks first.
    pub is_confirmed: bool,
    pub rebooking: Rebooking,
}

struct Form(HashMap<String, String>);

impl Form {
    /// `None` if the field is empty. One that is missing is an error, and never means "all".
    fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>, InputError> {
        let typed = self.0.get(key).ok_or_else(|| lacks(key))?;
        let wrong = |_| InputError::new(format!("the form's `{key}` cannot be {}", quoted(typed)));
        (!typed.is_empty()).then(|| typed.parse().map_err(wrong)).transpose()
    }

    fn required<T: FromStr>(&self, key: &str) -> Result<T, InputError> {
        self.optional(key)?.ok_or_else(|| lacks(key))
    }

    fn is_ticked(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value == "yes")
    }

    fn run(&self) -> Result<RunRef, InputError> {
        Ok(RunRef { job: self.required("job")?, id: self.required("run")? })
    }

    fn card(&self, step: CardStep) -> Result<Action, InputError> {
        let (quota, id) = (self.required("quota")?, self.required("card")?);
        Ok(Action::Card(step, CardRef { quota, id, moves: self.required("seen")? }))
    }
}

fn lacks(key: &str) -> InputError {
    InputError::new(format!("the form has no `{key}`")).with_hint("load the page again")
}

impl Pressed {
    pub fn parse(name: &str, body: &[u8]) -> Result<Self, InputError> {
        let form = Form(form_urlencoded::parse(body).into_owned().collect());
        let job = || form.required("job");
        let action = match name {
            "retry" => Action::Retry { run: form.run()?, last_attempt: form.required("seen")? },
            "stop" => Action::Stop(form.run()?),
            "cancel" => Action::Cancel(form.run()?),
            "ack" => Action::Ack(form.run()?),
            "release" => Action::Release(form.run()?),
            "lift-hold" => Action::LiftHold(form.run()?),
            "run" => Action::RunNow { job: job()?, last_run: form.optional("seen")? },
            "pause" => Action::Pause { job: job()?, last_pause: form.optional("seen")? },
            "resume" => {
                Action::Resume { job: form.optional("job")?, since: form.required("seen")? }
            }
            "card-done" => form.card(CardStep::Done)?,
            "card-requeue" => form.card(CardStep::Requeue)?,
            "card-cancel" => form.card(CardStep::Cancel)?,
            "card-move" => form.card(CardStep::Move)?,
            _ => return Err(InputError::new(format!("there is no action {}", quoted(name)))),
        };
        let date = form.0.get("date").filter(|date| !date.is_empty());
        let rebooking = Rebooking {
            date: date.map(|date| card::parse_date(date)).transpose()?,
            pin: form.is_ticked("pin"),
            first: form.is_ticked("first"),
        };
        Ok(Self { action, is_confirmed: form.is_ticked("confirmed"), rebooking })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_leads_back_to_its_action() {
        let job: JobName = "記事 a&run=9+%".parse().unwrap();
        let run = RunRef { job: job.clone(), id: 7 };
        let since: Timestamp = "2026-09-02T01:02:03.000004Z".parse().unwrap();
        let card =
            CardRef { quota: "qiita/me".parse().unwrap(), id: "a&b".parse().unwrap(), moves: 3 };
        let of_runs =
            [Action::Stop, Action::Cancel, Action::Ack, Action::Release, Action::LiftHold];
        let steps = [CardStep::Done, CardStep::Requeue, CardStep::Cancel, CardStep::Move];
        let mut actions = vec![
            Action::Retry { run: run.clone(), last_attempt: 8 },
            Action::RunNow { job: job.clone(), last_run: None },
            Action::Pause { job: job.clone(), last_pause: Some(since) },
            Action::Resume { job: Some(job), since },
            Action::Resume { job: None, since },
        ];
        actions.extend(of_runs.map(|action| action(run.clone())));
        actions.extend(steps.map(|step| Action::Card(step, card.clone())));
        for action in actions {
            let mut form = form_urlencoded::Serializer::new(String::new());
            let body = form.extend_pairs(action.fields()).finish();
            assert_eq!(Pressed::parse(action.name(), body.as_bytes()).unwrap().action, action);
        }
    }
}
