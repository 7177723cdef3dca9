//! Lineage edges. A PUT replaces all of an edge's details, so details that others added are sent back with it.

use std::collections::BTreeSet;

use ingestia_common::util::without_nulls;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::words::listed;
use ingestia_storage::http::encode;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::position;
use super::names::below;
use super::{Catalog, TABLES, key};
use crate::publish::entity::{
    EntityDiff, EntityResult, PendingWrite, Receipt, Removal, items, non_empty, request_optional, text,
};
use crate::publish::state::EntityRecord;

#[derive(Serialize)]
pub(super) struct Lineage {
    /// The fully qualified names of the two tables.
    pub from: String,
    pub to: String,
    pub sql: Option<String>,
    pub columns: Vec<Column>,
}

#[derive(Serialize)]
pub(super) struct Column {
    pub from: BTreeSet<String>,
    pub to: String,
    pub function: Option<String>,
}

/// The receipt stored in an edge's record.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct EdgeReceipt {
    from: String,
    to: String,
    /// The fully qualified names of the columns whose lineage Ingestia wrote.
    columns: Vec<String>,
    has_sql: bool,
    /// Whether the edge existed before Ingestia first published it.
    is_theirs: bool,
}

impl EdgeReceipt {
    fn of(record: Option<&EntityRecord>) -> Self {
        record.and_then(|record| serde_json::from_value(record.receipt.clone()).ok()).unwrap_or_default()
    }
}

/// A table that is in the catalog.
#[derive(Clone, Copy)]
struct End<'a>(&'a Value);

