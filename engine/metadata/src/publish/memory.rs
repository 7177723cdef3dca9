//! The notes of what was published to one catalog. They are kept in the lake, where every machine finds them.
//!
//! Each save creates the next numbered file, which fails if another publisher has come first. That one's
//! notes are then read, and ours laid over them.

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
const MOST_TRIES: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Note {
    pub kind: EntityKind,
    pub name: String,
    pub table: String,
    /// The table's dictionary, from the project's folder.
    pub dictionary: String,
    /// The lake's tables at an edge's ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<String>,
    pub hash: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub receipt: Receipt,
    /// The id of the publisher that was about to send it, until the server's answer is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed: Option<String>,
    /// A write failed, so the catalog may hold a part of it under the old hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub half_sent: bool,
}

type Notes = BTreeMap<String, Note>;

#[derive(Serialize, Deserialize)]
struct File<N> {
    format_version: u64,
    /// For people who look for the folder of one catalog.
    about: Value,
    notes: N,
}

pub(super) struct Memory {
    place: TableStore,
    about: Value,
    /// Of the file that was last read or written; 0 for none.
    number: u64,
    notes: Notes,
    /// Each key that has changed since, with the note that it had.
    before: BTreeMap<String, Option<Note>>,
}

impl Memory {
    /// `about` tells one catalog of this `target` from another.
    pub async fn open(lake: &Lake, target: &str, about: Value) -> Result<Self> {
        let folder = format!("{target}-{}", &digest(&about)[..12]);
        Self::at(Storage::real().place(&lake.home()?.join(["_ingestia", "published", &folder]))?, about).await
    }

    async fn at(place: TableStore, about: Value) -> Result<Self> {
        let mut memory = Self { place, about, number: 0, notes: Notes::new(), before: BTreeMap::new() };
        (memory.number, memory.notes) = memory.newest().await?;
        Ok(memory)
    }

    pub fn folder(&self) -> String {
        self.place.folder.to_string()
    }

    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// None forgets the key.
    pub fn set(&mut self, key: &str, note: Option<Note>) {
        if self.notes.get(key) != note.as_ref() {
            let before = replace(&mut self.notes, key, note);
            self.before.entry(key.to_owned()).or_insert(before);
        }
    }

    /// Saves what has happened, whatever another publisher has noted meanwhile.
    pub async fn save(&mut self) -> Result<()> {
        self.commit(&[]).await
    }

    /// Saves what is about to happen, unless another publisher has taken up one of these keys.
    pub async fn claim(&mut self, claims: Vec<(&str, Note)>) -> Result<()> {
        let keys: Vec<_> = claims.iter().map(|(key, _)| *key).collect();
        claims.into_iter().for_each(|(key, note)| self.set(key, Some(note)));
        let claimed = self.commit(&keys).await;
        // After a failure, no later save may lay anything of ours over the other's notes of these keys.
        for key in keys {
            if let Some(before) = self.before.remove(key) {
                replace(&mut self.notes, key, before);
            }
        }
        claimed
    }

    async fn commit(&mut self, claimed: &[&str]) -> Result<()> {
        for _ in 0..MOST_TRIES {
            if self.before.is_empty() || self.write_next().await? {
                self.before.clear();
                return Ok(());
            }
            let (number, mut theirs) = self.newest().await?;
            let is_taken = |key: &&str| {
                let before = self.before.get(*key).and_then(Option::as_ref);
                ![before, self.notes.get(*key)].contains(&theirs.get(*key))
            };
            if claimed.iter().any(is_taken) {
                break;
            }
            for (key, before) in &mut self.before {
                *before = replace(&mut theirs, key, self.notes.get(key).cloned());
            }
            (self.number, self.notes) = (number, theirs);
        }
        Err(busy())
    }

    /// False if another publisher has written since we read.
    async fn write_next(&mut self) -> Result<bool> {
        let file = File { format_version: FORMAT_VERSION, about: self.about.clone(), notes: &self.notes };
        let (next, bytes) = (self.number + 1, serde_json::to_vec(&file).map_err(Error::internal)?);
        match self.place.store.put_opts(&path(next), bytes.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => return Ok(false),
            written => written?,
        };
        // The number may have been free only because a publisher that is further on has cleared it away.
        let numbers = self.numbers().await?;
        if numbers.iter().any(|&number| number > next) {
            return Ok(false);
        }
        for older in numbers.into_iter().filter(|&number| number < self.number) {
            // What stays behind is never read, and the next save tries again.
            _ = self.place.store.delete(&path(older)).await;
        }
        self.number = next;
        Ok(true)
    }

    async fn numbers(&self) -> Result<Vec<u64>> {
        let objects: Vec<_> = self.place.store.list(None).try_collect().await?;
        let number = |path: &Path| path.as_ref().strip_suffix(".json")?.parse().ok();
        Ok(objects.iter().filter_map(|object| number(&object.location)).collect())
    }

    async fn newest(&self) -> Result<(u64, Notes)> {
        for _ in 0..MOST_TRIES {
            let Some(number) = self.numbers().await?.into_iter().max() else { return Ok((0, Notes::new())) };
            match async { self.place.store.get(&path(number)).await?.bytes().await }.await {
                Err(object_store::Error::NotFound { .. }) => {}
                bytes => return Ok((number, self.decode(number, &bytes?)?)),
            }
        }
        Err(busy())
    }

    /// Damage is never taken for "nothing published", which could post every edge again.
    fn decode(&self, number: u64, bytes: &[u8]) -> Result<Notes> {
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
        Ok(serde_json::from_value::<File<Notes>>(file).map_err(damaged)?.notes)
    }
}

fn replace(notes: &mut Notes, key: &str, note: Option<Note>) -> Option<Note> {
    match note {
        Some(note) => notes.insert(key.to_owned(), note),
        None => notes.remove(key),
    }
}

fn path(number: u64) -> Path {
    Path::from(format!("{number:010}.json"))
}

fn busy() -> Error {
    let fault = Diagnostic::error(Code::PublishConflict, "another `publish` is sending the same entities");
    Error::environment(fault.with_help("run again when it has ended"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(by: &str) -> Note {
        let fields =
            serde_json::json!({"kind": "edge", "name": "", "table": "", "dictionary": "", "hash": by});
        serde_json::from_value(fields).unwrap()
    }

    /// Publishers that read at random times: each key is won once, and no winner's note is lost.
    #[tokio::test]
    async fn of_racing_publishers_one_claims_each_key() {
        for seed in 0..20 {
            let place = Storage::empty()
                .place(&ingestia_storage::location::Location::Local(std::env::temp_dir()))
                .unwrap();
            let open = async || Memory::at(place.clone(), Value::Null).await.unwrap();
            let (mut random, mut winners) = (fastrand::Rng::with_seed(seed), Notes::new());
            let mut publishers = [open().await, open().await, open().await];
            for turn in 0..60 {
                let (publisher, key) = (&mut publishers[random.usize(..3)], random.u8(..30).to_string());
                if publisher.notes().contains_key(&key) {
                    continue;
                }
                let ours = note(&turn.to_string());
                let won = publisher.claim(vec![(&key, ours.clone())]).await.is_ok();
                assert_eq!(won, !winners.contains_key(&key), "seed {seed}, turn {turn}");
                winners.entry(key).or_insert(ours);
                publisher.save().await.unwrap();
                assert_eq!(open().await.notes(), &winners, "seed {seed}, turn {turn}");
            }
        }
    }
}
