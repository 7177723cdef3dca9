//! The stored schemas of tables and quarantine tables.
//!
//! A [`Layout`] lists the columns of the data files, with their partitioning and clustering.

mod layout;
mod quarantine;

pub use self::layout::{
    BATCH_ID, INGESTION_DT, INGESTION_ID, IS_CURRENT, Layout, SOURCE_FILE, SOURCE_LINE, VALID_FROM, VALID_TO,
    control_fields,
};
pub use self::quarantine::{MESSAGES, ROW, layout};
