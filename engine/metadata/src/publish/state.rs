//! The publish state: a record of each entity published to one catalog. It is stored in the lake, so that every machine
//! sees it.
//!
//! Saves use optimistic concurrency. Each creates the next numbered file, which fails if another publisher has already
//! created it. The loser reads the winner's records, applies its own changes on top, and retries.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_project::project::Lake;
use ingestia_table::delta::{Storage, TableStore};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entity::{Receipt, digest};
use super::outcome::EntityKind;

const FORMAT_VERSION: u64 = 1;
const MAX_ATTEMPTS: usize = 20;

/// The stored record of one published entity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct EntityRecord {
    pub kind: EntityKind,
    pub name: String,
    pub table: String,
    /// The path of the table's dictionary, relative to the project folder.
    pub dictionary: String,
    /// The lake's tables at an edge's ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<String>,
    pub hash: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub receipt: Receipt,
    /// The id of the publisher that was about to send the entity. It is set until the server's response is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed: Option<String>,
    /// Whether a write failed, so that the catalog may hold part of the entity under the old hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub half_sent: bool,
}

type Records = BTreeMap<String, EntityRecord>;

/// The format of one numbered state file. `notes` holds the records, by entity key.
#[derive(Serialize, Deserialize)]
struct File<N> {
    format_version: u64,
    /// Identifies the catalog, for people who browse the folder.
    about: Value,
    notes: N,
}

/// The records of one catalog, and the changes that are not saved yet.
pub(super) struct PublishState {
    store: TableStore,
    about: Value,
    /// The number of the file last read or written, or 0 if there is none.
    number: u64,
    records: Records,
    /// The previous record of each key that has changed since that file.
    before: BTreeMap<String, Option<EntityRecord>>,
}

impl PublishState {
    /// Loads the state of one catalog. `about` distinguishes catalogs of the same `target`.
    pub async fn open(lake: &Lake, target: &str, about: Value) -> Result<Self> {
        let folder = format!("{target}-{}", &digest(&about)[..12]);
        Self::at(Storage::real().table_store(&lake.home()?.join(["_ingestia", "published", &folder]))?, about)
            .await
    }

    async fn at(store: TableStore, about: Value) -> Result<Self> {
        let mut state = Self { store, about, number: 0, records: Records::new(), before: BTreeMap::new() };
        (state.number, state.records) = state.newest().await?;
        Ok(state)
    }

