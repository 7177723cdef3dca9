//! SARIF 2.1.0, for code scanning. A failed rule is one result: at its line in the dictionary, with the
//! source's lines as related locations.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::model::{Report, Spot, TableReport, errors_first};
use super::verdict::{own_message, wants};
use super::words::{clipped, inert, number, place, values};
use crate::diagnostic::Diagnostic;
use crate::outcome::{RuleResult, Status};
use crate::plan::Severity;

/// GitHub shows no more results than this, and takes no longer description.
const MOST_RESULTS: usize = 5000;
const LONGEST_TEXT: usize = 1000;

struct Log<'a> {
    report: &'a Report,
    /// By their ids.
    rules: IndexMap<String, Value>,
    results: Vec<Value>,
    notifications: Vec<Value>,
}

impl Report {
    pub fn sarif(&self) -> String {
        let mut log =
            Log { report: self, rules: IndexMap::new(), results: Vec::new(), notifications: Vec::new() };
        errors_first(&self.diagnostics).into_iter().for_each(|fault| log.add_diagnostic(fault, None));
        for table in &self.tables {
            table.problems().into_iter().for_each(|fault| log.add_diagnostic(fault, Some(table)));
            table.failed_rules().into_iter().for_each(|rule| log.add_rule(table, rule));
        }
        log.cut();
        let has_run = !self.diagnostics.iter().any(Diagnostic::is_error)
            && self.tables.iter().all(|table| table.status != Status::Failed);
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
        let (mut links, mut related) = (Vec::new(), Vec::new());
        for sample in &rule.samples {
            let Some(mut location) = self.location(&sample.file, sample.line, None) else { continue };
            let said = own_message(rule, sample).map_or_else(|| values(sample), str::to_owned);
            location["id"] = json!(related.len() + 1);
            location["message"] = message(if said.is_empty() { &sample.message } else { &said });
            links.push(format!("[{}]({})", text(&place(&sample.file, sample.line)), location["id"]));
            related.push(location);
        }
        let seen = if links.is_empty() { String::new() } else { format!(" See {}.", links.join(", ")) };
        let said = format!(
            "{} of {} failed {}: {}",
            table.failures_in_words(rule),
            table.table,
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
            "message": {"text": format!("{}.{seen}", text(&said))},
            "locations": Vec::from_iter(self.spot(spot)),
            "relatedLocations": related,
            "occurrenceCount": rule.failed,
            "partialFingerprints": {"tableAndRule/v1": format!("{}/{}", table.table, rule.name)},
            "properties": {"table": table.table, "severity": rule.severity, "failed": rule.failed},
        }));
    }

    /// One that points at no file is about the run itself.
    fn add_diagnostic(&mut self, fault: &Diagnostic, table: Option<&TableReport>) {
        let level = if fault.is_error() { "error" } else { "warning" };
        let help = fault.help.iter().map(|help| format!("; {help}")).collect::<String>();
        let said = message(&format!("{}{help}", fault.message));
        let own =
            fault.file.as_deref().and_then(|file| self.location(file, fault.line.or(Some(1)), fault.column));
        let home =
            table.filter(|table| table.status == Status::Rejected).and_then(|table| self.spot(&table.home));
        let mut locations = own.into_iter().chain(home);
        let Some(location) = locations.next() else {
            self.notifications
                .push(json!({"level": level, "message": said, "descriptor": {"id": fault.code}}));
            return;
        };
        let index = self.describe(&fault.code, &fault.code.replace('_', " "), None, level);
        self.results.push(json!({
            "ruleId": fault.code,
            "ruleIndex": index,
            "level": level,
            "message": said,
            "locations": [location],
            "relatedLocations": Vec::from_iter(locations),
        }));
    }

    /// The rule's index. Tables may mean different things by one name, which then speaks for itself.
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
        let hidden = self.results.len().saturating_sub(MOST_RESULTS) as u64;
        if hidden > 0 {
            self.results.sort_by_key(|result| result["level"] != "error");
            self.results.truncate(MOST_RESULTS);
            let said = format!("{} more results are left out; --report FILE.json has all", number(hidden));
            self.notifications.push(json!({"level": "warning", "message": message(&said)}));
        }
    }

    fn spot(&self, spot: &Spot) -> Option<Value> {
        self.location(&spot.file, Some(spot.line), Some(spot.column))
    }

    /// None for what is no file, such as a table.
    fn location(&self, file: &str, line: Option<u64>, column: Option<u64>) -> Option<Value> {
        let mut physical = json!({"artifactLocation": {"uri": self.report.uris.get(file)?}});
        if let Some(line) = line.filter(|&line| line > 0) {
            physical["region"] = json!({"startLine": line});
            column.into_iter().for_each(|column| physical["region"]["startColumn"] = json!(column));
        }
        Some(json!({"physicalLocation": physical}))
    }
}

fn message(said: &str) -> Value {
    json!({"text": text(said)})
}

/// In a message, brackets make a link and braces a placeholder.
fn text(said: &str) -> String {
    let said = inert(&clipped(said, LONGEST_TEXT)).replace('\\', r"\\");
    said.replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}
