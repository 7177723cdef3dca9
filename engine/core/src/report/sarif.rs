//! SARIF 2.1.0, for code scanning. A failed rule is one result: at its line in the dictionary, with the
//! source's lines as related locations.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::conclusion::{own_message, wants};
use super::model::{DictionaryPosition, Report, TableReport, errors_first};
use crate::diagnostic::Diagnostic;
use crate::outcome::{RuleResult, Status};
use crate::plan::Severity;
use crate::report::describe::values;
use crate::words::{clipped, inert, number, place};

/// GitHub's limits on the number of results shown and the length of a description.
const MAX_RESULTS: usize = 5000;
const MAX_TEXT_CHARS: usize = 1000;

struct Log<'a> {
    report: &'a Report,
    /// The rule descriptors, by id.
    rules: IndexMap<String, Value>,
    results: Vec<Value>,
    notifications: Vec<Value>,
}

impl Report {
    pub fn sarif(&self) -> String {
        let mut log =
            Log { report: self, rules: IndexMap::new(), results: Vec::new(), notifications: Vec::new() };
        errors_first(&self.diagnostics)
            .into_iter()
            .for_each(|diagnostic| log.add_diagnostic(diagnostic, None));
        for table in &self.tables {
            table.problems().into_iter().for_each(|diagnostic| log.add_diagnostic(diagnostic, Some(table)));
            table.failed_rules().into_iter().for_each(|rule| log.add_rule(table, rule));
        }
        log.cut();
        let has_run = !self.diagnostics.iter().any(Diagnostic::is_error)
            && self.tables.iter().all(|table| table.outcome.status != Status::Failed);
        let rules = Vec::from_iter(log.rules.into_values());
        let run = json!({
            "tool": {"driver": {"name": "Ingestia", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": has_run, "toolExecutionNotifications": log.notifications}],
            "columnKind": "unicodeCodePoints",
            "results": log.results,
        });
        let schema = "https://json.schemastore.org/sarif-2.1.0.json";
        format!("{:#}\n", json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
    }
}

impl Log<'_> {
    fn add_rule(&mut self, table: &TableReport, rule: &RuleResult) {
        let mut links = Vec::new();
        let mut related = Vec::new();
        for sample in &rule.samples {
            let Some(mut location) = self.location(&sample.file, sample.line, None) else { continue };
            let raw = own_message(rule, sample).map_or_else(|| values(sample), str::to_owned);
            location["id"] = json!(related.len() + 1);
            location["message"] = message(if raw.is_empty() { &sample.message } else { &raw });
            links.push(format!("[{}]({})", text(&place(&sample.file, sample.line)), location["id"]));
            related.push(location);
        }
        let seen = if links.is_empty() { String::new() } else { format!(" See {}.", links.join(", ")) };
        let raw = format!(
            "{} of {} failed {}: {}",
            table.failures_in_words(rule),
            table.outcome.table,
            rule.name,
            wants(rule)
        );
        let level = if rule.severity == Severity::Error { "error" } else { "warning" };
        let index = self.describe(&rule.name, &wants(rule), rule.description.as_deref(), level);
        let spot = table.spots.get(&rule.name).unwrap_or(&table.home);
        self.results.push(json!({
            "ruleId": inert(&rule.name),
            "ruleIndex": index,
            "level": level,
            "message": {"text": format!("{}.{seen}", text(&raw))},
            "locations": Vec::from_iter(self.spot(spot)),
            "relatedLocations": related,
            "occurrenceCount": rule.failed,
            "partialFingerprints": {"tableAndRule/v1": format!("{}/{}", table.outcome.table, rule.name)},
            "properties": {"table": table.outcome.table, "severity": rule.severity, "failed": rule.failed},
        }));
    }

    /// Adds a diagnostic as a result, or as a tool notification if it has no location.
    fn add_diagnostic(&mut self, diagnostic: &Diagnostic, table: Option<&TableReport>) {
        let level = if diagnostic.is_error() { "error" } else { "warning" };
        let help = diagnostic.help.iter().map(|help| format!("; {help}")).collect::<String>();
        let raw = message(&format!("{}{help}", diagnostic.message));
        let own = diagnostic
            .file
            .as_deref()
            .and_then(|file| self.location(file, diagnostic.line.or(Some(1)), diagnostic.column));
        let home = table
            .filter(|table| table.outcome.status == Status::Rejected)
            .and_then(|table| self.spot(&table.home));
        let mut locations = own.into_iter().chain(home);
        let Some(location) = locations.next() else {
            self.notifications
                .push(json!({"level": level, "message": raw, "descriptor": {"id": diagnostic.code}}));
            return;
        };
        let index = self.describe(&diagnostic.code, &diagnostic.code.replace('_', " "), None, level);
        self.results.push(json!({
            "ruleId": diagnostic.code,
            "ruleIndex": index,
            "level": level,
            "message": raw,
            "locations": [location],
            "relatedLocations": Vec::from_iter(locations),
        }));
    }

    /// Registers a rule descriptor and returns its index. If tables use one name for different rules, the descriptor
    /// falls back to just the name.
    fn describe(&mut self, name: &str, wants: &str, description: Option<&str>, level: &str) -> usize {
        let descriptor = |short: &str, full: &str| {
            json!({
                "id": inert(name),
                "shortDescription": message(if short.is_empty() { name } else { short }),
                "fullDescription": message(if full.is_empty() { name } else { full }),
                "help": message(if full.is_empty() { name } else { full }),
                "defaultConfiguration": {"level": level},
            })
        };
        let own = descriptor(wants, description.unwrap_or(wants));
        let entry = self.rules.entry(name.to_owned());
        let index = entry.index();
        entry
            .and_modify(|known| {
                if *known != own {
                    *known = descriptor(name, name)
                }
            })
            .or_insert(own);
        index
    }

    fn cut(&mut self) {
        let hidden = self.results.len().saturating_sub(MAX_RESULTS) as u64;
        if hidden > 0 {
            self.results.sort_by_key(|result| result["level"] != "error");
            self.results.truncate(MAX_RESULTS);
            let raw = format!("{} more results are left out; --report FILE.json has all", number(hidden));
            self.notifications.push(json!({"level": "warning", "message": message(&raw)}));
        }
    }

    fn spot(&self, spot: &DictionaryPosition) -> Option<Value> {
        self.location(&spot.file, Some(spot.line), Some(spot.column))
    }

    /// Returns `None` if `file` is not a real file, for example if it names a table.
    fn location(&self, file: &str, line: Option<u64>, column: Option<u64>) -> Option<Value> {
        let mut physical = json!({"artifactLocation": {"uri": self.report.uris.get(file)?}});
        if let Some(line) = line.filter(|&line| line > 0) {
            physical["region"] = json!({"startLine": line});
            column.into_iter().for_each(|column| physical["region"]["startColumn"] = json!(column));
        }
        Some(json!({"physicalLocation": physical}))
    }
}

fn message(raw: &str) -> Value {
    json!({"text": text(raw)})
}

/// Escapes message text. In SARIF, brackets form a link and braces a placeholder.
fn text(raw: &str) -> String {
    let raw = inert(&clipped(raw, MAX_TEXT_CHARS)).replace('\\', r"\\");
    raw.replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}
