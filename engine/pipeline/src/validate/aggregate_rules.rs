//! The rules on all of a run's rows together: `row_count`, `freshness` and `aggregate`.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, TimeUnit, TimestampMicrosecondType};
use ingestia_common::cast;
use ingestia_common::error::Result;
use ingestia_core::outcome::Sample;
use ingestia_core::plan::format_seconds;
use ingestia_core::plan::{Test, WholeKind, WholeRule};
use ingestia_core::redact::MASK;
use ingestia_core::suggest::list;
use ingestia_core::words::clipped;
use ingestia_eval::{AggregateResult, Aggregator};

use super::registry::SHOWN_CHARACTERS;
use super::stats::Counts;
use super::validated::ValidatedChunk;
use super::validator::Subject;
use crate::context::LoadContext;

/// One aggregate rule, and its accumulator.
pub struct AggregateRule {
    check: usize,
    rule: WholeRule,
    pub aggregator: Aggregator,
    /// A delete row has only a key and a version, so it counts for a rule that reads nothing else.
    sees_deletes: bool,
}

impl AggregateRule {
    pub fn all(load: &LoadContext) -> Result<Vec<Self>> {
        let plan = &load.table.plan;
        let mut aggregates = Vec::new();
        for (at, check) in plan.checks.iter().enumerate() {
            let Test::Whole { rule, .. } = &check.test else { continue };
            let is_in_deletes = |column: &usize| plan.columns[*column].version || plan.key().contains(column);
            let aggregator =
                Aggregator::compile(&rule.aggregate, check.filter.as_ref(), &load.run.environment)?;
            let is_partial =
                load.assignment.as_ref().is_some_and(|assignment| !assignment.splits.slices.is_empty());
            aggregates.push(Self {
                check: at,
                rule: rule.clone(),
                aggregator: if is_partial { aggregator.into_partial() } else { aggregator },
                sees_deletes: check.columns().iter().all(is_in_deletes),
            });
        }
        Ok(aggregates)
    }

    /// Accumulates a chunk, except for the rows in `overlap`. The rows' outcomes must be final.
    pub fn add(
        &self,
        subject: Subject,
        validated: &ValidatedChunk,
        overlap: Option<&BooleanBuffer>,
    ) -> Result<()> {
        let chunk = &validated.chunk;
        let rows = match (subject.is_stored(), &chunk.deletes) {
            (true, _) => subject.current(chunk).unwrap_or_else(|| BooleanBuffer::new_set(chunk.len())),
            (false, Some(deletes)) if !self.sees_deletes => &validated.accepted() & &!deletes,
            (false, _) => validated.accepted(),
        };
        self.aggregator.add(&chunk.columns, &overlap.map_or(rows.clone(), |overlap| &rows & &!overlap))
    }

    /// Evaluates the rule on all rows added, and records one failure if it fails.
    pub fn conclude(&self, load: &LoadContext, counts: &mut Counts) -> Result<()> {
        let check = &load.table.plan.checks[self.check];
        let mut sample = Sample::default();
        sample.message = match self.aggregator.evaluate()? {
            AggregateResult::Holds => return Ok(()),
            AggregateResult::Raised(reason) => format!("{} could not be worked out: {reason}", check.name),
            AggregateResult::Fails(values) => {
                sample.values = self.shown(load, &values).collect();
                let scope =
                    check.filter.as_ref().map(|filter| format!(" where {filter}")).unwrap_or_default();
                format!("{}{scope}, but {}", load.table.plan.wants(check), self.found(load, &sample, &values))
            }
        };
        sample.file = match load.inputs.as_slice() {
            [only] => only.file.identity.clone(),
            _ => load.table.plan.table.to_string(),
        };
        counts.note(self.check, 0, (0, 0), || sample);
        Ok(())
    }

    /// Formats each aggregate call with its value.
    fn shown(
        &self,
        load: &LoadContext,
        values: &[ArrayRef],
    ) -> impl Iterator<Item = (String, Option<String>)> {
        let masked = load.table.plan.masked();
        self.rule.aggregate.calls.iter().zip(values).map(move |(call, value)| {
            let text = cast::text(value, 0).map(|text| {
                if call.reveals.iter().any(|&column| masked[column]) {
                    MASK.to_owned()
                } else {
                    clipped(&call.format_value(text), SHOWN_CHARACTERS).into_owned()
                }
            });
            (call.value.to_string(), text)
        })
    }

    fn found(&self, load: &LoadContext, sample: &Sample, values: &[ArrayRef]) -> String {
        let mut each = sample.values.iter().map(|(call, value)| (call, value.as_deref().unwrap_or("NULL")));
        if self.rule.kind == WholeKind::Aggregate {
            return list(each.map(|(call, value)| format!("{call} is {value}")), "and");
        }
        let value = each.next().map_or("NULL", |(_, value)| value);
        let is_dated = self.rule.kind == WholeKind::Freshness && value != MASK;
        match values.first().filter(|_| is_dated).and_then(|newest| age(load, newest)) {
            Some(age) => format!("it is {value}, which is {age} old"),
            None => format!("it is {value}"),
        }
    }
}

/// A date's age is in whole days.
fn age(load: &LoadContext, newest: &ArrayRef) -> Option<String> {
    let then = cast(newest, &Arrow::Timestamp(TimeUnit::Microsecond, None)).ok()?;
    let micros = load.run.environment.now.timestamp_micros()
        - then.as_primitive::<TimestampMicrosecondType>().value(0);
    let seconds = micros / 1_000_000;
    let step = if *newest.data_type() == Arrow::Date32 { 86_400 } else { 1 };
    Some(format_seconds(seconds - seconds % step))
}
