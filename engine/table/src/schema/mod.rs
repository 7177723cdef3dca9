//! The columns that tables store.

mod layout;
mod quarantine;

pub use self::layout::{
    BATCH_ID, INGESTION_DT, INGESTION_ID, IS_CURRENT, Layout, SOURCE_FILE, SOURCE_LINE, VALID_FROM, VALID_TO,
    control_fields,
};
pub use self::quarantine::{ROW, layout};
