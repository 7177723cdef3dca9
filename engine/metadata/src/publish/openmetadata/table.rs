//! Declared tables, and the stand-ins for the sources that the catalog does not have yet.

use std::collections::hash_map::Entry;

use ingestia_storage::http::encode;
use serde_json::{Value, json};

use super::columns::position;
use super::edits::Written;
use super::{Call, Catalog, TABLES, deleted};
use crate::publish::entity::{Attempt, Found, Receipt, Removal, items, text};
use crate::publish::memory::Note;

const FIELDS: &str = "columns,owners,tags,tableConstraints,sourceHash";

/// The fields of a table, and of a column, that are the dictionary's alone.
const SHAPE: [&str; 4] = ["tableType", "fileFormat", "locationPath", "tablePartition"];
const COLUMN_SHAPE: [&str; 6] =
    ["arrayDataType", "children", "constraint", "dataLength", "precision", "scale"];

impl Catalog {
    pub(super) async fn look_at_table(
        &mut self,
        call: &Call,
        hash: &str,
        note: Option<&Note>,
    ) -> Attempt<Found> {
        let Some(mut stored) = self.api.named(TABLES, &call.fqn, FIELDS).await? else {
            return Ok(Found::Absent);
        };
        let found = self.compare(call, &stored, note, stored["sourceHash"] == hash);
        if self.dry_run && matches!(found, Found::Differs) {
            stored["columns"] = call.body["columns"].clone();
        }
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    /// The hash goes in with the last write, so that a table that is half done is not skipped next time.
    pub(super) async fn write_table(
        &mut self,
        call: &Call,
        hash: &str,
        note: Option<&Note>,
    ) -> Attempt<Receipt> {
        let edits = self.edits(call, self.stored(&call.key()), note);
        let (stored, mut body) = (edits.stored, edits.body());
        if stored["deleted"] == true {
            self.api.restore(TABLES, &stored["id"]).await?;
        }
        let first = without_references_to(&call.fqn, &body);
        let answer = if stored.is_null() && first.is_none() {
            body["sourceHash"] = json!(hash);
            self.api.put(TABLES, &body).await?
        } else {
            let stored = match &first {
                Some(first) if stored.is_null() => self.api.put(TABLES, first).await?,
                Some(first) => self.api.patch(TABLES, &stored["id"], update(first, stored).0).await?,
                None => stored.clone(),
            };
            let (mut operations, updated) = update(&body, &stored);
            operations.extend(edits.patch(&updated));
            operations.push(set("sourceHash", &json!(hash)));
            self.api.patch(TABLES, &stored["id"], operations).await?
        };
        let receipt = edits.receipt(&answer);
        self.stored.insert(call.key(), answer);
        Ok(receipt)
    }

    /// A table that another tool has ingested is never written. Our own stand-in only gains columns,
    /// because other dictionaries may read other columns of it.
    pub(super) async fn look_at_source(&mut self, call: &Call) -> Attempt<Found> {
        let Some(mut stored) = self.api.named(TABLES, &call.fqn, FIELDS).await? else {
            return Ok(Found::Absent);
        };
        if stored["deleted"] == true {
            return Err(deleted());
        }
        let has = |name: &str| position(&stored, name).is_some();
        let is_ours = stored["sourceHash"] == call.body["sourceHash"];
        let added =
            items(&call.body["columns"]).iter().filter(|column| is_ours && !has(text(&column["name"])));
        let mut columns = items(&stored["columns"]).to_vec();
        let found = if added.clone().next().is_some() { Found::Differs } else { Found::Same(Receipt::Null) };
        for mut column in added.cloned() {
            column["ordinalPosition"] = json!(columns.len() + 1);
            columns.push(column);
        }
        stored["columns"] = columns.into();
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    pub(super) async fn write_source(&mut self, call: &Call) -> Attempt<Receipt> {
        let answer = match self.stored.get(&call.key()) {
            Some(stored) => {
                self.api.patch(TABLES, &stored["id"], vec![set("columns", &stored["columns"])]).await?
            }
            None => self.api.put(TABLES, &call.body).await?,
        };
        self.stored.insert(call.key(), answer);
        Ok(Receipt::Null)
    }

    /// A table is ours while it has the id and the hash that we noted. Each schema is listed once.
    pub(super) async fn remove_table(&mut self, note: &Note, dry_run: bool) -> Attempt<Removal> {
        let Written { id, schema, .. } = Written::of(Some(note));
        let tables = match self.listed.entry(text(&schema).to_owned()) {
            Entry::Occupied(listed) => listed.into_mut(),
            Entry::Vacant(unlisted) => {
                let query = format!("databaseSchema={}&fields=sourceHash", encode(unlisted.key()));
                unlisted.insert(self.api.list(TABLES, &query).await?)
            }
        };
        match tables.iter().find(|table| table["id"] == id) {
            Some(table) if table["sourceHash"] != note.hash.as_str() => return Ok(Removal::NOT_OURS),
            Some(_) if !dry_run => self.api.soft_delete(TABLES, &id).await?,
            _ => {}
        }
        Ok(Removal::Done)
    }
}

fn set(field: &str, value: &Value) -> Value {
    json!({"op": "add", "path": format!("/{field}"), "value": value})
}

/// The operations that give a stored table the shape of `body`, and the table after them. A PUT would wipe whatever
/// the body does not name, such as a retention period or data products.
fn update(body: &Value, stored: &Value) -> (Vec<Value>, Value) {
    let mut updated = stored.clone();
    for field in SHAPE {
        updated[field] = body[field].clone();
    }
    updated["tableConstraints"] = items(&body["tableConstraints"]).into();
    updated["columns"] = updated_columns(&body["columns"], &stored["columns"]);
    updated["tags"] = both_tags(body, stored);
    let fields = SHAPE.into_iter().chain(["tableConstraints", "columns", "tags"]);
    let changed = fields.filter(|field| updated[field] != stored[field]);
    (changed.map(|field| set(field, &updated[field])).collect(), updated)
}

/// Each keeps what people have given it.
fn updated_columns(wanted: &Value, stored: &Value) -> Value {
    let column = |wanted: &Value| {
        let Some(old) = items(stored).iter().find(|old| old["name"] == wanted["name"]) else {
            return wanted.clone();
        };
        let mut new = wanted.clone();
        for (field, value) in old.as_object().into_iter().flatten() {
            match field.as_str() {
                "tags" => new[field] = both_tags(wanted, old),
                "children" if wanted[field].is_array() => new[field] = updated_columns(&wanted[field], value),
                _ if COLUMN_SHAPE.contains(&field.as_str()) || !wanted[field].is_null() => {}
                _ => new[field] = value.clone(),
            }
        }
        new
    };
    items(wanted).iter().map(column).collect()
}

fn both_tags(wanted: &Value, stored: &Value) -> Value {
    let stored = items(&stored["tags"]);
    let is_new = |label: &&Value| stored.iter().all(|old| old["tagFQN"] != label["tagFQN"]);
    stored.iter().chain(items(&wanted["tags"]).iter().filter(is_new)).cloned().collect()
}

/// A referred column must exist already, so a table that refers to itself is first sent without that key.
fn without_references_to(table: &str, body: &Value) -> Option<Value> {
    let (inside, constraints) = (format!("{table}."), items(&body["tableConstraints"]));
    let refers = |key: &Value| items(&key["referredColumns"]).iter().any(|to| text(to).starts_with(&inside));
    constraints.iter().any(refers).then(|| {
        let mut first = body.clone();
        first["tableConstraints"] = constraints.iter().filter(|key| !refers(key)).cloned().collect();
        first
    })
}
