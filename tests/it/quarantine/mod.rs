//! `quarantine list`, `export`, `replay` and `discard`.

mod export;
mod list;
mod replay;
mod revert;
mod sensitive;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

/// The table `t`, which quarantines a row whose `k` is not a number or whose `v` is `bad`.
fn orders() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define(
        "t",
        &json!({
            "table": {"on_invalid_row": "QUARANTINE"},
            "columns": {"k": {"data_type": "int"}, "v": {"data_type": "string"}},
            "quality_rules": {"good": {"type": "expression", "expr": "v <> 'bad'", "severity": "QUARANTINE"}},
        }),
    );
    sandbox
}

/// The table of `orders`, with this file loaded.
fn with_quarantined(csv: &str) -> Sandbox {
    let sandbox = orders();
    sandbox.write("in/t/1.csv", csv);
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox
}

fn relax(sandbox: &Sandbox) {
    sandbox.define("t", &json!({"quality_rules": {"good": {"active": false}}}));
}

/// Runs an action on `t`, and returns its entry in the JSON output.
#[track_caller]
fn table(sandbox: &Sandbox, action: &[&str], exit: i32) -> Value {
    sandbox.json(&[&["quarantine"], action, &["d/t.yaml"]].concat(), exit)["tables"][0].take()
}

/// The lines of the open rows.
fn open(sandbox: &Sandbox) -> Vec<String> {
    let rows = sandbox.select("t_quarantine", "_source_line, _status");
    rows.iter().filter_map(|row| row.strip_suffix(" | open")).map(str::to_owned).collect()
}

/// An export, as the cells of a spreadsheet.
struct Sheet {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Sheet {
    fn export(sandbox: &Sandbox) -> Self {
        let exported = table(sandbox, &["export", "--out", "fix.csv"], 0);
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).from_path(sandbox.path("fix.csv")).unwrap();
        let mut rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
        assert_eq!(exported["exported"], rows.len() - 1);
        Self { header: rows.remove(0), rows }
    }

    fn set(&mut self, row: usize, column: &str, cell: &str) {
        self.rows[row][self.header.iter().position(|name| name == column).unwrap()] = cell.to_owned();
    }

    fn edited(mut self, edit: impl Fn(&str) -> String) -> Self {
        self.rows.iter_mut().flatten().for_each(|cell| *cell = edit(cell));
        self
    }

    fn text(&self, delimiter: u8) -> String {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        [&self.header].into_iter().chain(&self.rows).for_each(|row| writer.write_record(row).unwrap());
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }

    fn replay(&self, sandbox: &Sandbox) -> Output {
        sandbox.write("fix.csv", self.text(b','));
        sandbox.run(&["quarantine", "replay", "d/t.yaml", "--from", "fix.csv"])
    }
}
