//! An event's inputs and outputs, with their facets.

use indexmap::IndexMap;
use ingestia_core::lineage::{Dataset, Effect, Field, Id, Kind, Origin};
use ingestia_core::outcome::Status;
use ingestia_core::plan::TableRef;
use ingestia_core::types::DataType;
use serde_json::{Map, Value, json};

use super::facet::{self, Facets};
use super::facts::{RunEnd, RunStart};
use super::{Job, NAMESPACE};

impl Job<'_> {
    pub(super) fn inputs(&self, end: Option<&RunEnd>) -> Value {
        let flow = self.flow;
        let mut inputs: Vec<_> = match self.repair {
            Some("replay") => vec![self.quarantine()],
            Some(_) => Vec::new(),
            None => flow.inputs.iter().map(|id| self.dataset(id)).collect(),
        };
        // A query's row count is not that of any one table that it reads.
        let end = end.filter(|end| end.status != Status::Failed && flow.sql.is_none());
        if let (Some(end), [only]) = (end, inputs.as_mut_slice()) {
            let is_files = self.repair.is_none() && self.graph.datasets[&flow.inputs[0]].kind == Kind::Files;
            let read = json!({"rowCount": end.rows.read, "fileCount": is_files.then_some(end.files)});
            only["inputFacets"] = json!(Facets::one(facet::INPUT_STATISTICS, read));
        }
        inputs.into()
    }

    pub(super) fn outputs(&self, run: Option<(&RunStart, &RunEnd)>) -> Value {
        if self.repair == Some("discard") {
            return json!([self.quarantine()]);
        }
        let mut facets = self.table_facets();
        if self.repair.is_none() && !run.is_some_and(|(start, _)| start.is_streamed) {
            facets.add(facet::COLUMN_LINEAGE, self.column_lineage());
        }
        let done = run.filter(|(_, end)| matches!(end.status, Status::Applied | Status::Unchanged));
        let Some((start, end)) = done else { return json!([entry(&self.flow.output, facets)]) };
        if let Some(version) = end.version {
            facets.add(facet::VERSION, json!({"datasetVersion": version.to_string()}));
        }
        if let Some(change) = self.lifecycle(start, end) {
            facets.add(facet::LIFECYCLE, json!({"lifecycleStateChange": change}));
        }
        let (size, files) = end.written.map(|written| (written.bytes, written.files)).unzip();
        let written =
            json!({"rowCount": end.rows.inserted + end.rows.updated, "size": size, "fileCount": files});
        let mut outputs = vec![counted(entry(&self.flow.output, facets), written)];
        if end.rows.quarantined > 0 && self.repair.is_none() {
            outputs.push(counted(self.quarantine(), json!({"rowCount": end.rows.quarantined})));
        }
        outputs.into()
    }

    /// Returns the `lifecycleStateChange` value. The facet has none for an append or a merge.
    fn lifecycle(&self, start: &RunStart, end: &RunEnd) -> Option<&'static str> {
        let overwrites = self.flow.plan.replaces_table() || start.operation.as_deref() == Some("rebuild");
        match end.version {
            _ if !end.has_committed() || self.repair.is_some() => None,
            Some(0) => Some("CREATE"),
            _ if overwrites => Some("OVERWRITE"),
            _ => end.migrates.then_some("ALTER"),
        }
    }

    pub(super) fn dataset(&self, id: &Id) -> Value {
        entry(id, facets_of(&self.graph.datasets[id]))
    }

    fn quarantine(&self) -> Value {
        let id = &self.flow.quarantine;
        let name = self.flow.plan.table.quarantine();
        entry(
            id,
            facets_of(&Dataset {
                id: id.clone(),
                label: name.to_string(),
                kind: Kind::Table(name),
                fields: Vec::new(),
            }),
        )
    }

    fn table_facets(&self) -> Facets {
        let plan = &self.flow.plan;
        let dataset = &self.graph.datasets[&self.flow.output];
        let mut facets = facets_of(dataset);
        if let Some(description) = &plan.description {
            facets.add(facet::DOCUMENTATION, json!({"description": description}));
        }
        if let Some(owner) = &plan.about.owner {
            facets.add(facet::OWNERSHIP, json!({"owners": [{"name": owner}]}));
        }
        let tag = |key: &str, field: Option<&str>| json!({"key": key, "value": "true", "source": "INGESTIA", "field": field});
        let mut tags: Vec<_> = plan.about.tags.iter().map(|key| tag(key, None)).collect();
        for field in &dataset.fields {
            let is_tagged = field.tags.iter().any(|tag| tag == "sensitive");
            let keys = field
                .tags
                .iter()
                .map(String::as_str)
                .chain((field.sensitive && !is_tagged).then_some("sensitive"));
            tags.extend(keys.map(|key| tag(key, Some(&field.name))));
        }
        if !tags.is_empty() {
            facets.add(facet::TAGS, json!({"tags": tags}));
        }
        facets
    }

    fn column_lineage(&self) -> Value {
        let traced = self.flow.columns.iter().filter(|column| !column.origins.is_empty());
        let fields: Map<_, _> = traced
            .map(|column| {
                let inputs = input_fields(&column.origins, column.expression.as_deref());
                (column.column.clone(), json!({"inputFields": inputs}))
            })
            .collect();
        json!({"fields": fields, "dataset": input_fields(&self.flow.rows, None)})
    }
}

