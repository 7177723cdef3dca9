//! Test cases and their results. They have no `sourceHash`, so their fields are read back.

use std::collections::BTreeMap;

use ingestia_storage::http::encode;
use reqwest::Method;
use serde_json::Value;

use super::{Catalog, EntityRequest, TEST_CASES, unknown_parent};
use crate::publish::entity::{EntityDiff, EntityResult, Receipt, items, text};
use crate::publish::state::EntityRecord;

impl Catalog {
    pub(super) async fn diff_test(
        &mut self,
        call: &EntityRequest,
        hash: &str,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        let stored = self.api.named(TEST_CASES, &call.fqn, "owners,testCaseResult").await?;
        let Some(stored) = stored else { return Ok(EntityDiff::Absent) };
        // A user may have edited the description, so only the record shows whether the dictionary's has changed.
        let is_described = match record {
            Some(record) => record.hash == hash,
            None => call.body["description"].is_null() || !text(&stored["description"]).is_empty(),
        };
        let found = self.compare(
            call,
            &stored,
            record,
            is_described && parameters(&stored) == parameters(&call.body),
        );
        self.stored.insert(call.key(), stored);
        Ok(found)
    }

    pub(super) async fn write_test(
        &mut self,
        call: &EntityRequest,
        record: Option<&EntityRecord>,
    ) -> EntityResult<Receipt> {
        let edits = self.edits(call, self.stored(&call.key()), record);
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

    pub(super) fn diff_result(&self, call: &EntityRequest) -> EntityDiff {
        let latest = self.stored(&call.key())["testCaseResult"]["timestamp"].as_i64();
        if latest >= call.body["timestamp"].as_i64() {
            EntityDiff::Same(Receipt::Null)
        } else {
            EntityDiff::Absent
        }
    }

    /// Posts a result. The POST is not retried if it may have been stored; the next publish checks whether it was.
    pub(super) async fn write_result(&self, call: &EntityRequest) -> EntityResult<Receipt> {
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