    pub fn folder(&self) -> String {
        self.store.folder.to_string()
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Sets a key's record. `None` removes it.
    pub fn set(&mut self, key: &str, record: Option<EntityRecord>) {
        if self.records.get(key) != record.as_ref() {
            let before = replace(&mut self.records, key, record);
            self.before.entry(key.to_owned()).or_insert(before);
        }
    }

    /// Saves the changes, overriding any concurrent publisher's records of the same keys.
    pub async fn save(&mut self) -> Result<()> {
        self.commit(&[]).await
    }

    /// Saves records for writes that are about to be sent. Fails if another publisher has changed any of these keys.
    pub async fn claim(&mut self, claims: Vec<(&str, EntityRecord)>) -> Result<()> {
        let keys: Vec<_> = claims.iter().map(|(key, _)| *key).collect();
        claims.into_iter().for_each(|(key, record)| self.set(key, Some(record)));
        let claimed = self.commit(&keys).await;
        // If the claim failed, undo it, so that no later save overwrites the other publisher's records of these keys.
        for key in keys {
            if let Some(before) = self.before.remove(key) {
                replace(&mut self.records, key, before);
            }
        }
        claimed
    }

    async fn commit(&mut self, claimed: &[&str]) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            if self.before.is_empty() || self.write_next().await? {
                self.before.clear();
                return Ok(());
            }
            let (number, mut theirs) = self.newest().await?;
            let is_taken = |key: &&str| {
                let before = self.before.get(*key).and_then(Option::as_ref);
                ![before, self.records.get(*key)].contains(&theirs.get(*key))
            };
            if claimed.iter().any(is_taken) {
                break;
            }
            for (key, before) in &mut self.before {
                *before = replace(&mut theirs, key, self.records.get(key).cloned());
            }
            self.number = number;
            self.records = theirs;
        }
        Err(busy())
    }

    /// Writes the next numbered file. Returns false if another publisher has written since the last read.
    async fn write_next(&mut self) -> Result<bool> {
        let file = File { format_version: FORMAT_VERSION, about: self.about.clone(), notes: &self.records };
        let next = self.number + 1;
        let bytes = serde_json::to_vec(&file).map_err(Error::internal)?;
        match self.store.object_store.put_opts(&path(next), bytes.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => return Ok(false),
            written => written?,
        };
        // The number may have been free only because a publisher that is further ahead has deleted that file.
        let numbers = self.numbers().await?;
        if numbers.iter().any(|&number| number > next) {
            return Ok(false);
        }
        for older in numbers.into_iter().filter(|&number| number < self.number) {
            // A failed delete is harmless: older files are never read, and the next save tries again.
            _ = self.store.object_store.delete(&path(older)).await;
        }
        self.number = next;
        Ok(true)
    }

    async fn numbers(&self) -> Result<Vec<u64>> {
        let objects: Vec<_> = self.store.object_store.list(None).try_collect().await?;
        let number = |path: &Path| path.as_ref().strip_suffix(".json")?.parse().ok();
        Ok(objects.iter().filter_map(|object| number(&object.location)).collect())
    }

    async fn newest(&self) -> Result<(u64, Records)> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(number) = self.numbers().await?.into_iter().max() else {
                return Ok((0, Records::new()));
            };
            match async { self.store.object_store.get(&path(number)).await?.bytes().await }.await {
                Err(object_store::Error::NotFound { .. }) => {}
                bytes => return Ok((number, self.decode(number, &bytes?)?)),
            }
        }
        Err(busy())
    }

    /// Parses a state file. Corruption is an error and never read as "nothing published", which could post every edge
    /// again.
    fn decode(&self, number: u64, bytes: &[u8]) -> Result<Records> {
        let refuse = |code: Code, message: String, help: &str| {
            let file = format!("{}/{}", self.folder(), path(number));
            Error::environment(Diagnostic::error(code, message).in_file(file).with_help(help))
        };
        let damaged = |error: serde_json::Error| {
            let help = "restore that file, or delete it to go back to the notes before it";
            refuse(Code::DamagedNotes, format!("the notes of what was published are damaged: {error}"), help)
        };
        let file: Value = serde_json::from_slice(bytes).map_err(damaged)?;
        if let Some(version) = file["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
            let message = format!("these notes have format version {version}, which a newer Ingestia wrote");
            return Err(refuse(Code::NewerFormat, message, "upgrade Ingestia"));
        }
        Ok(serde_json::from_value::<File<Records>>(file).map_err(damaged)?.notes)
    }
}

fn replace(records: &mut Records, key: &str, record: Option<EntityRecord>) -> Option<EntityRecord> {
    match record {
        Some(record) => records.insert(key.to_owned(), record),
        None => records.remove(key),
    }
}

fn path(number: u64) -> Path {
    Path::from(format!("{number:010}.json"))
}

fn busy() -> Error {
    let error = Diagnostic::error(Code::PublishConflict, "another `publish` is sending the same entities");
    Error::environment(error.with_help("run again when it has ended"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(by: &str) -> EntityRecord {
        let fields =
            serde_json::json!({"kind": "edge", "name": "", "table": "", "dictionary": "", "hash": by});
        serde_json::from_value(fields).unwrap()
    }

    /// With publishers that read at random times, each key is claimed once, and no winner's record is lost.
    #[tokio::test]
    async fn of_racing_publishers_one_claims_each_key() {
        for seed in 0..20 {
            let store = Storage::empty()
                .table_store(&ingestia_storage::location::Location::Local(std::env::temp_dir()))
                .unwrap();
            let open = async || PublishState::at(store.clone(), Value::Null).await.unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            let mut winners = Records::new();
            let mut publishers = [open().await, open().await, open().await];
            for turn in 0..60 {
                let publisher = &mut publishers[random.usize(..3)];
                let key = random.u8(..30).to_string();
                if publisher.records().contains_key(&key) {
                    continue;
                }
                let ours = record(&turn.to_string());
                let won = publisher.claim(vec![(&key, ours.clone())]).await.is_ok();
                assert_eq!(won, !winners.contains_key(&key), "seed {seed}, turn {turn}");
                winners.entry(key).or_insert(ours);
                publisher.save().await.unwrap();
                assert_eq!(open().await.records(), &winners, "seed {seed}, turn {turn}");
            }
        }
    }
}
