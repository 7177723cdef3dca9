//! Takes the slips in a footer that other readers take too.

use std::sync::Arc;

use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetStatisticsPolicy};

/// Size statistics are of no use here, and Dremio keeps something else under their number.
pub fn reading() -> ArrowReaderOptions {
    ArrowReaderOptions::new().with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
}

/// Some writers give zero for the total of rows, or for the place of a dictionary that is not there.
pub(super) fn mended(found: &ParquetMetaData) -> Result<Arc<ParquetMetaData>> {
    let (file, mut groups) = (found.file_metadata(), found.row_groups().to_vec());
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