fn entry(id: &Id, facets: Facets) -> Value {
    json!({"namespace": id.namespace, "name": id.name, "facets": facets})
}

fn counted(mut output: Value, statistics: Value) -> Value {
    output["outputFacets"] = json!(Facets::one(facet::OUTPUT_STATISTICS, statistics));
    output
}

fn facets_of(dataset: &Dataset) -> Facets {
    let namespace = &dataset.id.namespace;
    let uri = url::Url::parse(if namespace == "file" { "file:///" } else { namespace }).ok();
    let mut facets =
        Facets::one(facet::DATA_SOURCE, json!({"name": namespace, "uri": uri.map(String::from)}));
    // A receiver replaces the whole schema, so omit the facet if only the columns that a query names are known.
    let is_complete =
        dataset.kind == Kind::Files || dataset.fields.iter().any(|field| field.data_type.is_some());
    if is_complete && !dataset.fields.is_empty() {
        facets
            .add(facet::SCHEMA, json!({"fields": Vec::from_iter(dataset.fields.iter().zip(1..).map(field))}));
    }
    if let Kind::Table(name) = &dataset.kind {
        facets.add(facet::STORAGE, json!({"storageLayer": "delta", "fileFormat": "parquet"}));
        facets.add(facet::SYMLINKS, symlink(name));
    }
    facets
}

fn symlink(table: &TableRef) -> Value {
    json!({"identifiers": [{"namespace": NAMESPACE, "name": table.to_string(), "type": "TABLE"}]})
}

fn field((field, position): (&Field, usize)) -> Value {
    let members = match &field.data_type {
        Some(DataType::Struct(members)) => {
            let member = |(name, kind): &(String, DataType)| Field {
                data_type: Some(kind.clone()),
                ..Field::named(name)
            };
            let members: Vec<_> = members.iter().map(member).collect();
            Some(Vec::from_iter(members.iter().zip(1..).map(self::field)))
        }
        _ => None,
    };
    json!({
        "name": field.name,
        "type": field.data_type,
        "description": field.description,
        "ordinal_position": position,
        "fields": members,
    })
}

/// Returns one entry for each input column, with all of its transformations.
fn input_fields(origins: &[Origin], expression: Option<&str>) -> Vec<Value> {
    let mut columns = IndexMap::<_, Vec<_>>::new();
    for origin in origins {
        columns.entry((&origin.dataset, &origin.column)).or_default().push(json!({
            "type": origin.effect.kind(),
            "subtype": origin.effect,
            "description": expression.filter(|_| origin.effect != Effect::Identity),
            "masking": origin.masked,
        }));
    }
    let entry = |((id, field), all): ((&Id, _), _)| json!({"namespace": id.namespace, "name": id.name, "field": field, "transformations": all});
    columns.into_iter().map(entry).collect()
}
