//! Converts the graph to OpenMetadata entities, each after its dependencies.

use std::collections::{BTreeSet, HashSet};

use ingestia_common::util::without_nulls;
use ingestia_core::lineage::{Dataset, Edge, Id, Rule};
use serde_json::{Value, json};

use super::columns::{self, CLASSIFICATION};
use super::edge::{Column, Lineage};
use super::names::{Address, below, column_link, name};
use super::owners::Owners;
use super::{Body, EntityRequest, TABLES, TEST_CASES, key};
use crate::history::Run;
use crate::publish::entity::{Entity, digest, non_empty};
use crate::publish::options::OpenMetadataOptions;
use crate::publish::outcome::EntityKind as Kind;
use crate::publish::quality::{self, TestOutcome, TestStatus};
use crate::publish::subject::{DeclaredTable, PublishInput, tags_of, url_of};

const PARAMETERS: [&str; 5] = ["rule", "severity", "expression", "where", "columns"];

pub(super) fn entities(
    input: &PublishInput,
    options: &OpenMetadataOptions,
    owners: &Owners,
) -> Vec<Entity<Body>> {
    let mut list = EntityList { input, options, owners, entities: Vec::new(), keys: HashSet::new() };
    input.sources().for_each(|source| list.source(source));
    input.tables().for_each(|table| list.table(table));
    for table in input.tables() {
        table.flow.edges().for_each(|edge| list.edge(table, &edge));
        quality::tests(table.flow).iter().for_each(|test| list.test(table, test));
    }
    list.entities
}

struct EntityList<'a> {
    input: &'a PublishInput,
    options: &'a OpenMetadataOptions,
    owners: &'a Owners,
    entities: Vec<Entity<Body>>,
    keys: HashSet<String>,
}

