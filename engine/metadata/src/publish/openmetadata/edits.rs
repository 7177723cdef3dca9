//! Keeps what people have written in the catalog, and changes what we wrote there ourselves.
//!
//! A bot's PUT never changes a description that has text, and anyone else's always does. So the PUT
//! carries the text that should stand, and a PATCH mends whatever the server did not take.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::{CLASSIFICATION, position};
use crate::publish::entity::{digest, items, text};
use crate::publish::memory::Note;

/// What is remembered of a table or a test case.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Written {
    pub id: Value,
    /// A table's schema, by its full name.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub schema: Value,
    /// A digest of each value that is ours, as the server holds it, by the name of its slot.
    ours: BTreeMap<String, String>,
}

/// A field that people can edit too.
pub struct Slot {
    /// The column that has it. None for the entity itself.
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

    /// The JSON pointer to what holds the field. Columns are found by name, since the server has its own order.
    fn holder(&self, entity: &Value) -> Option<String> {
        let Some(name) = &self.column else { return Some(String::new()) };
        position(entity, name).map(|at| format!("/columns/{at}"))
    }

    fn get<'a>(&self, entity: &'a Value, field: &str) -> &'a Value {
        let holder = self.holder(entity).and_then(|holder| entity.pointer(&holder));
        holder.map_or(&Value::Null, |holder| &holder[field])
    }

    /// The value in a form that compares: a description's text, or the owners' ids. Empty if there is none.
    fn value(&self, entity: &Value) -> String {
        match self.get(entity, self.field) {
            Value::Array(owners) => {
                // One that is inherited from the schema or a domain is nobody's edit.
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

impl Written {
    pub fn of(note: Option<&Note>) -> Self {
        note.and_then(|note| serde_json::from_value(note.receipt.clone()).ok()).unwrap_or_default()
    }

    fn holds(&self, slot: &Slot, stored: &Value) -> bool {
        self.ours.get(&slot.name()) == Some(&digest(slot.value(stored)))
    }
}

/// One entity: what the dictionary gives, what the catalog has, and what we last wrote.
pub(super) struct Edits<'a> {
    pub wanted: &'a Value,
    /// Null if the catalog lacks it.
    pub stored: &'a Value,
    pub written: Written,
    pub overwrite: bool,
}

impl Edits<'_> {
    /// Whether someone else has filled the slot, with other than what the dictionary says.
    fn is_edited(&self, slot: &Slot) -> bool {
        let stored = slot.value(self.stored);
        !stored.is_empty() && stored != slot.value(self.wanted) && !self.written.holds(slot, self.stored)
    }

    /// Where the dictionary says nothing, people's words stay in any case.
    fn is_kept(&self, slot: &Slot) -> bool {
        self.is_edited(slot) && (!self.overwrite || slot.value(self.wanted).is_empty())
    }

    /// Whether an entity that is otherwise up to date has an edit to overwrite.
    pub fn any_to_overwrite(&self) -> bool {
        Slot::all(self.wanted).iter().any(|slot| self.is_edited(slot) && !self.is_kept(slot))
    }

    /// In words, the edits that keep the dictionary's own values out.
    pub fn in_the_way(&self) -> Vec<String> {
        let slots = Slot::all(self.wanted).into_iter();
        let slots = slots.filter(|slot| self.is_kept(slot) && !slot.value(self.wanted).is_empty());
        slots
            .map(|slot| slot.column.map_or(slot.field.to_owned(), |name| format!("{name}.description")))
            .collect()
    }

    /// The body to PUT, with the descriptions that are kept. A PUT without owners leaves them alone.
    pub fn body(&self) -> Value {
        let mut body = self.wanted.clone();
        for slot in Slot::all(self.wanted).iter().filter(|slot| self.is_kept(slot)) {
            let holder =
                slot.holder(self.wanted).and_then(|holder| body.pointer_mut(&holder)?.as_object_mut());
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

    /// The operations that bring a written entity's words, owners and tags in line with the dictionary.
    pub fn patch(&self, answer: &Value) -> Vec<Value> {
        let mut operations = Vec::new();
        for slot in Slot::all(self.wanted) {
            let Some(holder) = slot.holder(answer) else { continue };
            let mut set = |field: &str, value: Value| {
                operations.push(json!({"op": "add", "path": format!("{holder}/{field}"), "value": value}));
            };
            if !self.is_kept(&slot) && slot.value(answer) != slot.value(self.wanted) {
                let empty = if slot.field == "owners" { json!([]) } else { json!("") };
                let wanted = slot.get(self.wanted, slot.field);
                set(slot.field, if wanted.is_null() { empty } else { wanted.clone() });
            }
            // Tags have only been added so far.
            let (wanted, stored) = (items(slot.get(self.wanted, "tags")), items(slot.get(answer, "tags")));
            let stays = |label: &&Value| {
                !text(&label["tagFQN"]).starts_with(&format!("{CLASSIFICATION}."))
                    || label["labelType"] != "Automated"
                    || wanted.iter().any(|ours| ours["tagFQN"] == label["tagFQN"])
            };
            if slot.field == "description" && !stored.iter().all(|label| stays(&label)) {
                set("tags", stored.iter().filter(stays).cloned().collect());
            }
        }
        operations
    }

    /// What to remember, once the entity stands as `answer`.
    pub fn receipt(&self, answer: &Value) -> Value {
        let slots = Slot::all(self.wanted).into_iter();
        let ours = slots.filter(|slot| !self.is_kept(slot) && !slot.value(answer).is_empty());
        let ours = ours.map(|slot| (slot.name(), digest(slot.value(answer)))).collect();
        json!(Written { id: answer["id"].clone(), schema: self.wanted["databaseSchema"].clone(), ours })
    }
}
