//! Explains YAML syntax errors. The parser reports where it stopped, which is often not where the cause is.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::File;
use crate::diagnostic::{Code, Diagnostic};

const PASTED: &str = "use plain spaces; text copied from a web page or a document often has these";

/// Common artifacts of editors, chat tools and merges. Each has a pattern whose first group locates it, a message and
/// help text.
const COMMON_CAUSES: [(&str, &str, &str); 6] = [
    (r"^(<{7}) ", "the file has an unresolved merge conflict", "keep one side, and remove the marks"),
    (r"\A\s*(```)", "the file is wrapped in a Markdown fence", "remove this line and the closing one"),
    (r"^ *([\s--[ \t\n]])[^:\n]*:", "this line is indented with a no-break space", PASTED),
    (r"^ *\w+:([\s--[ \t\n]])", "this colon is followed by a no-break space", PASTED),
    (
        r"\A\s*\{(?s:.*?)(?:^|[\s,{])(//|/\*)\s",
        "JSON has no comments",
        "remove it, or write YAML, where `#` starts one",
    ),
    (
        r"\A(?:[^{\s]|\s+[^{\s])(?s:.*?)^ *(\t)\s*[^\s#]",
        "this line is indented with a tab",
        "YAML allows only spaces there; replace each tab with spaces",
    ),
];

/// Returns the likely cause of a syntax error. Call it only after a failure: each pattern can match harmless text in a
/// valid file.
pub(super) fn likely_cause(file: &Arc<File>) -> Option<Diagnostic> {
    static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
        COMMON_CAUSES.map(|(pattern, ..)| Regex::new(&format!("(?m){pattern}")).expect("a valid pattern"))
    });
    PATTERNS.iter().zip(&COMMON_CAUSES).find_map(|(pattern, (_, message, help))| {
        let mark = pattern.captures(&file.text)?.get(1)?;
        Some(file.place(mark.range()).error(Code::Syntax, *message).with_help(*help))
    })
}

pub(super) fn explain(file: &Arc<File>, error: &ScanError) -> Diagnostic {
    let start = file.text.char_indices().nth(error.marker().index()).map_or(usize::MAX, |(byte, _)| byte);
    // At the end of the file, the last line that has text says more than the empty one after it.
    let start = start.min(file.text.trim_end().len());
    let language = if file.text.trim_start().starts_with('{') { "JSON" } else { "YAML" };
    let diagnostic =
        file.place(start..start).error(Code::Syntax, format!("not valid {language}: {}", error.info()));
    let is_cause = |sign: &Diagnostic| sign.line <= diagnostic.line.map(|line| line + 1);
    likely_cause(file).filter(is_cause).unwrap_or_else(|| diagnostic.with_help(help_for(error.kind())))
}

fn help_for(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            "a backslash starts an escape inside double quotes; use single quotes, or double the backslash"
        }
        ErrorKind::UnclosedQuotedScalar => "close the quote",
        ErrorKind::UnknownAnchor => "put text that starts with `*` in quotes",
        ErrorKind::UnclosedFlowCollection { .. }
        | ErrorKind::MismatchedFlowCollectionEnd { .. }
        | ErrorKind::MisplacedFlowCollectionEnd
        | ErrorKind::ExpectedFlowMappingSeparator
        | ErrorKind::ExpectedFlowSequenceSeparator => {
            "check the brackets and commas, and put a value that holds one of `{}[],` in quotes"
        }
        _ => {
            "check the indentation, and put the whole value in quotes if it holds `: ` or starts with a quote, \
             a backtick or another sign"
        }
    }
}
