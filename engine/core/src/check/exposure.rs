//! The roles that a sensitive column cannot play, since they would copy its values out of the data files.

use super::Checked;
use crate::diagnostic::Code;
use crate::diagnostic::Diagnostic;
use crate::plan::{Mark, Partition};
use crate::suggest::code;

impl Checked {
    /// Asked again whenever the plan has inherited marks.
    pub fn exposures(&self) -> Vec<Diagnostic> {
        let (plan, mut faults) = (&self.plan, Vec::new());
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
                faults.push(place.error(Code::SensitiveExposed, message).with_help(help));
            }
            if !matches!(column.partition, None | Some(Partition::Bucket(_))) {
                let message =
                    format!("{subject}, but a partition's values are in folder names and in the log");
                let help =
                    format!("write `partition: bucket(16)`, partition by another column, or {way_out}");
                faults.push(place.error(Code::SensitiveExposed, message).with_help(help));
            }
        }
        if plan.snapshot_time.as_ref().is_some_and(|time| plan.reads_hidden(&time.formula)) {
            let message =
                "`snapshot_time` reads a sensitive column, and its value is kept in the run records";
            let fault = self.places.snapshot_time.error(Code::SensitiveExposed, message);
            faults.push(fault.with_help("take the time from another column"));
        }
        let table = Some(plan.table.to_string());
        faults.into_iter().map(|fault| Diagnostic { table: table.clone(), ..fault }).collect()
    }
}
