//! `sensitive` across tables, marking a column later, and `erase`.

mod erase;
mod erase_layers;
mod inheritance;
mod marked_later;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

/// The files of the lake that contain this text, in any letter case: in their name, their bytes or their rows.
fn files_containing(sandbox: &Sandbox, text: &str) -> Vec<String> {
    let readable = |(path, bytes): (std::path::PathBuf, Vec<u8>)| {
        let mut all = format!("{} {}", path.display(), String::from_utf8_lossy(&bytes));
        if let Ok(file) = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)) {
            let batches: Vec<_> = file.build().unwrap().map(Result::unwrap).collect();
            all += &arrow::util::pretty::pretty_format_batches(&batches).unwrap().to_string();
        }
        all.to_lowercase().contains(&text.to_lowercase()).then(|| path.display().to_string())
    };
    sandbox.lake().into_iter().filter_map(readable).collect()
}

/// Like [`files_containing`], but ignores the content of data files.
fn metadata_containing(sandbox: &Sandbox, text: &str) -> Vec<String> {
    let mut found = files_containing(sandbox, text);
    found.retain(|path| !path.ends_with(".snappy.parquet") || path.contains(text));
    found
}

/// Builds columns from strings of the form `name: type`, optionally followed by flags.
fn columns(written: &[&str]) -> Value {
    let column = |written: &&str| {
        let (name, rest) = written.split_once(": ").unwrap();
        let mut words = rest.split(' ');
        let mut column = json!({"data_type": words.next()});
        words.for_each(|flag| column[flag] = true.into());
        (name.to_owned(), column)
    };
    Value::Object(written.iter().map(column).collect())
}

fn table(name: &str) -> Value {
    json!({"path": null, "table": format!("main.s.{name}")})
}

fn query(sql: &str) -> Value {
    json!({"path": null, "query": sql})
}

fn mode(write_mode: &str) -> Value {
    json!({"write_mode": write_mode})
}

fn rule(expr: &str, severity: &str) -> Value {
    json!({"r": {"type": "expression", "expr": expr, "severity": severity}})
}

fn foreign_key(column: &str, table: &str, theirs: &str) -> Value {
    let reference = json!({"table": table, "columns": [theirs]});
    json!({"known": {"type": "foreign_key", "columns": [column], "reference": reference, "severity": "QUARANTINE"}})
}

fn apply(sandbox: &Sandbox) -> Value {
    sandbox.json(&["apply", "d"], 0)
}

#[track_caller]
fn erase(sandbox: &Sandbox, table: &str, matched: &str) -> Output {
    sandbox.run(&["erase", "d", "--table", table, "--match", matched, "--yes"]).exits(0)
}
