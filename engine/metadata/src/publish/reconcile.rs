//! The one loop of every publisher: create, patch or skip each entity, then prune.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use ingestia_common::error::Error;
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::entity::{Attempt, Due, Entity, Found, Receipt, Refusal, Removal, Stale, Target};
use super::memory::{Memory, Note};
use super::options::PublishOptions;
use super::outcome::{EntityAction as Action, EntityKind, Publication, Published};
use super::subject::Subject;

/// After so many requests in a row that failed for a passing reason, the server is taken to be down.
const MOST_SETBACKS: usize = 3;

pub(super) struct Reconciler<'a> {
    subject: &'a Subject,
    options: &'a PublishOptions,
    memory: Memory,
    publication: Publication,
    /// For each key that is not in the catalog, the failure that is to blame.
    lacking: HashMap<String, String>,
    setbacks: usize,
    /// Why nothing more is tried.
    halt: Option<&'static str>,
}

impl<'a> Reconciler<'a> {
    pub fn new(subject: &'a Subject, options: &'a PublishOptions, memory: Memory, to: String) -> Self {
        let (entities, diagnostics) = (Vec::new(), subject.warnings.clone());
        let publication = Publication { destination: to, memory: memory.folder(), entities, diagnostics };
        Self { subject, options, memory, publication, lacking: HashMap::new(), setbacks: 0, halt: None }
    }

    /// Each entity comes after those that it needs.
    pub async fn run<T: Target>(mut self, mut target: T, entities: &[Entity<T::Body>]) -> Publication {
        self.tell_unreadable();
        let mut batch = Vec::new();
        for entity in entities {
            batch.extend(self.look(&mut target, entity).await);
            if batch.len() >= target.batch_size() {
                self.write(&mut target, std::mem::take(&mut batch)).await;
            }
        }
        self.write(&mut target, batch).await;
        self.prune(&mut target, entities).await;
        if !self.options.dry_run
            && let Err(error) = async { target.finish(entities).map(|()| self.memory.save())?.await }.await
        {
            self.stop(&error);
        }
        self.publication.diagnostics.extend(target.take_warnings());
        self.publication
    }

    fn tell_unreadable(&mut self) {
        for (name, error) in &self.subject.failures {
            let (kind, table, reason) =
                (EntityKind::Table, Some(name.clone()), Some(error.first_message().to_owned()));
            for fault in error.diagnostics() {
                let mut fault = fault.clone();
                fault.table.clone_from(&table);
                self.publication.diagnostics.push(fault);
            }
            let failed = Published { kind, name: name.clone(), table, action: Action::Failed, reason };
            self.publication.entities.push(failed);
        }
    }

