//! The rows that a run took from a database's increment. The next one reads some again, and must not load them.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::census::rows_of;
use super::course::{Course, Role};
use super::lens::Lens;
use crate::error::Result;
use crate::increment::mark;
use crate::lake::View;
use crate::ledger::{Digest, digests};

pub(super) fn written(lens: &Lens, view: &View, course: &Course) -> Result<Vec<Digest>> {
    let (job, target) = (lens.job, course.steps.iter().find(|step| step.role == Role::Target));
    let Some((version, step)) = job.plan.watermark_column().zip(target) else { return Ok(Vec::new()) };
    let added = step.entry.as_ref().map(|entry| view.over(entry.added.clone()));
    let (view, own) = (added.as_ref().unwrap_or(view), rows_of(lens, course, step.run));
    let columns = BTreeSet::from_iter([lens.source_columns(), job.key.clone(), vec![version]].concat());
    let marks = job.work.crew.each(view.files.len(), async |file| {
        let (mut marks, mut batches) = (Vec::new(), view.read(file, columns.iter().copied().collect()));
        while view.may_hold(file, &own)
            && let Some(rows) = batches.try_next().await?
        {
            job.work.crew.check()?;
            let (sources, mut key) =
                (lens.sources(&view.files[file], &rows)?, digests(&rows.columns, &job.key));
            for row in (0..rows.len).filter(|&row| sources[row].run == Some(step.run as u32)) {
                marks.push(mark(&key(row)?, &rows.columns[version], row)?);
            }
        }
        Ok(marks)
    })?;
    Ok(marks.concat())
}
