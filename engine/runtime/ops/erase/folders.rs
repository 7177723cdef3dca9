//! A table's folder and its quarantine's, as one attempt at an erasure finds them.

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
use super::quarantined::Quarantined;
use super::removal::Removed;
use super::search::{Found, Search, other_files};
use crate::compaction::copy_rows;

pub(super) struct Folders<'a> {
    opened: &'a TableState,
    /// The files that are not live.
    others: Vec<ObjectMeta>,
    held: Option<(SnapshotReader, Vec<ObjectMeta>)>,
    resources: &'a Arc<ExecResources>,
}

impl<'a> Folders<'a> {
    pub async fn list(opened: &'a TableState, resources: &'a Arc<ExecResources>) -> Result<Self> {
        let mut folders = Self { opened, others: Vec::new(), held: None, resources };
        if let Some(view) = &opened.stored {
            folders.others = other_files(&view.stored).await?;
        }
        if let Some(held) = quarantine::open(&opened.quarantine).await? {
            let others = other_files(&held.stored).await?;
            folders.held = Some((held, others));
        }
        Ok(folders)
    }

    /// The journal gains the keys of the person's rows, so that all their history is found.
    pub async fn search(
        &self,
        journal: &mut Journal,
        dependents: &Dependents<'_>,
    ) -> Result<(Vec<Target>, Found, Quarantined)> {
        let (plan, renames) = (self.opened.plan(), self.opened.renames().await?);
        for role in [Role::Own, Role::Copy] {
            let keys = self.keys_of(&journal.bind(plan, &renames), &role, journal.key()).await?;
            // Only in a merge is a key sure to mean the same in every later file.
            let role = if plan.write_mode.upserts() { role } else { Role::Copy };
            journal.targets.extend(keys.filter(|keys| !keys.hashes.is_empty()).map(|keys| (role, keys)));
        }
        let (targets, key) = (journal.bind(plan, &renames), journal.key());
        let (gathers, keeps_old_rows) = (&dependents.referenced, dependents.has_readers());
        let (found, quarantined) =
            self.find(&Search { targets: &targets, gathers, keeps_old_rows, key }).await?;
        Ok((targets, found, quarantined))
    }

    /// The keys whose last row matches in this role. A key that has moved on may be somebody else's by now, and in
    /// a reader the source still tells what becomes of a current one.
    async fn keys_of(&self, targets: &[Target], role: &Role, key: HashKey) -> Result<Option<Matcher>> {
        let plan = self.opened.plan();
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
        let found = self.find(&search).await?.0.values.remove(&0).unwrap_or_default();
        let mut keys = Matcher::new(key, plan, plan.key(), found);
        if let Some(bound) = keys.bind(plan, &Renames::default()).filter(|_| !keys.hashes.is_empty()) {
            let last = last_rows(
                self.opened,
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

    async fn find(&self, search: &Search<'_>) -> Result<(Found, Quarantined)> {
        let mut found = search.run(self.opened, &self.others, self.resources)?;
        let quarantined = match &self.held {
            Some((held, others)) => {
                Quarantined::find(self.opened, (held, others), search, &mut found, self.resources).await?
            }
            None => Quarantined::default(),
        };
        Ok((found, quarantined))
    }

    /// A quarantine without such rows needs no commit, and so loses none.
    pub async fn remove_quarantined(&self, removed: &mut Removed) -> Result<CommitResult> {
        let Some((view, _)) = &self.held else { return Ok(CommitResult::Committed(0)) };
        let files = holding(view, |path| removed.quarantined.files.get(path));
        if files.is_empty() {
            return Ok(CommitResult::Committed(view.stored.version()));
        }
        let (place, staging) = (&view.stored.place, Arc::new(Staging::default()));
        let commit = async {
            let sink = quarantine::sink(place, self.resources, &staging);
            let leave = |rows: &_| Ok(Some(removed.quarantined.rows_in(rows, &removed.found)));
            let (add, rows) = copy_rows(view, &files, &sink, leave).await?;
            let commit = Commit {
                place,
                base: Some(&view.stored),
                definition: None,
                operation: DeltaOperation::Delete { predicate: None },
                add,
                remove: files.iter().map(|&file| &view.files[file]).collect(),
                effect: None,
                changes: Vec::new(),
                marker: None,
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
pub(super) fn holding<'a>(view: &SnapshotReader, verdict: impl Fn(&Path) -> Option<&'a bool>) -> Vec<usize> {
    (0..view.files.len()).filter(|&file| verdict(&view.files[file].path) == Some(&true)).collect()
}
