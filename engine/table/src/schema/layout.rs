//! The columns of a table's data files, and how the files are partitioned and clustered.

use arrow::datatypes::SchemaRef;
use ingestia_core::plan::{Partition, Plan, WriteMode};
use ingestia_core::types::DataType;

use crate::delta::{Field, PartitionField, schema_of};

pub const BATCH_ID: &str = "_batch_id";
pub const INGESTION_ID: &str = "_ingestion_id";
pub const INGESTION_DT: &str = "_ingestion_dt";
pub const SOURCE_FILE: &str = "_source_file";
pub const SOURCE_LINE: &str = "_source_line";
pub const VALID_FROM: &str = "_valid_from";
pub const VALID_TO: &str = "_valid_to";
pub const IS_CURRENT: &str = "_is_current";

/// The physical layout of a table. `fields` has the plan's columns, then the control columns, then those of scd2.
#[derive(Debug, Clone)]
pub struct Layout {
    pub fields: Vec<Field>,
    pub partition_fields: Vec<PartitionField>,
    pub z_order: Vec<usize>,
    /// The columns that get statistics however wide the table is.
    pub searched: Vec<usize>,
    /// The columns that never get statistics, which would copy their values into the Delta log.
    pub sensitive: Vec<usize>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Self {
        let own = plan.columns.iter();
        let mut fields: Vec<_> = own
            .map(|column| Field {
                nullable: column.nullable,
                ..Field::new(&column.name, column.data_type.clone())
            })
            .collect();
        if plan.control_columns {
            fields.extend(control_fields());
        }
        if let Some(version) = plan.version_column().filter(|_| plan.write_mode == WriteMode::Scd2) {
            let kind = &plan.columns[version].data_type;
            let validity =
                [(VALID_FROM, kind.clone()), (VALID_TO, kind.clone()), (IS_CURRENT, DataType::Boolean)];
            fields.extend(validity.map(|(name, kind)| Field::new(name, kind)));
        }
        let columns = || plan.columns.iter().enumerate();
        let partition_fields: Vec<_> = columns()
            .filter_map(|(at, column)| {
                Some(PartitionField { name: column.helper_name(), column: at, grain: column.partition? })
            })
            .collect();
        let z_order: Vec<_> = columns().filter(|(_, column)| column.z_order).map(|(at, _)| at).collect();
        let searched = (plan.key().iter().chain(&z_order).copied())
            .chain(partition_fields.iter().map(|field| field.column))
            .chain(plan.version_column())
            .chain(plan.columns.len()..fields.len())
            .collect();
        let masked = plan.masked();
        let sensitive = (0..masked.len()).filter(|&column| masked[column]).collect();
        Self { fields, partition_fields, z_order, searched, sensitive }
    }

    /// Returns a layout without partitioning or clustering.
    pub fn plain(fields: Vec<Field>) -> Self {
        Self {
            fields,
            partition_fields: Vec::new(),
            z_order: Vec::new(),
            searched: Vec::new(),
            sensitive: Vec::new(),
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub fn partition_names(&self) -> Vec<String> {
        self.partition_fields.iter().map(|field| field.name.clone()).collect()
    }

    pub fn partition_type(&self, field: &PartitionField) -> DataType {
        match field.grain {
            Partition::Value => self.fields[field.column].data_type.clone(),
            Partition::Bucket(_) => DataType::Int,
            Partition::Year | Partition::Month | Partition::Day | Partition::Hour => DataType::String,
        }
    }

    pub fn schema(&self) -> SchemaRef {
        schema_of(&self.fields)
    }
}

/// Returns the control columns. `LoadContext::control_columns` builds their values in the same order.
pub fn control_fields() -> [Field; 5] {
    [
        Field::new(BATCH_ID, DataType::String),
        Field::new(INGESTION_ID, DataType::String),
        Field::new(INGESTION_DT, DataType::Timestamp),
        Field::new(SOURCE_FILE, DataType::String),
        Field::new(SOURCE_LINE, DataType::BigInt),
    ]
}
