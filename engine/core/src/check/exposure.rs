//! Rejects the uses of a sensitive column that would copy its values outside the data files.

use super::CheckedDictionary;
use crate::diagnostic::Code;
use crate::diagnostic::Diagnostic;
use crate::plan::{Mark, Partition};
use crate::suggest::code;

impl CheckedDictionary {
    /// Reports sensitive columns that are used as a version, a partition value or a snapshot time. Call it again
    /// whenever the plan inherits more marks.
    pub fn exposures(&self) -> Vec<Diagnostic> {
        let plan = &self.plan;
        let mut diagnostics = Vec::new();
        for ((column, mark), place) in plan.columns.iter().zip(plan.marks()).zip(&self.places.columns) {
            let name = code(&column.name);
            let (subject, way_out) = match mark {
                None => continue,
                Some(Mark::Declared) => (format!("{name} is sensitive"), "remove `sensitive: true`"),
                Some(Mark::From(origin)) => (
                    format!("{name} is sensitive, as {} is", code(&origin)),
                    "add `sensitive: false` if its values give nothing away",
                ),
            };
            if column.version {
                let message = format!("{subject}, but run records hold the values of a `delta_column`");
                let help = format!("take the version from another column, or {way_out}");
                diagnostics.push(place.error(Code::SensitiveExposed, message).with_help(help));
            }
            if !matches!(column.partition, None | Some(Partition::Bucket(_))) {
                let message =
                    format!("{subject}, but a partition's values are in folder names and in the log");
                let help =
                    format!("write `partition: bucket(16)`, partition by another column, or {way_out}");
                diagnostics.push(place.error(Code::SensitiveExposed, message).with_help(help));
            }
        }
        if plan.snapshot_time.as_ref().is_some_and(|time| plan.reads_hidden(&time.formula)) {
            let message =
                "`snapshot_time` reads a sensitive column, and its value is kept in the run records";
            let diagnostic = self.places.snapshot_time.error(Code::SensitiveExposed, message);
            diagnostics.push(diagnostic.with_help("take the time from another column"));
        }
        let table = Some(plan.table.to_string());
        diagnostics.into_iter().map(|diagnostic| Diagnostic { table: table.clone(), ..diagnostic }).collect()
    }
}
