//! Decodes a file's text, and maps byte offsets in it to lines and columns.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::diagnostic::{Code, Diagnostic};

/// The maximum size of a dictionary or project file.
pub const MAX_BYTES: usize = 4 << 20;
/// A longer line, as in minified JSON, is not quoted.
const LONGEST_SNIPPET: usize = 2000;

#[derive(Debug)]
pub(super) struct File {
    name: String,
    /// The decoded text, with LF line endings.
    pub text: String,
    line_starts: Vec<usize>,
}

/// Decodes UTF-8 or UTF-16, replacing invalid bytes with U+FFFD. Also returns whether there were any.
pub fn decode_lossy(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    // Without a byte-order mark, a zero byte in the first character indicates UTF-16.
    let unmarked: &Encoding = match bytes {
        [0, 1..=127, ..] => UTF_16BE,
        [1..=127, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    let (text, _, broken) = unmarked.decode(bytes);
    (text, broken)
}

impl File {
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Self>, Box<Diagnostic>> {
        if bytes.len() > MAX_BYTES {
            let diagnostic =
                Diagnostic::error(Code::Limit, format!("the file is larger than {} MiB", MAX_BYTES >> 20));
            return Err(diagnostic
                .with_help("a dictionary describes data; it does not hold it")
                .in_file(name)
                .into());
        }
        let (text, broken) = decode_lossy(bytes);
        // Old Windows tools end a file with Ctrl-Z, and some add a second byte-order mark.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
        let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let file = Arc::new(Self { name: name.to_owned(), text, line_starts });
        match file.unreadable(broken) {
            Some(diagnostic) => Err(diagnostic.into()),
            None => Ok(file),
        }
    }

    /// Reports the first character that YAML does not allow.
    fn unreadable(self: &Arc<Self>, broken: bool) -> Option<Diagnostic> {
        let at = |start: usize| self.place(start..start);
        if broken {
            let diagnostic =
                at(self.text.find('\u{fffd}')?).error(Code::Encoding, "the file is not UTF-8 or UTF-16 text");
            return Some(diagnostic.with_help("save it with the encoding UTF-8"));
        }
        let start = self.text.find(|c: char| c.is_ascii_control() && !matches!(c, '\n' | '\t'))?;
        let diagnostic = at(start).error(Code::Encoding, "the file holds a control character");
        Some(diagnostic.with_help("remove it, or save the file as plain text with the encoding UTF-8"))
    }

    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        Place { file: Arc::clone(self), span }
    }

    /// The index, start and text of the line that holds a byte.
    pub fn line_at(&self, byte: usize) -> (usize, usize, &str) {
        let index = self.line_starts.partition_point(|start| *start <= byte).saturating_sub(1);
        let start = self.line_starts[index];
        let end = self.line_starts.get(index + 1).map_or(self.text.len(), |next| next - 1);
        (index, start, &self.text[start..end])
    }
}

/// A span of a dictionary or project file that a diagnostic can point at.
#[derive(Debug, Clone)]
pub struct Place {
    file: Arc<File>,
    span: Range<usize>,
}

impl Place {
    /// The file's name in messages.
    pub fn file(&self) -> &str {
        &self.file.name
    }

    /// The line where it starts, from 1.
    pub fn line(&self) -> u64 {
        self.file.line_at(self.span.start).0 as u64 + 1
    }

    /// The column where it starts, in characters from 1.
    pub fn column(&self) -> u64 {
        self.column_of(self.span.start)
    }

    /// A byte past the first line counts as that line's end.
    fn column_of(&self, byte: usize) -> u64 {
        let (_, start, line) = self.file.line_at(self.span.start);
        line[..line.floor_char_boundary(byte.saturating_sub(start))].chars().count() as u64 + 1
    }

    pub fn error(&self, code: Code, message: impl Into<String>) -> Diagnostic {
        self.locate(Diagnostic::error(code, message))
    }

    pub fn warning(&self, code: Code, message: impl Into<String>) -> Diagnostic {
        self.locate(Diagnostic::warning(code, message))
    }

    /// Sets a diagnostic's file, position and snippet to this span.
    pub fn locate(&self, diagnostic: Diagnostic) -> Diagnostic {
        let line = self.file.line_at(self.span.start).2;
        let column = self.column();
        let quoted = line.len() <= LONGEST_SNIPPET;
        Diagnostic {
            file: Some(self.file.name.clone()),
            line: Some(self.line()),
            column: Some(column),
            snippet: quoted.then(|| crate::redact::snippet(line)),
            length: quoted.then(|| self.column_of(self.span.end).saturating_sub(column).max(1)),
            ..diagnostic
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.name, self.line())
    }
}
