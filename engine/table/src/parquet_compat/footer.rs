//! Tolerates the footer errors that other Parquet readers tolerate.

use std::sync::Arc;

use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetStatisticsPolicy};

/// Returns options that skip size statistics. They are not needed, and Dremio stores other data under their field id.
pub fn reader_options() -> ArrowReaderOptions {
    ArrowReaderOptions::new().with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
}

/// Corrects the footers of writers that store zero as the total row count, or as the offset of an absent dictionary
/// page.
pub(super) fn corrected(metadata: &ParquetMetaData) -> Result<Arc<ParquetMetaData>> {
    let file = metadata.file_metadata();
    let mut groups = metadata.row_groups().to_vec();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    let rows = groups.iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let file = FileMetaData::new(
        file.version(),
        if file.num_rows() == 0 { rows } else { file.num_rows() },
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(Arc::new(ParquetMetaData::new(file, groups)))
}
