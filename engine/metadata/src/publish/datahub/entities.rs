//! Converts the graph to DataHub entities, each with its change proposals in sending order.

use std::collections::{BTreeMap, HashSet};

use ingestia_core::lineage::{Dataset, Id, Rule};
use ingestia_core::outcome::Status;
use serde_json::{Value, json};

use super::urn::{self, Urns};
use super::{HASH, Proposal, schema};
use crate::history::Run;
use crate::publish::entity::{Entity, digest, non_empty};
use crate::publish::outcome::EntityKind as Kind;
use crate::publish::quality::{self, TestOutcome, TestStatus};
use crate::publish::subject::{DeclaredTable, PublishInput, tags_of, url_of};

type DataHubEntity = Entity<Vec<Proposal>>;

/// Lists the declared tables. Each comes after its tags, and before its assertions and runs.
pub(super) fn tables(input: &PublishInput, urns: &Urns<'_>) -> Vec<DataHubEntity> {
    let mut entities = Vec::new();
    let mut tags = HashSet::new();
    for table in input.tables() {
        let named = table.dataset.fields.iter().flat_map(tags_of).chain(table.flow.plan.about.tags.clone());
        entities.extend(named.filter(|name| tags.insert(name.clone())).map(|name| tag(&name)));
        let own = urns.dataset(table.dataset);
        let tests = quality::tests(table.flow);
        entities.push(dataset(table, urns, |id| urns.dataset(input.dataset(id))));
        entities.extend(tests.iter().map(|test| assertion(table, &own, test)));
        entities.extend(table.runs.iter().filter_map(|past| run(table, &own, &tests, past)));
    }
    entities
}

/// Returns a placeholder for a source, because DataHub draws no lineage to a dataset that it does not have.
pub(super) fn source(source: &Dataset, urns: &Urns<'_>) -> DataHubEntity {
    let own = urns.dataset(source);
    let aspects = [
        ("status", not_removed()),
        ("subTypes", schema::sub_types(source)),
        ("schemaMetadata", schema::bare(source)),
    ];
    let proposals = aspects.map(|(aspect, value)| Proposal::new(&own, aspect, value));
    Entity::new(Kind::Source, own.clone(), own, proposals.into())
}

/// Returns a tag entity, because DataHub shows no tag that it does not have. Only the key is sent, to preserve
/// descriptions that users wrote.
fn tag(name: &str) -> DataHubEntity {
    let own = urn::tag(name);
    let key = Proposal::new(&own, "tagKey", json!({"name": own.strip_prefix("urn:li:tag:")}));
    Entity::new(Kind::Tag, own, name.to_owned(), vec![key])
}

fn not_removed() -> Value {
    json!({"removed": false})
}