impl EntityList<'_> {
    /// Adds an entity and returns its key. A shared entity is added only once.
    fn add(&mut self, entity: Entity<Body>) -> String {
        let key = entity.key.clone();
        if self.keys.insert(key.clone()) {
            self.entities.push(entity);
        }
        key
    }

    fn shared(
        &mut self,
        kind: Kind,
        collection: &'static str,
        fqn: String,
        body: Value,
        needs: Option<String>,
    ) -> String {
        let call = EntityRequest { collection, fqn: fqn.clone(), body };
        self.add(Entity::new(kind, key(collection, &fqn), fqn, Body::Shared(call)).needing(needs))
    }

    fn fqn(&self, id: &Id) -> String {
        Address::of(self.input.dataset(id), self.options).fqn()
    }

    /// Adds the service, database and schema, and returns the schema's key.
    fn schema(&mut self, at: &Address) -> String {
        let hashed = |mut body: Value| {
            body["sourceHash"] = json!(digest(&body));
            body
        };
        let service = json!({"name": at.parts[0], "serviceType": at.service_type});
        let above = self.shared(Kind::Service, "services/databaseServices", at.fqn_to(1), service, None);
        let database = hashed(json!({"name": at.parts[1], "service": at.fqn_to(1)}));
        let above = self.shared(Kind::Database, "databases", at.fqn_to(2), database, Some(above));
        let schema = hashed(json!({"name": at.parts[2], "database": at.fqn_to(2)}));
        self.shared(Kind::Schema, "databaseSchemas", at.fqn_to(3), schema, Some(above))
    }

    fn tag(&mut self, tag: &str) -> String {
        let group = json!({"name": CLASSIFICATION, "description": "Tags from Ingestia's data dictionaries."});
        let group =
            self.shared(Kind::Classification, "classifications", CLASSIFICATION.to_owned(), group, None);
        let body = json!({"name": name(tag), "classification": CLASSIFICATION, "description": "From a data dictionary."});
        self.shared(Kind::Tag, "tags", columns::tag_fqn(tag), body, Some(group))
    }

    fn source(&mut self, source: &Dataset) {
        let at = Address::of(source, self.options);
        let is_files = source.kind == ingestia_core::lineage::Kind::Files;
        let body = json!({
            "name": at.parts[3],
            "displayName": is_files.then_some(&source.label),
            "databaseSchema": at.fqn_to(3),
            "tableType": if is_files { "External" } else { "Regular" },
            "columns": columns::columns(&source.fields, columns::bare),
            // This hash does not depend on the columns. It only marks the table as Ingestia's placeholder.
            "sourceHash": digest(format!("source {}", at.fqn())),
        });
        let schema = self.schema(&at);
        let call = EntityRequest { collection: TABLES, fqn: at.fqn(), body: without_nulls(body) };
        self.add(
            Entity::new(Kind::Source, key(TABLES, &at.fqn()), at.fqn(), Body::Source(call)).needing([schema]),
        );
    }

    fn table(&mut self, table: DeclaredTable<'_>) {
        let at = Address::of(table.dataset, self.options);
        let plan = &table.flow.plan;
        let partition = |partition_field: &String| json!({"columnName": name(partition_field), "intervalType": "COLUMN-VALUE"});
        let partitions = non_empty(table.partitions().iter().map(partition));
        let body = without_nulls(json!({
            "name": at.parts[3],
            "databaseSchema": at.fqn_to(3),
            "description": plan.description,
            "tableType": if partitions.is_some() { "Partitioned" } else { "Regular" },
            "fileFormat": "parquet",
            "locationPath": url_of(&table.dataset.id),
            "columns": columns::columns(&table.dataset.fields, columns::declared),
            "tableConstraints": non_empty(columns::constraints(table, |id| self.fqn(id))),
            "tablePartition": partitions.map(|columns| json!({"columns": columns})),
            "owners": plan.about.owner.as_ref().and_then(|owner| Some([self.owners.get(owner)?])),
            "tags": columns::labels(&plan.about.tags),
        }));
        let mut needs = vec![self.schema(&at)];
        let tags = table.dataset.fields.iter().flat_map(tags_of).chain(plan.about.tags.clone());
        needs.extend(BTreeSet::from_iter(tags).iter().map(|tag| self.tag(tag)));
        needs.extend(table.flow.references.iter().map(|to| key(TABLES, &self.fqn(&to.dataset))));
        let hash = digest(&body);
        let call = EntityRequest { collection: TABLES, fqn: at.fqn(), body };
        let entity = Entity::new(Kind::Table, key(TABLES, &at.fqn()), at.fqn(), Body::Table(call));
        self.add(entity.of(table.name, hash).needing(needs));
    }

    fn edge(&mut self, table: DeclaredTable<'_>, edge: &Edge<'_>) {
        let from = self.fqn(edge.input);
        let to = self.fqn(&table.flow.output);
        let columns = edge.columns.iter().map(|(derivation, origins)| Column {
            from: origins.iter().map(|origin| name(&origin.column)).collect(),
            to: name(&derivation.column),
            function: derivation.expression.clone(),
        });
        let named = format!("{from} → {to}");
        let needs = [key(TABLES, &from), key(TABLES, &to)];
        let sql = table.flow.sql.as_ref().map(|sql| sql.text.clone());
        let lineage = Lineage { from, to, sql, columns: columns.collect() };
        let hash = digest(json!(lineage));
        let entity = Entity::new(Kind::Edge, key("lineage", &named), named, Body::Edge(lineage));
        self.add(entity.of(table.name, hash).needing(needs));
    }

    /// Adds a test definition, and returns its key and name. With the platform `Other`, OpenMetadata does not try to
    /// run the test itself.
    fn definition(&mut self, test: &Rule, level: &str) -> (String, String) {
        let named = format!("ingestia_{level}_{}", test.kind);
        let dimension = match test.kind {
            "not_null" | "row_count" => "Completeness",
            "primary_key" | "unique" => "Uniqueness",
            "foreign_key" | "structure" => "Integrity",
            "freshness" | "aggregate" => "Accuracy",
            _ => "Validity",
        };
        let body = json!({
            "name": named,
            "description": format!("A `{}` check that Ingestia makes as it loads a table.", test.kind),
            "entityType": level.to_uppercase(),
            "testPlatforms": ["Other"],
            "dataQualityDimension": dimension,
            "parameterDefinition": PARAMETERS.map(|name| json!({"name": name, "dataType": "STRING"})),
        });
        (self.shared(Kind::Definition, "dataQuality/testDefinitions", named.clone(), body, None), named)
    }

    /// Adds a test case and its results. It names no test suite, because the server creates one for the table.
    fn test(&mut self, table: DeclaredTable<'_>, test: &Rule) {
        let parent = self.fqn(&table.flow.output);
        let column = test.column.as_deref().map(name);
        let on_column =
            column.and_then(|column| Some((column_link(&parent, &column)?, below(&parent, &column))));
        let (defined, definition) =
            self.definition(test, if on_column.is_some() { "column" } else { "table" });
        let (link, above) = on_column.unwrap_or_else(|| (format!("<#E::table::{parent}>"), parent.clone()));
        let columns = non_empty(&test.columns).map(|_| test.columns.join(", "));
        let wants = Some(test.wants.clone());
        let severity = Some(test.severity.to_string());
        let values =
            PARAMETERS.iter().zip([wants, severity, test.logic.clone(), test.filter.clone(), columns]);
        let values = values.filter_map(|(name, value)| Some(json!({"name": name, "value": value?})));
        let body = without_nulls(json!({
            "name": name(&test.name),
            "description": test.description,
            "testDefinition": definition,
            "entityLink": link,
            "parameterValues": Vec::from_iter(values),
        }));
        let fqn = below(&above, &name(&test.name));
        let hash = digest(&body);
        let call = EntityRequest { collection: TEST_CASES, fqn: fqn.clone(), body };
        let entity = Entity::new(Kind::Test, key(TEST_CASES, &fqn), fqn.clone(), Body::Test(call));
        let mut last = self.add(entity.of(table.name, hash).needing([key(TABLES, &parent), defined]));
        // The server returns only its latest result, so each result depends on the one before and they are sent in
        // order.
        let mut runs = Vec::from_iter(table.runs);
        runs.sort_by_key(|run| run.summary.started);
        for run in runs {
            let Some(outcome) = quality::test_outcome(&table.flow.plan, test, run) else { continue };
            let named = format!("{fqn} in run {}", run.summary.run_id);
            let call =
                EntityRequest { collection: TEST_CASES, fqn: fqn.clone(), body: result(run, &outcome) };
            let entity = Entity::new(Kind::Result, key("results", &named), named, Body::Result(call));
            last = self.add(entity.of(table.name, String::new()).needing([last]));
        }
    }
}

fn result(run: &Run, outcome: &TestOutcome) -> Value {
    without_nulls(json!({
        "timestamp": run.summary.started.timestamp_millis(),
        "testCaseStatus": match outcome.status {
            TestStatus::Passed => "Success",
            TestStatus::Failed => "Failed",
            TestStatus::Aborted => "Aborted",
        },
        "result": format!("{} (run {})", outcome.summary, run.summary.run_id),
        "testResultValue": [{"name": "failures", "value": outcome.failures.to_string()}],
        "passedRows": outcome.rows.map(|rows| rows - outcome.failures),
        "failedRows": outcome.rows.map(|_| outcome.failures),
    }))
}
