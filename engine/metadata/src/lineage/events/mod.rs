//! Builds OpenLineage events as JSON: the `RunEvent`s of a run, and the static `JobEvent` of a table.

mod datasets;
mod facet;
mod facts;
mod quality;

use chrono::{DateTime, SecondsFormat, Utc};
use ingestia_core::lineage::{Flow, Graph};
use ingestia_core::outcome::Status;
use serde_json::{Value, json};

use self::facet::{Facets, PRODUCER};
pub use self::facts::{Parent, RunEnd, RunRef, RunStart, WriteStats};
use crate::history::Run;

/// The namespace of jobs, unless one is set.
pub const NAMESPACE: &str = "ingestia";
const SPEC: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/";

/// Returns a `JobEvent`: a table's lineage without a run. Only `eventTime` varies between calls.
pub fn job_event(graph: &Graph, flow: &Flow, namespace: &str, at: DateTime<Utc>) -> Value {
    let job = Job { graph, flow, namespace, repair: None };
    let mut event = envelope("JobEvent", at, job.json());
    event["inputs"] = job.inputs(None);
    event["outputs"] = job.outputs(None);
    event
}

/// Returns the events that a recorded run would have emitted. The result is deterministic.
pub fn past_run(graph: &Graph, flow: &Flow, namespace: &str, run: &Run) -> Vec<Value> {
    let (start, end) = facts::of_past(run);
    let job = Job::of(graph, flow, namespace, &start);
    [job.started(&start)].into_iter().chain(job.ended(&start, &end)).collect()
}

/// An OpenLineage job: the load of one table, or one kind of repair to it.
pub(super) struct Job<'a> {
    graph: &'a Graph,
    flow: &'a Flow,
    namespace: &'a str,
    /// `replay`, `discard` or `revert`. They do not read the source, so each is a job of its own.
    repair: Option<&'a str>,
}

impl<'a> Job<'a> {
    pub fn of(graph: &'a Graph, flow: &'a Flow, namespace: &'a str, start: &'a RunStart) -> Self {
        let repair = start.operation.as_deref().filter(|name| ["replay", "discard", "revert"].contains(name));
        Self { graph, flow, namespace, repair }
    }

    pub fn started(&self, start: &RunStart) -> Value {
        self.event("START", start, None)
    }

    /// Returns the run's terminal event, followed by the events of its data quality child run.
    pub fn ended(&self, start: &RunStart, end: &RunEnd) -> Vec<Value> {
        let kind = match end.status {
            Status::Applied | Status::Unchanged => "COMPLETE",
            _ if end.is_interrupted() => "ABORT",
            _ => "FAIL",
        };
        [self.event(kind, start, Some(end))].into_iter().chain(self.quality(start, end)).collect()
    }

    fn event(&self, kind: &str, start: &RunStart, end: Option<&RunEnd>) -> Value {
        let mut facets = run_facets(start.parent.as_ref());
        if let Some(clock) = start.clock {
            facets.add(facet::NOMINAL_TIME, json!({"nominalStartTime": time(clock)}));
        }
        if let Some(message) = end.and_then(|end| end.failure(self.flow)) {
            facets.add(facet::ERROR_MESSAGE, json!({"message": message, "programmingLanguage": "Rust"}));
        }
        let mut event = run_event(kind, end.map_or(start.at, |end| end.at), &start.id, facets, self.json());
        event["inputs"] = if start.is_streamed { json!([]) } else { self.inputs(end) };
        event["outputs"] = self.outputs(end.map(|end| (start, end)));
        event
    }

    fn name(&self) -> String {
        let table = &self.flow.plan.table;
        self.repair.map_or_else(|| table.to_string(), |repair| format!("{table}.{repair}"))
    }

    fn json(&self) -> Value {
        let plan = &self.flow.plan;
        let mut facets = job_facets(&self.repair.unwrap_or("load").to_uppercase());
        if let Some(description) = &plan.description {
            facets.add(facet::JOB_DOCUMENTATION, json!({"description": description}));
        }
        if let Some(owner) = &plan.about.owner {
            facets.add(facet::JOB_OWNERSHIP, json!({"owners": [{"name": owner}]}));
        }
        if let Some(sql) = self.flow.sql.as_ref().filter(|_| self.repair.is_none()) {
            facets.add(facet::SQL, json!({"query": sql.text, "dialect": sql.dialect}));
        }
        json!({"namespace": self.namespace, "name": self.name(), "facets": facets})
    }
}

fn time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Micros, true)
}

fn envelope(kind: &str, at: DateTime<Utc>, job: Value) -> Value {
    json!({"eventTime": time(at), "producer": PRODUCER, "schemaURL": format!("{SPEC}{kind}"), "job": job})
}

fn run_event(kind: &str, at: DateTime<Utc>, id: &str, facets: Facets, job: Value) -> Value {
    let mut event = envelope("RunEvent", at, job);
    event["eventType"] = kind.into();
    event["run"] = json!({"runId": id, "facets": facets});
    event
}

fn run_facets(parent: Option<&Parent>) -> Facets {
    let mut facets = Facets::default();
    facets.add(facet::PROCESSING_ENGINE, json!({"name": "ingestia", "version": env!("CARGO_PKG_VERSION")}));
    if let Some(Parent { run, root }) = parent {
        let mut parent = run.json();
        parent["root"] = root.json();
        facets.add(facet::PARENT, parent);
    }
    facets
}

fn job_facets(kind: &str) -> Facets {
    let mut facets = Facets::default();
    facets
        .add(facet::JOB_TYPE, json!({"processingType": "BATCH", "integration": "INGESTIA", "jobType": kind}));
    facets
}
