//! The source columns that a dictionary reads, for checking quarantined rows against it.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use ingestia_common::error::Result;
use ingestia_core::plan::Plan;
use ingestia_core::text::{below, fold};
use ingestia_eval::Environment;
use ingestia_table::run_log::SourceFormatInfo;

use super::mapping::ColumnMapping;
use crate::reader::{Projection, renames};

/// The source columns that the current dictionary reads.
pub struct RequiredColumns(Arc<Projection>);

impl RequiredColumns {
    pub fn of(plan: &Arc<Plan>) -> Result<Self> {
        Ok(Self(ColumnMapping::new(plan.clone(), Environment { now: DateTime::UNIX_EPOCH })?.projection))
    }

    /// Maps each old field name to its current one. Empty if the file no longer fits the dictionary.
    pub fn renames(&self, format_info: &SourceFormatInfo) -> HashMap<String, String> {
        renames(format_info, &self.0).unwrap_or_default()
    }

    /// Returns the source columns that none of `names` supplies.
    pub fn lacking<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let projection = &self.0;
        let dotted = self.0.dotted();
        let mut given = vec![false; projection.inputs.len()];
        for name in names.map(fold) {
            let nested = dotted.iter().filter(|(path, _)| below(path, &name).is_some());
            let name_matches =
                projection.name_matches(&name).iter().chain(nested.map(|(_, name_match)| name_match));
            name_matches.for_each(|name_match| given[name_match.input] = true);
        }
        let lacking = projection.inputs.iter().zip(given).filter(|(_, is_given)| !is_given);
        lacking.map(|(input, _)| input.name.as_str()).collect()
    }
}
