//! A client for OpenMetadata's REST API.

use std::collections::HashSet;

use ingestia_common::cancel::Stop;
use ingestia_common::error::Result;
use ingestia_storage::http::{Client, encode};
use reqwest::Method;
use serde_json::{Value, json};

use crate::publish::entity::{EntityError, EntityResult, items, request_optional, text};
use crate::publish::options::Server;

const PAGE: usize = 100;

pub(super) struct Api {
    pub client: Client,
}

impl Api {
    /// Creates a client. The server's URL may end in `/api/v1`, in `/api`, or in neither.
    pub fn new(server: &Server, stop: &Stop) -> Result<Self> {
        Ok(Self { client: server.client(stop)?.ending_in(&["api", "v1"]) })
    }

    pub async fn check_version(&self) -> EntityResult<()> {
        match request_optional(&self.client, Method::GET, "system/version").await? {
            Some(answer) if answer["version"].is_string() => Ok(()),
            _ => Err(EntityError::new("it does not answer as OpenMetadata does")),
        }
    }

    /// Gets an entity by its fully qualified name, even if it is soft-deleted.
    pub async fn named(&self, collection: &str, fqn: &str, fields: &str) -> EntityResult<Option<Value>> {
        let fields = if fields.is_empty() { String::new() } else { format!("fields={fields}&") };
        let path = format!("{collection}/name/{}?{fields}include=all", encode(fqn));
        request_optional(&self.client, Method::GET, &path).await?.map(entity).transpose()
    }

    /// The live entities that a query selects, from every page.
    pub async fn list(&self, collection: &str, query: &str) -> EntityResult<Vec<Value>> {
        let mut all = Vec::new();
        let mut after = String::new();
        let mut seen = HashSet::new();
        while seen.insert(after.clone()) {
            let path = format!("{collection}?{query}&limit={PAGE}{after}");
            let Some(page) = request_optional(&self.client, Method::GET, &path).await? else {
                return Ok(all);
            };
            all.extend_from_slice(items(&page["data"]));
            match text(&page["paging"]["after"]) {
                "" => return Ok(all),
                cursor => after = format!("&after={}", encode(cursor)),
            }
        }
        Err(EntityError::new("the server's pagination repeats a cursor"))
    }

    pub async fn put(&self, collection: &str, body: &Value) -> EntityResult<Value> {
        entity(self.client.request(Method::PUT, collection).json(body).send().await?)
    }

    pub async fn restore(&self, collection: &str, id: &Value) -> EntityResult<()> {
        self.client
            .request(Method::PUT, &format!("{collection}/restore"))
            .json(&json!({"id": id}))
            .send()
            .await?;
        Ok(())
    }

    /// Applies a JSON Patch. Retries are safe, because each operation sets a field.
    pub async fn patch(&self, collection: &str, id: &Value, operations: Vec<Value>) -> EntityResult<Value> {
        let request = self.client.request(Method::PATCH, &format!("{collection}/{}", encode(text(id))));
        let request = request.body("application/json-patch+json", Value::from(operations).to_string());
        entity(request.repeatable().send().await?)
    }

    pub async fn soft_delete(&self, collection: &str, id: &Value) -> EntityResult<()> {
        let path = format!("{collection}/{}?recursive=true&hardDelete=false", encode(text(id)));
        request_optional(&self.client, Method::DELETE, &path).await.map(drop)
    }
}

fn entity(answer: Value) -> EntityResult<Value> {
    if answer["id"].is_string() {
        Ok(answer)
    } else {
        Err(EntityError::new("the server's answer is not an entity with an id"))
    }
}
