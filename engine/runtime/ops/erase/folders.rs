//! Searches the folders of a table and its quarantine during one erasure attempt, and removes quarantined rows.

use std::sync::Arc;

use deltalake::protocol::DeltaOperation;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_pipeline::erased::{HashKey, Matcher};
use ingestia_pipeline::quarantine;
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{Commit, CommitResult, SnapshotReader, Staging};
use ingestia_table::run_log::Renames;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::dependents::Dependents;
use super::journal::{Journal, Role, Target};
use super::last_rows::{LastRow, last_rows};
use super::quarantined::QuarantineMatches;
use super::removal::RemovalState;
use super::search::{Search, SearchResult, other_files};
use super::self_references::{SelfReference, check_unused, count_others};
use crate::compaction::copy_rows;

/// The files of a table and its quarantine, as listed at the start of an attempt.
pub(super) struct Folders<'a> {
    table_state: &'a TableState,
    /// The table's files that are not live.
    others: Vec<ObjectMeta>,
    /// The quarantine table, and its files that are not live.
    quarantine_files: Option<(SnapshotReader, Vec<ObjectMeta>)>,
    resources: &'a Arc<ExecResources>,
}

impl<'a> Folders<'a> {
    /// Lists both folders.
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be listed, or if the quarantine cannot be opened.
    pub async fn list(table_state: &'a TableState, resources: &'a Arc<ExecResources>) -> Result<Self> {
        let mut folders = Self { table_state, others: Vec::new(), quarantine_files: None, resources };
        if let Some(reader) = &table_state.stored {
            folders.others = other_files(&reader.snapshot).await?;
        }
        if let Some(quarantine) = quarantine::open(&table_state.quarantine).await? {
            let others = other_files(&quarantine.snapshot).await?;
            folders.quarantine_files = Some((quarantine, others));
        }
        Ok(folders)
    }

    /// Finds the matching rows. The keys of the person's rows are first added to the journal, so that their whole
    /// history is found.
    ///
    /// # Errors
    ///
    /// Fails if the run log or a live file cannot be read. Unless `cascades`, also fails if other current rows of the
    /// table refer to the matching ones.
    pub async fn search(
        &self,
        journal: &mut Journal,
        dependents: &Dependents<'_>,
        cascades: bool,
    ) -> Result<(Vec<Target>, SearchResult, QuarantineMatches)> {
        let plan = self.table_state.plan();
        let renames = self.table_state.renames().await?;
        self.add_keys(journal, &renames).await?;
        while self.add_references(journal, &renames, cascades).await? {
            self.add_keys(journal, &renames).await?;
        }
        let targets = journal.bind(plan, &renames);
        let key = journal.key();
        let gathers = &dependents.referenced;
        let keeps_old_rows = dependents.has_readers();
        let (matches, quarantined) =
            self.find(&Search { targets: &targets, gathers, keeps_old_rows, key }).await?;
        Ok((targets, matches, quarantined))
    }

    async fn add_keys(&self, journal: &mut Journal, renames: &Renames) -> Result<()> {
        let plan = self.table_state.plan();
        for role in [Role::Own, Role::Copy] {
            let keys = self.keys_of(&journal.bind(plan, renames), &role, journal.key()).await?;
            // Only in merge and scd2 is a key sure to identify the same entity in every later file. A query's key
            // may be that of a group.
            let role =
                if plan.write_mode.upserts() && plan.source.query.is_none() { role } else { Role::Copy };
            keys.into_iter().for_each(|keys| _ = journal.add(role.clone(), keys));
        }
        Ok(())
    }

    /// Adds the rows that refer to the person's rows by a foreign key to their own table. Returns whether any is new.
    async fn add_references(&self, journal: &mut Journal, renames: &Renames, cascades: bool) -> Result<bool> {
        let plan = self.table_state.plan();
        let mut has_added = false;
        for reference in SelfReference::all(plan) {
            let targets = journal.bind(plan, renames);
            let gathers = std::slice::from_ref(&reference.referenced);
            let search = Search { targets: &targets, gathers, keeps_old_rows: false, key: journal.key() };
            let (mut matches, quarantined) = self.find(&search).await?;
            let values = matches.values.remove(&0).unwrap_or_default();
            let referring = reference.referring(self.table_state, &search, values, self.resources)?;
            if let Some(bound) = referring.bind(plan, renames).filter(|_| !cascades) {
                let stored = count_others(self.table_state, &search, &bound, self.resources)?;
                let targets = [targets.clone(), vec![Target { role: Role::Referring, bound }]].concat();
                let open_rows = self.find(&Search { targets: &targets, ..search }).await?.1.open_rows;
                check_unused(plan, &referring, stored, open_rows.saturating_sub(quarantined.open_rows))?;
            }
            has_added |= journal.add(if cascades { Role::Own } else { Role::Referring }, referring);
        }
        Ok(has_added)
    }

