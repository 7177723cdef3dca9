//! Tables in an in-memory lake, for running a dictionary's tests.

use std::sync::Arc;

use ingestia_core::check::Address;
use ingestia_core::plan::Plan;

use super::LoadOptions;
use super::lake::Lake;
use super::roots::Roots;
use super::table::{LoadedDictionary, Table};

/// The lake root inside the in-memory store. Nothing exists at this path on disk.
const ROOT: &str = "/ingestia-test";

impl Table {
    /// Returns an in-memory table with this plan, independent of the project's lake, profiles and environment.
    #[doc(hidden)]
    pub fn imagined(&self, plan: Plan) -> Self {
        let LoadedDictionary { checked, folder, .. } = &*self.declared;
        let options = LoadOptions { lake: Some(ROOT.to_owned()), profile: None };
        let roots = Roots::read(folder, None, &options, &mut Vec::new());
        // Register every table up front, so that no dictionary is searched for.
        let known = plan.references().into_iter().chain([&plan.table]).map(|table| {
            let address = Address { table: table.clone(), container: None, location: None };
            (table.clone(), (address, roots.clone()))
        });
        let lake = Lake::new(roots.clone(), Arc::new(known.collect()));
        let declared =
            LoadedDictionary { checked: checked.with_plan(plan), ..LoadedDictionary::clone(&self.declared) };
        Self { declared: Arc::new(declared), lake }
    }
}
