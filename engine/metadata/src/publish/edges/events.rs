//! The OpenLineage routes, on which the server makes the edges from one event for each table.

use chrono::{DateTime, Utc};
use ingestia_core::outcome::Status;
use serde_json::Value;

use super::{Routes, unconfirmed};
use crate::lineage;
use crate::publish::entity::{Attempt, Due, Entity, Receipt, Refusal, digest, items, text};
use crate::publish::outcome::EntityKind;
use crate::publish::subject::{Declared, Subject};

/// A new run with the same lineage would make the same edges again, so the hash is of the lineage alone.
pub(super) fn events(subject: &Subject, namespace: Option<&str>) -> Vec<Entity<Value>> {
    let namespace = namespace.unwrap_or(lineage::NAMESPACE);
    let event = |table: Declared<'_>| {
        let stated = |at| lineage::job_event(&subject.graph, table.flow, namespace, at);
        let latest = table.runs.iter().rfind(|run| run.status == Status::Applied);
        let told =
            latest.into_iter().flat_map(|run| lineage::past_run(&subject.graph, table.flow, namespace, run));
        let mut ended =
            told.filter(|event| event["eventType"] == "COMPLETE" && !items(&event["inputs"]).is_empty());
        let body =
            ended.find(|event| !items(&event["outputs"]).is_empty()).unwrap_or_else(|| stated(Utc::now()));
        let entity = Entity::new(EntityKind::Event, table.name.to_owned(), table.name.to_owned(), body);
        entity.of(table.name, digest(lineage_of(&stated(DateTime::UNIX_EPOCH))))
    };
    subject.tables().map(event).collect()
}

/// What the server makes edges of. The producer's version and the descriptions are not part of it.
fn lineage_of(event: &Value) -> Value {
    let datasets = [&event["job"]].into_iter().chain(items(&event["inputs"])).chain(items(&event["outputs"]));
    let parts = datasets.flat_map(|dataset| {
        let columns = &dataset["facets"]["columnLineage"];
        [&dataset["namespace"], &dataset["name"], &columns["fields"], &columns["dataset"]]
    });
    parts.cloned().collect()
}

impl Routes {
    pub(super) fn accepted(&self, answer: &Value) -> Attempt<Receipt> {
        if !answer.is_object() {
            return Err(unconfirmed(
                "the server's answer is not the API's; a sign-in page may be in the way",
            ));
        }
        match text(&answer["status"]).to_lowercase().as_str() {
            "" | "accepted" => Ok(Receipt::Null),
            _ => Err(Refusal::new(format!(
                "the server did not accept it: {}",
                self.client.quote(&answer.to_string())
            ))),
        }
    }

    /// The form of `errors` is not documented. They tell which events failed only if they name just so many.
    pub(super) fn events_taken(&self, batch: &[Due<'_, Value>], answer: &Value) -> Vec<Attempt<Receipt>> {
        let errors: Vec<_> = items(&answer["errors"])
            .iter()
            .map(|error| error.as_str().map_or(error.to_string(), String::from))
            .collect();
        let Some(taken) = answer["processedEvents"].as_u64() else {
            return vec![Err(unconfirmed("the server's answer does not count the events")); batch.len()];
        };
        let blamed: Vec<_> =
            batch.iter().map(|due| errors.iter().find(|error| names(error, due.entity))).collect();
        let (missing, all) =
            (batch.len().saturating_sub(taken as usize), self.client.quote(&errors.join("; ")));
        let is_known = missing == blamed.iter().flatten().count();
        let fate = |error: &Option<&String>| match error {
            _ if missing == 0 => Ok(Receipt::Null),
            None if is_known => Ok(Receipt::Null),
            Some(error) if is_known => {
                Err(Refusal::new(format!("the server says: {}", self.client.quote(error))))
            }
            _ if taken == 0 => Err(Refusal::new(format!("the server took no event of its batch: {all}"))),
            _ => Err(unconfirmed(&format!(
                "the server took {taken} of {} events, and does not say which: {all}",
                batch.len()
            ))),
        };
        blamed.iter().map(fate).collect()
    }
}

/// Whether an error has the event's job or run as a word of its own.
fn names(error: &str, event: &Entity<Value>) -> bool {
    let words = error.split(|c: char| c.is_whitespace() || "\"'`:/".contains(c));
    let mut words = words.flat_map(|word| [word, word.trim_matches(|c| ".,;()[]".contains(c))]);
    words.any(|word| word == event.name || event.body["run"]["runId"] == word)
}
