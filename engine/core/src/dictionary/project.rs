//! The project file, `ingestia.yaml`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::defaults::{Defaults, DefaultsSchema};
use super::{Lineage, SchemaKind, Secret};
use crate::diagnostic::{Code, Diagnostic};
use crate::document::{Cursor, Document};
use crate::plan::Container;
use crate::suggest::code;
use crate::{paths, url};

/// Settings for the dictionaries in this folder and below. File identities are relative to this folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "Ingestia project", extend("type" = ["object", "null"]))]
pub struct ProjectFile {
    /// The lake's URL, or its folder relative to this file. `${NAME}` reads the environment. Default:
    /// `lake` in the working folder.
    pub lake: Option<String>,
    /// A lake root of its own for the tables of a container.
    pub containers: Option<Containers>,
    /// Options for every cloud store, such as `aws_region` or `aws_endpoint_url`. `${NAME}` reads the
    /// environment.
    pub storage_options: Option<StorageOptions>,
    /// Options for single buckets or containers, each under its URL, such as `s3://landing`.
    pub storage: Option<IndexMap<String, StorageOptions>>,
    /// Database URLs by name. `source.database` refers to these names.
    pub connections: Option<IndexMap<String, Secret>>,
    /// Where lineage events go.
    pub lineage: Option<Lineage>,
    /// Keys of `table` and `source` for the dictionaries that do not set them. A later entry takes precedence.
    #[schemars(with = "Option<Vec<DefaultsSchema>>")]
    #[expect(dead_code, reason = "`table_defaults` holds the entries with their positions")]
    defaults: Option<IgnoredAny>,
    #[serde(skip)]
    pub table_defaults: Defaults,
    /// Named sets of settings, such as another lake. `--profile` selects one.
    pub profiles: Option<IndexMap<String, Profile>>,
}

/// The lake of one environment.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(title = "profile")]
pub struct Profile {
    /// The lake's URL, or its folder relative to this file. It replaces `INGESTIA_LAKE` and all of the
    /// project's roots.
    pub lake: Option<String>,
    /// A lake root of its own for the tables of a container.
    pub containers: Option<Containers>,
    /// Options for every cloud store, such as `aws_region` or `aws_endpoint_url`. `${NAME}` reads the
    /// environment. Each replaces the project's option of that name.
    pub storage_options: Option<StorageOptions>,
    /// Options for single buckets or containers, each under its URL, such as `s3://landing`.
    pub storage: Option<IndexMap<String, StorageOptions>>,
    /// Database URLs by name. `source.database` refers to these names.
    pub connections: Option<IndexMap<String, Secret>>,
    /// Where lineage events go.
    pub lineage: Option<Lineage>,
    /// The URL of the scheduler that `apply` submits its runs to, such as `http://scheduler:50050`.
    /// `${NAME}` reads the environment.
    pub cluster: Option<String>,
}

/// Object store options by name, as in delta-rs.
pub type StorageOptions = IndexMap<String, Secret>;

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
    /// Reads the valid parts of a project file, and reports the rest. An empty file is valid. `is_option` returns
    /// whether any object store has an option of the given name.
    pub fn read(
        mut document: Document,
        is_option: fn(&str) -> bool,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        if !document.root().is_given() {
            return Self::default();
        }
        let mut project: Self =
            document.read(SchemaKind::Project.compiled(), diagnostics).unwrap_or_default();
        project.table_defaults = Defaults::of(document.root().get("defaults"));
        let profiles = document.root().get("profiles").entries().map(|(_, at)| at);
        for at in profiles.chain([document.root()]) {
            let roots = at.get("containers").entries().map(|(_, at)| at).chain([at.get("lake")]);
            diagnostics.extend(roots.filter(|at| at.is_given() && !at.is_invalid()).filter_map(root_error));
            let buckets =
                at.get("storage").entries().inspect(|(url, at)| diagnostics.extend(bucket_error(url, *at)));
            let options: Vec<_> = buckets.map(|(_, at)| at).chain([at.get("storage_options")]).collect();
            for (name, at) in
                options.into_iter().flat_map(Cursor::entries).filter(|(name, _)| !is_option(name))
            {
                let diagnostic =
                    at.name().error(Code::UnknownKey, format!("unknown storage option {}", code(name)));
                diagnostics.push(diagnostic.with_help(
                    "options are named as in delta-rs, such as `aws_region` or `azure_storage_account_name`",
                ));
            }
            for (_, at) in at.get("connections").entries() {
                diagnostics.extend(at.scalar().and_then(|(_, url)| paths::url_diagnostic(url, at)));
            }
        }
        project
    }

    /// Returns the project's top-level settings as a profile.
    pub fn defaults(&self) -> Profile {
        Profile {
            lake: self.lake.clone(),
            containers: self.containers.clone(),
            storage_options: self.storage_options.clone(),
            storage: self.storage.clone(),
            connections: self.connections.clone(),
            lineage: self.lineage.clone(),
            cluster: None,
        }
    }
}

fn root_error(at: Cursor) -> Option<Diagnostic> {
    paths::check(at.scalar()?.1).err().map(|diagnostic| at.place().locate(*diagnostic))
}

fn bucket_error(url: &str, at: Cursor) -> Option<Diagnostic> {
    let rest = url::scheme(url).and_then(|scheme| url[scheme.len()..].strip_prefix("://"));
    rest.is_none_or(|rest| rest.trim_end_matches('/').contains('/')).then(|| {
        let diagnostic = at
            .name()
            .error(Code::InvalidValue, "a key of `storage` is the URL of a whole bucket or container");
        diagnostic.with_help("write it as `s3://landing`; options for every store go under `storage_options`")
    })
}

impl Profile {
    /// Returns the lake root, as written, that this profile sets for a container's tables.
    pub fn root(&self, container: Option<Container>) -> Option<&str> {
        let own = self.containers.as_ref().zip(container).and_then(|(roots, container)| match container {
            Container::Raw => roots.raw.as_deref(),
            Container::Transformation => roots.transformation.as_deref(),
            Container::Serving => roots.serving.as_deref(),
        });
        own.or(self.lake.as_deref())
    }
}
