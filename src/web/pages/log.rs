//! A run's log or transcript: a part of it, or the lines that a search finds.

use std::ops::Range;

use axum::http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use offpeak_core::agent::Voice;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::run::Run;
use offpeak_core::ports::transaction::Machine;

use super::Page;
use super::parts::prose;
use super::signs::number;
use crate::app::logs;
use crate::base::failure::Result;
use crate::web::log::{self, Line, MOST_LINE_BYTES, Search};
use crate::web::reply::Reply;
use crate::web::route::{LogView, Route};

const MOST_FOUND: usize = 200;
/// How much of a long line is shown before what was found in it.
const LEAD_BYTES: usize = 200;

fn read(page: &Page<'_>, run: &Run, is_raw: bool) -> Result<Vec<Line>> {
    let log = logs::read(&page.reporter.machine, run)?;
    Ok(log::lines(&log.bytes, run.client().filter(|_| !is_raw)))
}

pub fn whole(page: &Page<'_>, id: RunId) -> Result<Option<Reply>> {
    let Some(run) = page.reporter.look(|txn, _| Ok(txn.tx.run(id)?))? else { return Ok(None) };
    if logs::was_deleted(&page.reporter.machine, &run) {
        return Ok(Some(Reply::text(StatusCode::GONE, "This log has been deleted.\n")));
    }
    Ok(Some(match read(page, &run, false) {
        Ok(lines) => {
            let text = lines.iter().flat_map(|line| [line.text.as_str(), "\n"]);
            Reply::text(StatusCode::OK, String::from_iter(text))
        }
        Err(failure) => Reply::text(StatusCode::SERVICE_UNAVAILABLE, failure.message + "\n"),
    }))
}

struct Panel<'a> {
    page: &'a Page<'a>,
    run: &'a Run,
    view: &'a LogView,
    search: Search,
}

pub fn panel(page: &Page<'_>, run: &Run, view: &LogView, now: Timestamp) -> Markup {
    let panel = Panel { page, run, view, search: Search::new(&view.search) };
    let is_transcript = run.client().is_some() && !view.is_raw;
    let lines = read(page, run, view.is_raw);
    html! {
        section.panel #log {
            div.heading {
                h2 {
                    (if is_transcript { "Transcript " } else { "Log " })
                    span.faint { "of run " (run.id) ", " (page.time(run.started_at.unwrap_or(run.due), now)) }
                }
                @if lines.as_ref().is_ok_and(|lines| !lines.is_empty()) { (panel.tools()) }
            }
            @match &lines {
                Ok(lines) if lines.is_empty() => p.faint { (panel.why_empty()) },
                Ok(lines) if view.line.is_none() && !panel.search.is_empty() => (panel.found(lines)),
                Ok(lines) => (panel.part(lines)),
                Err(_) if !page.reporter.machine.identity().is_here(run) => p.faint { (panel.why_empty()) },
                Err(failure) => p { (prose(&failure.message)) },
            }
        }
    }
}

