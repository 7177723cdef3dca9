//! Checks a database source, and whether the dictionary allows it to be read incrementally.

use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary;
use crate::document::Cursor;
use crate::paths::{is_name, url_diagnostic};
use crate::plan::{Database, Extract, Lookback, Plan, Span, Value, WriteMode};
use crate::suggest::code;

pub(super) fn check(
    written: &dictionary::Source,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Database> {
    let Some(url) = written.database.as_ref().map(|url| url.0.trim()) else {
        let diagnostic =
            || at.get("lookback").name().error(Code::InvalidSource, "`lookback` is for a database");
        let is_misplaced = written.lookback.is_some() && !at.get("database").is_given();
        diagnostics
            .extend(is_misplaced.then(|| diagnostic().with_help("remove it, or give `source.database`")));
        return None;
    };
    diagnostics.extend(
        Some(url).filter(|url| !is_name(url)).and_then(|url| url_diagnostic(url, at.get("database"))),
    );
    let given = |text: &Option<String>| {
        text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let extract =
        given(&written.table).map(Extract::Table).or_else(|| given(&written.query).map(Extract::Query));
    if written.path.is_some()
        || (extract.is_none() && !at.get("table").is_invalid() && !at.get("query").is_invalid())
    {
        let diagnostic = at
            .get("database")
            .name()
            .error(Code::InvalidSource, "a database is read by `table` or by `query`");
        diagnostics.push(diagnostic.with_help("give one of those two, and no `path`"));
    }
    let lookback = written.lookback.as_ref().and_then(|text| {
        let read =
            text.trim().parse().map(Lookback::Number).or_else(|_| Span::parse(text).map(Lookback::Time));
        let diagnostic = |help| {
            at.get("lookback")
                .error(Code::InvalidValue, format!("`lookback` cannot be {}", code(text)))
                .with_help(help)
        };
        read.map_err(|help| diagnostics.push(diagnostic(help))).ok()
    });
    Some(Database { connection: crate::redact::url(url), extract: extract?, lookback })
}

/// Checks that the write mode, key and `lookback` suit a database source. The plan must have no other error.
pub(super) fn check_incremental(plan: &Plan, dictionary: Cursor) -> Option<Diagnostic> {
    let database = plan.source.database.as_ref()?;
    let mode = dictionary.get("table").get("write_mode");
    let lookback = dictionary.get("source").get("lookback");
    let Some(version) = plan.watermark_column().map(|column| &plan.columns[column]) else {
        if database.lookback.is_some() {
            let diagnostic =
                lookback.name().error(Code::InvalidSource, "`lookback` has no watermark to look back from");
            return Some(
                diagnostic
                    .with_help("it needs a `delta_column`, and neither `overwrite` nor `delete_missing`"),
            );
        }
        return (plan.write_mode == WriteMode::Append).then(|| {
            let diagnostic = mode.warning(
                Code::RepeatsRows,
                "with no `delta_column`, each run appends all the database's rows again",
            );
            diagnostic.with_help(
                "give a key and a `delta_column` to read only new rows, or use `overwrite` or `merge`",
            )
        });
    };
    let name = code(&version.name);
    let kind = &version.data_type;
    match database.lookback {
        _ if plan.key().is_empty() => {
            let diagnostic = mode.error(
                Code::WriteMode,
                "an incremental `append` needs a key, to recognize the rows that it reads again",
            );
            Some(diagnostic.with_help("add `key: true` to the columns that identify a row"))
        }
        Some(Lookback::Time(_)) if !kind.is_time() => {
            let diagnostic = lookback
                .error(Code::InvalidValue, format!("`lookback` is a time, but {name} is of type {kind}"));
            Some(diagnostic.with_help("give a whole number for a numeric `delta_column`"))
        }
        Some(Lookback::Number(1..)) if !kind.is_number() => {
            let diagnostic = lookback
                .error(Code::InvalidValue, format!("`lookback` is a number, but {name} is of type {kind}"));
            Some(
                diagnostic.with_help("give a time with its unit, such as `2 hours`, for a date or timestamp"),
            )
        }
        _ if version.value != Value::Read => {
            let diagnostic = dictionary.get("source").get("database").name();
            let diagnostic = diagnostic.warning(
                Code::FullRead,
                format!("{name} is computed, so each run reads all the database's rows"),
            );
            Some(diagnostic.with_help("compute it in `source.query`, where the database can filter by it"))
        }
        _ => None,
    }
}
