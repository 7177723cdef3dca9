//! Declared tables, and the stand-ins for the sources that the catalog does not have yet.

use std::collections::hash_map::Entry;

use serde_json::{Value, json};

use super::columns::position;
use super::edits::Written;
use super::{Call, Catalog, TABLES, deleted};
use crate::http::encode;
use crate::publish::entity::{Attempt, Found, Receipt, Removal, items, text};
use crate::publish::memory::Note;

const FIELDS: &str = "columns,owners,tags,sourceHash";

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
        if let Some(first) = without_references_to(&call.fqn, &body) {
            self.api.put(TABLES, &first).await?;
        }
        if stored.is_null() {
            body["sourceHash"] = json!(hash);
        }
        let mut answer = self.api.put(TABLES, &body).await?;
        if !stored.is_null() {
            let mut operations = edits.patch(&answer);
            // Some servers add a PUT's constraints to those that they have.
            let constraints = items(&body["tableConstraints"]);
            if items(&answer["tableConstraints"]).len() > constraints.len() {
                operations.push(json!({"op": "add", "path": "/tableConstraints", "value": constraints}));
            }
            operations.push(json!({"op": "add", "path": "/sourceHash", "value": hash}));
            answer = self.api.patch(TABLES, &answer["id"], operations).await?;
        }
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
        let mut body = call.body.clone();
        if let Some(stored) = self.stored.get(&call.key()) {
            body["columns"] = stored["columns"].clone();
        }
        let answer = self.api.put(TABLES, &body).await?;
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
