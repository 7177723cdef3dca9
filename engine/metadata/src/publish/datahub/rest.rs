//! DataHub's metadata service. One sender waits for each request, so a URN's proposals apply in order.

use std::collections::HashSet;
use std::fmt::Write;

use ingestia_storage::http::{Client, encode};
use reqwest::Method;
use serde_json::{Value, json};

use super::{HASH, MARK, OWNER_SOURCE, Proposal};
use crate::publish::entity::{
    Attempt, Due, Entity, Found, Receipt, Refusal, Removal, Stale, Target, if_there, items, text,
};
use crate::publish::memory::Note;
use crate::publish::outcome::EntityKind as Kind;

/// The limits of one request, as DataHub's own client has them.
const MOST_PROPOSALS: usize = 200;
const MOST_BYTES: usize = 15 << 20;

pub(super) struct Service {
    client: Client,
    /// The datasets that the server lacked. Whatever the notes say, it lacks their runs too.
    new: HashSet<String>,
}

impl Service {
    pub async fn connect(client: Client) -> Attempt<Self> {
        let client = client.header("X-RestLi-Protocol-Version", "2.0.0").map_err(Refusal::new)?;
        match if_there(&client, Method::GET, "config").await? {
            Some(config) if config["noCode"] == "true" => Ok(Self { client, new: HashSet::new() }),
            _ => Err(Refusal::new("it does not answer as DataHub's metadata service does")
                .with_help("give the URL of that service, or the front end's with /api/gms at its end")),
        }
    }

    /// Null if the entity lacks the aspect.
    async fn read(&self, urn: &str, aspect: &str) -> Attempt<Value> {
        let path = format!("aspects/{}?aspect={aspect}&version=0", encode(urn));
        let Some(answer) = if_there(&self.client, Method::GET, &path).await? else { return Ok(Value::Null) };
        let value = answer["aspect"].as_object().and_then(|by_class| by_class.values().next());
        value.cloned().ok_or_else(|| Refusal::new(format!("the server's answer does not hold `{aspect}`")))
    }

    async fn is_removed(&self, urn: &str) -> Attempt<bool> {
        Ok(self.read(urn, "status").await?["removed"] == true)
    }

    /// Another tool's dataset is never written. Our own stand-in only gains columns.
    async fn source_schema(&self, wanted: &Proposal) -> Attempt<Option<(Proposal, Found)>> {
        let (mut stored, urn) = (self.read(&wanted.urn, wanted.aspect).await?, &wanted.urn);
        if stored.is_null() {
            return Ok((!self.is_removed(urn).await?).then(|| (wanted.clone(), Found::Absent)));
        }
        let mut fields = items(&stored["fields"]).to_vec();
        let known: HashSet<_> = fields.iter().map(|field| text(&field["fieldPath"]).to_owned()).collect();
        let added =
            items(&wanted.value["fields"]).iter().filter(|field| !known.contains(text(&field["fieldPath"])));
        fields.extend(added.cloned());
        if stored["hash"] != MARK || fields.len() == items(&stored["fields"]).len() {
            return Ok(None);
        }
        stored["fields"] = fields.into();
        Ok(Some((Proposal { value: stored, ..wanted.clone() }, Found::Differs)))
    }

    /// People add owners and tags in DataHub itself, and those stay. None if there is nothing to send.
    async fn merged(&self, wanted: &Proposal, had_lineage: bool) -> Attempt<Option<Proposal>> {
        let (list, id, is_ours): (_, _, fn(&Value) -> bool) = match wanted.aspect {
            "ownership" => ("owners", "owner", |owner| owner["source"]["type"] == OWNER_SOURCE),
            "globalTags" => ("tags", "tag", |tag| tag["context"] == MARK),
            _ => return Ok((had_lineage || !wanted.says_nothing()).then(|| wanted.clone())),
        };
        let stored = self.read(&wanted.urn, wanted.aspect).await?;
        let mut all: Vec<_> = items(&stored[list]).iter().filter(|item| !is_ours(item)).cloned().collect();
        let theirs = all.clone();
        let ours =
            items(&wanted.value[list]).iter().filter(|ours| theirs.iter().all(|item| item[id] != ours[id]));
        all.extend(ours.cloned());
        Ok((all != items(&stored[list])).then(|| Proposal { value: json!({list: all}), ..wanted.clone() }))
    }

    /// Every proposal is an UPSERT or has its own timestamp, so a request may arrive twice.
    async fn send(&self, proposals: &[Proposal]) -> Attempt<()> {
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

    async fn look(&mut self, entity: &Entity<Vec<Proposal>>, note: Option<&Note>) -> Attempt<Found> {
        let Some(last) = entity.body.last() else { return Ok(Found::Same(Receipt::Null)) };
        Ok(match entity.kind {
            Kind::Source => {
                self.source_schema(last).await?.map_or(Found::Same(Receipt::Null), |(_, found)| found)
            }
            Kind::Tag if self.read(&last.urn, last.aspect).await?.is_null() => Found::Absent,
            Kind::Tag => Found::Same(Receipt::Null),
            // A time series cannot be read back.
            Kind::Run if entity.needs.first().is_some_and(|dataset| self.new.contains(dataset)) => {
                Found::Absent
            }
            Kind::Run => Found::by_note(entity, note),
            _ => match self.read(&last.urn, last.aspect).await? {
                Value::Null => {
                    self.new.insert(last.urn.clone());
                    Found::Absent
                }
                stored if stored["customProperties"][HASH] != *entity.hash => Found::Differs,
                _ if self.is_removed(&last.urn).await? => Found::Differs,
                _ => Found::Same(super::receipt(entity)),
            },
        })
    }

    async fn write(&mut self, Due { entity, note, is_new }: &Due<'_, Vec<Proposal>>) -> Attempt<Receipt> {
        let Some((last, first)) = entity.body.split_last() else { return Ok(Receipt::Null) };
        match entity.kind {
            Kind::Source if !is_new => {
                self.send(self.source_schema(last).await?.map(|(schema, _)| schema).as_slice()).await?;
            }
            Kind::Source | Kind::Tag | Kind::Run => self.send(&entity.body).await?,
            _ => {
                let mut proposals = Vec::new();
                for proposal in first {
                    proposals.extend(self.merged(proposal, super::had_lineage(note.as_ref())).await?);
                }
                self.send(&proposals).await?;
                // The aspect with the hash goes only when all the others have been taken.
                self.send(std::slice::from_ref(last)).await?;
            }
        }
        Ok(super::receipt(entity))
    }

    async fn remove(&mut self, Stale { key: urn, note, .. }: &Stale<'_>, dry_run: bool) -> Attempt<Removal> {
        let aspect = if note.kind == Kind::Table { "datasetProperties" } else { "assertionInfo" };
        match self.read(urn, aspect).await? {
            Value::Null => {}
            stored if stored["customProperties"][HASH] != *note.hash => return Ok(Removal::NOT_OURS),
            _ if dry_run => {}
            _ => self.send(&[Proposal::removal(urn)]).await?,
        }
        Ok(Removal::Done)
    }
}

/// The aspect is JSON inside a string. That string stands for bytes, so it must be pure ASCII.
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
    let (mut batches, mut bytes) = (Vec::<Vec<Value>>::new(), 0);
    for proposal in proposals {
        let size = proposal.to_string().len() + 1;
        match batches.last_mut().filter(|batch| batch.len() < MOST_PROPOSALS && bytes + size < MOST_BYTES) {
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
