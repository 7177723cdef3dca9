//! The columns of a quarantine table.

use ingestia_core::types::DataType;

use super::layout::{Layout, control_fields};
use crate::delta::Field;

pub const ROW: &str = "_row";
/// The column that holds the message of each failed check.
pub const MESSAGES: &str = "_messages";

const STATUS: &str = "_status";

pub fn layout() -> Layout {
    let texts = || DataType::Array(Box::new(DataType::String));
    let [batch_id, ingestion_id, ingestion_dt, source_file, source_line] = control_fields();
    let fields = vec![
        Field::new(ROW, DataType::String),
        Field::new("_violations", texts()),
        Field::new(MESSAGES, texts()),
        source_file,
        source_line,
        batch_id,
        ingestion_id,
        ingestion_dt,
        Field::new(STATUS, DataType::String),
    ];
    Layout::plain(fields)
}
