//! Test cases and their results. They have no `sourceHash`, so their fields are read back.

use std::collections::BTreeMap;

use ingestia_storage::http::encode;
use reqwest::Method;
use serde_json::Value;

use super::{Call, Catalog, TEST_CASES, unknown_parent};
use crate::publish::entity::{Attempt, Found, Receipt, items, text};
use crate::publish::memory::Note;

impl Catalog {
    pub(super) async fn look_at_test(
        &mut self,
        call: &Call,
        hash: &str,
        note: Option<&Note>,
    ) -> Attempt<Found> {
        let stored = self.api.named(TEST_CASES, &call.fqn, "owners,testCaseResult").await?;
        let Some(stored) = stored else { return Ok(Found::Absent) };
        // The description may be someone's edit, so only the note tells whether ours has changed.
        let is_described = match note {
            Some(note) => note.hash == hash,
            None => call.body["description"].is_null() || !text(&stored["description"]).is_empty(),
        };
        let found =
            self.compare(call, &stored, note, is_described && parameters(&stored) == parameters(&call.body));
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    pub(super) async fn write_test(&mut self, call: &Call, note: Option<&Note>) -> Attempt<Receipt> {
        let edits = self.edits(call, self.stored(&call.key()), note);
        if edits.stored["deleted"] == true {
            self.api.restore(TEST_CASES, &edits.stored["id"]).await?;
        }
        let mut answer = self.api.put(TEST_CASES, &edits.body()).await?;
        let operations = edits.patch(&answer);
        if !operations.is_empty() && !edits.stored.is_null() {
            answer = self.api.patch(TEST_CASES, &answer["id"], operations).await?;
        }
        let receipt = edits.receipt(&answer);
        answer["testCaseResult"] = edits.stored["testCaseResult"].clone();
        self.stored.insert(call.key(), answer);
        Ok(receipt)
    }

    pub(super) fn look_at_result(&self, call: &Call) -> Found {
        let latest = self.stored(&call.key())["testCaseResult"]["timestamp"].as_i64();
        if latest >= call.body["timestamp"].as_i64() { Found::Same(Receipt::Null) } else { Found::Absent }
    }

    /// The POST is not repeated if it may have landed. The next run sees whether it did.
    pub(super) async fn write_result(&self, call: &Call) -> Attempt<Receipt> {
        let case = self.stored(&call.key())["fullyQualifiedName"].as_str().ok_or_else(unknown_parent)?;
        let path = format!("{TEST_CASES}/testCaseResults/{}", encode(case));
        self.api.client.request(Method::POST, &path).json(&call.body).send().await?;
        Ok(Receipt::Null)
    }
}

fn parameters(case: &Value) -> BTreeMap<&str, &str> {
    items(&case["parameterValues"])
        .iter()
        .map(|given| (text(&given["name"]), text(&given["value"])))
        .collect()
}
