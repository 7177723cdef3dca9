//! The steps that run the pipeline: on all of a run, on a share, or on what the shares have done.

use std::sync::Arc;

use arrow::array::UInt64Array;
use ingestia_common::error::{ErrorKind, Result, SentError};
use ingestia_common::outcome::Outcome;
use ingestia_common::partitioned_spill::{exactly, numbers};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{FileResult, Rows, RuleResult};
use ingestia_pipeline::context::{News, Share};
use ingestia_pipeline::exec::{self, Pipeline, Staged};
use ingestia_pipeline::merge::{self, Verdicts};
use ingestia_pipeline::validate::KeyRulings;
use serde::{Deserialize, Serialize};

use super::keys::send_home;
use super::{Task, no_share};
use crate::exchange::Kind;
use crate::steps::Step;

/// What a pipeline gives, and what it has told the outcome.
#[derive(Serialize, Deserialize)]
pub struct Ended {
    rows: Rows,
    files: Vec<FileResult>,
    rules: Vec<RuleResult>,
    diagnostics: Vec<Diagnostic>,
    staged: Result<Staged, SentError>,
}

impl Ended {
    pub fn tell(self, outcome: &mut Outcome) -> Result<Staged> {
        (outcome.rows, outcome.files, outcome.rules) = (self.rows, self.files, self.rules);
        outcome.diagnostics.extend(self.diagnostics);
        Ok(self.staged?)
    }
}

impl Task {
    pub(super) async fn load(&self) -> Result<()> {
        let mut outcome = Outcome::new(self.opened.table.name(), self.config.dry_run);
        let staged =
            Pipeline::new(&Arc::new(self.job.clone()), self.state.clone(), None).run(&mut outcome).await;
        self.end(staged, outcome)
    }

    pub(super) async fn rewrite(&mut self) -> Result<()> {
        let (news, unchanged) = (self.news()?, Arc::new(self.post.sack(Step::Write, Kind::Unchanged)));
        if news.doomed {
            return Ok(());
        }
        let sack = unchanged.clone();
        let verdicts = Verdicts::of_stored(&self.job, move |rows| {
            send_home(&sack, &[Arc::new(UInt64Array::from(rows))])
        });
        for edits in self.inbox.rows(Kind::Edits) {
            verdicts.keep_edits(&self.job, exactly(edits?.into_parts().1)?)?;
        }
        let share = Share { files: self.own_files(), news, ..no_share() };
        let done = Pipeline::of_task(&self.shared(share), self.state.clone(), Some(Arc::new(verdicts)))
            .run_share()
            .await?;
        unchanged.flush()?;
        let rewrites = !done.written.merged.effects.touched.is_empty();
        self.spread(News { rewrites, ..News::default() }, &[Step::Write])?;
        self.post.report(Step::Conclude, Kind::Done, &done)
    }

    pub(super) async fn write(&mut self) -> Result<()> {
        let mut share = Share { news: self.news()?, ..self.own_share() };
        let (mut state, mut verdicts) = (self.state.clone(), None);
        if Step::chain(&self.job).contains(&Step::Keys) {
            let rulings = KeyRulings::new(self.inbox.only(Kind::Trail)?);
            self.inbox.rows(Kind::KeyFailures).try_for_each(|failures| rulings.add(&self.job, failures?))?;
            verdicts = merge::is_needed(&self.job).then(|| self.verdicts(rulings.trail.0)).transpose()?;
            state.rulings = Some(Arc::new(rulings));
        }
        if exec::carries(&self.job) {
            share.files = self.own_files();
        }
        let done = Pipeline::of_task(&self.shared(share), state, verdicts).run_share().await?;
        self.post.report(Step::Conclude, Kind::Done, &done)
    }

    /// What a merge has decided for the share's rows.
    fn verdicts(&mut self, rows: u64) -> Result<Arc<Verdicts>> {
        let verdicts = Verdicts::new(&self.job, rows as usize);
        for fates in self.inbox.rows(Kind::Fates) {
            verdicts.keep_fates(exactly(fates?.into_parts().1)?);
        }
        for validity in self.inbox.rows(Kind::Validity) {
            verdicts.keep_validity(&self.job, exactly(validity?.into_parts().1)?)?;
        }
        for unchanged in self.inbox.rows(Kind::Unchanged) {
            verdicts.keep_unchanged(numbers(unchanged?.column(0)).to_vec())?;
        }
        Ok(Arc::new(verdicts))
    }

    pub(super) async fn conclude(&mut self) -> Result<()> {
        let (pipeline, mut outcome) = (
            Pipeline::of_task(&self.shared(no_share()), self.state.clone(), None),
            Outcome::new(self.opened.table.name(), self.config.dry_run),
        );
        let staged = pipeline.sum_up(self.inbox.values(Kind::Done), &mut outcome).await;
        self.end(staged, outcome)
    }

    /// A rejection is a result, which another attempt at the task would only repeat.
    fn end(
        &self,
        staged: Result<Staged>,
        Outcome { rows, files, rules, diagnostics, .. }: Outcome,
    ) -> Result<()> {
        let staged = match staged {
            Err(error) if error.kind() != ErrorKind::Rejected => return Err(error),
            staged => staged.map_err(SentError::from),
        };
        self.post.report(Step::Driver, Kind::Ended, &Ended { rows, files, rules, diagnostics, staged })
    }
}
