//! The client of DataHub's metadata service. Requests are sequential, so the proposals for a URN apply in order.

use std::collections::HashSet;
use std::fmt::Write;

use ingestia_storage::http::{Client, encode};
use reqwest::Method;
use serde_json::{Value, json};

use super::{HASH, MARK, OWNER_SOURCE, Proposal};
use crate::publish::entity::{
    Entity, EntityDiff, EntityError, EntityResult, PendingWrite, Receipt, Removal, StaleEntity, Target,
    items, request_optional, text,
};
use crate::publish::outcome::EntityKind as Kind;
use crate::publish::state::EntityRecord;

/// The limits of one request, the same as in DataHub's own client.
const MAX_PROPOSALS: usize = 200;
const MAX_BYTES: usize = 15 << 20;

pub(super) struct Service {
    client: Client,
    /// The datasets that the server did not have. It lacks their runs too, whatever the publish state says.
    new: HashSet<String>,
}

impl Service {
    pub async fn connect(client: Client) -> EntityResult<Self> {
        let client = client.header("X-RestLi-Protocol-Version", "2.0.0").map_err(EntityError::new)?;
        match request_optional(&client, Method::GET, "config").await? {
            Some(config) if config["noCode"] == "true" => Ok(Self { client, new: HashSet::new() }),
            _ => Err(EntityError::new("it does not answer as DataHub's metadata service does")
                .with_help("give the URL of that service, or the front end's with /api/gms at its end")),
        }
    }

    /// Reads one aspect. Returns null if the entity does not have it.
    async fn read(&self, urn: &str, aspect: &str) -> EntityResult<Value> {
        let path = format!("aspects/{}?aspect={aspect}&version=0", encode(urn));
        let Some(answer) = request_optional(&self.client, Method::GET, &path).await? else {
            return Ok(Value::Null);
        };
        let value = answer["aspect"].as_object().and_then(|by_class| by_class.values().next());
        value
            .cloned()
            .ok_or_else(|| EntityError::new(format!("the server's answer does not hold `{aspect}`")))
    }

    async fn is_removed(&self, urn: &str) -> EntityResult<bool> {
        Ok(self.read(urn, "status").await?["removed"] == true)
    }

    /// Returns the schema to send for a source, if any. Another tool's dataset is never written, and Ingestia's own
    /// placeholder only gains columns.
    async fn source_schema(&self, desired: &Proposal) -> EntityResult<Option<(Proposal, EntityDiff)>> {
        let mut stored = self.read(&desired.urn, desired.aspect).await?;
        let urn = &desired.urn;
        if stored.is_null() {
            return Ok((!self.is_removed(urn).await?).then(|| (desired.clone(), EntityDiff::Absent)));
        }
        let mut fields = items(&stored["fields"]).to_vec();
        let known: HashSet<_> = fields.iter().map(|field| text(&field["fieldPath"]).to_owned()).collect();
        let added =
            items(&desired.value["fields"]).iter().filter(|field| !known.contains(text(&field["fieldPath"])));
        fields.extend(added.cloned());
        if stored["hash"] != MARK || fields.len() == items(&stored["fields"]).len() {
            return Ok(None);
        }
        stored["fields"] = fields.into();
        Ok(Some((Proposal { value: stored, ..desired.clone() }, EntityDiff::Differs)))
    }

    /// Merges a proposal with the owners and tags that users added in DataHub. Returns `None` if there is nothing to
    /// send.
    async fn merged(&self, desired: &Proposal, had_lineage: bool) -> EntityResult<Option<Proposal>> {
        let (list, id, is_ours): (_, _, fn(&Value) -> bool) = match desired.aspect {
            "ownership" => ("owners", "owner", |owner| owner["source"]["type"] == OWNER_SOURCE),
            "globalTags" => ("tags", "tag", |tag| tag["context"] == MARK),
            _ => return Ok((had_lineage || !desired.is_empty_list()).then(|| desired.clone())),
        };
        let stored = self.read(&desired.urn, desired.aspect).await?;
        let mut all: Vec<_> = items(&stored[list]).iter().filter(|item| !is_ours(item)).cloned().collect();
        let theirs = all.clone();
        let ours =
            items(&desired.value[list]).iter().filter(|ours| theirs.iter().all(|item| item[id] != ours[id]));
        all.extend(ours.cloned());
        Ok((all != items(&stored[list])).then(|| Proposal { value: json!({list: all}), ..desired.clone() }))
    }

