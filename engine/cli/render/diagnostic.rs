//! Renders a diagnostic as a compiler does: the message, the source line, and the help.

use std::ops::Range;

use annotate_snippets::renderer::DEFAULT_LINE_NUM_STYLE as GUTTER;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use ingestia::Diagnostic;

use super::text::{BOLD, inert, paint};

pub fn diagnostic(diagnostic: &Diagnostic) -> String {
    let level = if diagnostic.level == ingestia::Level::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(inert(&diagnostic.message)).id(diagnostic.code.as_str());
    let help = diagnostic.help.as_deref().map(inert);
    let group = Group::with_title(title);
    if let (Some(file), Some(line), Some((text, span))) =
        (&diagnostic.file, diagnostic.line, marked_line(diagnostic))
    {
        let snippet = Snippet::source(text).path(inert(file)).line_start(line as usize);
        let group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
        return Renderer::styled().render(&[group.elements(help.map(|help| Level::HELP.message(help)))]);
    }
    // Without a source line, `annotate_snippets` would draw an empty gutter.
    let mut lines = vec![Renderer::styled().render(&[group])];
    lines.extend(place(diagnostic).map(|place| format!(" {} {}", paint(GUTTER, "-->"), inert(&place))));
    lines.extend(help.map(|help| format!("  {} {}: {help}", paint(GUTTER, "="), paint(BOLD, "help"))));
    lines.join("\n")
}

/// The file and line, or else the table.
fn place(diagnostic: &Diagnostic) -> Option<String> {
    match (&diagnostic.file, diagnostic.line) {
        (Some(file), Some(line)) => Some(format!("{file}:{line}")),
        (file, _) => file.clone().or_else(|| diagnostic.table.clone()),
    }
}

/// Returns the escaped source line, and the byte range to underline in it.
fn marked_line(diagnostic: &Diagnostic) -> Option<(String, Range<usize>)> {
    let line = diagnostic.snippet.as_deref()?.trim_end_matches(['\r', '\n']).replace('\t', " ");
    let safe_length = |chars: u64| inert(&line.chars().take(chars as usize).collect::<String>()).len();
    let start = diagnostic.column.unwrap_or(1).saturating_sub(1);
    let end = start.saturating_add(diagnostic.length.unwrap_or(1));
    Some((inert(&line).into_owned(), safe_length(start)..safe_length(end)))
}