    /// Gives the entity if it has to be written.
    async fn look<'e, T: Target>(
        &mut self,
        target: &mut T,
        entity: &'e Entity<T::Body>,
    ) -> Option<Due<'e, T::Body>> {
        let lacking = entity.needs.iter().find_map(|key| self.lacking.get(key)).cloned();
        if let Some(reason) = self.halted().or(lacking) {
            self.block(entity, reason);
            return None;
        }
        let note = self.memory.notes().get(&entity.key).cloned();
        match target.look(entity, note.as_ref()).await {
            Ok(Found::Same(receipt)) if note.as_ref().is_none_or(|note| !note.half_sent) => {
                self.settle(entity, Action::Unchanged, receipt)
            }
            Ok(found) => return Some(Due { entity, note, is_new: matches!(found, Found::Absent) }),
            Err(refusal) => {
                self.weigh(Some(&refusal));
                self.fail(entity, refusal);
            }
        }
        None
    }

    async fn write<T: Target>(&mut self, target: &mut T, batch: Vec<Due<'_, T::Body>>) {
        let action = |due: &Due<'_, T::Body>| if due.is_new { Action::Created } else { Action::Updated };
        if self.options.dry_run || batch.is_empty() {
            return batch.iter().for_each(|due| self.settle(due.entity, action(due), Receipt::Null));
        }
        let batch = if T::DUPLICATES { self.prepare(target, batch).await } else { batch };
        if let Some(reason) = self.halt.filter(|_| !batch.is_empty()) {
            return batch.iter().for_each(|due| self.block(due.entity, reason.to_owned()));
        }
        let results = target.write_all(&batch).await;
        self.weigh(results.last().and_then(|last| last.as_ref().err()));
        for (due, result) in batch.iter().zip(results) {
            match result {
                Ok(receipt) => self.settle(due.entity, action(due), receipt),
                Err(refusal) => {
                    if T::DUPLICATES && !refusal.unconfirmed {
                        self.memory.set(&due.entity.key, due.note.clone());
                    } else if let Some(note) = due.note.clone().filter(|_| !T::DUPLICATES) {
                        self.memory.set(&due.entity.key, Some(Note { half_sent: true, ..note }));
                    }
                    self.fail(due.entity, refusal);
                }
            }
        }
        if T::DUPLICATES
            && let Err(error) = self.memory.save().await
        {
            self.stop(&error);
        }
    }

    /// Removes the entities that these replace, and notes these as unconfirmed, in case we never learn more.
    async fn prepare<'e, T: Target>(
        &mut self,
        target: &mut T,
        batch: Vec<Due<'e, T::Body>>,
    ) -> Vec<Due<'e, T::Body>> {
        let mut ready = Vec::new();
        for mut due in batch {
            if let Some(note) = due.note.take_if(|_| !due.is_new && self.halt.is_none()) {
                let replaced = Stale { key: &due.entity.key, note: &note, last_of: Vec::new() };
                if let Err(refusal) = target.remove(&replaced, false).await {
                    self.weigh(Some(&refusal));
                    self.fail(due.entity, refusal);
                    continue;
                }
                self.memory.set(&due.entity.key, None);
            }
            ready.push(due);
        }
        let unconfirmed = Some(uuid::Uuid::now_v7().to_string());
        let claims = ready.iter().filter_map(|due| {
            let note = Note { unconfirmed: unconfirmed.clone(), ..self.note(due.entity, Receipt::Null)? };
            Some((due.entity.key.as_str(), note))
        });
        let claims = claims.collect();
        if self.halted().is_none()
            && let Err(error) = self.memory.claim(claims).await
        {
            self.stop(&error);
        }
        ready
    }

    async fn prune<T: Target>(&mut self, target: &mut T, entities: &[Entity<T::Body>]) {
        let wanted: HashSet<_> = entities.iter().map(|entity| &entity.key).collect();
        let gone = self.subject.gone(self.memory.notes().values());
        let mut stale: Vec<_> = (self.memory.notes().iter())
            .filter(|(key, _)| !wanted.contains(key))
            .filter(|(_, note)| self.subject.has(&note.table) || gone.contains(&note.table))
            .map(|(key, note)| (key.clone(), note.clone()))
            .collect();
        stale.sort_by_key(|(_, note)| Reverse(note.kind));
        for (key, note) in &stale {
            // A run that is no longer among the latest has still happened.
            if matches!(note.kind, EntityKind::Run | EntityKind::Event) {
                self.memory.set(key, None);
                continue;
            }
            let in_use = |table: &String| {
                let mut needed = entities.iter().flat_map(|entity| &entity.mentions);
                let mut others = self.memory.notes().iter().filter(|(other, _)| *other != key);
                needed.any(|name| name == table) || others.any(|(_, other)| other.mentions.contains(table))
            };
            let last_of = note.mentions.iter().filter(|table| gone.contains(*table) && !in_use(table));
            let stale = Stale { key, note, last_of: last_of.map(String::as_str).collect() };
            let (action, reason) = match self.remove(target, &stale).await {
                Ok(done) => done,
                Err(refusal) => {
                    self.weigh(Some(&refusal));
                    self.diagnose("delete", (note.kind, &note.name, Some(&note.table)), &refusal);
                    (Action::Failed, Some(refusal.message))
                }
            };
            let (kind, name, table) = (note.kind, note.name.clone(), Some(note.table.clone()));
            self.publication.entities.push(Published { kind, name, table, action, reason });
        }
    }

    async fn remove<T: Target>(
        &mut self,
        target: &mut T,
        stale: &Stale<'_>,
    ) -> Attempt<(Action, Option<String>)> {
        if !self.options.prune {
            return Ok((Action::Stale, None));
        }
        if let Some(reason) = self.halted() {
            return Ok((Action::Blocked, Some(reason)));
        }
        let removal = target.remove(stale, self.options.dry_run).await?;
        if !matches!(removal, Removal::Proposed) {
            self.memory.set(stale.key, None);
        }
        Ok(match removal {
            Removal::Left(why) => (Action::Stale, Some(why.to_owned())),
            Removal::Done | Removal::Proposed => (Action::Deleted, None),
        })
    }

    /// None for what is not remembered: shared entities, and results, which the catalog is asked for.
    fn note<B>(&self, entity: &Entity<B>, receipt: Receipt) -> Option<Note> {
        let table = entity.table.clone().filter(|_| entity.kind != EntityKind::Result)?;
        Some(Note {
            kind: entity.kind,
            name: entity.name.clone(),
            dictionary: self.subject.dictionary(&table)?,
            table,
            mentions: entity.mentions.clone(),
            hash: entity.hash.clone(),
            receipt,
            unconfirmed: None,
            half_sent: false,
        })
    }

    fn settle<B>(&mut self, entity: &Entity<B>, action: Action, receipt: Receipt) {
        if let Some(note) = self.note(entity, receipt) {
            self.memory.set(&entity.key, Some(note));
        }
        self.tell(entity, action, None);
    }

    fn block<B>(&mut self, entity: &Entity<B>, reason: String) {
        self.lacking.insert(entity.key.clone(), reason.clone());
        self.tell(entity, Action::Blocked, Some(reason));
    }

    fn fail<B>(&mut self, entity: &Entity<B>, refusal: Refusal) {
        self.lacking.insert(entity.key.clone(), format!("the {} `{}` failed", entity.kind, entity.name));
        self.diagnose("publish", (entity.kind, &entity.name, entity.table.as_ref()), &refusal);
        self.tell(entity, Action::Failed, Some(refusal.message));
    }

    fn tell<B>(&mut self, entity: &Entity<B>, action: Action, reason: Option<String>) {
        let (kind, name, table) = (entity.kind, entity.name.clone(), entity.table.clone());
        tracing::info!(%kind, ?name, %action, "entity");
        self.publication.entities.push(Published { kind, name, table, action, reason });
    }

    fn diagnose(
        &mut self,
        verb: &str,
        (kind, name, table): (EntityKind, &str, Option<&String>),
        why: &Refusal,
    ) {
        let code = if why.unconfirmed { Code::Unconfirmed } else { Code::PublishFailed };
        let mut fault =
            Diagnostic::error(code, format!("cannot {verb} the {kind} `{name}`: {}", why.message));
        (fault.help, fault.table) = (why.help.clone(), table.cloned());
        self.publication.diagnostics.push(fault);
    }

    /// Keeps a server that is down from costing a timeout for every entity.
    fn weigh(&mut self, refusal: Option<&Refusal>) {
        self.setbacks = if refusal.is_some_and(Refusal::is_setback) { self.setbacks + 1 } else { 0 };
        if refusal.is_some_and(Refusal::is_final) || self.setbacks >= MOST_SETBACKS {
            self.halt = Some("the server cannot be used now");
        }
    }

    fn stop(&mut self, error: &Error) {
        if !self.publication.diagnostics.ends_with(error.diagnostics()) {
            self.publication.diagnostics.extend_from_slice(error.diagnostics());
        }
        self.halt = Some("the command was stopped");
    }

    fn halted(&mut self) -> Option<String> {
        if self.halt.is_none() && self.options.stop.is_requested() {
            self.stop(&Error::interrupted());
        }
        self.halt.map(String::from)
    }
}
