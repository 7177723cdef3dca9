//! Joins the samples of several files into one.

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_core::draft::{Sample, SampleColumn};
use ingestia_core::text::fold;
use ingestia_sources::sample::nested_type;

/// The maximum number of notes. Further files would only repeat them.
const MAX_NOTES: usize = 12;

/// Returns a sample with every column of every file. Each option comes from the first file that needs it.
pub(super) fn combine(samples: impl Iterator<Item = Result<Sample>>) -> Result<Sample> {
    let mut all = None::<Sample>;
    let mut rows = 0;
    // Keyed by case-folded name, and by which occurrence of that name the column is in its file.
    let mut columns = IndexMap::<(String, usize), (SampleColumn, usize)>::new();
    let mut files = 0;
    for sample in samples {
        let mut sample = sample?;
        let own = std::mem::take(&mut sample.columns);
        let mut repeats = IndexMap::<_, usize>::new();
        let Some(length) = own.first().map(|column| column.values.len()) else { continue };
        for column in own {
            let repeat = repeats.entry(fold(&column.name)).or_default();
            *repeat += 1;
            let blank = || (SampleColumn::new(column.name.clone(), Vec::new()), 0);
            let (known, count) = columns.entry((fold(&column.name), *repeat)).or_insert_with(blank);
            known.values.resize(rows, None);
            add(known, column);
            *count += 1;
        }
        (rows, files) = (rows + length, files + 1);
        all = Some(match all {
            Some(all) => with_options_of(all, sample),
            None => sample,
        });
    }
    let finish = |(mut column, count): (SampleColumn, usize)| {
        column.values.resize(rows, None);
        SampleColumn { is_optional: count < files, ..column }
    };
    Ok(Sample { columns: columns.into_values().map(finish).collect(), ..all.unwrap_or_default() })
}

fn add(known: &mut SampleColumn, more: SampleColumn) {
    known.values.extend(more.values);
    known.has_nanos |= more.has_nanos;
    known.data_type = match (known.data_type.take(), more.data_type) {
        (Some(old), Some(new)) if old != new => {
            (old.is_nested() || new.is_nested()).then(|| nested_type(&known.values))
        }
        (old, new) => old.or(new),
    };
}

fn with_options_of(mut all: Sample, more: Sample) -> Sample {
    let options = &mut all.options;
    let other = more.options;
    options.encoding = options.encoding.take().or(other.encoding);
    options.records = options.records.take().or(other.records);
    // Where the files disagree, each one's header and sheet are found by their names.
    options.sheet = options.sheet.take().filter(|own| other.sheet.is_none_or(|other| *own == other));
    options.skip_rows = options.skip_rows.min(other.skip_rows);
    all.complete &= more.complete;
    for note in more.notes {
        if all.notes.len() < MAX_NOTES && !all.notes.contains(&note) {
            all.notes.push(note);
        }
    }
    all
}
