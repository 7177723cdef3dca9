//! Writes the file that `datahub ingest` reads. There is no way to know whether an earlier file was ingested, so each
//! file is complete.

use ingestia_common::error::Result;
use serde_json::json;

use super::Proposal;
use crate::publish::entity::{
    Entity, EntityDiff, EntityResult, PendingWrite, Receipt, Removal, StaleEntity, Target,
};
use crate::publish::state::EntityRecord;
use crate::report::OutputFile;

pub(super) struct File {
    output: OutputFile,
    /// The datasets that had lineage in an earlier file.
    had_lineage: Vec<String>,
    removals: Vec<Proposal>,
}

impl File {
    pub fn new(output: OutputFile) -> Self {
        Self { output, had_lineage: Vec::new(), removals: Vec::new() }
    }
}

impl Target for File {
    type Body = Vec<Proposal>;

    async fn diff(
        &mut self,
        entity: &Entity<Vec<Proposal>>,
        record: Option<&EntityRecord>,
    ) -> EntityResult<EntityDiff> {
        self.had_lineage.extend(super::had_lineage(record).then(|| entity.key.clone()));
        // Shared entities have no record, so they would otherwise count as new every time.
        Ok(if entity.table.is_none() {
            EntityDiff::Same(Receipt::Null)
        } else {
            EntityDiff::by_record(entity, record)
        })
    }

    async fn write(&mut self, pending: &PendingWrite<'_, Vec<Proposal>>) -> EntityResult<Receipt> {
        let earlier = pending.record.as_ref().filter(|record| super::had_lineage(Some(record)));
        Ok(earlier.map_or_else(|| super::receipt(pending.entity), |record| record.receipt.clone()))
    }

    async fn remove(&mut self, stale: &StaleEntity<'_>, _dry_run: bool) -> EntityResult<Removal> {
        self.removals.push(Proposal::removal(stale.key));
        Ok(Removal::Proposed)
    }

    /// Writes the file. Empty lists are left out, because they would erase what other tools have published.
    fn finish(&mut self, all: &[Entity<Vec<Proposal>>]) -> Result<()> {
        let is_included = |proposal: &&Proposal| {
            !proposal.is_empty_list()
                || (proposal.aspect == "upstreamLineage" && self.had_lineage.contains(&proposal.urn))
        };
        let proposals = all.iter().flat_map(|entity| &entity.body).filter(is_included).chain(&self.removals);
        let lines: Vec<_> =
            proposals.map(|one| one.with_aspect(json!({"json": one.value})).to_string()).collect();
        self.output.write(&format!("[\n{}\n]\n", lines.join(",\n")))
    }
}
