//! The file that `datahub ingest` reads. Nothing tells whether an earlier one was read, so each holds everything.

use ingestia_common::error::Result;
use serde_json::json;

use super::Proposal;
use crate::publish::entity::{Attempt, Due, Entity, Found, Receipt, Removal, Stale, Target};
use crate::publish::memory::Note;
use crate::report::OutputFile;

pub(super) struct File {
    output: OutputFile,
    /// The datasets whose lineage an earlier file gave.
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

    async fn look(&mut self, entity: &Entity<Vec<Proposal>>, note: Option<&Note>) -> Attempt<Found> {
        self.had_lineage.extend(super::had_lineage(note).then(|| entity.key.clone()));
        // What tables share has no note, and would else count as new each time.
        Ok(if entity.table.is_none() { Found::Same(Receipt::Null) } else { Found::by_note(entity, note) })
    }

    async fn write(&mut self, due: &Due<'_, Vec<Proposal>>) -> Attempt<Receipt> {
        let earlier = due.note.as_ref().filter(|note| super::had_lineage(Some(note)));
        Ok(earlier.map_or_else(|| super::receipt(due.entity), |note| note.receipt.clone()))
    }

    async fn remove(&mut self, stale: &Stale<'_>, _dry_run: bool) -> Attempt<Removal> {
        self.removals.push(Proposal::removal(stale.key));
        Ok(Removal::Proposed)
    }

    /// An empty list would take away what others have given, so it is left out.
    fn finish(&mut self, all: &[Entity<Vec<Proposal>>]) -> Result<()> {
        let is_told = |proposal: &&Proposal| {
            !proposal.says_nothing()
                || (proposal.aspect == "upstreamLineage" && self.had_lineage.contains(&proposal.urn))
        };
        let proposals = all.iter().flat_map(|entity| &entity.body).filter(is_told).chain(&self.removals);
        let lines: Vec<_> =
            proposals.map(|one| one.with_aspect(json!({"json": one.value})).to_string()).collect();
        self.output.write(&format!("[\n{}\n]\n", lines.join(",\n")))
    }
}
