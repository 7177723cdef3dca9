//! Data quality events. OpenLineage allows assertions only on inputs, so rule results go in a child run that reads the
//! table.

use ingestia_core::lineage::Rule;
use ingestia_core::outcome::RuleResult;
use ingestia_core::plan::Severity;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::facet::{self, Facets};
use super::facts::{Parent, RunEnd, RunRef, RunStart};
use super::{Job, job_facets, run_event, run_facets};

impl Job<'_> {
    /// Returns the child run's START and COMPLETE events, or nothing if no rule was checked.
    pub(super) fn quality(&self, start: &RunStart, end: &RunEnd) -> Vec<Value> {
        if end.rules.is_empty() {
            return Vec::new();
        }
        let run = RunRef { namespace: self.namespace.to_owned(), job: self.name(), id: start.id.clone() };
        let parent = Parent { root: start.parent.as_ref().map_or(&run, |parent| &parent.root).clone(), run };
        let name = format!("{}.quality", self.flow.plan.table);
        let job = json!({"namespace": self.namespace, "name": name, "facets": job_facets("TEST")});
        let event = |kind, micros, table| {
            let at = end.at + chrono::Duration::microseconds(micros);
            let mut event = run_event(kind, at, &child_of(&start.id), run_facets(Some(&parent)), job.clone());
            event["inputs"] = json!([table]);
            event["outputs"] = json!([]);
            event
        };
        let table = self.dataset(&self.flow.output);
        let declared = self.flow.rules();
        let assertions: Vec<_> = end.rules.iter().map(|result| self.assertion(result, &declared)).collect();
        let mut tested = table.clone();
        tested["inputFacets"] = json!(Facets::one(facet::ASSERTIONS, json!({"assertions": assertions})));
        vec![event("START", 1, table), event("COMPLETE", 2, tested)]
    }

    fn assertion(&self, result: &RuleResult, declared: &[Rule]) -> Value {
        let plan = &self.flow.plan;
        let name = result.name.as_str();
        let rule = declared.iter().find(|rule| rule.name == name);
        // Some receivers distinguish assertions only by kind and column.
        let kind = match rule {
            Some(Rule { filter: Some(_), .. }) => name,
            Some(Rule { kind: "primary_key" | "unique", column: Some(_), .. }) => "unique",
            Some(Rule { kind: "not_null", column: Some(_), .. }) => "not_null",
            Some(Rule { kind: kind @ ("row_count" | "freshness"), .. }) => kind,
            Some(_) => name,
            None => name.split(':').next().unwrap_or(name),
        };
        let built_in = plan.column_checked_by(name).map(|at| &plan.columns[at].name);
        let logic = rule.and_then(|rule| rule.logic.as_ref());
        json!({
            "assertion": kind,
            "name": name,
            "success": result.failed == 0,
            "column": rule.map_or(built_in, |rule| rule.column.as_ref()),
            "severity": if result.severity == Severity::Error { "error" } else { "warn" },
            "description": rule.map(|rule| rule.description.as_ref().unwrap_or(&rule.wants)),
            "expected": "0",
            "actual": result.failed.to_string(),
            "content": logic,
            "contentType": logic.map(|_| "sql"),
            "params": {"severity": result.severity, "max_failures": result.max_failures},
        })
    }
}

/// Derives the child run's id from the parent's, so that sending a run twice does not create two.
fn child_of(run: &str) -> String {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&Sha256::digest(format!("{run} quality"))[..16]);
    if let Ok(parent) = uuid::Uuid::parse_str(run) {
        // Copy the parent's UUIDv7 timestamp, so that the two ids sort together.
        bytes[..6].copy_from_slice(&parent.as_bytes()[..6]);
    }
    let id = uuid::Builder::from_bytes(bytes).with_variant(uuid::Variant::RFC4122);
    id.with_version(uuid::Version::SortRand).into_uuid().to_string()
}
