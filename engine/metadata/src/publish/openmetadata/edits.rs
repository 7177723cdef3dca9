//! Preserves what users have edited in the catalog, and updates what Ingestia wrote.
//!
//! A bot's PUT never changes a non-empty description, and any other user's PUT always does. So the PUT carries the text
//! that should remain, and a PATCH then fixes whatever the server did not apply.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::{CLASSIFICATION, position};
use crate::publish::entity::{digest, items, text};
use crate::publish::state::EntityRecord;

/// The receipt stored in the record of a table or a test case.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct EntityReceipt {
    pub id: Value,
    /// A table's schema, by its full name.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub schema: Value,
    /// A digest of each value that Ingestia wrote, as the server holds it, by field name.
    ours: BTreeMap<String, String>,
}

/// A field that users can also edit in the catalog.
pub struct Slot {
    /// The column that has the field, or `None` for the entity itself.
    column: Option<String>,
    field: &'static str,
}

impl Slot {
    fn all(body: &Value) -> Vec<Self> {
        let own = ["description", "owners"].map(|field| Self { column: None, field });
        let columns = items(&body["columns"]).iter().map(|column| Some(text(&column["name"]).to_owned()));
        own.into_iter().chain(columns.map(|column| Self { column, field: "description" })).collect()
    }

    fn name(&self) -> String {
        self.column.as_ref().map_or_else(|| self.field.to_owned(), |column| format!("columns/{column}"))
    }

    /// Returns the JSON pointer to the object with the field. Columns are found by name, because the server has its own
    /// order.
    fn holder(&self, entity: &Value) -> Option<String> {
        let Some(name) = &self.column else { return Some(String::new()) };
        position(entity, name).map(|at| format!("/columns/{at}"))
    }

    fn get<'a>(&self, entity: &'a Value, field: &str) -> &'a Value {
        let holder = self.holder(entity).and_then(|holder| entity.pointer(&holder));
        holder.map_or(&Value::Null, |holder| &holder[field])
    }

    /// Returns the value in comparable form: a description's text, or the owners' ids. Empty if it is not set.
    fn value(&self, entity: &Value) -> String {
        match self.get(entity, self.field) {
            Value::Array(owners) => {
                // An owner inherited from the schema or a domain is not an edit.
                owners
                    .iter()
                    .filter(|owner| owner["inherited"] != true)
                    .map(|owner| text(&owner["id"]))
                    .collect()
            }
            description => text(description).to_owned(),
        }
    }
}

impl EntityReceipt {
    pub fn of(record: Option<&EntityRecord>) -> Self {
        record.and_then(|record| serde_json::from_value(record.receipt.clone()).ok()).unwrap_or_default()
    }

    fn holds(&self, slot: &Slot, stored: &Value) -> bool {
        self.ours.get(&slot.name()) == Some(&digest(slot.value(stored)))
    }
}

/// A three-way merge of one entity: the dictionary's values, the catalog's, and those that Ingestia last wrote.
pub(super) struct Edits<'a> {
    pub desired: &'a Value,
    /// Null if the catalog lacks it.
    pub stored: &'a Value,
    pub written: EntityReceipt,
    pub overwrite: bool,
}

impl Edits<'_> {
    /// Whether someone else has set the field to a value other than the dictionary's.
    fn is_edited(&self, slot: &Slot) -> bool {
        let stored = slot.value(self.stored);
        !stored.is_empty() && stored != slot.value(self.desired) && !self.written.holds(slot, self.stored)
    }

    /// Whether the field has an edit to keep. If the dictionary has no value, the edit is kept even with `overwrite`.
    fn is_kept(&self, slot: &Slot) -> bool {
        self.is_edited(slot) && (!self.overwrite || slot.value(self.desired).is_empty())
    }

    /// Whether an entity that is otherwise up to date has an edit to overwrite.
    pub fn any_to_overwrite(&self) -> bool {
        Slot::all(self.desired).iter().any(|slot| self.is_edited(slot) && !self.is_kept(slot))
    }

    /// Names the fields in which a kept edit overrides the dictionary's value.
    pub fn conflicts(&self) -> Vec<String> {
        let slots = Slot::all(self.desired).into_iter();
        let slots = slots.filter(|slot| self.is_kept(slot) && !slot.value(self.desired).is_empty());
        slots
            .map(|slot| slot.column.map_or(slot.field.to_owned(), |name| format!("{name}.description")))
            .collect()
    }

    /// The body to PUT, with the descriptions that are kept. A PUT without owners leaves them alone.
    pub fn body(&self) -> Value {
        let mut body = self.desired.clone();
        for slot in Slot::all(self.desired).iter().filter(|slot| self.is_kept(slot)) {
            let holder =
                slot.holder(self.desired).and_then(|holder| body.pointer_mut(&holder)?.as_object_mut());
            match (holder, slot.field) {
                (Some(holder), "owners") => _ = holder.remove("owners"),
                (Some(holder), field) => {
                    _ = holder.insert(field.into(), slot.get(self.stored, field).clone())
                }
                (None, _) => {}
            }
        }
        body
    }

    /// Returns the patch operations that bring a written entity's descriptions, owners and tags in line with the
    /// dictionary.
    pub fn patch(&self, answer: &Value) -> Vec<Value> {
        let mut operations = Vec::new();
        for slot in Slot::all(self.desired) {
            let Some(holder) = slot.holder(answer) else { continue };
            let mut set = |field: &str, value: Value| {
                operations.push(json!({"op": "add", "path": format!("{holder}/{field}"), "value": value}));
            };
            if !self.is_kept(&slot) && slot.value(answer) != slot.value(self.desired) {
                let empty = if slot.field == "owners" { json!([]) } else { json!("") };
                let desired = slot.get(self.desired, slot.field);
                set(slot.field, if desired.is_null() { empty } else { desired.clone() });
            }
            // The earlier steps only add tags. Remove Ingestia's tags that the dictionary no longer has.
            let desired = items(slot.get(self.desired, "tags"));
            let stored = items(slot.get(answer, "tags"));
            let stays = |label: &&Value| {
                !text(&label["tagFQN"]).starts_with(&format!("{CLASSIFICATION}."))
                    || label["labelType"] != "Automated"
                    || desired.iter().any(|ours| ours["tagFQN"] == label["tagFQN"])
            };
            if slot.field == "description" && !stored.iter().all(|label| stays(&label)) {
                set("tags", stored.iter().filter(stays).cloned().collect());
            }
        }
        operations
    }

    /// Returns the receipt to record, given the entity as the server returned it.
    pub fn receipt(&self, answer: &Value) -> Value {
        let slots = Slot::all(self.desired).into_iter();
        let ours = slots.filter(|slot| !self.is_kept(slot) && !slot.value(answer).is_empty());
        let ours = ours.map(|slot| (slot.name(), digest(slot.value(answer)))).collect();
        json!(EntityReceipt {
            id: answer["id"].clone(),
            schema: self.desired["databaseSchema"].clone(),
            ours
        })
    }
}
