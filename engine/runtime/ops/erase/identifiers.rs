//! Finds the rows of a downstream table that hold a value which identifies the person, such as their name.
//!
//! A join or an aggregate may have put such a value into the history of another key, from rows that have changed since.
//! No evaluation of the source shows that any more, so the stored rows are searched for the value itself.

use std::collections::{BTreeMap, HashSet};

use aho_corasick::AhoCorasick;
use arrow::array::ArrayRef;
use futures::TryStreamExt;
use ingestia_common::cast;
use ingestia_common::error::{Error, Result};
use ingestia_core::types::DataType;
use ingestia_pipeline::erased::Matcher;

use super::derived::Evaluator;
use super::search::{columns_of, matching};

/// A downstream column that may hold the values of an upstream column.
pub(super) struct Derivation {
    pub from: usize,
    pub column: usize,
}

/// Returns a matcher for each downstream column that holds an identifier of the erased rows.
pub(super) async fn rows_with(evaluator: &Evaluator<'_>, derivations: &[Derivation]) -> Result<Vec<Matcher>> {
    let Some(reader) = evaluator.downstream.stored.as_deref() else { return Ok(Vec::new()) };
    let key = evaluator.removed.journal.key();
    let mut columns = BTreeMap::<usize, Vec<usize>>::new();
    derivations
        .iter()
        .for_each(|derivation| columns.entry(derivation.from).or_default().push(derivation.column));
    let mut matchers = Vec::new();
    for (from, columns) in columns {
        let identifiers = identifiers(evaluator, from).await?;
        for column in columns.into_iter().filter(|_| !identifiers.values.is_empty()) {
            let mut matcher = Matcher::new(key, evaluator.downstream.plan(), &[column], []);
            for file in 0..reader.files.len() {
                let mut batches = reader.read(file, vec![column]);
                while let Some(rows) = batches.try_next().await? {
                    evaluator.resources.workers.check()?;
                    let columns = [column];
                    let mut hash = key.of_rows(&rows.columns, &columns);
                    for row in 0..rows.len {
                        if text(&rows.columns[column], row)
                            .is_some_and(|text| identifiers.found_in(&text).next().is_some())
                        {
                            matcher.hashes.insert(hash(row)?);
                        }
                    }
                }
            }
            matchers.extend(Some(matcher).filter(|matcher| !matcher.hashes.is_empty()));
        }
    }
    Ok(matchers)
}

/// Returns the values of an upstream column that only the person's rows have.
///
/// There are none unless the column identifies people: it is sensitive or matched, or most of its texts are distinct.
/// A status that only the person has today may have been anyone's before.
async fn identifiers(evaluator: &Evaluator<'_>, column: usize) -> Result<Values> {
    let Evaluator { table_state, removed, resources, .. } = *evaluator;
    let plan = table_state.plan();
    let bounds =
        || removed.targets.iter().filter(|target| target.role.is_personal()).map(|target| &target.bound);
    let is_text = plan.columns[column].data_type == DataType::String;
    let is_declared = plan.masked()[column] || (is_text && columns_of(bounds()).contains(&column));
    let Some(reader) = table_state.stored.as_deref().filter(|_| is_text || is_declared) else {
        return Values::new([], is_text);
    };
    let each_value = async |of_person: bool, visit: &mut dyn FnMut(String) -> Result<()>| {
        let projection =
            Vec::from_iter(HashSet::<usize>::from_iter(columns_of(bounds()).into_iter().chain([column])));
        for file in 0..reader.files.len() {
            let mut batches = reader.read(file, projection.clone());
            while let Some(rows) = batches.try_next().await? {
                resources.workers.check()?;
                let matched = matching(bounds(), &rows.columns)?;
                let wanted = if of_person { matched } else { !&matched };
                wanted
                    .set_indices()
                    .filter_map(|row| text(&rows.columns[column], row))
                    .try_for_each(&mut *visit)?;
            }
        }
        Result::<()>::Ok(())
    };
    let old = removed.matches.old_rows.iter().map(|rows| rows.column(column));
    let mut own: HashSet<_> =
        old.flat_map(|values| (0..values.len()).filter_map(|row| text(values, row))).collect();
    each_value(true, &mut |text| Ok(_ = own.insert(text))).await?;
    let candidates = Values::new(own.clone(), is_text)?;
    let mut seen = resources.key_set(resources.keys());
    let (mut distinct, mut all) = (0_u64, 0_u64);
    each_value(false, &mut |text| {
        candidates.found_in(&text).for_each(|shared| _ = own.remove(shared));
        distinct += u64::from(!seen.contains(text.as_bytes())?);
        all += 1;
        seen.insert(text.as_bytes())
    })
    .await?;
    Values::new(own.into_iter().filter(|_| is_declared || 2 * distinct > all), is_text)
}

/// The value of a row in lower case, since a query may have changed its case. None if it is NULL or blank.
fn text(values: &ArrayRef, row: usize) -> Option<String> {
    Some(cast::text(values, row)?.trim().to_lowercase()).filter(|text| !text.is_empty())
}

/// Values to search for. A text is also found as whole words within a longer one, such as a list of names.
struct Values {
    values: Vec<String>,
    automaton: AhoCorasick,
    are_texts: bool,
}

impl Values {
    fn new(values: impl IntoIterator<Item = String>, are_texts: bool) -> Result<Self> {
        let values = Vec::from_iter(values);
        Ok(Self { automaton: AhoCorasick::new(&values).map_err(Error::internal)?, values, are_texts })
    }

    fn found_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let is_boundary =
            |next: Option<char>| next.is_none_or(|next| self.are_texts && !next.is_alphanumeric());
        let is_whole = move |found: &aho_corasick::Match| {
            is_boundary(text[..found.start()].chars().next_back())
                && is_boundary(text[found.end()..].chars().next())
        };
        self.automaton
            .find_overlapping_iter(text)
            .filter(is_whole)
            .map(|found| self.values[found.pattern()].as_str())
    }
}
