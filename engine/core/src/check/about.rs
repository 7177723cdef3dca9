//! Checks a table's `owner`, `tags` and `consumers`.

use super::columns::Columns;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, Table, text, texts};
use crate::document::Cursor;
use crate::plan::{About, Consumer};
use crate::suggest::code;
use crate::url;

pub(super) fn check(
    written: &Table,
    columns: &Columns,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> About {
    let mut about = About { owner: text(&written.owner), ..About::default() };
    if about.owner.as_ref().is_some_and(|owner| owner.trim().is_empty()) {
        let diagnostic = at.get("owner").error(Code::InvalidValue, "`owner` is empty");
        diagnostics.push(diagnostic.with_help("name a team or a person, or remove the key"));
    }
    for tag in texts(&written.tags) {
        if !tag.trim().is_empty() && !about.tags.contains(&tag) {
            about.tags.push(tag);
        }
    }
    for at in written.consumers.as_ref().and(at.get("consumers").items()).into_iter().flatten() {
        let Some(consumer) = consumer(at, columns, diagnostics) else { continue };
        if about.consumers.iter().any(|known| (&known.name, known.kind) == (&consumer.name, consumer.kind)) {
            let diagnostic =
                at.error(Code::InvalidValue, format!("{} is listed twice", code(&consumer.name)));
            diagnostics.push(diagnostic.with_help("list it once, with all the columns that it reads"));
        }
        about.consumers.push(consumer);
    }
    about
}

/// A consumer is a mapping, or just its name.
fn consumer(at: Cursor, columns: &Columns, diagnostics: &mut Vec<Diagnostic>) -> Option<Consumer> {
    let written: dictionary::Consumer = at.read();
    let name = at.scalar().map(|(_, name)| name.to_owned()).or_else(|| text(&written.name))?;
    if name.trim().is_empty() {
        let diagnostic = at.error(Code::InvalidValue, "a consumer has no name");
        diagnostics.push(diagnostic.with_help("name the dashboard or the pipeline"));
    }
    diagnostics.extend(written.url.as_deref().and_then(|url| url_diagnostic(url, at.get("url"))));
    let read = written.columns.iter().flatten().enumerate().filter_map(|(index, name)| {
        let found = columns.find(name, &at.get("columns").item(index).place(), diagnostics)?;
        Some(columns.all[found].planned.name.clone())
    });
    Some(Consumer {
        name,
        kind: written.kind.unwrap_or_default(),
        columns: read.collect(),
        owner: text(&written.owner),
        description: text(&written.description),
        url: written.url,
    })
}

/// Checks a consumer's URL. It becomes a link in catalogs, so it must not run a script or contain a credential.
fn url_diagnostic(url: &str, at: Cursor) -> Option<Diagnostic> {
    let is_web = url::scheme(url).is_some_and(|scheme| ["http", "https"].contains(&&*scheme.to_lowercase()));
    let host = url.split(['/', '?', '#']).nth(2).unwrap_or_default();
    let is_secret = |parameter: &str| {
        let name = parameter.split('=').next().unwrap_or_default().to_lowercase();
        ["token", "password", "secret", "apikey", "api_key"].iter().any(|end| name.ends_with(end))
    };
    let (message, help) = if !is_web || host.is_empty() || url.contains(char::is_control) {
        ("`url` is not a web address", "begin it with `https://` or `http://`")
    } else if host.contains('@') {
        ("`url` holds credentials, which catalogs would show", "remove the part before `@`")
    } else if url.split(['?', '&']).skip(1).any(is_secret) {
        ("`url` holds credentials, which catalogs would show", "remove its token, password or key")
    } else {
        return None;
    };
    Some(Diagnostic { snippet: None, length: None, ..at.error(Code::InvalidValue, message).with_help(help) })
}