impl Panel<'_> {
    fn link(&self, view: LogView) -> String {
        self.page.links.to(&Route::RunLog(self.run.id, view)) + "#log"
    }

    fn link_to_line(&self, index: usize) -> String {
        self.link(LogView { line: Some(index + 1), ..self.view.clone() })
    }

    fn link_to_end(&self) -> String {
        self.link(LogView { is_raw: self.view.is_raw, ..LogView::default() })
    }

    fn tools(&self) -> Markup {
        let Self { page, run, view, .. } = self;
        let route = Route::RunLog(run.id, LogView { is_raw: view.is_raw, ..LogView::default() });
        html! {
            div.tools {
                form action={ (route.path()) "#log" } {
                    input type="search" name="q" value=(view.search) placeholder="Search the log" aria-label="Search the log";
                    @for (name, value) in page.links.fields(&route) { input type="hidden" name=(name) value=(value); }
                    button { "Find" }
                }
                @if run.client().is_some() {
                    nav.segments aria-label="Form of the log" {
                        @for (is_raw, label) in [(false, "Transcript"), (true, "Raw")] {
                            a href=(self.link(LogView { is_raw, search: view.search.clone(), ..LogView::default() }))
                                aria-current=[(is_raw == view.is_raw).then_some("true")] { (label) }
                        }
                    }
                }
                a.button href=(page.links.to(&Route::Log(run.id))) { "As text" }
            }
        }
    }

    fn why_empty(&self) -> Markup {
        let (run, machine) = (self.run, &self.page.reporter.machine);
        html! {
            @if logs::was_deleted(machine, run) { "Its log has been deleted." }
            @else if run.started_at.is_none() && run.is_open() { "It has not started yet." }
            @else if run.started_at.is_none() { "It never started, so it has no log: " (prose(&run.verdict())) "." }
            @else if !machine.identity().is_here(run) { "The log is kept on " bdi { (run.host) } "." }
            @else if run.is_open() { "It has printed nothing yet." }
            @else { "It printed nothing." }
        }
    }

    fn part(&self, lines: &[Line]) -> Markup {
        let chosen = self.view.line.map(|line| line.clamp(1, lines.len()) - 1);
        let Range { start, end } = log::window(lines, chosen);
        html! {
            @if self.run.started_at.is_none() {
                p.log-note { "The job itself has not run. This was printed before it could start." }
            }
            @if chosen.is_some() || start > 0 {
                p.log-note {
                    span {
                        "Lines " (number(start as u64 + 1)) "–" (number(end as u64)) " of " (number(lines.len() as u64))
                    }
                    @if start > 0 {
                        a href=(self.link_to_line(0)) { "Start" }
                        a href=(self.link_to_line(start - 1)) { "Earlier" }
                    }
                    @if end < lines.len() { a href=(self.link_to_line(end)) { "Later" } }
                    @if chosen.is_some() { a href=(self.link_to_end()) { "End" } }
                    @if !self.search.is_empty() {
                        a href=(self.link(LogView { line: None, ..self.view.clone() })) { "All matches" }
                    }
                }
            }
            div.log-frame #log-frame {
                div.log.follows[chosen.is_none()] data-key=(self.run.id) tabindex="0" role="region" aria-label="Output" {
                    @for (index, line) in (start..end).zip(&lines[start..end]) {
                        div.line.(voice(line)).chosen[chosen == Some(index)] data-key=(index + 1) { (self.text(line)) }
                    }
                }
                @if chosen.is_none() { button.to-end type="button" { "To the end ↓" } }
            }
        }
    }

    fn found(&self, lines: &[Line]) -> Markup {
        let found = lines.iter().enumerate().filter(|(_, line)| self.search.matches(&line.text));
        let found = Vec::from_iter(found);
        let shown = found.chunks(MOST_FOUND).collect::<Vec<_>>();
        let index = usize::from(self.view.page).min(shown.len().saturating_sub(1));
        let turn = |page: usize| self.link(LogView { page: page as u16, ..self.view.clone() });
        html! {
            p.log-note {
                span { "Found in " (number(found.len() as u64)) " of " (number(lines.len() as u64)) (if lines.len() == 1 { " line" } else { " lines" }) }
                @if index > 0 { a href=(turn(index - 1)) { "Earlier matches" } }
                @if index + 1 < shown.len() { a href=(turn(index + 1)) { "Later matches" } }
                a href=(self.link_to_end()) { "Whole log" }
            }
            @if let Some(shown) = shown.get(index) {
                div.log #found role="region" aria-label="Lines found" {
                    @for (index, line) in *shown {
                        a.line.(voice(line)) href=(self.link_to_line(*index)) data-key=(index + 1) { (self.text(line)) }
                    }
                }
            }
        }
    }

    fn text(&self, line: &Line) -> Markup {
        let (hits, length) = (self.search.hits(&line.text), line.text.len());
        let lead = hits.first().filter(|hit| hit.end > MOST_LINE_BYTES);
        let start = line
            .text
            .floor_char_boundary(lead.map_or(0, |hit| hit.start.saturating_sub(LEAD_BYTES)));
        let end = line.text.floor_char_boundary(start + MOST_LINE_BYTES);
        let gap = |bytes: usize| html! { @if bytes > 0 { span.grey { "[… " (number(bytes as u64)) " more bytes]" } } };
        html! {
            (gap(start))
            @for piece in line.pieces(start..end, &hits) {
                @let class = piece.style.class();
                @if piece.is_hit { mark { (piece.text) } }
                @else if class.is_empty() { (piece.text) }
                @else { span class=(class) { (piece.text) } }
            }
            (gap(length - end))
            "\n"
        }
    }
}

fn voice(line: &Line) -> &'static str {
    match line.voice {
        Voice::Program => "printed",
        Voice::Agent => "said",
        Voice::ToolCall => "called",
        Voice::ToolOutput => "returned",
        Voice::Error => "went-wrong",
        Voice::Remark => "remark",
    }
}
