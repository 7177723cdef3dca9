//! Generates the function reference from the function table.

use super::declaration::Signature;
use super::parameter::WORDS;
use super::{GROUPS, refused};
use crate::expr::aggregate;

const OPENING: &str = "\
# Functions

These are the functions that an [expression](expressions.md) may call. Each gives what Spark 4 gives in ANSI
mode and UTC, except `secret` and `is_format`, which are Ingestia's own. A NULL argument gives NULL unless
the description says otherwise. Where a function *raises*, that one row is invalid.

This page is generated from the table in `engine/core/src/expr/signatures/`. After a change there, run
`INGESTIA_BLESS=1 cargo test -p ingestia-core reference`.

An argument is cast to its parameter's type as Spark does it: text to any plain type and back, a number to
any other, a date or timestamp to any other. `= value` is a default, and `...` is any number of arguments.
Besides types, parameters take:

| Word | Takes |
|---|---|
";

/// The text of docs/reference/functions.md.
pub fn reference() -> String {
    let mut page = String::from(OPENING);
    page.extend(WORDS.map(|(word, meaning)| format!("| `{word}` | {meaning} |\n")));
    for (title, entries) in GROUPS {
        page += &format!("\n## {title}\n\n| Function | Gives | Description |\n|---|---|---|\n");
        page.extend(entries.iter().map(|entry| row(&Signature::read(entry))));
    }
    page += "\n## Aggregates\n\nOnly a [rule of type `aggregate`](dictionary.md#rules-on-a-whole-run) may call these. \
             They pass over NULL, and\neach takes `DISTINCT` and `FILTER (WHERE condition)`. Of no rows a count is 0, \
             and the others are NULL.\n\n| Function | Description |\n|---|---|\n";
    page.extend(aggregate::reference());
    page +=
        "\n## Refused\n\n`validate` refuses these and every other function, with the place of the call.\n\n";
    page += "| Functions | Why | Instead |\n|---|---|---|\n";
    for (names, why, instead) in refused::REFUSED {
        page += &format!("| `{}` | Each {why}. | {instead} |\n", names.replace(' ', "`, `"));
    }
    page
}

fn row(signature: &Signature) -> String {
    let mut names = signature.names();
    let usage = signature.usage(names.next().unwrap_or_default());
    let aliases: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    let also = if aliases.is_empty() { String::new() } else { format!(" Also {}.", aliases.join(", ")) };
    let result = signature.result.replace('<', "\\<");
    format!("| `{usage}` | {result} | {}{also} |\n", signature.entry.2.replace('|', "\\|"))
}
