//! Resolves the lake's roots by precedence, and a table's folder below them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_common::util;
use ingestia_core::check::Address;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::{Defaults, Profile, ProjectFile};
use ingestia_core::paths::{below_lake, check};
use ingestia_core::plan::Container;
use ingestia_core::redact;
use ingestia_core::suggest::{code, hint};
use ingestia_core::url::scheme;
use ingestia_storage::cloud;
use ingestia_storage::location::Location;

use super::{LoadOptions, files};
use crate::paths::{self, DiagnosticResult};
use crate::settings::Settings;

const DEFAULT_ROOT: &str = "lake";

/// The lake roots and settings for the dictionaries in a folder, with or without a project file.
#[derive(Debug)]
pub(super) struct Roots {
    /// The project file's folder, or else the dictionaries' own.
    pub folder: PathBuf,
    pub has_project_file: bool,
    pub settings: Settings,
    pub defaults: Defaults,
    /// In order of precedence: `--lake`, the profile, `INGESTIA_LAKE`, the project file. The first that has a root for
    /// a container wins.
    levels: Vec<Level>,
}

#[derive(Debug)]
struct Level {
    roots: Profile,
    /// The project file that declares these roots. Without one, they are relative to the working folder.
    file: Option<String>,
}

impl Roots {
    /// The nearest project file at or above `folder`, which is absolute.
    pub fn project_file(folder: &Path) -> Option<PathBuf> {
        folder.ancestors().find_map(files::project_file_in)
    }

    pub fn read(
        folder: &Path,
        project_file: Option<&Path>,
        options: &LoadOptions,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Arc<Self> {
        let name = project_file.map(paths::display_name);
        let earlier = diagnostics.len();
        let document = project_file.zip(name.as_deref()).map(|(path, name)| files::read(path, name));
        let document =
            document.transpose().map_err(|diagnostic| diagnostics.push(*diagnostic)).ok().flatten();
        let project = document
            .map(|document| ProjectFile::read(document, cloud::is_option, diagnostics))
            .unwrap_or_default();
        let profile = options.profile.as_ref().and_then(|wanted| {
            let profile = project.profiles.as_ref().and_then(|profiles| profiles.get(wanted));
            if profile.is_none() && diagnostics.len() == earlier {
                diagnostics.push(unknown_profile(wanted, &project, name.as_deref()));
            }
            profile.cloned()
        });
        let outside =
            |lake: Option<String>| Level { roots: Profile { lake, ..Profile::default() }, file: None };
        let profile = profile.unwrap_or_default();
        let levels = vec![
            outside(options.lake.clone()),
            Level { roots: profile.clone(), file: name.clone() },
            outside(std::env::var("INGESTIA_LAKE").ok().filter(|lake| !lake.is_empty())),
            Level { roots: project.defaults(), file: name },
        ];
        let folder = project_file.and_then(Path::parent).unwrap_or(folder).to_owned();
        let settings = Settings::new(folder.clone(), project.defaults(), profile);
        let defaults = project.table_defaults;
        diagnostics.extend(defaults.missing_folders(&folder, Path::is_dir));
        Arc::new(Self { folder, settings, defaults, has_project_file: project_file.is_some(), levels })
    }

    /// Returns a container's root as written, and the project file that declares it.
    fn written(&self, container: Option<Container>) -> (&str, Option<&str>) {
        let mut roots = self
            .levels
            .iter()
            .filter_map(|level| Some((level.roots.root(container)?, level.file.as_deref())));
        roots.next().unwrap_or((DEFAULT_ROOT, None))
    }

    pub fn root(&self, container: Option<Container>) -> DiagnosticResult<Location> {
        let (written, file) = self.written(container);
        let base = if file.is_some() { self.folder.clone() } else { paths::working_folder()? };
        check(written).and_then(|()| self.settings.locate(written, &base)).and_then(writable).map_err(
            |mut diagnostic| {
                diagnostic.message = format!("the lake cannot be used: {}", diagnostic.message);
                diagnostic.file = file.map(str::to_owned);
                diagnostic
            },
        )
    }

    /// Returns the default root. If the first level that sets any root sets only container roots, returns the first of
    /// those.
    pub fn home(&self) -> DiagnosticResult<Location> {
        let containers =
            [None, Some(Container::Raw), Some(Container::Transformation), Some(Container::Serving)];
        let named = |level: &Level| containers.into_iter().find(|&one| level.roots.root(one).is_some());
        self.root(self.levels.iter().find_map(named).flatten())
    }

    pub fn folder_of(&self, address: &Address) -> DiagnosticResult<Location> {
        let root = self.root(address.container)?;
        Ok(match &address.location {
            Some(location) => root.join(below_lake(&paths::with_variables(location)?)?),
            None => root.join(address.table.parts()),
        })
    }

    /// Returns a table's folder according to the project's files alone, ignoring flags and the environment.
    pub fn declared_folder_of(&self, address: &Address) -> String {
        let root = self.levels.last().and_then(|defaults| defaults.roots.root(address.container));
        match root.unwrap_or(DEFAULT_ROOT) {
            url if scheme(url).is_some() => {
                format!("{}/{}", redact::url(url).trim_end_matches('/'), below_root(address))
            }
            path => util::slashed(&paths::normal(&Path::new(path).join(below_root(address)))),
        }
    }

    /// Returns a table's folder, leaving any part that cannot be resolved now as written. Use it only for comparisons.
    pub fn likely_folder_of(&self, address: &Address) -> PathBuf {
        let as_path = |location: Location| PathBuf::from(location.to_string());
        self.folder_of(address).map(as_path).unwrap_or_else(|_| {
            let root = self
                .root(address.container)
                .map_or_else(|_| self.written(address.container).0.into(), as_path);
            paths::normal(&root.join(below_root(address)))
        })
    }
}

fn writable(root: Location) -> DiagnosticResult<Location> {
    let Location::Web(_) = root else { return Ok(root) };
    let help = "write `s3://bucket/folder` or `abfss://container@account.dfs.core.windows.net/folder`; a server's address goes in `storage_options`";
    Err(Diagnostic::error(Code::InvalidPath, "a web server cannot hold tables").with_help(help).into())
}

fn below_root(address: &Address) -> String {
    address.location.clone().unwrap_or_else(|| address.table.parts().join("/"))
}

fn unknown_profile(wanted: &str, project: &ProjectFile, file: Option<&str>) -> Diagnostic {
    let diagnostic = Diagnostic::error(Code::UnknownProfile, format!("unknown profile {}", code(wanted)));
    let names = project.profiles.iter().flatten().map(|(name, _)| name.as_str());
    match file {
        Some(file) => diagnostic.with_help(hint(wanted, names)).in_file(file),
        None => diagnostic.with_help(
            "profiles are declared in an ingestia.yaml at or above the dictionaries, and there is none",
        ),
    }
}
