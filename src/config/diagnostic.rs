//! What is wrong with a file, tied to its line and shown with it.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use serde::Serialize;

use super::problem::{Kind, MAX_ERRORS, Problem};
use super::redact::{self, Context, Contexts};
use crate::base::failure::Failure;
use crate::base::output::style;

/// The errors that are shown with their source line. The rest take one line each.
const SHOWN_IN_FULL: usize = 50;
/// How much of a very long line is kept on each side of an error.
const MARGIN: usize = 200;

/// One error. An error in an option, or in reading a file at all, has no place.
#[derive(Debug, Serialize)]
pub struct Diagnostic {
    #[serde(serialize_with = "lossy_path")]
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
    pub hint: Option<String>,
    /// The line without its secrets, and the bytes of it to mark.
    #[serde(skip)]
    excerpt: Option<(String, Range<usize>)>,
}

fn lossy_path<S: serde::Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(to)
}

/// Gives each problem its line, in one pass over `text`.
pub fn locate(mut problems: Vec<Problem>, text: &str, file: &Path) -> Vec<Diagnostic> {
    let unreadable = problems.iter().any(|problem| matches!(problem.kind, Kind::Syntax { .. }));
    let hidden =
        problems.iter().any(|problem| problem.kind == Kind::Syntax { may_hide_names: true });
    problems.retain(|problem| match problem.kind {
        Kind::Syntax { .. } | Kind::Value => true,
        Kind::Absence => !unreadable,
        Kind::Reference => !hidden,
    });
    problems.sort_by_key(|problem| problem.span.start);
    let (mut at, mut line, mut column, mut line_start) = (0, 1, 1, 0);
    let is_cut = problems.len() > MAX_ERRORS;
    problems.truncate(MAX_ERRORS);
    let (mut placed, end) = (Vec::with_capacity(problems.len()), text.trim_end_matches('\n').len());
    for problem in problems {
        let start = text.floor_char_boundary(problem.span.start.min(end));
        for (offset, letter) in text[at..start].char_indices() {
            column += 1;
            if letter == '\n' {
                (line, column, line_start) = (line + 1, 1, at + offset + 1);
            }
        }
        at = start;
        placed.push((problem, line, column, line_start, start));
    }

    let secret: HashSet<usize> =
        placed.iter().filter(|(problem, ..)| problem.secret).map(|(_, line, ..)| *line).collect();
    // An error in `[defaults]` may be met once for each job.
    placed.dedup_by(|(one, ..), (other, ..)| one.span == other.span && one.error == other.error);

    let cut = is_cut.then(|| {
        InputError::new(format!("{} has more errors than are shown", file.display())).into()
    });
    let mut contexts = Contexts::new(text);
    let diagnostics = placed.into_iter().enumerate();
    diagnostics
        .map(|(index, (problem, line, column, line_start, start))| Diagnostic {
            file: Some(file.into()),
            line: Some(line),
            column: Some(column),
            excerpt: (index < SHOWN_IN_FULL)
                .then(|| {
                    let span = start - line_start..problem.span.end.saturating_sub(line_start);
                    let context = match contexts.of_line(line_start) {
                        Context::Plain if secret.contains(&line) => Context::Secret,
                        context => context,
                    };
                    excerpt(&text[line_start..], span, context)
                })
                .flatten(),
            ..InputError { message: redact::message(&problem.error.message), ..problem.error }
                .into()
        })
        .chain(cut)
        .collect()
}

/// `None` for a line that is too long to show.
fn excerpt(rest: &str, span: Range<usize>, context: Context) -> Option<(String, Range<usize>)> {
    let line = rest.split('\n').next().filter(|line| line.len() < 100 * MARGIN)?;
    let mut shown = redact::line(line, context);
    shown.truncate(shown.floor_char_boundary(span.start + MARGIN));
    let start = shown.floor_char_boundary(span.start);
    let end = shown.ceil_char_boundary(span.end.max(start));
    Some((shown, start..end))
}

impl From<InputError> for Diagnostic {
    fn from(error: InputError) -> Self {
        let plain = |words: String| text::printable(&words).into_owned();
        let (message, hint) = (plain(error.message), error.hint.map(plain));
        Self { file: None, line: None, column: None, message, hint, excerpt: None }
    }
}

/// On one line, as `FILE:LINE: MESSAGE`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(f, "{}:{line}: ", text::printable(&file.to_string_lossy()))?;
        }
        f.write_str(&self.message)
    }
}

impl Diagnostic {
    fn render(&self, here: &Path) -> String {
        let (Some(file), Some(line), Some((source, span))) = (&self.file, self.line, &self.excerpt)
        else {
            let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            return format!("{} {self}{hint}\n", style::bad("error:"));
        };
        let marker = AnnotationKind::Primary.span(span.clone()).label(self.hint.as_deref());
        let snippet = Snippet::source(source)
            .line_start(line)
            .path(
                text::printable(&file.strip_prefix(here).unwrap_or(file).to_string_lossy())
                    .into_owned(),
            )
            .annotation(marker);
        let report = [Level::ERROR.primary_title(&self.message).element(snippet)];
        format!("{}\n\n", Renderer::styled().render(&report))
    }
}

/// Everything that keeps a jobs file from being used. Never empty.
#[derive(Debug)]
pub struct Errors(pub Vec<Diagnostic>);

impl From<InputError> for Errors {
    fn from(error: InputError) -> Self {
        Self(vec![error.into()])
    }
}

impl From<Errors> for Failure {
    fn from(Errors(errors): Errors) -> Self {
        let mut failure =
            Self::input(errors.first().map(Diagnostic::to_string).unwrap_or_default());
        failure.hint = errors.first().and_then(|first| first.hint.clone());
        if errors.len() > 1 || errors.iter().any(|error| error.line.is_some()) {
            let here = std::env::current_dir().unwrap_or_default();
            let here = if here.parent().is_some() { here } else { PathBuf::new() };
            let mut report: String = errors.iter().map(|error| error.render(&here)).collect();
            if errors.len() > 1 {
                let _ = write!(report, "{} errors in all", errors.len());
                let _ = write!(failure.message, " (and {} more)", errors.len() - 1);
            }
            failure.report = Some(report.trim_end().into());
        }
        failure
    }
}
