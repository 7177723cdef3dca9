//! One lineage edge. A PUT replaces all its details, so those that others added are sent again.

use std::collections::BTreeSet;

use ingestia_common::util::{listed, without_nulls};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_storage::http::encode;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::position;
use super::names::below;
use super::{Catalog, TABLES, key};
use crate::publish::entity::{Attempt, Due, Found, Receipt, Removal, if_there, items, some, text};
use crate::publish::memory::Note;

#[derive(Serialize)]
pub(super) struct Lineage {
    /// The tables' full names.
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

/// What is remembered of an edge.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Drawn {
    from: String,
    to: String,
    /// The full names of the columns whose lineage we gave.
    columns: Vec<String>,
    has_sql: bool,
    /// Whether someone else had drawn it before us.
    is_theirs: bool,
}

impl Drawn {
    fn of(note: Option<&Note>) -> Self {
        note.and_then(|note| serde_json::from_value(note.receipt.clone()).ok()).unwrap_or_default()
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

    /// In a dry run, an end may not be there yet.
    pub(super) async fn look_at_edge(
        &mut self,
        key: &str,
        lineage: &Lineage,
        note: Option<&Note>,
    ) -> Attempt<Found> {
        let Some(ends) = self.ends(lineage) else { return Ok(Found::Absent) };
        let lacking = lacking(lineage, &ends[0]);
        let stored = self.edge(ends[0].id(), ends[1].id()).await?;
        let found = stored.as_ref().map_or(Found::Absent, |stored| {
            let (details, receipt) = merged(lineage, &ends, stored, note);
            if essence(&details) == essence(stored) { Found::Same(receipt) } else { Found::Differs }
        });
        self.warnings.extend(lacking);
        self.stored.extend(stored.map(|stored| (key.to_owned(), stored)));
        Ok(found)
    }

    pub(super) async fn write_edge(&self, lineage: &Lineage, due: &Due<'_, super::Body>) -> Attempt<Receipt> {
        let ends = self.ends(lineage).ok_or_else(super::unknown_parent)?;
        let (details, receipt) = merged(lineage, &ends, self.stored(&due.entity.key), due.note.as_ref());
        let [from, to] = ends.map(|end| json!({"id": end.id(), "type": "table"}));
        let body = json!({"edge": {"fromEntity": from, "toEntity": to, "lineageDetails": details}});
        self.api.client.request(Method::PUT, "lineage").json(&body).send().await?;
        Ok(receipt)
    }

    /// OpenMetadata has no soft delete for an edge.
    pub(super) async fn remove_edge(&self, note: &Note, dry_run: bool) -> Attempt<Removal> {
        let Drawn { from, to, is_theirs, .. } = Drawn::of(Some(note));
        if is_theirs {
            return Ok(Removal::NOT_OURS);
        }
        if !dry_run {
            let path = format!("lineage/table/{}/table/{}", encode(&from), encode(&to));
            if_there(&self.api.client, Method::DELETE, &path).await?;
        }
        Ok(Removal::Done)
    }

    async fn edge(&self, from: &str, to: &str) -> Attempt<Option<Value>> {
        let path = format!("lineage/getLineageEdge/{}/{}", encode(from), encode(to));
        Ok(if_there(&self.api.client, Method::GET, &path).await?.map(|mut answer| {
            match answer.get_mut("edge") {
                Some(details) if details.is_object() => details.take(),
                _ => json!({}),
            }
        }))
    }
}

/// The server refuses an edge that names a column which it lacks.
fn lacking(lineage: &Lineage, from: &End<'_>) -> Option<Diagnostic> {
    let read = BTreeSet::from_iter(lineage.columns.iter().flat_map(|column| &column.from));
    let lacking = some(read.into_iter().filter(|name| from.column(name).is_none()))?;
    let message =
        format!("the catalog's `{}` lacks {}, whose lineage is left out", from.fqn(), listed(&lacking));
    Some(Diagnostic::warning(Code::UnknownColumn, message).with_help("ingest that table again, then publish"))
}

/// Our details laid over the stored ones, which are null for a new edge. And what to remember of them.
fn merged(
    lineage: &Lineage,
    [from, to]: &[End<'_>; 2],
    stored: &Value,
    note: Option<&Note>,
) -> (Value, Receipt) {
    let ours = lineage.columns.iter().filter_map(|column| {
        let origins = some(BTreeSet::from_iter(column.from.iter().filter_map(|name| from.column(name))))?;
        Some(json!({"fromColumns": origins, "toColumn": to.column(&column.to)?, "function": column.function}))
    });
    let (mut columns, earlier) = (Vec::from_iter(ours), Drawn::of(note));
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
        "columnsLineage": some(columns),
        "description": stored["description"],
        "pipeline": stored["pipeline"],
    }));
    let was_drawn =
        note.is_none() && (essence(&details) != essence(stored) || stored["source"] != "PipelineLineage");
    let is_theirs = !stored.is_null() && (earlier.is_theirs || was_drawn);
    let (from, to) = (from.id().to_owned(), to.id().to_owned());
    (details, json!(Drawn { from, to, columns: given, has_sql: lineage.sql.is_some(), is_theirs }))
}

/// A column, its origins and its function.
type Derived<'a> = (&'a str, BTreeSet<&'a str>, &'a str);

/// What is compared, in any order: the query and the columns.
fn essence(details: &Value) -> (&str, BTreeSet<Derived<'_>>) {
    let columns = items(&details["columnsLineage"]).iter().map(|column| {
        let origins = items(&column["fromColumns"]).iter().map(text).collect();
        (text(&column["toColumn"]), origins, text(&column["function"]))
    });
    (text(&details["sqlQuery"]), columns.collect())
}
