//! Fills a rule template's `{placeholders}` with names and literals.

use std::ops::Range;

use super::columns::Columns;
use super::{explained, literals};
use crate::diagnostic::{Code, Diagnostic};
use crate::document::{At, ScalarKind};
use crate::expr::{self, quote_name};
use crate::suggest::{code, hint};

/// A `{name}` in a template.
struct Placeholder<'a> {
    name: &'a str,
    span: Range<usize>,
    within: Within,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    /// Between two of these: a string, or a name in backticks.
    Quotes(char),
    /// In `r'…'`, where nothing can be escaped.
    Raw(char),
}

/// The placeholders outside comments. In quotes, braces may as well be part of a regular expression.
fn placeholders(template: &str) -> Vec<Placeholder<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut found, mut within, mut at) = (Vec::new(), Within::Code, 0);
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
            (Within::Code, '-') if rest.starts_with("--") => step = through("\n"),
            (Within::Code, '/') if rest.starts_with("/*") => step = through("*/"),
            (Within::Code, '\'' | '"')
                if before.strip_suffix(['r', 'R']).is_some_and(|start| !start.ends_with(is_word)) =>
            {
                within = Within::Raw(c);
            }
            (Within::Code, '\'' | '"' | '`') => within = Within::Quotes(c),
            (Within::Quotes('\'' | '"'), '\\') => step += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Within::Quotes(quote) | Within::Raw(quote), _) if c == quote => within = Within::Code,
            _ => {}
        }
        at += step;
    }
    found
}

/// A template's syntax can be judged without params: a name of the same length stands in for each.
pub(super) fn syntax_fault(template: &str, at: At) -> Option<Diagnostic> {
    let stand_in = |quote: char| {
        let mut text = template.to_owned();
        for placeholder in
            placeholders(template).iter().filter(|placeholder| placeholder.within == Within::Code)
        {
            text.replace_range(placeholder.span.clone(), &format!("{quote}{}{quote}", placeholder.name));
        }
        expr::parse(&text).err()
    };
    // Where only a literal may stand, as after INTERVAL, the fault is the stand-in's.
    let error = stand_in('`').filter(|_| stand_in('\'').is_some())?;
    let on_placeholder = template.get(error.span.clone()).is_none_or(|text| text.contains('{'));
    (!on_placeholder).then(|| explained(&at.within(error.span.clone()), Code::InvalidExpression, error))
}

/// The template's text with `params` filled in.
pub(super) fn fill(
    template: &str,
    params: At,
    columns: &Columns,
    faults: &mut Vec<Diagnostic>,
) -> Option<String> {
    let placeholders = placeholders(template);
    let (mut text, mut done, mut complete) = (String::new(), 0, true);
    for placeholder in &placeholders {
        let param = params.get(placeholder.name);
        if !param.is_given() && placeholder.within != Within::Code {
            continue;
        }
        let filled = placeholder.filled(param, columns, faults);
        complete &= filled.is_some();
        text += &template[done..placeholder.span.start];
        text += &filled.unwrap_or_default();
        done = placeholder.span.end;
    }
    let names = || placeholders.iter().map(|placeholder| placeholder.name);
    for (name, at) in
        params.entries().filter(|(name, _)| *name != "rule" && names().all(|known| known != *name))
    {
        let fault =
            at.name().error(Code::UnknownKey, format!("the template has no placeholder for {}", code(name)));
        faults.push(fault.with_help(hint(name, names())));
    }
    complete.then(|| text + &template[done..])
}

impl Placeholder<'_> {
    fn filled(&self, param: At, columns: &Columns, faults: &mut Vec<Diagnostic>) -> Option<String> {
        let refuse = |message: String, help: &str| param.error(Code::InvalidRule, message).with_help(help);
        if param.is_faulty() {
            return None;
        }
        if !param.is_given() {
            faults.push(refuse(
                format!("the template needs the param {}", code(self.name)),
                "add it to `params`",
            ));
            return None;
        }
        let filled = match (self.within, param.scalar()) {
            (Within::Code, Some(_)) => return self.value(param, columns, faults),
            (Within::Code, None) => {
                let items: Vec<_> = param.items()?.map(|item| self.value(item, columns, faults)).collect();
                return items.into_iter().collect::<Option<Vec<_>>>().map(|items| items.join(","));
            }
            (Within::Quotes('`'), Some((_, text))) => Some(text.replace('`', "``")),
            (Within::Quotes(quote), Some((_, text))) => {
                Some(text.replace('\\', r"\\").replace(quote, &format!(r"\{quote}")))
            }
            (Within::Raw(quote), Some((_, text))) => (!text.contains(quote)).then(|| text.to_owned()),
            (_, None) => None,
        };
        let message = format!("this value cannot stand inside the quotes around `{{{}}}`", self.name);
        faults.extend(filled.is_none().then(|| refuse(message, "remove those quotes from the template")));
        filled
    }

    /// A name or a literal, with spaces around it so that it joins no neighbour, as in `-{n}`.
    fn value(&self, param: At, columns: &Columns, faults: &mut Vec<Diagnostic>) -> Option<String> {
        let (kind, text) = param.scalar()?;
        let names_column = self.name.split('_').any(|word| matches!(word, "column" | "columns"));
        let column = match names_column {
            true => Some(columns.find(text, &param.place(), faults)?),
            false => columns
                .index(text)
                .filter(|index| kind == ScalarKind::Text && columns.all[*index].planned.name == text),
        };
        let value = column.map_or_else(
            || literals::untyped(kind, text),
            |index| quote_name(&columns.all[index].planned.name),
        );
        Some(format!(" {value} "))
    }
}
