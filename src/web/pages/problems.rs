//! A problem, as every page shows it: the cause, the next step, the run or card, and the buttons.

use maud::{Markup, html};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::text::printable;
use offpeak_core::report::{Concern, Fix, Level, Topic};

use super::Page;
use super::parts::prose;
use super::signs::Sign;
use crate::web::route::{Part, Route, Since};

/// The most problems above a page that is about something else.
const BESIDE: usize = 10;

impl Page<'_> {
    /// A row of `.rows`. `run` is the one that it is about, and `repeats` follows its message.
    pub fn problem(&self, concern: &Concern, run: Option<RunId>, repeats: Markup) -> Markup {
        let Concern { level, kind, job, message, next_step, fix, .. } = concern;
        let sign = match (level, kind) {
            (Level::Error, _) | (_, Topic::Failed) => Sign::Failed,
            _ => Sign::Missed,
        };
        let message = printable(message);
        let subject = job.as_ref().and_then(|job| {
            Some((job, message.strip_prefix(job.as_str()).filter(|rest| rest.starts_with(' '))?))
        });
        let cause = match (run, fix, job) {
            (Some(run), ..) => Some((Route::Run(run), "See why")),
            (_, Some(Fix::Settle(quota, id)), _) => {
                Some((Route::Card(quota.clone(), id.clone()), "See the card"))
            }
            (.., job) => job.as_ref().map(|job| (Route::job(job), "See why")),
        };
        html! {
            li.problem data-key={ (kind) " " @match run { Some(run) => (run), None => (message) } } {
                (sign.icon())
                div {
                    p {
                        @match subject {
                            Some((job, rest)) => { (self.job_link(job)) (prose(rest)) }
                            None => (prose(&message)),
                        }
                        (repeats)
                    }
                    p.faint.next { "Next: " (prose(next_step)) }
                }
                div.remedy {
                    @if let Some((route, words)) = cause {
                        a.button href=(self.links.to(&route)) {
                            (words) @if let Some(job) = job { span.unseen { ": " (job) } }
                        }
                    }
                    (self.fix_buttons(concern))
                }
            }
        }
    }

    /// What needs a person, above a page that it bears on.
    pub fn concerns<'c>(&self, concerns: impl IntoIterator<Item = &'c Concern>) -> Markup {
        let concerns = Vec::from_iter(concerns);
        let all = Route::Digest(Since::default(), Some((Part::Attention, 0)));
        html! {
            @if !concerns.is_empty() {
                section.panel.brief #attention aria-label="Needs attention" {
                    ul.rows {
                        @for concern in concerns.iter().take(BESIDE) {
                            (self.problem(concern, concern.cleared_by, html! {}))
                        }
                    }
                    @if concerns.len() > BESIDE { (self.more(&all, "Everything that needs attention")) }
                }
            }
        }
    }
}

/// Whether it keeps every job from running as the jobs file says.
pub fn is_general(concern: &Concern) -> bool {
    concern.kind <= Topic::HostClash
}
