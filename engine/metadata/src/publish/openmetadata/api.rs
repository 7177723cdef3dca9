//! OpenMetadata's routes.

use std::collections::HashSet;

use ingestia_common::cancel::Stop;
use ingestia_common::error::Result;
use ingestia_storage::http::{Client, encode};
use reqwest::Method;
use serde_json::{Value, json};

use crate::publish::entity::{Attempt, Refusal, if_there, items, text};
use crate::publish::options::Server;

const PAGE: usize = 100;

pub(super) struct Api {
    pub client: Client,
}

impl Api {
    /// People give the server's URL with `/api/v1`, with `/api`, or with neither.
    pub fn new(server: &Server, stop: &Stop) -> Result<Self> {
        Ok(Self { client: server.client(stop)?.ending_in(&["api", "v1"]) })
    }

    pub async fn greet(&self) -> Attempt<()> {
        match if_there(&self.client, Method::GET, "system/version").await? {
            Some(answer) if answer["version"].is_string() => Ok(()),
            _ => Err(Refusal::new("it does not answer as OpenMetadata does")),
        }
    }

    /// Also finds an entity that is soft-deleted.
    pub async fn named(&self, collection: &str, fqn: &str, fields: &str) -> Attempt<Option<Value>> {
        let fields = if fields.is_empty() { String::new() } else { format!("fields={fields}&") };
        let path = format!("{collection}/name/{}?{fields}include=all", encode(fqn));
        if_there(&self.client, Method::GET, &path).await?.map(entity).transpose()
    }

    /// The live entities that a query selects, from every page.
    pub async fn list(&self, collection: &str, query: &str) -> Attempt<Vec<Value>> {
        let (mut all, mut after, mut seen) = (Vec::new(), String::new(), HashSet::new());
        while seen.insert(after.clone()) {
            let path = format!("{collection}?{query}&limit={PAGE}{after}");
            let Some(page) = if_there(&self.client, Method::GET, &path).await? else { return Ok(all) };
            all.extend_from_slice(items(&page["data"]));
            match text(&page["paging"]["after"]) {
                "" => return Ok(all),
                cursor => after = format!("&after={}", encode(cursor)),
            }
        }
        Err(Refusal::new("the server's pages go round in a circle"))
    }

    pub async fn put(&self, collection: &str, body: &Value) -> Attempt<Value> {
        entity(self.client.request(Method::PUT, collection).json(body).send().await?)
    }

    pub async fn restore(&self, collection: &str, id: &Value) -> Attempt<()> {
        self.client
            .request(Method::PUT, &format!("{collection}/restore"))
            .json(&json!({"id": id}))
            .send()
            .await?;
        Ok(())
    }

    /// Each operation sets a field, so the patch may arrive twice.
    pub async fn patch(&self, collection: &str, id: &Value, operations: Vec<Value>) -> Attempt<Value> {
        let request = self.client.request(Method::PATCH, &format!("{collection}/{}", encode(text(id))));
        let request = request.body("application/json-patch+json", Value::from(operations).to_string());
        entity(request.repeatable().send().await?)
    }

    pub async fn soft_delete(&self, collection: &str, id: &Value) -> Attempt<()> {
        let path = format!("{collection}/{}?recursive=true&hardDelete=false", encode(text(id)));
        if_there(&self.client, Method::DELETE, &path).await.map(drop)
    }
}

fn entity(answer: Value) -> Attempt<Value> {
    match answer["id"].is_string() {
        true => Ok(answer),
        false => Err(Refusal::new("the server's answer is not an entity with an id")),
    }
}
