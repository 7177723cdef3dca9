//! Escapes user text for GitHub Markdown, so that it stays plain text in a paragraph, a heading or a table cell.

use crate::words::{inert, spans};

/// The size limit of a pull request comment, with a margin below GitHub's 65,536.
pub const COMMENT_BYTES: usize = 60_000;

/// Escapes text so that it forms no markup, link, mention or emoji.
pub fn text(text: &str) -> String {
    escaped(&inert(text.trim()))
}

fn escaped(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let mut safe = String::with_capacity(chars.len());
    for (at, &c) in chars.iter().enumerate() {
        let before = &chars[..at];
        let after = chars.get(at + 1);
        let word_follows = after.is_some_and(|c| c.is_alphanumeric());
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '_' if word_follows && before.last().is_some_and(|c| c.is_alphanumeric()) => safe.push(c),
            // GitHub detects mentions, references, emoji and URLs after unescaping, so break them with a word joiner.
            '.' if starts_link(c, before, after) => safe.push_str("&#8288;."),
            '@' | '#' | ':' if starts_link(c, before, after) => {
                safe.extend((c == '#').then_some('\\').into_iter().chain([c]));
                safe.push_str("&#8288;");
            }
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => safe.extend(['\\', c]),
            '-' | '+' | '=' if at == 0 => safe.extend(['\\', c]),
            '.' | ')' if after == Some(&' ') && before.iter().all(char::is_ascii_digit) => {
                safe.extend(['\\', c]);
            }
            _ => safe.push(c),
        }
    }
    safe
}

fn starts_link(c: char, before: &[char], after: Option<&char>) -> bool {
    match (c, after) {
        (':', Some(after)) => *after == '/' || after.is_alphabetic(),
        ('.', _) => matches!(before, [.., 'w' | 'W', 'w' | 'W', 'w' | 'W']),
        (_, after) => after.is_some_and(|c| c.is_alphanumeric()),
    }
}

/// Formats a code span. Text that a span would render differently inside and outside a table becomes a `<code>`
/// element.
pub fn code(code: &str) -> String {
    let plain = inert(code);
    if plain.is_empty() || plain.contains(['`', '|', '<']) || plain.trim() != plain {
        format!("<code>{}</code>", escaped(&plain))
    } else {
        format!("`{plain}`")
    }
}

/// Formats a message with names in backticks, such as a diagnostic.
pub fn prose(message: &str) -> String {
    spans(message.trim())
        .map(|(part, is_code)| if is_code { code(part) } else { escaped(&inert(part)) })
        .collect()
}

/// Text inside a block of HTML, such as a `<summary>`, where a backslash escapes nothing.
pub fn html(text: &str) -> String {
    inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Formats a code block, with a fence longer than any run of backticks in the body.
pub fn fenced(language: &str, body: &str) -> String {
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    let lines: String = body.lines().map(|line| format!("{}\n", inert(line))).collect();
    format!("{fence}{language}\n{lines}{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_makes_no_markup() {
        for (written, safe) in [
            ("order_id is 3.5 (net)", "order_id is 3.5 (net)"),
            ("<b>*a*</b> | _b_", r"&lt;b&gt;\*a\*&lt;/b&gt; \| \_b\_"),
            ("![x](y)\n# z", r"!\[x\](y)\\n\# z"),
            ("@all #12 http://a www.b", r"@&#8288;all \#&#8288;12 http:&#8288;//a www&#8288;.b"),
            ("- a", r"\- a"),
            ("1. a", r"1\. a"),
        ] {
            assert_eq!(text(written), safe);
        }
    }

    #[test]
    fn code_never_ends_early() {
        assert_eq!(code("a *b* @c"), "`a *b* @c`");
        assert_eq!(code("a`|<b"), r"<code>a\`\|&lt;b</code>");
        assert_eq!(code(" a"), "<code> a</code>");
        assert_eq!(fenced("text", "```\n\u{7}"), "````text\n```\n\\u{7}\n````\n");
    }
}
