//! Decides the keys of slim rows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt8Array, UInt32Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::UInt32Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::partitioned_spill::numbers;
use ingestia_common::spill::unnamed;
use ingestia_sources::scan::Chunk;
use parking_lot::Mutex;

use super::key_batch::KeyColumns;
use crate::context::{Job, News};
use crate::validate::registry::Roster;
use crate::validate::rules::Rules;
use crate::validate::state::ValidationState;
use crate::validate::unique_constraints::{Claim, Taken};
use crate::validate::uniqueness::Arbiter;
use crate::validate::validated::{Cause, Judged};
use crate::validate::validator::Subject;

pub struct Bench {
    job: Arc<Job>,
    columns: KeyColumns,
    /// None if it gets all rows, and so reads the stored keys itself.
    taken: Option<Vec<Taken>>,
}

impl Bench {
    /// The job has no share: to the arbiter, these rows are all there is.
    pub fn new(job: Arc<Job>) -> Self {
        let columns = KeyColumns::of(&job);
        let taken =
            || Claim::all(&job.table.plan).into_iter().map(|claim| Taken::unread(claim, &job)).collect();
        Self { taken: (!columns.shared.is_empty()).then(taken), columns, job }
    }

    /// Takes what [`super::StoredClaims`] read.
    pub fn add_stored(&mut self, rows: &RecordBatch) -> Result<()> {
        let Some(taken) = &mut self.taken else { return Ok(()) };
        let (keys, claims) = (rows.column(0).as_binary::<i32>(), rows.column(1).as_primitive::<UInt32Type>());
        (0..rows.num_rows())
            .try_for_each(|row| taken[claims.value(row) as usize].note_stored(keys.value(row)))
    }

    /// `rows` are slim ones, in source order. `decided` gets each chunk of them, whose last two columns are
    /// positions and hashes; the rows that are accepted; and rulings for [`super::KeyRulings::add`].
    pub async fn decide(
        self,
        state: &ValidationState,
        rows: impl Iterator<Item = Result<RecordBatch>> + Send,
        mut decided: impl FnMut(&Chunk, &BooleanBuffer, RecordBatch) -> Result<()>,
    ) -> Result<News> {
        let Self { job, columns, taken } = self;
        let (rules, roster) =
            (Rules::new(job.table.plan.clone(), &job.run.environment)?, Roster::new(job.table.plan.clone()));
        let arbiter = match taken {
            Some(taken) => Arbiter::streamed(taken, job.clone(), Subject::Incoming),
            None => Arbiter::new(job.clone(), state, Subject::Incoming),
        };
        let queue = Mutex::new((rows, VecDeque::new(), 0));
        let next = || {
            let (rows, ready, turn) = &mut *queue.lock();
            let judged = loop {
                match ready.pop_front().ok_or_else(|| rows.next()) {
                    Ok(judged) => break Some(Ok(judged)),
                    Err(Some(Ok(rows))) => ready.extend(columns.chunks(&job, &rows, *turn)),
                    Err(Some(Err(error))) => break Some(Err(error)),
                    Err(None) => break None,
                }
            };
            std::future::ready(judged.map(|judged| (std::mem::replace(turn, *turn + 1), judged)))
        };
        let (mut chunks, mut news) = (arbiter.chunks(&rules, &roster, next), News::default());
        while let Some(judged) = chunks.try_next().await? {
            let fates = judged.failures.iter().map(|failure| judged.fates[failure.row as usize]);
            news = fates.map(News::of_fate).fold(news, News::and);
            decided(&judged.chunk, &judged.accepted(), rulings(&judged, job.table.plan.columns.len())?)?;
        }
        Ok(news)
    }
}

fn rulings(judged: &Judged, positions: usize) -> Result<RecordBatch> {
    let (positions, failures) = (numbers(&judged.chunk.columns[positions]), || judged.failures.iter());
    let code =
        |cause: &Cause| if let Cause::Taken { by_stored } = cause { 1 + u8::from(*by_stored) } else { 0 };
    let columns: [ArrayRef; 3] = [
        Arc::new(UInt64Array::from_iter_values(failures().map(|failure| positions[failure.row as usize]))),
        Arc::new(UInt32Array::from_iter_values(failures().map(|failure| failure.check as u32))),
        Arc::new(UInt8Array::from_iter_values(failures().map(|failure| code(&failure.cause)))),
    ];
    unnamed(columns)
}
