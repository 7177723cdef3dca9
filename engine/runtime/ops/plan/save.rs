//! Makes the plan that `plan --out` saves.

use ingestia_common::error::Result;
use ingestia_core::plan::TableRef;
use ingestia_project::project::Project;

use super::flow::Upstream;
use super::planned_run::PlannedRun;
use super::preview::Preview;
use super::stale::source_override;
use super::{PlanResult, Purpose, walk};
use crate::options::Options;
use crate::saved_plan::{Entry, PlanPreconditions, SavedPlan};

impl SavedPlan {
    /// Returns the previews of [`plan_project`](super::plan_project), and the plan to save if every table could be
    /// planned. Each pending file is read once, to hash it.
    pub async fn make(project: &Project, options: &Options) -> (Vec<Result<Preview>>, Option<Self>) {
        let planned = walk(project, options, Purpose::Save).await;
        let entry = |planned: &PlanResult| {
            let (preview, preconditions) = planned.as_ref().ok()?;
            let changes = preview.changes.iter().map(|change| change.description.clone()).collect();
            Some(Entry { preconditions: preconditions.clone()?, action: preview.action, changes })
        };
        let tables = planned.iter().map(entry).collect::<Option<_>>();
        let source = source_override(project.tables().first(), options).ok();
        let saved =
            tables.zip(source).map(|(tables, source)| Self { source, rebuild: options.rebuild, tables });
        (planned.into_iter().map(|planned| Ok(planned?.0)).collect(), saved)
    }
}

impl PlanPreconditions {
    /// Collects the preconditions of a planned run.
    ///
    /// # Errors
    ///
    /// Fails as [`Self::of`] does.
    pub async fn planned_run(planned_run: &PlannedRun, upstream: &Upstream) -> Result<Self> {
        let PlannedRun { table_state, inputs, replaced, resources, obstacles, .. } = planned_run;
        let fed_by =
            table_state.plan().references().into_iter().filter(|table| upstream.effect_on(table).is_some());
        Ok(Self {
            fed_by: fed_by.map(TableRef::to_string).collect(),
            obstacles: obstacles
                .iter()
                .map(|diagnostic| (diagnostic.code.clone(), diagnostic.file.clone()))
                .collect(),
            ..Self::of(table_state, inputs, replaced, resources).await?
        })
    }
}
