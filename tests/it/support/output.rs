//! Assertions on the output and exit status of one run of the binary.

use std::process::Command;

use serde_json::Value;

const OUTCOMES: [&str; 8] =
    ["inserted", "updated", "unchanged", "superseded", "deleted", "quarantined", "skipped", "filtered"];

/// The exit status and the output of one command.
pub struct Output {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    /// No input may make the binary panic, crash or print anything but UTF-8.
    pub fn from(done: std::process::Output) -> Self {
        let (stdout, stderr) =
            (String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        let exit = done.status.code().unwrap_or_else(|| panic!("{}\n{stderr}", done.status));
        Self { exit, stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, exit: i32) -> Self {
        assert!(self.exit == exit, "exit {}, not {exit}\n{}", self.exit, self.text());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text().contains(words), "{words:?} is not in:\n{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Parses the JSON object on standard output, and asserts that every row of a committed run has exactly one
    /// outcome.
    #[track_caller]
    pub fn json(&self) -> Value {
        let json: Value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}\n{}", self.text()));
        assert!(json["format_version"] == 1 && json["diagnostics"].is_array(), "{json}");
        for table in json["tables"].as_array().unwrap() {
            if let (Some("applied"), Some(rows)) = (table["status"].as_str(), table.get("rows")) {
                let accounted: u64 = OUTCOMES.iter().map(|outcome| rows[outcome].as_u64().unwrap()).sum();
                assert_eq!(rows["read"], accounted, "{rows}");
            }
        }
        json
    }
}
