//! Tables in a lake that is nowhere on disk, for a dictionary's tests.

use std::sync::Arc;

use ingestia_core::check::Address;
use ingestia_core::plan::Plan;

use super::LoadOptions;
use super::lake::Lake;
use super::roots::Roots;
use super::table::{Declared, Table};

/// Only a name within a store in memory.
const ROOT: &str = "/ingestia-test";

impl Table {
    /// A table with this plan, which needs nothing of the project's lake, profiles or environment.
    #[doc(hidden)]
    pub fn imagined(&self, plan: Plan) -> Self {
        let Declared { checked, path, folder, .. } = &*self.declared;
        let options = LoadOptions { lake: Some(ROOT.to_owned()), profile: None };
        let roots = Roots::read(folder, None, &options, &mut Vec::new());
        // With every table known, no dictionary is searched for.
        let known = plan.references().into_iter().chain([&plan.table]).map(|table| {
            let address = Address { table: table.clone(), container: None, location: None };
            (table.clone(), (address, roots.clone()))
        });
        let lake = Lake::new(roots.clone(), Arc::new(known.collect()));
        let declared =
            Declared { checked: checked.standing_in(plan), path: path.clone(), folder: folder.clone() };
        Self { declared: Arc::new(declared), lake }
    }
}
