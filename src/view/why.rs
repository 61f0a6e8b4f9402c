//! The text of `why`.

use offpeak_core::model::zone::Zone;
use offpeak_core::report::Explanation;

use crate::base::output::prose::wrapped;
use crate::base::output::style;

/// How many other runs are listed.
const RELATED: usize = 6;

pub fn text(explanation: &Explanation, zone: &Zone) -> String {
    let Explanation { now, subject, related, .. } = explanation;
    let summary = wrapped(&explanation.summary, "", "  ");
    let mut paragraphs = vec![style::heading(summary.trim_end()) + "\n"];

    if let Ok(run) = subject {
        let mut date = zone.date(run.due);
        let mut story = format!("Run {}, {}:\n", run.id, date.strftime("%a %Y-%m-%d"));
        for note in &explanation.story {
            let civil = zone.civil(note.at);
            if std::mem::replace(&mut date, civil.date()) != date {
                story += &format!("  {}\n", date.strftime("%a %Y-%m-%d"));
            }
            let time = format!("  {}  ", style::faint(civil.strftime("%H:%M:%S")));
            story += &wrapped(&note.text, &time, &" ".repeat(12));
        }
        paragraphs.push(story);
    }
    paragraphs.push(explanation.context.iter().map(|fact| wrapped(fact, "- ", "  ")).collect());

    let left_out = related.len().saturating_sub(RELATED);
    let others = related[left_out..].iter().map(|run| {
        let label = style::outcome(run.outcome, format_args!("run {}", run.id));
        let first = format!("  {label}, due {}: ", zone.brief(run.due, *now));
        wrapped(&run.verdict(), &first, "    ")
    });
    let others: String = others.collect();
    if !others.is_empty() {
        let heading = if subject.is_ok() { "Other runs:" } else { "The run before that:" };
        paragraphs.push(format!("{heading}\n{others}"));
    }

    let start = explanation.next_start.map(|at| format!("Next start: {}\n", zone.brief(at, *now)));
    let step = explanation
        .next_step
        .as_ref()
        .map(|step| wrapped(step, &format!("{} ", style::accent("What to do:")), "  "));
    paragraphs.push(start.into_iter().chain(step).collect());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n").trim_end().into()
}
