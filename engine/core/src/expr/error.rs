//! Errors from parsing and binding expressions and type names.

use std::fmt;
use std::ops::Range;

/// A byte range in the parsed text.
pub type Span = Range<usize>;

pub(super) type Result<T> = std::result::Result<T, ExprError>;

/// A parse or bind error, with its position and optional advice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExprError {
    pub message: String,
    pub help: Option<String>,
    pub span: Span,
}

impl ExprError {
    pub(super) fn new(message: impl Into<String>, span: &Span) -> Self {
        Self { message: message.into(), help: None, span: span.clone() }
    }

    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Adds a "did you mean" help with the closest of `known`, if any is close enough.
    pub(super) fn or_suggest<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let written = written.to_lowercase();
        let length = written.chars().count();
        let nearest = known
            .into_iter()
            .filter(|name| name.chars().count().abs_diff(length) <= 3)
            .map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((distance, name)) if distance < length && distance <= (length / 3).clamp(1, 3) => {
                self.with_help(format!("did you mean {}?", quote_user_text(name)))
            }
            _ => self,
        }
    }
}

impl fmt::Display for ExprError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for ExprError {}

/// Quotes user text for a message, truncated and with control characters escaped.
pub(super) fn quote_user_text(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut out = String::from("`");
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == LONGEST => return out + "…`",
            _ if c.is_control() => out.extend(c.escape_default()),
            _ => out.push(c),
        }
    }
    out + "`"
}
