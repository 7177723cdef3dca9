//! "Did you mean …?" suggestions, and small formatting functions for messages.

/// Names are truncated to this many characters. Longer ones are not typos, and comparing them is slow.
const MAX_CHARS: usize = 100;

/// Returns the candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| -> String {
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(MAX_CHARS).collect()
    };
    let word = plain(word);
    let length = word.chars().count();
    let distance = |candidate: &str| {
        let candidate = plain(candidate);
        let edits = strsim::osa_distance(&word, &candidate);
        let (short, long) =
            if word.len() < candidate.len() { (&word, &candidate) } else { (&candidate, &word) };
        let part = short.len() >= 4 && (long.starts_with(short) || long.ends_with(short));
        (edits <= (length + 1) / 3 || part).then_some(edits)
    };
    let scored = candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    scored.min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

/// Returns help text for a `word` that is not among the `candidates`: the closest one, or else the whole list.
pub fn hint<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match closest(word, candidates.iter().copied()) {
        Some(meant) => format!("did you mean {}?", code(meant)),
        None if candidates.is_empty() => "there is none to choose from".to_owned(),
        None => format!("expected {}", list(candidates.into_iter().map(code), "or")),
    }
}

/// Formats user text in backticks, escaped to one line and truncated.
pub fn code(text: &str) -> String {
    let mut shown = String::from("`");
    for c in text.chars().take(MAX_CHARS) {
        if c.is_control() || (c.is_whitespace() && c != ' ') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown + if text.chars().nth(MAX_CHARS).is_some() { "…`" } else { "`" }
}

/// Joins items as "a, b or c", with `last` as the conjunction. A long list is truncated.
pub fn list(items: impl IntoIterator<Item = impl Into<String>>, last: &str) -> String {
    const MAX_ITEMS: usize = 20;
    let items: Vec<String> = items.into_iter().map(Into::into).collect();
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some(_) if items.len() > MAX_ITEMS => {
            format!("{} {last} {} more", items[..MAX_ITEMS].join(", "), items.len() - MAX_ITEMS)
        }
        Some((end, rest)) => format!("{} {last} {end}", rest.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_typos_and_ignores_unrelated_words() {
        let keys = ["data_type", "nullable", "key", "target_column"];
        for (word, meant) in [
            ("nulable", Some("nullable")),
            ("dataType", Some("data_type")),
            ("type", Some("data_type")),
            ("kye", Some("key")),
            ("colour", None),
            ("x", None),
        ] {
            assert_eq!(closest(word, keys), meant, "{word}");
        }
    }

    #[test]
    fn shows_control_characters_as_escapes() {
        assert_eq!(code("a\n\u{1b}[0m"), "`a\\n\\u{1b}[0m`");
    }
}
