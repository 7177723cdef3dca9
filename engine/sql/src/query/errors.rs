//! Converts query failures to diagnostics, and classifies them as usage or environment errors.

use arrow::error::ArrowError;
use datafusion::common::{SchemaError, TableReference};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use ingestia_common::error::Error;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::TableRef;
use ingestia_core::suggest::{closest, code, hint, list};

/// Returns a usage error with the code `bad_query`.
pub fn bad_query(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::usage(Diagnostic::error(Code::BadQuery, message).with_help(help))
}

pub(super) fn not_read_only() -> Error {
    let diagnostic = Diagnostic::error(Code::NotReadOnly, "a query can only read the lake's tables");
    Error::usage(diagnostic.with_help("use SELECT, EXPLAIN, DESCRIBE or SHOW TABLES"))
}

pub(super) fn unknown_table<'a>(
    written: &TableReference,
    stored: impl Iterator<Item = &'a TableRef>,
) -> Error {
    let stored: Vec<_> = stored.collect();
    let meant = closest(written.table(), stored.iter().map(|table| table.name.as_str()));
    let help = match meant {
        _ if stored.is_empty() => {
            "the lake has no tables; run `ingestia apply` first, or pass --lake".to_owned()
        }
        Some(meant) => {
            format!("did you mean {}?", names(stored.into_iter().filter(|table| table.name == meant)))
        }
        None => "SHOW TABLES lists them".to_owned(),
    };
    let message = format!("the lake has no table {}", code(&written.to_string()));
    Error::usage(Diagnostic::error(Code::UnknownTable, message).with_help(help))
}

pub(super) fn ambiguous_table<'a>(
    written: &TableReference,
    found: impl Iterator<Item = &'a TableRef>,
) -> Error {
    bad_query(
        format!("several tables are named {}", code(&written.to_string())),
        format!("write {}", names(found)),
    )
}

fn names<'a>(tables: impl Iterator<Item = &'a TableRef>) -> String {
    list(tables.map(|table| code(&table.to_string())), "or")
}

/// Converts a DataFusion error by its root cause.
pub fn convert_error(error: DataFusionError) -> Error {
    let bad = |text: String| {
        Error::usage(Diagnostic::error(Code::BadQuery, text.split_whitespace().collect::<Vec<_>>().join(" ")))
    };
    match error.find_root() {
        DataFusionError::SQL(cause, _) => bad(match cause.as_ref() {
            ParserError::TokenizerError(text) | ParserError::ParserError(text) => format!("bad SQL: {text}"),
            ParserError::RecursionLimitExceeded => "the query is nested too deeply".to_owned(),
        }),
        DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let message = format!("unknown column {}", code(&field.flat_name()));
                let help = hint(field.name(), valid_fields.iter().map(|column| column.name()));
                Error::usage(Diagnostic::error(Code::UnknownColumn, message).with_help(help))
            }
            other => bad(other.to_string()),
        },
        DataFusionError::Plan(text)
        | DataFusionError::Execution(text)
        | DataFusionError::NotImplemented(text) => bad(text.clone()),
        DataFusionError::ArrowError(cause, _) if is_computed(cause) => bad(cause.to_string()),
        DataFusionError::ResourcesExhausted(_) => Error::environment(
            Diagnostic::error(Code::OutOfMemory, "the query needs more memory than it may take")
                .with_help("raise --memory-limit"),
        ),
        DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_) => Error::internal(error),
        // The optimizer passes on the regex parser's error, whose type DataFusion does not export.
        DataFusionError::External(cause) if cause.to_string().starts_with("regex") => bad(cause.to_string()),
        // A filter that is pushed down into a file reader fails as a reader error, with its cause only as text.
        other if other.message().contains("evaluating filter predicate") => bad(other.message().into_owned()),
        other => Error::environment(Diagnostic::error(
            Code::Storage,
            format!("cannot read a table: {}", other.message()),
        )),
    }
}

/// Whether Arrow failed on a value, such as a division by zero, rather than on a file.
fn is_computed(error: &ArrowError) -> bool {
    !matches!(error, ArrowError::IoError(..) | ArrowError::ParquetError(_) | ArrowError::ExternalError(_))
}
