//! Redaction of credentials and sensitive values from anything that is printed, sent or stored beside the data.
//!
//! Every [`Diagnostic`](crate::diagnostic::Diagnostic) and every log line passes through [`text`].

use std::borrow::Cow;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use crate::url::{Service, UrlParts};

/// The replacement for a secret or a sensitive value.
pub const MASK: &str = "***";

/// The names of options and parameters that hold a credential.
const CREDENTIAL: &str =
    "password|passwd|pwd|secret|token|credentials?|(?:access|account|api|private|sas)_?key";

/// Shorter secrets are not masked: replacing them would garble every message, and so reveal the secret anyway.
const SHORTEST_SECRET: usize = 3;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Masks the passwords and signatures of any URLs in `prose`. A `${NAME}` reference is not secret, and is kept.
pub fn text(prose: &str) -> Cow<'_, str> {
    static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
        let parameter = format!(r"[?&][\w-]*(?:{CREDENTIAL}|sig|signature)=");
        pattern(&format!(r#"(?i)(://[^\s/:@]*:)[^\s$/][^\s/]*(@)|({parameter})[^\s&$`"')][^\s&`"')]*"#))
    });
    if prose.contains("://") { IN_URL.replace_all(prose, format!("$1$3{MASK}$2")) } else { prose.into() }
}

/// Removes the user, password and query parameters from a URL. A local path is returned unchanged.
pub fn url(path: &str) -> String {
    let Some(UrlParts { scheme, credentials, place, parameters }) = UrlParts::of(path) else {
        return path.to_owned();
    };
    match Service::of(path) {
        Some(Service::Local) => path.to_owned(),
        // In an object store URL, `?` may be a glob character, and Azure puts the container where the user would be.
        Some(Service::S3 | Service::Azure | Service::Gcs) => {
            let container = credentials.filter(|name| !name.contains(':')).map(|name| format!("{name}@"));
            let glob = parameters.filter(|rest| !rest.contains('=')).map(|rest| format!("?{rest}"));
            format!("{scheme}://{}{place}{}", container.unwrap_or_default(), glob.unwrap_or_default())
        }
        _ => format!("{scheme}://{place}"),
    }
}

/// Replaces anything that looks like a credential in a dictionary line with stars. Every other character keeps its
/// column.
pub fn snippet(line: &str) -> String {
    static SECRETS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let option =
            format!(r#"(?i)((?:{CREDENTIAL})["']?\s*[:=]\s*)("[^"]*"?|'[^']*'?|[^\s{{\[][^,}}]*)()"#);
        [r"(://)(\S+)(@)", r#"(://[^\s?]*\?)([^\s"']+)()"#, &option].map(pattern)
    });
    // Match every pattern against the original line. Masking in turn could hide the rest of a secret from a later
    // pattern.
    let found = SECRETS.iter().flat_map(|secret| secret.captures_iter(line));
    let hidden: Vec<_> = found.filter_map(|found| Some(found.get(2)?.range())).collect();
    line.char_indices()
        .map(|(at, c)| if hidden.iter().any(|span| span.contains(&at)) { '*' } else { c })
        .collect()
}

/// Masks, in a server's message, the secrets that were sent to that server.
pub fn secrets<'a>(message: &str, sent: impl IntoIterator<Item = &'a String>) -> String {
    let sent = sent.into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET);
    sent.fold(message.to_owned(), |message, secret| message.replace(secret, MASK))
}

/// Masks all quoted text in a message. Use it when there is no way to know which parts are data.
pub fn quotations(message: &str) -> Cow<'_, str> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|`[^`]*`"#));
    QUOTED.replace_all(message, MASK)
}

/// Masks the values of the columns for which `is_hidden` is true, and values that may span records. Returns whether any
/// value changed.
pub fn cells(cells: &mut IndexMap<String, Option<String>>, is_hidden: impl Fn(&str) -> bool) -> bool {
    let mut was_shown = false;
    for (name, value) in cells.iter_mut().filter_map(|(name, value)| Some((name, value.as_mut()?))) {
        if value != MASK && (is_hidden(name) || spans_records(value)) {
            (*value, was_shown) = (MASK.to_owned(), true);
        }
    }
    was_shown
}

/// Whether a value may contain other columns' values, as when an unbalanced quote has swallowed the following lines.
pub fn spans_records(value: &str) -> bool {
    value.contains(['\n', '\r']) && value.contains([',', ';', '\t', '|'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_loses_the_credentials_of_its_urls_and_nothing_else() {
        for (prose, shown) in [
            (
                "cannot reach postgres://me:hunter2@db/x: refused",
                "cannot reach postgres://me:***@db/x: refused",
            ),
            ("`https://h/a?x=1&sig=hunter2&y=2` is gone", "`https://h/a?x=1&sig=***&y=2` is gone"),
            (
                "for url (https://h/?X-Amz-Security-Token=hunter2)",
                "for url (https://h/?X-Amz-Security-Token=***)",
            ),
        ] {
            assert_eq!(text(prose), shown);
        }
        for prose in
            ["write `postgres://user:${PASSWORD}@host/name`", "abfss://box@account/a", "https://h:8/a@b"]
        {
            assert_eq!(text(prose), prose);
        }
    }

    #[test]
    fn a_url_is_shown_without_its_secrets() {
        for (url, shown) in [
            ("postgres://me:p@ss/w?rd@host:5432/shop?sslmode=require", "postgres://host:5432/shop"),
            ("mysql://host/shop?user=a@b&password=hunter2", "mysql://host/shop"),
            ("https://token@host/a@b/c.csv?sig=hunter2", "https://host/a@b/c.csv"),
            ("https://host:8443/a@b.csv", "https://host:8443/a@b.csv"),
            ("s3://key:hun/ter2@bucket/in/?.csv", "s3://bucket/in/?.csv"),
            (
                "abfss://box@me.dfs.core.windows.net/in?sv=1&sig=hunter2",
                "abfss://box@me.dfs.core.windows.net/in",
            ),
            ("sqlite:///data/a@b.db", "sqlite:///data/a@b.db"),
            ("in/a?b=c@d", "in/a?b=c@d"),
        ] {
            assert_eq!(super::url(url), shown);
        }
    }
}
