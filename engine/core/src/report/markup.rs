//! Users' text in GitHub's Markdown, where it must stay text: in a paragraph, a heading or a table's cell.

use super::words::{inert, spans};

/// What a pull-request comment may take, with room to spare below GitHub's 65,536.
pub const COMMENT_BYTES: usize = 60_000;

/// Prose that makes no markup, link, mention or emoji.
pub fn text(text: &str) -> String {
    escaped(&inert(text.trim()))
}

fn escaped(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let mut safe = String::with_capacity(chars.len());
    for (at, &c) in chars.iter().enumerate() {
        let (before, after) = (&chars[..at], chars.get(at + 1));
        let word_follows = after.is_some_and(|c| c.is_alphanumeric());
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '_' if word_follows && before.last().is_some_and(|c| c.is_alphanumeric()) => safe.push(c),
            // GitHub finds mentions, references, emoji and addresses after it has undone every escape.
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

/// A code span. Text that a span cannot hold alike inside and outside a table becomes a `<code>` element.
pub fn code(code: &str) -> String {
    let plain = inert(code);
    match plain.is_empty() || plain.contains(['`', '|', '<']) || plain.trim() != plain {
        true => format!("<code>{}</code>", escaped(&plain)),
        false => format!("`{plain}`"),
    }
}

/// A message whose names stand in backticks, as a diagnostic's do.
pub fn prose(message: &str) -> String {
    spans(message.trim())
        .map(|(part, is_code)| if is_code { code(part) } else { escaped(&inert(part)) })
        .collect()
}

/// Text inside a block of HTML, such as a `<summary>`, where a backslash escapes nothing.
pub fn html(text: &str) -> String {
    inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A block of lines, whose fence is longer than any run of backticks in it.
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