    /// Returns the keys whose latest row matches a target of this role. A key whose latest row differs may belong to
    /// somebody else by now. In a downstream table, the source still decides what happens to a current key.
    async fn keys_of(&self, targets: &[Target], role: &Role, key: HashKey) -> Result<Option<Matcher>> {
        let plan = self.table_state.plan();
        let is_by_key =
            |target: &Target| target.bound.columns.iter().all(|column| plan.key().contains(column));
        let targets = Vec::from_iter(
            targets.iter().filter(|target| target.role == *role && !is_by_key(target)).cloned(),
        );
        if targets.is_empty() || plan.key().is_empty() {
            return Ok(None);
        }
        let search =
            Search { targets: &targets, gathers: &[plan.key().to_vec()], keeps_old_rows: false, key };
        let matches = self.find(&search).await?.0.values.remove(&0).unwrap_or_default();
        let mut keys = Matcher::new(key, plan, plan.key(), matches);
        if let Some(bound) = keys.bind(plan, &Renames::default()).filter(|_| !keys.hashes.is_empty()) {
            let last = last_rows(
                self.table_state,
                &self.others,
                &bound,
                &Vec::from_iter(search.bounds()),
                self.resources,
            )?;
            let stays = |row: &LastRow| row.is_unmatched || (row.is_current && *role != Role::Own);
            keys.hashes.retain(|hash| !last.get(hash).is_some_and(stays));
        }
        Ok(Some(keys))
    }

    async fn find(&self, search: &Search<'_>) -> Result<(SearchResult, QuarantineMatches)> {
        let mut matches = search.run(self.table_state, &self.others, self.resources)?;
        let quarantined = match &self.quarantine_files {
            Some((quarantine, others)) => {
                QuarantineMatches::find(
                    self.table_state,
                    (quarantine, others),
                    search,
                    &mut matches,
                    self.resources,
                )
                .await?
            }
            None => QuarantineMatches::default(),
        };
        Ok((matches, quarantined))
    }

    /// Deletes the matching rows from the quarantine. Without any, it makes no commit and so cannot conflict.
    ///
    /// # Errors
    ///
    /// Fails if the quarantine's files cannot be rewritten or committed.
    pub async fn remove_quarantined(&self, removed: &mut RemovalState) -> Result<CommitResult> {
        let Some((reader, _)) = &self.quarantine_files else { return Ok(CommitResult::Committed(0)) };
        let files = files_with_matches(reader, |path| removed.quarantined.files.get(path));
        if files.is_empty() {
            return Ok(CommitResult::Committed(reader.snapshot.version()));
        }
        let store = &reader.snapshot.store;
        let staging = Arc::new(Staging::default());
        let commit = async {
            let sink = quarantine::sink(store, self.resources, &staging);
            let exclude = |rows: &_| Ok(Some(removed.quarantined.rows_in(rows, &removed.matches)));
            let (add, rows) = copy_rows(reader, &files, &sink, exclude).await?;
            let commit = Commit {
                store,
                base: Some(&reader.snapshot),
                metadata: None,
                operation: DeltaOperation::Delete { predicate: None },
                add,
                remove: files.iter().map(|&file| &reader.files[file]).collect(),
                row_metrics: None,
                changes: Vec::new(),
                txn: None,
            };
            Result::<_>::Ok((commit.commit(&staging).await?, rows))
        };
        let committed = commit.await;
        staging.discard().await;
        let (result, rows) = committed?;
        removed.quarantined_rows += if let CommitResult::Committed(_) = result { rows } else { 0 };
        Ok(result)
    }
}

/// The live files that hold a matching row.
pub(super) fn files_with_matches<'a>(
    reader: &SnapshotReader,
    has_match: impl Fn(&Path) -> Option<&'a bool>,
) -> Vec<usize> {
    (0..reader.files.len()).filter(|&file| has_match(&reader.files[file].path) == Some(&true)).collect()
}
