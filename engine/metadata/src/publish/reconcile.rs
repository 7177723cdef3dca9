//! The reconciliation loop that all targets share: create, update or skip each entity, then prune.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use ingestia_common::error::Error;
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::entity::{
    Entity, EntityDiff, EntityError, EntityResult, PendingWrite, Receipt, Removal, StaleEntity, Target,
};
use super::options::PublishOptions;
use super::outcome::{EntityAction as Action, EntityKind, Publication, Published};
use super::state::{EntityRecord, PublishState};
use super::subject::PublishInput;

/// After this many consecutive transient failures, the server is assumed to be down.
const MAX_TRANSIENT_FAILURES: usize = 3;

pub(super) struct Reconciler<'a> {
    input: &'a PublishInput,
    options: &'a PublishOptions,
    state: PublishState,
    publication: Publication,
    /// For each key that could not be published, the failure that caused it.
    failed_keys: HashMap<String, String>,
    transient_failures: usize,
    /// Why no further requests are made.
    halt: Option<&'static str>,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        input: &'a PublishInput,
        options: &'a PublishOptions,
        state: PublishState,
        to: String,
    ) -> Self {
        let entities = Vec::new();
        let diagnostics = input.warnings.clone();
        let publication = Publication { destination: to, memory: state.folder(), entities, diagnostics };
        Self {
            input,
            options,
            state,
            publication,
            failed_keys: HashMap::new(),
            transient_failures: 0,
            halt: None,
        }
    }

    /// Publishes `entities`, in which each entity must come after its dependencies.
    pub async fn run<T: Target>(mut self, mut target: T, entities: &[Entity<T::Body>]) -> Publication {
        self.report_unreadable();
        let mut batch = Vec::new();
        for entity in entities {
            batch.extend(self.diff(&mut target, entity).await);
            if batch.len() >= target.batch_size() {
                self.write(&mut target, std::mem::take(&mut batch)).await;
            }
        }
        self.write(&mut target, batch).await;
        self.prune(&mut target, entities).await;
        if !self.options.dry_run
            && let Err(error) = async { target.finish(entities).map(|()| self.state.save())?.await }.await
        {
            self.stop(&error);
        }
        self.publication.diagnostics.extend(target.take_warnings());
        self.publication
    }

    fn report_unreadable(&mut self) {
        for (name, error) in &self.input.failures {
            let kind = EntityKind::Table;
            let table = Some(name.clone());
            let reason = Some(error.first_message().to_owned());
            for diagnostic in error.diagnostics() {
                let mut diagnostic = diagnostic.clone();
                diagnostic.table.clone_from(&table);
                self.publication.diagnostics.push(diagnostic);
            }
            let failed = Published { kind, name: name.clone(), table, action: Action::Failed, reason };
            self.publication.entities.push(failed);
        }
    }

    /// Compares an entity with the catalog, and returns a pending write if one is needed.
    async fn diff<'e, T: Target>(
        &mut self,
        target: &mut T,
        entity: &'e Entity<T::Body>,
    ) -> Option<PendingWrite<'e, T::Body>> {
        let failed_keys = entity.needs.iter().find_map(|key| self.failed_keys.get(key)).cloned();
        if let Some(reason) = self.halted().or(failed_keys) {
            self.block(entity, reason);
            return None;
        }
        let record = self.state.records().get(&entity.key).cloned();
        match target.diff(entity, record.as_ref()).await {
            Ok(EntityDiff::Same(receipt)) if record.as_ref().is_none_or(|record| !record.half_sent) => {
                self.succeed(entity, Action::Unchanged, receipt)
            }
            Ok(found) => {
                return Some(PendingWrite { entity, record, is_new: matches!(found, EntityDiff::Absent) });
            }
            Err(failure) => {
                self.track_failure(Some(&failure));
                self.fail(entity, failure);
            }
        }
        None
    }

    async fn write<T: Target>(&mut self, target: &mut T, batch: Vec<PendingWrite<'_, T::Body>>) {
        let action = |pending: &PendingWrite<'_, T::Body>| {
            if pending.is_new { Action::Created } else { Action::Updated }
        };
        if self.options.dry_run || batch.is_empty() {
            return batch
                .iter()
                .for_each(|pending| self.succeed(pending.entity, action(pending), Receipt::Null));
        }
        let batch = if T::ALLOWS_DUPLICATES { self.prepare(target, batch).await } else { batch };
        if let Some(reason) = self.halt.filter(|_| !batch.is_empty()) {
            return batch.iter().for_each(|pending| self.block(pending.entity, reason.to_owned()));
        }
        let results = target.write_all(&batch).await;
        self.track_failure(results.last().and_then(|last| last.as_ref().err()));
        for (pending, result) in batch.iter().zip(results) {
            match result {
                Ok(receipt) => self.succeed(pending.entity, action(pending), receipt),
                Err(failure) => {
                    if T::ALLOWS_DUPLICATES && !failure.unconfirmed {
                        self.state.set(&pending.entity.key, pending.record.clone());
                    } else if let Some(record) = pending.record.clone().filter(|_| !T::ALLOWS_DUPLICATES) {
                        self.state.set(&pending.entity.key, Some(EntityRecord { half_sent: true, ..record }));
                    }
                    self.fail(pending.entity, failure);
                }
            }
        }
        if T::ALLOWS_DUPLICATES
            && let Err(error) = self.state.save().await
        {
            self.stop(&error);
        }
    }

    /// Prepares a batch for a target that allows duplicates. Removes the entities that the batch replaces, and records
    /// the batch as unconfirmed in case no response arrives.
    async fn prepare<'e, T: Target>(
        &mut self,
        target: &mut T,
        batch: Vec<PendingWrite<'e, T::Body>>,
    ) -> Vec<PendingWrite<'e, T::Body>> {
        let mut ready = Vec::new();
        for mut pending in batch {
            if let Some(record) = pending.record.take_if(|_| !pending.is_new && self.halt.is_none()) {
                let replaced = StaleEntity { key: &pending.entity.key, record: &record, last_of: Vec::new() };
                if let Err(failure) = target.remove(&replaced, false).await {
                    self.track_failure(Some(&failure));
                    self.fail(pending.entity, failure);
                    continue;
                }
                self.state.set(&pending.entity.key, None);
            }
            ready.push(pending);
        }
        let unconfirmed = Some(uuid::Uuid::now_v7().to_string());
        let claims = ready.iter().filter_map(|pending| {
            let record = EntityRecord {
                unconfirmed: unconfirmed.clone(),
                ..self.record(pending.entity, Receipt::Null)?
            };
            Some((pending.entity.key.as_str(), record))
        });
        let claims = claims.collect();
        if self.halted().is_none()
            && let Err(error) = self.state.claim(claims).await
        {
            self.stop(&error);
        }
        ready
    }

    async fn prune<T: Target>(&mut self, target: &mut T, entities: &[Entity<T::Body>]) {
        let desired: HashSet<_> = entities.iter().map(|entity| &entity.key).collect();
        let gone = self.input.gone(self.state.records().values());
        let mut stale: Vec<_> = (self.state.records().iter())
            .filter(|(key, _)| !desired.contains(key))
            .filter(|(_, record)| self.input.has(&record.table) || gone.contains(&record.table))
            .map(|(key, record)| (key.clone(), record.clone()))
            .collect();
        stale.sort_by_key(|(_, record)| Reverse(record.kind));
        for (key, record) in &stale {
            // Runs and events that have left the window of recent runs did happen, so they are forgotten but not
            // deleted.
            if matches!(record.kind, EntityKind::Run | EntityKind::Event) {
                self.state.set(key, None);
                continue;
            }
            let in_use = |table: &String| {
                let mut needed = entities.iter().flat_map(|entity| &entity.mentions);
                let mut others = self.state.records().iter().filter(|(other, _)| *other != key);
                needed.any(|name| name == table) || others.any(|(_, other)| other.mentions.contains(table))
            };
            let last_of = record.mentions.iter().filter(|table| gone.contains(*table) && !in_use(table));
            let stale = StaleEntity { key, record, last_of: last_of.map(String::as_str).collect() };
            let (action, reason) = match self.remove(target, &stale).await {
                Ok(done) => done,
                Err(failure) => {
                    self.track_failure(Some(&failure));
                    self.diagnose("delete", (record.kind, &record.name, Some(&record.table)), &failure);
                    (Action::Failed, Some(failure.message))
                }
            };
            let kind = record.kind;
            let name = record.name.clone();
            let table = Some(record.table.clone());
            self.publication.entities.push(Published { kind, name, table, action, reason });
        }
    }

    async fn remove<T: Target>(
        &mut self,
        target: &mut T,
        stale: &StaleEntity<'_>,
    ) -> EntityResult<(Action, Option<String>)> {
        if !self.options.prune {
            return Ok((Action::Stale, None));
        }
        if let Some(reason) = self.halted() {
            return Ok((Action::Blocked, Some(reason)));
        }
        let removal = target.remove(stale, self.options.dry_run).await?;
        if !matches!(removal, Removal::Proposed) {
            self.state.set(stale.key, None);
        }
        Ok(match removal {
            Removal::Left(why) => (Action::Stale, Some(why.to_owned())),
            Removal::Done | Removal::Proposed => (Action::Deleted, None),
        })
    }

    /// Builds an entity's record. Shared entities have none, and neither do results, which are read back from the
    /// catalog.
    fn record<B>(&self, entity: &Entity<B>, receipt: Receipt) -> Option<EntityRecord> {
        let table = entity.table.clone().filter(|_| entity.kind != EntityKind::Result)?;
        Some(EntityRecord {
            kind: entity.kind,
            name: entity.name.clone(),
            dictionary: self.input.dictionary(&table)?,
            table,
            mentions: entity.mentions.clone(),
            hash: entity.hash.clone(),
            receipt,
            unconfirmed: None,
            half_sent: false,
        })
    }

    fn succeed<B>(&mut self, entity: &Entity<B>, action: Action, receipt: Receipt) {
        if let Some(record) = self.record(entity, receipt) {
            self.state.set(&entity.key, Some(record));
        }
        self.report_entity(entity, action, None);
    }

    fn block<B>(&mut self, entity: &Entity<B>, reason: String) {
        self.failed_keys.insert(entity.key.clone(), reason.clone());
        self.report_entity(entity, Action::Blocked, Some(reason));
    }

    fn fail<B>(&mut self, entity: &Entity<B>, failure: EntityError) {
        self.failed_keys.insert(entity.key.clone(), format!("the {} `{}` failed", entity.kind, entity.name));
        self.diagnose("publish", (entity.kind, &entity.name, entity.table.as_ref()), &failure);
        self.report_entity(entity, Action::Failed, Some(failure.message));
    }

    fn report_entity<B>(&mut self, entity: &Entity<B>, action: Action, reason: Option<String>) {
        let kind = entity.kind;
        let name = entity.name.clone();
        let table = entity.table.clone();
        tracing::info!(%kind, ?name, %action, "entity");
        self.publication.entities.push(Published { kind, name, table, action, reason });
    }

    fn diagnose(
        &mut self,
        verb: &str,
        (kind, name, table): (EntityKind, &str, Option<&String>),
        why: &EntityError,
    ) {
        let code = if why.unconfirmed { Code::Unconfirmed } else { Code::PublishFailed };
        let mut error =
            Diagnostic::error(code, format!("cannot {verb} the {kind} `{name}`: {}", why.message));
        error.help = why.help.clone();
        error.table = table.cloned();
        self.publication.diagnostics.push(error);
    }

    /// A circuit breaker, so that a server that is down does not cost a timeout for every entity.
    fn track_failure(&mut self, failure: Option<&EntityError>) {
        self.transient_failures =
            if failure.is_some_and(EntityError::is_transient) { self.transient_failures + 1 } else { 0 };
        if failure.is_some_and(EntityError::is_fatal) || self.transient_failures >= MAX_TRANSIENT_FAILURES {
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
