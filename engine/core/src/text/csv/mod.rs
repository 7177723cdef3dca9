//! Splits CSV and other delimited text into records and fields.
//!
//! A reader calls [`cut()`] to split its input at a record boundary, and then any thread can parse that part into
//! [`Records`]. Both steps use the same scanner and [`Dialect`], so they cannot disagree about where a record ends.

mod cut;
mod mask;
mod records;
mod scanner;
#[cfg(test)]
mod tests;

pub use self::cut::{Cut, cut, cut_after, cut_before_last, ends_in_cr, last_record};
pub use self::records::{Record, RecordError, Records, UnclosedQuote};

/// The delimiter, quoting, escaping and comment syntax of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dialect {
    /// Never empty.
    pub delimiter: String,
    /// ASCII. It opens a quoted field only at the field's start.
    pub quote: Option<u8>,
    /// ASCII, and different from the quote. It escapes a delimiter, a quote, a line ending or itself.
    pub escape: Option<u8>,
    /// Never empty.
    pub comment: Option<String>,
    /// Whether a lone CR ends a line. If false, a CR inside a line makes its record malformed.
    pub cr_ends_lines: bool,
    /// The strings that mean NULL unless they are escaped.
    pub null_markers: Vec<String>,
}

impl Dialect {
    /// The RFC 4180 dialect with the given delimiter.
    pub fn new(delimiter: &str) -> Self {
        Self {
            delimiter: delimiter.to_owned(),
            quote: Some(b'"'),
            escape: None,
            comment: None,
            cr_ends_lines: true,
            null_markers: Vec::new(),
        }
    }

    fn starts_comment(&self, line: &[u8]) -> bool {
        self.comment.as_ref().is_some_and(|comment| line.starts_with(comment.as_bytes()))
    }

    /// Whether `text` starts with an escape sequence. Before a character that needs no escaping, as in `\N`, the escape
    /// character is plain text.
    fn starts_escape(&self, text: &[u8]) -> bool {
        let [first, next, ..] = *text else { return false };
        Some(first) == self.escape
            && (matches!(next, b'\r' | b'\n')
                || [self.quote, self.escape].contains(&Some(next))
                || text[1..].starts_with(self.delimiter.as_bytes()))
    }

    /// Whether a record is skipped: a comment, a blank line, or several fields that are all empty.
    #[inline(always)]
    fn is_blank(&self, record: &[u8]) -> bool {
        let starts_value = |&first: &u8| {
            first > b' ' && Some(first) != self.quote && Some(&first) != self.delimiter.as_bytes().first()
        };
        // The first byte decides for most records, which avoids the call.
        (self.comment.is_some() || !record.first().is_some_and(starts_value)) && self.has_no_values(record)
    }

    fn has_no_values(&self, record: &[u8]) -> bool {
        const END_OF_FILE: u8 = 0x1A;
        if self.starts_comment(record)
            || record.iter().all(|byte| matches!(*byte, b' ' | b'\t' | END_OF_FILE))
        {
            return true;
        }
        let mut rest = record;
        let mut fields = 1;
        loop {
            if let Some(quote) = self.quote {
                rest = rest.strip_prefix(&[quote, quote]).unwrap_or(rest);
            }
            let starts_alike = rest.first() == self.delimiter.as_bytes().first();
            match starts_alike.then(|| rest.strip_prefix(self.delimiter.as_bytes())).flatten() {
                Some(after) => (rest, fields) = (after, fields + 1),
                None => return rest.is_empty() && fields > 1,
            }
        }
    }
}
