//! Fills a rule template's `{placeholders}` with names and literals.

use std::ops::Range;

use super::columns::Columns;
use super::{expr_error_at, literals};
use crate::diagnostic::{Code, Diagnostic};
use crate::document::{Cursor, ScalarKind};
use crate::expr::{self, quote_name};
use crate::suggest::{code, hint};

/// A `{name}` in a template.
struct Placeholder<'a> {
    name: &'a str,
    span: Range<usize>,
    within: Quoting,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Code,
    /// Inside a string or a backticked name, with this quote character.
    Quotes(char),
    /// In `r'…'`, where nothing can be escaped.
    Raw(char),
}

/// Returns the placeholders outside comments. Inside quotes, a match may be part of a regular expression instead.
fn placeholders(template: &str) -> Vec<Placeholder<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    let mut within = Quoting::Code;
    let mut at = 0;
    while let Some(c) = template[at..].chars().next() {
        let (before, rest) = template.split_at(at);
        let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |index| 2 + index + end.len());
        let mut step = c.len_utf8();
        match (within, c) {
            (_, '{') => {
                let name = rest[1..].split(|c| !is_word(c)).next().unwrap_or_default();
                if name.starts_with(|c: char| !c.is_ascii_digit()) && rest[1 + name.len()..].starts_with('}')
                {
                    found.push(Placeholder { name, span: at..at + name.len() + 2, within });
                }
            }
            (Quoting::Code, '-') if rest.starts_with("--") => step = through("\n"),
            (Quoting::Code, '/') if rest.starts_with("/*") => step = through("*/"),
            (Quoting::Code, '\'' | '"')
                if before.strip_suffix(['r', 'R']).is_some_and(|start| !start.ends_with(is_word)) =>
            {
                within = Quoting::Raw(c);
            }
            (Quoting::Code, '\'' | '"' | '`') => within = Quoting::Quotes(c),
            (Quoting::Quotes('\'' | '"'), '\\') => step += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Quoting::Quotes(quote) | Quoting::Raw(quote), _) if c == quote => within = Quoting::Code,
            _ => {}
        }
        at += step;
    }
    found
}

/// Checks a template's syntax without params, by replacing each placeholder with a quoted name of the same length.
pub(super) fn syntax_error(template: &str, at: Cursor) -> Option<Diagnostic> {
    let stand_in = |quote: char| {
        let mut text = template.to_owned();
        for placeholder in
            placeholders(template).iter().filter(|placeholder| placeholder.within == Quoting::Code)
        {
            text.replace_range(placeholder.span.clone(), &format!("{quote}{}{quote}", placeholder.name));
        }
        expr::parse(&text).err()
    };
    // Some positions, as after INTERVAL, accept only a literal. Report an error only if a string fails there too.
    let error = stand_in('`').filter(|_| stand_in('\'').is_some())?;
    let on_placeholder = template.get(error.span.clone()).is_none_or(|text| text.contains('{'));
    (!on_placeholder).then(|| expr_error_at(&at.within(error.span.clone()), Code::InvalidExpression, error))
}

/// The template's text with `params` filled in.
pub(super) fn fill(
    template: &str,
    params: Cursor,
    columns: &Columns,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<String> {
    let placeholders = placeholders(template);
    let mut text = String::new();
    let mut done = 0;
    let mut complete = true;
    for placeholder in &placeholders {
        let param = params.get(placeholder.name);
        if !param.is_given() && placeholder.within != Quoting::Code {
            continue;
        }
        let filled = placeholder.filled(param, columns, diagnostics);
        complete &= filled.is_some();
        text += &template[done..placeholder.span.start];
        text += &filled.unwrap_or_default();
        done = placeholder.span.end;
    }
    let names = || placeholders.iter().map(|placeholder| placeholder.name);
    for (name, at) in
        params.entries().filter(|(name, _)| *name != "rule" && names().all(|known| known != *name))
    {
        let diagnostic =
            at.name().error(Code::UnknownKey, format!("the template has no placeholder for {}", code(name)));
        diagnostics.push(diagnostic.with_help(hint(name, names())));
    }
    complete.then(|| text + &template[done..])
}

impl Placeholder<'_> {
    fn filled(&self, param: Cursor, columns: &Columns, diagnostics: &mut Vec<Diagnostic>) -> Option<String> {
        let refuse = |message: String, help: &str| param.error(Code::InvalidRule, message).with_help(help);
        if param.is_invalid() {
            return None;
        }
        if !param.is_given() {
            diagnostics.push(refuse(
                format!("the template needs the param {}", code(self.name)),
                "add it to `params`",
            ));
            return None;
        }
        let filled = match (self.within, param.scalar()) {
            (Quoting::Code, Some(_)) => return self.value(param, columns, diagnostics),
            (Quoting::Code, None) => {
                let items: Vec<_> =
                    param.items()?.map(|item| self.value(item, columns, diagnostics)).collect();
                return items.into_iter().collect::<Option<Vec<_>>>().map(|items| items.join(","));
            }
            (Quoting::Quotes('`'), Some((_, text))) => Some(text.replace('`', "``")),
            (Quoting::Quotes(quote), Some((_, text))) => {
                Some(text.replace('\\', r"\\").replace(quote, &format!(r"\{quote}")))
            }
            (Quoting::Raw(quote), Some((_, text))) => (!text.contains(quote)).then(|| text.to_owned()),
            (_, None) => None,
        };
        let message = format!("this value cannot stand inside the quotes around `{{{}}}`", self.name);
        diagnostics
            .extend(filled.is_none().then(|| refuse(message, "remove those quotes from the template")));
        filled
    }

    /// Returns a column name or a literal, padded with spaces so that it cannot merge with a neighbour, as in `-{n}`.
    fn value(&self, param: Cursor, columns: &Columns, diagnostics: &mut Vec<Diagnostic>) -> Option<String> {
        let (kind, text) = param.scalar()?;
        let names_column = self.name.split('_').any(|word| matches!(word, "column" | "columns"));
        let column = if names_column {
            Some(columns.find(text, &param.place(), diagnostics)?)
        } else {
            columns
                .index(text)
                .filter(|index| kind == ScalarKind::Text && columns.all[*index].planned.name == text)
        };
        let value = column.map_or_else(
            || literals::untyped(kind, text),
            |index| quote_name(&columns.all[index].planned.name),
        );
        Some(format!(" {value} "))
    }
}
