//! The project file, `ingestia.yaml`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::SchemaKind;
use crate::check::paths;
use crate::diagnostic::Diagnostic;
use crate::document::{At, Document};
use crate::plan::Container;

/// Settings for the dictionaries in this folder and below. File identities are relative to this folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "Ingestia project", extend("type" = ["object", "null"]))]
pub struct ProjectFile {
    /// The lake's folder, relative to this file. `${NAME}` reads the environment. Default: `lake` in the
    /// working folder.
    pub lake: Option<String>,
    /// A lake root of its own for the tables of a container.
    pub containers: Option<Containers>,
    /// Other lakes, each under the name that `--profile` picks it by.
    pub profiles: Option<IndexMap<String, Profile>>,
}

/// The lake of one environment.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(title = "profile")]
pub struct Profile {
    /// The lake's folder, relative to this file. It replaces `INGESTIA_LAKE` and all of the project's roots.
    pub lake: Option<String>,
    /// A lake root of its own for the tables of a container.
    pub containers: Option<Containers>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Containers {
    /// The lake root of the tables with `container: raw`.
    raw: Option<String>,
    /// The lake root of the tables with `container: transformation`.
    transformation: Option<String>,
    /// The lake root of the tables with `container: serving`.
    serving: Option<String>,
}

impl ProjectFile {
    /// Reads what is good of a project file, and reports the rest. An empty file is a valid one.
    pub fn read(mut document: Document, faults: &mut Vec<Diagnostic>) -> Self {
        if !document.root().is_given() {
            return Self::default();
        }
        let project = document.read(SchemaKind::Project.shape(), faults).unwrap_or_default();
        let profiles = document.root().get("profiles").entries().map(|(_, at)| at);
        for at in profiles.chain([document.root()]) {
            let roots = at.get("containers").entries().map(|(_, at)| at).chain([at.get("lake")]);
            faults.extend(roots.filter(|at| at.is_given() && !at.is_faulty()).filter_map(fault_in_root));
        }
        project
    }

    /// The project's own roots, in the form of a profile.
    pub fn defaults(&self) -> Profile {
        Profile { lake: self.lake.clone(), containers: self.containers.clone() }
    }
}

fn fault_in_root(at: At) -> Option<Diagnostic> {
    paths::check(at.scalar()?.1).err().map(|fault| at.place().locate(*fault))
}

impl Profile {
    /// The root that this gives to a container's tables, as written.
    pub fn root(&self, container: Option<Container>) -> Option<&str> {
        let own = self.containers.as_ref().zip(container).and_then(|(roots, container)| match container {
            Container::Raw => roots.raw.as_deref(),
            Container::Transformation => roots.transformation.as_deref(),
            Container::Serving => roots.serving.as_deref(),
        });
        own.or(self.lake.as_deref())
    }
}
