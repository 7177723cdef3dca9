//! The graph as DataHub's entities, each with its proposals in the order in which they are sent.

use std::collections::{BTreeMap, HashSet};

use ingestia_core::lineage::{Dataset, Id, Rule};
use ingestia_core::outcome::Status;
use serde_json::{Value, json};

use super::urn::{self, Urns};
use super::{HASH, Proposal, schema};
use crate::history::Run;
use crate::publish::entity::{Entity, digest, some};
use crate::publish::outcome::EntityKind as Kind;
use crate::publish::quality::{self, Grade, Verdict};
use crate::publish::subject::{Declared, Subject, tags_of, url_of};

type Listed = Entity<Vec<Proposal>>;

/// The declared tables, each after its tags and with its assertions and then its runs.
pub(super) fn tables(subject: &Subject, urns: &Urns<'_>) -> Vec<Listed> {
    let (mut entities, mut tags) = (Vec::new(), HashSet::new());
    for table in subject.tables() {
        let named = table.dataset.fields.iter().flat_map(tags_of).chain(table.flow.plan.about.tags.clone());
        entities.extend(named.filter(|name| tags.insert(name.clone())).map(|name| tag(&name)));
        let (own, tests) = (urns.dataset(table.dataset), quality::tests(table.flow));
        entities.push(dataset(table, urns, |id| urns.dataset(subject.dataset(id))));
        entities.extend(tests.iter().map(|test| assertion(table, &own, test)));
        entities.extend(table.runs.iter().filter_map(|past| run(table, &own, &tests, past)));
    }
    entities
}

/// DataHub draws no lineage to a dataset that it does not have.
pub(super) fn source(source: &Dataset, urns: &Urns<'_>) -> Listed {
    let own = urns.dataset(source);
    let aspects = [
        ("status", alive()),
        ("subTypes", schema::sub_types(source)),
        ("schemaMetadata", schema::bare(source)),
    ];
    let proposals = aspects.map(|(aspect, value)| Proposal::new(&own, aspect, value));
    Entity::new(Kind::Source, own.clone(), own, proposals.into())
}

/// DataHub shows no tag that it does not have. The key is all that is sent, so that people's descriptions stay.
fn tag(name: &str) -> Listed {
    let own = urn::tag(name);
    let key = Proposal::new(&own, "tagKey", json!({"name": own.strip_prefix("urn:li:tag:")}));
    Entity::new(Kind::Tag, own, name.to_owned(), vec![key])
}

fn alive() -> Value {
    json!({"removed": false})
}

/// The last aspect gets the hash of them all, so that an entity that is half sent is sent again.
fn stamped(kind: Kind, urn: &str, table: &str, aspects: Vec<(&'static str, Value)>) -> Listed {
    let mut proposals: Vec<_> =
        aspects.into_iter().map(|(aspect, value)| Proposal::new(urn, aspect, value)).collect();
    let hash = digest(Value::from_iter(proposals.iter().map(|proposal| proposal.value.clone())));
    if let Some(last) = proposals.last_mut() {
        last.value["customProperties"][HASH] = json!(hash);
    }
    Entity::new(kind, urn.to_owned(), urn.to_owned(), proposals).of(table, hash)
}

fn dataset(table: Declared<'_>, urns: &Urns<'_>, urn_of: impl Fn(&Id) -> String) -> Listed {
    let (plan, platform) = (&table.flow.plan, urn::platform(table.dataset));
    let owner = |name: &String| json!({"owner": urn::owner(name), "type": "TECHNICAL_OWNER", "source": {"type": super::OWNER_SOURCE}});
    let mut aspects = vec![("status", alive()), ("subTypes", schema::sub_types(table.dataset))];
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
    stamped(Kind::Table, &urn_of(&table.flow.output), table.name, aspects)
}

fn properties(table: Declared<'_>) -> Value {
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
            "consumers": some(consumers).map(|all| all.join(", ")),
        },
    })
}

fn assertion(table: Declared<'_>, dataset: &str, test: &Rule) -> Listed {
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
    let aspects = vec![("status", alive()), ("assertionInfo", info)];
    let entity = stamped(Kind::Test, &urn::assertion(dataset, &test.name), table.name, aspects);
    Entity { name: format!("{} of {}", test.name, table.name), ..entity }.needing([dataset.to_owned()])
}

/// It needs the dataset first, and then the assertions.
fn run(table: Declared<'_>, dataset: &str, tests: &[Rule], run: &Run) -> Option<Listed> {
    let events = tests.iter().filter_map(|test| {
        let (own, verdict) =
            (urn::assertion(dataset, &test.name), quality::verdict(&table.flow.plan, test, run)?);
        Some(Proposal::new(&own, "assertionRunEvent", run_event(&own, dataset, run, &verdict)))
    });
    let mut proposals: Vec<_> = events.collect();
    let needs = Vec::from_iter(
        [dataset].into_iter().chain(proposals.iter().map(|event| &*event.urn)).map(String::from),
    );
    if run.status == Status::Applied {
        proposals.push(Proposal::new(dataset, "operation", operation(run)));
    }
    let (key, name) = (format!("{dataset} {}", run.run_id), format!("{} of {}", run.run_id, table.name));
    // A recorded run never changes, whatever becomes of the dictionary.
    Some(Entity::new(Kind::Run, key, name, some(proposals)?).of(table.name, String::new()).needing(needs))
}

fn run_event(assertion: &str, dataset: &str, run: &Run, verdict: &Verdict) -> Value {
    json!({
        "timestampMillis": run.started.timestamp_millis(),
        "runId": run.run_id,
        "status": "COMPLETE",
        "assertionUrn": assertion,
        "asserteeUrn": dataset,
        "result": {
            "type": match verdict.grade {
                Grade::Passed => "SUCCESS",
                Grade::Failed => "FAILURE",
                Grade::Aborted => "ERROR",
            },
            "rowCount": verdict.rows,
            "unexpectedCount": verdict.failures,
            "nativeResults": {"summary": verdict.summary},
        },
    })
}

fn operation(run: &Run) -> Value {
    let (kind, custom) = match run.operation.as_str() {
        "append" => ("INSERT", None),
        "migrate" => ("ALTER", None),
        other => ("CUSTOM", Some(other.to_uppercase())),
    };
    let (at, rows) = (run.started.timestamp_millis(), &run.rows);
    let version = run.version.map(|version| ("delta_version", version.to_string()));
    json!({
        "timestampMillis": at,
        "lastUpdatedTimestamp": at,
        "operationType": kind,
        "customOperationType": custom,
        "numAffectedRows": rows.inserted + rows.updated + rows.deleted,
        "customProperties": BTreeMap::from_iter(version.into_iter().chain([("run_id", run.run_id.clone())])),
    })
}
