//! Why an expression or a type name was refused, and where.

use std::fmt;
use std::ops::Range;

/// Bytes of the text that was parsed.
pub type Span = Range<usize>;

pub(super) type Result<T> = std::result::Result<T, ExprError>;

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

    /// Suggests the nearest of `known`, if any is near.
    pub(super) fn or_meant<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let written = written.to_lowercase();
        let length = written.chars().count();
        let nearest = known
            .into_iter()
            .filter(|name| name.chars().count().abs_diff(length) <= 3)
            .map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((distance, name)) if distance < length && distance <= (length / 3).clamp(1, 3) => {
                self.with_help(format!("did you mean {}?", shown(name)))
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

/// The user's text as a message shows it: short, and with no control characters.
pub(super) fn shown(text: &str) -> String {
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
