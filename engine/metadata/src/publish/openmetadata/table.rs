//! Declared tables, and placeholders for sources that the catalog does not have yet.

use std::collections::hash_map::Entry;

use ingestia_storage::http::encode;
use serde_json::{Value, json};

use super::columns::position;
use super::edits::EntityReceipt;
use super::{Catalog, EntityRequest, TABLES, deleted};
use crate::publish::entity::{EntityDiff, EntityResult, Receipt, Removal, items, text};
use crate::publish::state::EntityRecord;

const FIELDS: &str = "columns,owners,tags,tableConstraints,sourceHash";

/// The table and column fields that only the dictionary controls.
const SHAPE: [&str; 4] = ["tableType", "fileFormat", "locationPath", "tablePartition"];
const COLUMN_SHAPE: [&str; 6] =
    ["arrayDataType", "children", "constraint", "dataLength", "precision", "scale"];

impl Catalog {
    pub(super) async fn diff_table(
        &mut self,
        call: &EntityRequest,
        hash: &str,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        let Some(mut stored) = self.api.named(TABLES, &call.fqn, FIELDS).await? else {
            return Ok(EntityDiff::Absent);
        };
        let found = self.compare(call, &stored, record, stored["sourceHash"] == hash);
        if self.dry_run && matches!(found, EntityDiff::Differs) {
            stored["columns"] = call.body["columns"].clone();
        }
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    /// Writes a table. The hash goes in the last request, so that a partly written table is not skipped next time.
    pub(super) async fn write_table(
        &mut self,
        call: &EntityRequest,
        hash: &str,
        record: Option<&EntityRecord>,
    ) -> EntityResult<Receipt> {
        let edits = self.edits(call, self.stored(&call.key()), record);
        let stored = edits.stored;
        let mut body = edits.body();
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

    /// Compares a source with the catalog's copy. A table that another tool ingested is never written. Ingestia's
    /// placeholder only gains columns, because other dictionaries may read other columns of it.
    pub(super) async fn diff_source(&mut self, call: &EntityRequest) -> EntityResult<EntityDiff> {
        let Some(mut stored) = self.api.named(TABLES, &call.fqn, FIELDS).await? else {
            return Ok(EntityDiff::Absent);
        };
        if stored["deleted"] == true {
            return Err(deleted());
        }
        let has = |name: &str| position(&stored, name).is_some();
        let is_ours = stored["sourceHash"] == call.body["sourceHash"];
        let added =
            items(&call.body["columns"]).iter().filter(|column| is_ours && !has(text(&column["name"])));
        let mut columns = items(&stored["columns"]).to_vec();
        let found = if added.clone().next().is_some() {
            EntityDiff::Differs
        } else {
            EntityDiff::Same(Receipt::Null)
        };
        for mut column in added.cloned() {
            column["ordinalPosition"] = json!(columns.len() + 1);
            columns.push(column);
        }
        stored["columns"] = columns.into();
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    pub(super) async fn write_source(&mut self, call: &EntityRequest) -> EntityResult<Receipt> {
        let answer = match self.stored.get(&call.key()) {
            Some(stored) => {
                self.api.patch(TABLES, &stored["id"], vec![set("columns", &stored["columns"])]).await?
            }
            None => self.api.put(TABLES, &call.body).await?,
        };
        self.stored.insert(call.key(), answer);
        Ok(Receipt::Null)
    }

    /// Soft-deletes a table if it still has the recorded id and hash. Each schema is listed only once.
    pub(super) async fn remove_table(
        &mut self,
        record: &EntityRecord,
        dry_run: bool,
    ) -> EntityResult<Removal> {
        let EntityReceipt { id, schema, .. } = EntityReceipt::of(Some(record));
        let tables = match self.listed.entry(text(&schema).to_owned()) {
            Entry::Occupied(listed) => listed.into_mut(),
            Entry::Vacant(unlisted) => {
                let query = format!("databaseSchema={}&fields=sourceHash", encode(unlisted.key()));
                unlisted.insert(self.api.list(TABLES, &query).await?)
            }
        };
        match tables.iter().find(|table| table["id"] == id) {
            Some(table) if table["sourceHash"] != record.hash.as_str() => return Ok(Removal::NOT_OURS),
            Some(_) if !dry_run => self.api.soft_delete(TABLES, &id).await?,
            _ => {}
        }
        Ok(Removal::Done)
    }
}

fn set(field: &str, value: &Value) -> Value {
    json!({"op": "add", "path": format!("/{field}"), "value": value})
}

/// Returns the patch operations that give a stored table the shape of `body`, and the resulting table. A PUT would
/// erase whatever the body omits, such as a retention period or data products.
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

/// Returns the desired columns, merged with what users have added to the stored ones.
fn updated_columns(desired: &Value, stored: &Value) -> Value {
    let column = |desired: &Value| {
        let Some(old) = items(stored).iter().find(|old| old["name"] == desired["name"]) else {
            return desired.clone();
        };
        let mut new = desired.clone();
        for (field, value) in old.as_object().into_iter().flatten() {
            match field.as_str() {
                "tags" => new[field] = both_tags(desired, old),
                "children" if desired[field].is_array() => {
                    new[field] = updated_columns(&desired[field], value)
                }
                _ if COLUMN_SHAPE.contains(&field.as_str()) || !desired[field].is_null() => {}
                _ => new[field] = value.clone(),
            }
        }
        new
    };
    items(desired).iter().map(column).collect()
}

fn both_tags(desired: &Value, stored: &Value) -> Value {
    let stored = items(&stored["tags"]);
    let is_new = |label: &&Value| stored.iter().all(|old| old["tagFQN"] != label["tagFQN"]);
    stored.iter().chain(items(&desired["tags"]).iter().filter(is_new)).cloned().collect()
}

/// Returns the body without its self-referencing foreign keys, if it has any. A referenced column must already exist,
/// so that body is sent first.
fn without_references_to(table: &str, body: &Value) -> Option<Value> {
    let inside = format!("{table}.");
    let constraints = items(&body["tableConstraints"]);
    let refers = |key: &Value| items(&key["referredColumns"]).iter().any(|to| text(to).starts_with(&inside));
    constraints.iter().any(refers).then(|| {
        let mut first = body.clone();
        first["tableConstraints"] = constraints.iter().filter(|key| !refers(key)).cloned().collect();
        first
    })
}
