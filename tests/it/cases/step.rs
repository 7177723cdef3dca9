//! One step of a case: files change, a command runs, and its results are compared.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::expected::Expected;
use crate::support::{Output, Sandbox};

/// One entry of a case's `steps`.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    define: IndexMap<String, Value>,
    remove: Vec<String>,
    r#move: IndexMap<String, String>,
    copy: IndexMap<String, String>,
    pack: Vec<String>,
    write: IndexMap<String, String>,
    age: IndexMap<String, u64>,
    pub env: BTreeMap<String, String>,
    run: Option<Words>,
    exit: i32,
    says: Vec<String>,
    never_says: Vec<String>,
    expect: IndexMap<String, Expected>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Words {
    Line(String),
    List(Vec<String>),
}

impl Step {
    /// Runs the step. `placement` has extra flags for an `apply` that is not a dry run.
    pub fn run(&self, sandbox: &Sandbox, placement: &[&str]) {
        self.remove.iter().for_each(|name| sandbox.remove(name));
        self.r#move.iter().for_each(|(from, to)| sandbox.rename(from, to));
        self.copy.iter().for_each(|(from, to)| sandbox.write(to, fs::read(sandbox.path(from)).unwrap()));
        self.pack.iter().for_each(|name| sandbox.gzip(name));
        self.write.iter().for_each(|(name, content)| sandbox.write(name, content));
        self.age.iter().for_each(|(name, minutes)| sandbox.age(name, Duration::from_secs(minutes * 60)));
        self.define.iter().for_each(|(name, patch)| sandbox.define(name, patch));
        let words: Vec<&str> = match &self.run {
            None => vec!["apply", "d"],
            Some(Words::Line(line)) => line.split_whitespace().collect(),
            Some(Words::List(words)) => words.iter().map(String::as_str).collect(),
        };
        let words: Vec<_> = words.into_iter().map(|word| with_run_id(sandbox, word)).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let mut output = match words[..] {
            ["apply", ..] => self.apply(sandbox, &words, placement),
            ["revert", ..] | ["quarantine", "replay" | "discard", ..] => self.apply(sandbox, &words, &[]),
            _ => self.command(sandbox, &words),
        };
        output = self.says.iter().fold(output.exits(self.exit), |output, words| output.says(words));
        for words in &self.never_says {
            assert!(!output.text().contains(words), "{words:?} is in:\n{}", output.text());
        }
        let json = output.json();
        self.expect.iter().for_each(|(table, expected)| expected.check(sandbox, table, &json));
    }

    fn command(&self, sandbox: &Sandbox, words: &[&str]) -> Output {
        Output::of(sandbox.command(words).args(["--format", "json"]).envs(&self.env))
    }

    /// Runs `apply` and checks two guarantees: a dry run writes nothing and reports what the real run does, and a run
    /// that does not commit leaves its table's files unchanged.
    fn apply(&self, sandbox: &Sandbox, words: &[&str], placement: &[&str]) -> Output {
        let before = sandbox.lake();
        let is_dry = words.contains(&"--dry-run");
        let dry = self.command(sandbox, &[words, if is_dry { &[] } else { &["--dry-run"] }].concat());
        assert!(sandbox.lake() == before, "the dry run changed the lake");
        if is_dry {
            return dry;
        }
        let real = self.command(sandbox, &[words, placement].concat()).exits(self.exit);
        let (json, after) = (real.json(), sandbox.lake());
        // Which rows were counted before such an error depends on the threads, or on how the file was split.
        let code = &json["diagnostics"][0]["code"];
        let is_cut_short = code == "order_unknown" || (code == "unclosed_quote" && !placement.is_empty());
        let comparable =
            |json: &Value| if is_cut_short { json["diagnostics"].clone() } else { results(json) };
        assert_eq!(
            (dry.exit, comparable(&dry.json())),
            (real.exit, comparable(&json)),
            "the dry run differs\n{}",
            dry.text()
        );
        for table in json["tables"].as_array().unwrap().iter().filter(|table| table["status"] != "applied") {
            let name = table["table"].as_str().unwrap();
            // An unchanged table may record a move or a comparison in its log, but must write no other file.
            let counts = |path: &&PathBuf| table["status"] != "unchanged" || !is_log_entry(path);
            let files = |lake| delta_files(lake, name).into_iter().filter(counts).collect::<Vec<_>>();
            assert_eq!(files(&before), files(&after), "{name} changed, but did not commit");
        }
        real
    }
}

/// Expands an argument: `@t:2` stands for the id of the second run that committed to the table `t`.
fn with_run_id(sandbox: &Sandbox, word: &str) -> String {
    let Some((table, number)) = word.strip_prefix('@').and_then(|run| run.split_once(':')) else {
        return word.to_owned();
    };
    let history = sandbox.json(&["history", &format!("d/{table}.yaml")], 0);
    let mut landed =
        history["tables"][0]["runs"].as_array().unwrap().iter().filter(|run| run["status"] == "applied");
    landed.nth(number.parse::<usize>().unwrap() - 1).unwrap()["run_id"].as_str().unwrap().to_owned()
}

fn results(json: &Value) -> Value {
    let verdict = |table: &Value| {
        json!([table["table"], table["status"], table["rows"], table["rules"], table["reverted"]])
    };
    json["tables"].as_array().unwrap().iter().map(verdict).collect()
}

fn is_log_entry(path: &Path) -> bool {
    path.iter().any(|part| part == "_delta_log")
}

/// The files of a table and of its quarantine, apart from the records of its runs.
fn delta_files<'a>(lake: &'a BTreeMap<PathBuf, Vec<u8>>, table: &str) -> Vec<&'a PathBuf> {
    let folder = table.replace('.', "/");
    let inside =
        |path: &&PathBuf| path.starts_with(&folder) || path.starts_with(format!("{folder}_quarantine"));
    lake.keys().filter(inside).filter(|path| path.iter().all(|part| part != "_ingestia")).collect()
}
