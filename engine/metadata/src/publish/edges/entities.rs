//! The graph as edges: from each input to its table, and from each table to its consumers.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_common::error::Result;
use ingestia_common::util::without_nulls;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::lineage::{Dataset, Derivation, Edge, Effect, Id, Kind, Origin};
use ingestia_core::plan::Consumer;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};
use uuid::Uuid;

use crate::publish::entity::{Entity, digest, non_empty, quoted};
use crate::publish::options::EdgeOptions;
use crate::publish::outcome::EntityKind;
use crate::publish::subject::{DeclaredTable, PublishInput, url_of, usage};

/// Assigns entity ids. The API cannot look up an entity, so an id is derived from the name unless the user supplies it.
pub(super) struct Ids {
    pub tenant: Uuid,
    given: BTreeMap<String, Uuid>,
}

impl Ids {
    pub fn new(options: &EdgeOptions) -> Result<Self> {
        let parse = |what: &str, id: &str| {
            Uuid::parse_str(id.trim()).map_err(|_| usage(format!("{what} is not a UUID")))
        };
        let given = options.entity_ids.iter();
        let given = given.map(|(name, id)| Ok((name.clone(), parse(&format!("the id of `{name}`"), id)?)));
        Ok(Self { tenant: parse("the tenant", &options.tenant)?, given: given.collect::<Result<_>>()? })
    }

    /// The UUIDv5 of the name, with the tenant as its namespace.
    pub fn derived(&self, name: &str) -> Uuid {
        let hash = Sha1::new().chain_update(self.tenant.as_bytes()).chain_update(name).finalize();
        uuid::Builder::from_sha1_bytes(std::array::from_fn(|at| hash[at])).into_uuid()
    }

    fn of(&self, name: &str) -> String {
        self.given.get(name).copied().unwrap_or_else(|| self.derived(name)).to_string()
    }

    /// Returns a warning for each user-supplied id that no edge uses.
    pub fn unused(&self, edges: &[Entity<Value>]) -> Vec<Diagnostic> {
        let is_end = |name: &str| edges.iter().any(|edge| super::ends(&edge.body).contains(&name));
        let warn = |name| {
            Diagnostic::warning(
                Code::UnknownEntity,
                format!("no edge starts or ends at `{name}`, so its id is not used"),
            )
            .with_help("--dry-run lists the edges, with the names of their ends")
        };
        self.given.keys().filter(|name| !is_end(name)).map(warn).collect()
    }
}

pub(super) fn edges(input: &PublishInput, ids: &Ids) -> Vec<Entity<Value>> {
    let mut edges = Vec::new();
    for table in input.tables() {
        let own = End::of(table.dataset);
        for edge in table.flow.edges() {
            let from = End::of(input.dataset(edge.input));
            edges.push(entity(table, ids, [&from, &own], of_input(table, &edge)));
        }
        for consumer in &table.flow.plan.about.consumers {
            let kind = consumer.kind.to_string();
            let to = End { name: format!("{kind}:{}", consumer.name), kind, is_in_lake: false };
            edges.push(entity(table, ids, [&own, &to], of_consumer(consumer)));
        }
    }
    edges
}

/// One end of an edge.
struct End {
    name: String,
    kind: String,
    is_in_lake: bool,
}

impl End {
    fn of(dataset: &Dataset) -> Self {
        let name = match &dataset.kind {
            Kind::Table(table) => table.to_string(),
            Kind::Files => url_of(&dataset.id),
            Kind::Database { parts, .. } => {
                let name = Vec::from_iter(parts.iter().map(|part| quoted(part))).join(".");
                url_of(&Id { name, ..dataset.id.clone() })
            }
        };
        Self { name, kind: "table".to_owned(), is_in_lake: matches!(dataset.kind, Kind::Table(_)) }
    }
}

fn entity(table: DeclaredTable<'_>, ids: &Ids, ends: [&End; 2], mut body: Value) -> Entity<Value> {
    body["tenantId"] = json!(ids.tenant.to_string());
    for (side, end) in ["source", "target"].into_iter().zip(ends) {
        body[format!("{side}EntityId")] = json!(ids.of(&end.name));
        body[format!("{side}EntityFqn")] = json!(end.name);
        body[format!("{side}EntityType")] = json!(end.kind);
    }
    body["createdBy"] = json!("ingestia");
    let name = format!("{} → {}", ends[0].name, ends[1].name);
    let body = without_nulls(body);
    // An entity with a user-supplied id may have other tools' edges, so it is never deactivated.
    let ours = ends.iter().filter(|end| end.is_in_lake && !ids.given.contains_key(&end.name));
    let mentions = ours.map(|end| end.name.clone()).collect();
    let hash = digest(&body);
    Entity { mentions, ..Entity::new(EntityKind::Edge, name.clone(), name, body).of(table.name, hash) }
}

fn of_input(table: DeclaredTable<'_>, edge: &Edge<'_>) -> Value {
    let effects = edge.columns.iter().flat_map(|(_, origins)| origins).map(|origin| origin.effect);
    let effects = BTreeSet::from_iter(effects);
    let is_known = !effects.is_empty() || !edge.rows.is_empty();
    let only_chooses = is_known && effects.iter().all(|effect| !effect.is_direct());
    json!({
        "lineageType": match effects.contains(&Effect::Aggregation) {
            true => "DERIVED",
            false if only_chooses => "INDIRECT",
            false => "DIRECT",
        },
        "lineageSource": "PIPELINE",
        "columnLineage": non_empty(edge.columns.iter().flat_map(|(made, origins)| columns(made, origins))),
        "sqlQuery": table.flow.sql.as_ref().map(|sql| &sql.text),
    })
}

/// Returns one entry for each source column, however many effects it has.
fn columns(derivation: &Derivation, origins: &[&Origin]) -> Vec<Value> {
    let entry = |source: &String| {
        let effects = origins.iter().filter(|origin| origin.column == *source).map(|origin| origin.effect);
        let transformation = match (&derivation.expression, effects.min()) {
            (Some(expression), _) => json!(expression),
            (None, Some(Effect::Identity) | None) => json!("DIRECT_COPY"),
            (None, Some(effect)) => json!(effect),
        };
        json!({"sourceColumn": source, "targetColumn": derivation.column, "transformation": transformation})
    };
    BTreeSet::from_iter(origins.iter().map(|origin| &origin.column)).into_iter().map(entry).collect()
}

/// A consumer's own columns are unknown, so the columns that it reads are sent as metadata.
fn of_consumer(consumer: &Consumer) -> Value {
    let columns = non_empty(&consumer.columns).map(|_| consumer.columns.join(", "));
    json!({
        "lineageType": "DIRECT",
        "lineageSource": "INTEGRATION",
        "description": consumer.description,
        "metadata": {"url": consumer.url, "owner": consumer.owner, "columns": columns},
    })
}