impl<'a> End<'a> {
    fn id(self) -> &'a str {
        text(&self.0["id"])
    }

    fn fqn(self) -> &'a str {
        text(&self.0["fullyQualifiedName"])
    }

    /// The column's full name, as the catalog spells it.
    fn column(self, name: &str) -> Option<String> {
        Some(below(self.fqn(), text(&self.0["columns"][position(self.0, name)?]["name"])))
    }

    /// Whether this is the full name of one of its columns, or of a field inside one.
    fn has(self, fqn: &Value) -> bool {
        items(&self.0["columns"]).iter().any(|column| {
            let rest = text(fqn).strip_prefix(&below(self.fqn(), text(&column["name"])));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }
}

impl Catalog {
    fn ends(&self, lineage: &Lineage) -> Option<[End<'_>; 2]> {
        let end = |fqn| self.stored.get(&key(TABLES, fqn)).map(End);
        Some([end(&lineage.from)?, end(&lineage.to)?])
    }

    /// Compares an edge with the catalog's. In a dry run, either end may not exist yet.
    pub(super) async fn diff_edge(
        &mut self,
        key: &str,
        lineage: &Lineage,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        let Some(ends) = self.ends(lineage) else { return Ok(EntityDiff::Absent) };
        let lacking = lacking(lineage, &ends[0]);
        let stored = self.edge(ends[0].id(), ends[1].id()).await?;
        let found = stored.as_ref().map_or(EntityDiff::Absent, |stored| {
            let (details, receipt) = merged(lineage, &ends, stored, record);
            if comparable(&details) == comparable(stored) {
                EntityDiff::Same(receipt)
            } else {
                EntityDiff::Differs
            }
        });
        self.warnings.extend(lacking);
        self.stored.extend(stored.map(|stored| (key.to_owned(), stored)));
        Ok(found)
    }

    pub(super) async fn write_edge(
        &self,
        lineage: &Lineage,
        pending: &PendingWrite<'_, super::Body>,
    ) -> EntityResult<Receipt> {
        let ends = self.ends(lineage).ok_or_else(super::unknown_parent)?;
        let (details, receipt) =
            merged(lineage, &ends, self.stored(&pending.entity.key), pending.record.as_ref());
        let [from, to] = ends.map(|end| json!({"id": end.id(), "type": "table"}));
        let body = json!({"edge": {"fromEntity": from, "toEntity": to, "lineageDetails": details}});
        self.api.client.request(Method::PUT, "lineage").json(&body).send().await?;
        Ok(receipt)
    }

    /// Deletes the edge, unless someone else created it. OpenMetadata has no soft delete for edges.
    pub(super) async fn remove_edge(&self, record: &EntityRecord, dry_run: bool) -> EntityResult<Removal> {
        let EdgeReceipt { from, to, is_theirs, .. } = EdgeReceipt::of(Some(record));
        if is_theirs {
            return Ok(Removal::NOT_OURS);
        }
        if !dry_run {
            let path = format!("lineage/table/{}/table/{}", encode(&from), encode(&to));
            request_optional(&self.api.client, Method::DELETE, &path).await?;
        }
        Ok(Removal::Done)
    }

    async fn edge(&self, from: &str, to: &str) -> EntityResult<Option<Value>> {
        let path = format!("lineage/getLineageEdge/{}/{}", encode(from), encode(to));
        Ok(request_optional(&self.api.client, Method::GET, &path).await?.map(|mut answer| {
            match answer.get_mut("edge") {
                Some(details) if details.is_object() => details.take(),
                _ => json!({}),
            }
        }))
    }
}

/// Warns about source columns that the catalog lacks. They are left out, because the server rejects an edge that names
/// one.
fn lacking(lineage: &Lineage, from: &End<'_>) -> Option<Diagnostic> {
    let read = BTreeSet::from_iter(lineage.columns.iter().flat_map(|column| &column.from));
    let lacking = non_empty(read.into_iter().filter(|name| from.column(name).is_none()))?;
    let message =
        format!("the catalog's `{}` lacks {}, whose lineage is left out", from.fqn(), listed(&lacking));
    Some(Diagnostic::warning(Code::UnknownColumn, message).with_help("ingest that table again, then publish"))
}

/// Merges Ingestia's details into `stored`, which is null for a new edge. Returns the merged details and the receipt.
fn merged(
    lineage: &Lineage,
    [from, to]: &[End<'_>; 2],
    stored: &Value,
    record: Option<&EntityRecord>,
) -> (Value, Receipt) {
    let ours = lineage.columns.iter().filter_map(|column| {
        let origins =
            non_empty(BTreeSet::from_iter(column.from.iter().filter_map(|name| from.column(name))))?;
        Some(json!({"fromColumns": origins, "toColumn": to.column(&column.to)?, "function": column.function}))
    });
    let mut columns = Vec::from_iter(ours);
    let earlier = EdgeReceipt::of(record);
    let given: Vec<_> = columns.iter().map(|column| text(&column["toColumn"]).to_owned()).collect();
    let theirs = items(&stored["columnsLineage"]).iter().filter(|column| {
        let is_ours = given.iter().chain(&earlier.columns).any(|name| column["toColumn"] == name.as_str());
        !is_ours
            && to.has(&column["toColumn"])
            && items(&column["fromColumns"]).iter().all(|name| from.has(name))
    });
    columns.extend(theirs.cloned());
    let details = without_nulls(json!({
        "source": stored["source"].as_str().unwrap_or("PipelineLineage"),
        "sqlQuery": lineage.sql.as_deref().or(stored["sqlQuery"].as_str().filter(|_| !earlier.has_sql)),
        "columnsLineage": non_empty(columns),
        "description": stored["description"],
        "pipeline": stored["pipeline"],
    }));
    let was_drawn = record.is_none()
        && (comparable(&details) != comparable(stored) || stored["source"] != "PipelineLineage");
    let is_theirs = !stored.is_null() && (earlier.is_theirs || was_drawn);
    let from = from.id().to_owned();
    let to = to.id().to_owned();
    (details, json!(EdgeReceipt { from, to, columns: given, has_sql: lineage.sql.is_some(), is_theirs }))
}

/// A column, its origins and its function.
type Derived<'a> = (&'a str, BTreeSet<&'a str>, &'a str);

/// Returns the parts of an edge that are compared: the query, and the column lineage in any order.
fn comparable(details: &Value) -> (&str, BTreeSet<Derived<'_>>) {
    let columns = items(&details["columnsLineage"]).iter().map(|column| {
        let origins = items(&column["fromColumns"]).iter().map(text).collect();
        (text(&column["toColumn"]), origins, text(&column["function"]))
    });
    (text(&details["sqlQuery"]), columns.collect())
}
