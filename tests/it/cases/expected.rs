//! What a step expects of one table. Omitted fields are not compared.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::support::Sandbox;

/// The expected output and content of one table.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Expected {
    status: Option<String>,
    rows: Option<BTreeMap<String, u64>>,
    failed: Option<BTreeMap<String, u64>>,
    lines: BTreeMap<String, Vec<u64>>,
    changes: Option<Vec<String>>,
    pending: Option<Vec<String>>,
    moved: Option<BTreeMap<String, String>>,
    restored: Option<u64>,
    left: Option<Vec<Value>>,
    feed: Option<String>,
    exists: Option<bool>,
    version: Option<u64>,
    stored: Option<String>,
    quarantine: Option<String>,
}

impl Expected {
    pub fn check(&self, sandbox: &Sandbox, table: &str, json: &Value) {
        let full_name = if table.contains('.') { table.to_owned() } else { format!("main.s.{table}") };
        let reported = items(json, "tables").find(|entry| entry["table"] == full_name.as_str());
        self.check_output(reported.unwrap_or(&Value::Null), &format!("{table} in {json}"));
        if self.exists.is_some() || self.version.is_some() {
            let version = sandbox.version(table);
            same(&self.exists, || version.is_some(), "exists", table);
            same(&self.version.map(Some), || version, "version", table);
        }
        if let Some(columns) = &self.feed {
            same(
                &Some(sandbox.select(table, columns)),
                || sandbox.replay_feed(table, columns),
                "the feed",
                table,
            );
        }
        for (table, grid) in
            [(table.to_owned(), &self.stored), (format!("{table}_quarantine"), &self.quarantine)]
        {
            let mut rows = grid.iter().flat_map(|grid| grid.lines()).map(cells);
            if let Some(columns) = rows.next() {
                let mut rows: Vec<_> = rows.map(|row| row.join(" | ")).collect();
                rows.sort();
                same(&Some(rows), || sandbox.select(&table, &columns.join(", ")), "the rows", &table);
            }
        }
    }

    fn check_output(&self, reported: &Value, context: &str) {
        let texts = |list, key| items(reported, list).map(|item| text(&item[key])).collect::<Vec<_>>();
        let rows = || {
            counts(
                reported["rows"].as_object().expect(context).iter().map(|(outcome, n)| (outcome.clone(), n)),
            )
        };
        let failed = || counts(items(reported, "rules").map(|rule| (text(&rule["name"]), &rule["failed"])));
        let classes = || {
            let mut classes = texts("changes", "class");
            classes.dedup();
            classes
        };
        same(&self.status, || text(&reported["status"]), "status", context);
        same(&self.rows, rows, "rows", context);
        same(&self.failed, failed, "failed", context);
        same(&self.changes, classes, "changes", context);
        same(&self.pending, || texts("pending_files", "file"), "pending", context);
        let moves = || texts("moved", "from").into_iter().zip(texts("moved", "to")).collect();
        same(&self.moved, moves, "moved", context);
        let reverted = &reported["reverted"];
        same(&self.restored.map(Some), || reverted["restored"].as_u64(), "restored", context);
        same(&self.left, || items(reverted, "left_keys").cloned().collect(), "left", context);
        for (name, lines) in &self.lines {
            let rule = items(reported, "rules").filter(|rule| rule["name"] == name.as_str());
            let samples =
                rule.flat_map(|rule| items(rule, "samples")).filter_map(|sample| sample["line"].as_u64());
            same(&Some(lines.clone()), || samples.collect(), "lines", context);
        }
    }
}

fn same<T: PartialEq + std::fmt::Debug>(
    expected: &Option<T>,
    found: impl FnOnce() -> T,
    what: &str,
    context: &str,
) {
    if let Some(expected) = expected {
        let found = found();
        assert!(found == *expected, "{what}:\n   found {found:?}\nexpected {expected:?}\nof {context}");
    }
}

fn items<'a>(json: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    json[key].as_array().into_iter().flatten()
}

fn text(json: &Value) -> String {
    json.as_str().unwrap_or("(none)").to_owned()
}

/// The counts that are not zero.
fn counts<'a>(all: impl Iterator<Item = (String, &'a Value)>) -> BTreeMap<String, u64> {
    all.filter_map(|(name, count)| Some((name, count.as_u64().filter(|count| *count > 0)?))).collect()
}

fn cells(line: &str) -> Vec<&str> {
    line.split(" | ").map(str::trim).collect()
}