    /// Sends proposals in batches. Retries are safe, because each proposal is an UPSERT or has its own timestamp.
    async fn send(&self, proposals: &[Proposal]) -> EntityResult<()> {
        for mut batch in batches(proposals.iter().map(on_the_wire)) {
            let (action, body) = match batch.as_mut_slice() {
                [only] => ("ingestProposal", json!({"proposal": only.take(), "async": "false"})),
                _ => ("ingestProposalBatch", json!({"proposals": batch, "async": "false"})),
            };
            let request = self.client.request(Method::POST, &format!("aspects?action={action}"));
            request.json(&body).repeatable().send().await?;
        }
        Ok(())
    }
}

impl Target for Service {
    type Body = Vec<Proposal>;

    async fn diff(
        &mut self,
        entity: &Entity<Vec<Proposal>>,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        let Some(last) = entity.body.last() else { return Ok(EntityDiff::Same(Receipt::Null)) };
        Ok(match entity.kind {
            Kind::Source => {
                self.source_schema(last).await?.map_or(EntityDiff::Same(Receipt::Null), |(_, found)| found)
            }
            Kind::Tag if self.read(&last.urn, last.aspect).await?.is_null() => EntityDiff::Absent,
            Kind::Tag => EntityDiff::Same(Receipt::Null),
            // A time series cannot be read back.
            Kind::Run if entity.needs.first().is_some_and(|dataset| self.new.contains(dataset)) => {
                EntityDiff::Absent
            }
            Kind::Run => EntityDiff::by_record(entity, record),
            _ => match self.read(&last.urn, last.aspect).await? {
                Value::Null => {
                    self.new.insert(last.urn.clone());
                    EntityDiff::Absent
                }
                stored if stored["customProperties"][HASH] != *entity.hash => EntityDiff::Differs,
                _ if self.is_removed(&last.urn).await? => EntityDiff::Differs,
                _ => EntityDiff::Same(super::receipt(entity)),
            },
        })
    }

    async fn write(
        &mut self,
        PendingWrite { entity, record, is_new }: &PendingWrite<'_, Vec<Proposal>>,
    ) -> EntityResult<Receipt> {
        let Some((last, first)) = entity.body.split_last() else { return Ok(Receipt::Null) };
        match entity.kind {
            Kind::Source if !is_new => {
                self.send(self.source_schema(last).await?.map(|(schema, _)| schema).as_slice()).await?;
            }
            Kind::Source | Kind::Tag | Kind::Run => self.send(&entity.body).await?,
            _ => {
                let mut proposals = Vec::new();
                for proposal in first {
                    proposals.extend(self.merged(proposal, super::had_lineage(record.as_ref())).await?);
                }
                self.send(&proposals).await?;
                // Send the aspect with the hash only after all the others have been accepted.
                self.send(std::slice::from_ref(last)).await?;
            }
        }
        Ok(super::receipt(entity))
    }

    async fn remove(
        &mut self,
        StaleEntity { key: urn, record, .. }: &StaleEntity<'_>,
        dry_run: bool,
    ) -> EntityResult<Removal> {
        let aspect = if record.kind == Kind::Table { "datasetProperties" } else { "assertionInfo" };
        match self.read(urn, aspect).await? {
            Value::Null => {}
            stored if stored["customProperties"][HASH] != *record.hash => return Ok(Removal::NOT_OURS),
            _ if dry_run => {}
            _ => self.send(&[Proposal::removal(urn)]).await?,
        }
        Ok(Removal::Done)
    }
}

/// Encodes a proposal for a request. The aspect is JSON inside a string that represents bytes, so it must be pure
/// ASCII.
fn on_the_wire(proposal: &Proposal) -> Value {
    let mut ascii = String::new();
    for unit in proposal.value.to_string().encode_utf16() {
        match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => ascii.push(byte.into()),
            None => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    proposal.with_aspect(json!({"contentType": "application/json", "value": ascii}))
}

fn batches(proposals: impl Iterator<Item = Value>) -> Vec<Vec<Value>> {
    let mut batches = Vec::<Vec<Value>>::new();
    let mut bytes = 0;
    for proposal in proposals {
        let size = proposal.to_string().len() + 1;
        match batches.last_mut().filter(|batch| batch.len() < MAX_PROPOSALS && bytes + size < MAX_BYTES) {
            Some(batch) => batch.push(proposal),
            None => {
                batches.push(vec![proposal]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    batches
}