/// Builds an entity whose last aspect carries the hash of all aspects, so that a partly sent entity is sent again.
fn with_hash(kind: Kind, urn: &str, table: &str, aspects: Vec<(&'static str, Value)>) -> DataHubEntity {
    let mut proposals: Vec<_> =
        aspects.into_iter().map(|(aspect, value)| Proposal::new(urn, aspect, value)).collect();
    let hash = digest(Value::from_iter(proposals.iter().map(|proposal| proposal.value.clone())));
    if let Some(last) = proposals.last_mut() {
        last.value["customProperties"][HASH] = json!(hash);
    }
    Entity::new(kind, urn.to_owned(), urn.to_owned(), proposals).of(table, hash)
}

fn dataset(table: DeclaredTable<'_>, urns: &Urns<'_>, urn_of: impl Fn(&Id) -> String) -> DataHubEntity {
    let plan = &table.flow.plan;
    let platform = urn::platform(table.dataset);
    let owner = |name: &String| json!({"owner": urn::owner(name), "type": "TECHNICAL_OWNER", "source": {"type": super::OWNER_SOURCE}});
    let mut aspects = vec![("status", not_removed()), ("subTypes", schema::sub_types(table.dataset))];
    aspects.extend(urns.instance(table.dataset).map(|name| {
        ("dataPlatformInstance", json!({"platform": platform, "instance": urn::instance(&platform, name)}))
    }));
    aspects.extend([
        ("schemaMetadata", schema::declared(table, &urn_of)),
        ("upstreamLineage", schema::lineage(table, &urn_of)),
        ("ownership", json!({"owners": Vec::from_iter(plan.about.owner.iter().map(owner))})),
        ("globalTags", json!({"tags": schema::tags(&plan.about.tags)})),
        ("datasetProperties", properties(table)),
    ]);
    with_hash(Kind::Table, &urn_of(&table.flow.output), table.name, aspects)
}

fn properties(table: DeclaredTable<'_>) -> Value {
    let plan = &table.flow.plan;
    let consumers =
        plan.about.consumers.iter().map(|consumer| format!("{} ({})", consumer.name, consumer.kind));
    json!({
        "name": plan.table.name,
        "qualifiedName": table.name,
        "description": plan.description,
        "customProperties": {
            "location": url_of(&table.dataset.id),
            "write_mode": plan.write_mode,
            "domain": plan.domain,
            "container": plan.container,
            "purpose": plan.purpose,
            "query": table.flow.sql.as_ref().map(|sql| &sql.text),
            "consumers": non_empty(consumers).map(|all| all.join(", ")),
        },
    })
}

fn assertion(table: DeclaredTable<'_>, dataset: &str, test: &Rule) -> DataHubEntity {
    let info = json!({
        "type": "CUSTOM",
        "description": format!("{}: {}", test.name, test.description.as_ref().unwrap_or(&test.wants)),
        "source": {"type": "EXTERNAL"},
        "customAssertion": {
            "type": "Ingestia",
            "entity": dataset,
            "field": test.column.as_ref().map(|column| urn::field(dataset, column)),
            "logic": test.logic.as_ref().unwrap_or(&test.wants),
        },
        "customProperties": {"name": test.name, "kind": test.kind, "severity": test.severity, "where": test.filter},
    });
    let aspects = vec![("status", not_removed()), ("assertionInfo", info)];
    let entity = with_hash(Kind::Test, &urn::assertion(dataset, &test.name), table.name, aspects);
    Entity { name: format!("{} of {}", test.name, table.name), ..entity }.needing([dataset.to_owned()])
}

/// Returns a run entity. Its first dependency is the dataset, and the rest are its assertions.
fn run(table: DeclaredTable<'_>, dataset: &str, tests: &[Rule], run: &Run) -> Option<DataHubEntity> {
    let events = tests.iter().filter_map(|test| {
        let own = urn::assertion(dataset, &test.name);
        let outcome = quality::test_outcome(&table.flow.plan, test, run)?;
        Some(Proposal::new(&own, "assertionRunEvent", run_event(&own, dataset, run, &outcome)))
    });
    let mut proposals: Vec<_> = events.collect();
    let needs = Vec::from_iter(
        [dataset].into_iter().chain(proposals.iter().map(|event| &*event.urn)).map(String::from),
    );
    if run.summary.status == Status::Applied {
        proposals.push(Proposal::new(dataset, "operation", operation(run)));
    }
    let key = format!("{dataset} {}", run.summary.run_id);
    let name = format!("{} of {}", run.summary.run_id, table.name);
    // The hash is empty: a recorded run never changes, even if the dictionary does.
    Some(
        Entity::new(Kind::Run, key, name, non_empty(proposals)?).of(table.name, String::new()).needing(needs),
    )
}

fn run_event(assertion: &str, dataset: &str, run: &Run, outcome: &TestOutcome) -> Value {
    json!({
        "timestampMillis": run.summary.started.timestamp_millis(),
        "runId": run.summary.run_id,
        "status": "COMPLETE",
        "assertionUrn": assertion,
        "asserteeUrn": dataset,
        "result": {
            "type": match outcome.status {
                TestStatus::Passed => "SUCCESS",
                TestStatus::Failed => "FAILURE",
                TestStatus::Aborted => "ERROR",
            },
            "rowCount": outcome.rows,
            "unexpectedCount": outcome.failures,
            "nativeResults": {"summary": outcome.summary},
        },
    })
}

fn operation(run: &Run) -> Value {
    let (kind, custom) = match run.summary.operation.as_str() {
        "append" => ("INSERT", None),
        "migrate" => ("ALTER", None),
        other => ("CUSTOM", Some(other.to_uppercase())),
    };
    let at = run.summary.started.timestamp_millis();
    let rows = &run.summary.rows;
    let version = run.summary.version.map(|version| ("delta_version", version.to_string()));
    json!({
        "timestampMillis": at,
        "lastUpdatedTimestamp": at,
        "operationType": kind,
        "customOperationType": custom,
        "numAffectedRows": rows.inserted + rows.updated + rows.deleted,
        "customProperties": BTreeMap::from_iter(version.into_iter().chain([("run_id", run.summary.run_id.clone())])),
    })
}
