//! A diagnostic as a compiler shows it: the fault, the line that has it, and the cure.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use ingestia::Diagnostic;

use super::text::inert;

pub fn diagnostic(diagnostic: &Diagnostic) -> String {
    let level = if diagnostic.level == ingestia::Level::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(inert(&diagnostic.message)).id(diagnostic.code.as_str());
    let mut group = Group::with_title(title);
    let file = diagnostic.file.as_deref().map(inert);
    let line = diagnostic.line.map(|line| line as usize);
    match (file, line, marked_line(diagnostic)) {
        (Some(file), Some(line), Some((text, span))) => {
            let snippet = Snippet::source(text).path(file).line_start(line);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
        }
        (Some(file), Some(line), None) => group = group.element(Origin::path(file).line(line)),
        (Some(file), None, _) => group = group.element(Origin::path(file)),
        (None, ..) => {}
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(inert(help)));
    }
    Renderer::styled().render(&[group])
}

/// The quoted line made safe, and the bytes of it that are at fault.
fn marked_line(diagnostic: &Diagnostic) -> Option<(String, Range<usize>)> {
    let line = diagnostic.snippet.as_deref()?.trim_end_matches(['\r', '\n']).replace('\t', " ");
    let safe_length = |chars: u64| inert(&line.chars().take(chars as usize).collect::<String>()).len();
    let start = diagnostic.column.unwrap_or(1).saturating_sub(1);
    let end = start.saturating_add(diagnostic.length.unwrap_or(1));
    Some((inert(&line).into_owned(), safe_length(start)..safe_length(end)))
}
