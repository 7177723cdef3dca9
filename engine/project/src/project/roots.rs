//! The lake's roots in their order of precedence, and a table's folder below them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_common::util;
use ingestia_core::check::Address;
use ingestia_core::check::paths::{below_lake, check, scheme};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::{Profile, ProjectFile};
use ingestia_core::plan::Container;
use ingestia_core::redact;
use ingestia_core::suggest::{code, hint};
use ingestia_storage::cloud;
use ingestia_storage::location::Location;

use super::{LoadOptions, files};
use crate::paths::{self, Step};
use crate::settings::Settings;

const DEFAULT_ROOT: &str = "lake";

/// What a project file, or the lack of one, means for the dictionaries in a folder.
#[derive(Debug)]
pub(super) struct Roots {
    /// The project file's folder, or else the dictionaries' own.
    pub folder: PathBuf,
    pub has_project_file: bool,
    pub settings: Settings,
    /// The first that has a root for a container gives it.
    levels: Vec<Level>,
}

#[derive(Debug)]
struct Level {
    roots: Profile,
    /// The project file that gives them. Other roots are relative to the working folder.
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
        found: &mut Vec<Diagnostic>,
    ) -> Arc<Self> {
        let (name, earlier) = (project_file.map(paths::shown), found.len());
        let document = project_file.zip(name.as_deref()).map(|(path, name)| files::read(path, name));
        let document = document.transpose().map_err(|fault| found.push(*fault)).ok().flatten();
        let project =
            document.map(|document| ProjectFile::read(document, cloud::is_option, found)).unwrap_or_default();
        let profile = options.profile.as_ref().and_then(|wanted| {
            let profile = project.profiles.as_ref().and_then(|profiles| profiles.get(wanted));
            if profile.is_none() && found.len() == earlier {
                found.push(unknown_profile(wanted, &project, name.as_deref()));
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
        Arc::new(Self { folder, settings, has_project_file: project_file.is_some(), levels })
    }

    /// A container's root as written, and the project file that says so.
    fn written(&self, container: Option<Container>) -> (&str, Option<&str>) {
        let mut roots = self
            .levels
            .iter()
            .filter_map(|level| Some((level.roots.root(container)?, level.file.as_deref())));
        roots.next().unwrap_or((DEFAULT_ROOT, None))
    }

    pub fn root(&self, container: Option<Container>) -> Step<Location> {
        let (written, file) = self.written(container);
        let base = if file.is_some() { self.folder.clone() } else { paths::working_folder()? };
        check(written).and_then(|()| self.settings.locate(written, &base)).and_then(writable).map_err(
            |mut fault| {
                fault.message = format!("the lake cannot be used: {}", fault.message);
                fault.file = file.map(str::to_owned);
                fault
            },
        )
    }

    /// The general root, or a container's where the first level to name any root names only those.
    pub fn home(&self) -> Step<Location> {
        let containers =
            [None, Some(Container::Raw), Some(Container::Transformation), Some(Container::Serving)];
        let named = |level: &Level| containers.into_iter().find(|&one| level.roots.root(one).is_some());
        self.root(self.levels.iter().find_map(named).flatten())
    }

    pub fn folder_of(&self, address: &Address) -> Step<Location> {
        let root = self.root(address.container)?;
        Ok(match &address.location {
            Some(location) => root.join(below_lake(&paths::with_variables(location)?)?),
            None => root.join(address.table.parts()),
        })
    }

    /// A table's folder as the project's files alone give it, whatever the flags and the environment.
    pub fn declared_folder_of(&self, address: &Address) -> String {
        let root = self.levels.last().and_then(|defaults| defaults.roots.root(address.container));
        match root.unwrap_or(DEFAULT_ROOT) {
            url if scheme(url).is_some() => {
                format!("{}/{}", redact::url(url).trim_end_matches('/'), below_root(address))
            }
            path => util::slashed(&paths::normal(&Path::new(path).join(below_root(address)))),
        }
    }

    /// A table's folder, with what cannot be resolved now left as written. Good for comparing only.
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

fn writable(root: Location) -> Step<Location> {
    let Location::Web(_) = root else { return Ok(root) };
    let help = "write `s3://bucket/folder` or `abfss://container@account.dfs.core.windows.net/folder`; a server's address goes in `storage_options`";
    Err(Diagnostic::error(Code::InvalidPath, "a web server cannot hold tables").with_help(help).into())
}

fn below_root(address: &Address) -> String {
    address.location.clone().unwrap_or_else(|| address.table.parts().join("/"))
}

fn unknown_profile(wanted: &str, project: &ProjectFile, file: Option<&str>) -> Diagnostic {
    let fault = Diagnostic::error(Code::UnknownProfile, format!("unknown profile {}", code(wanted)));
    let names = project.profiles.iter().flatten().map(|(name, _)| name.as_str());
    match file {
        Some(file) => fault.with_help(hint(wanted, names)).in_file(file),
        None => fault.with_help(
            "profiles are declared in an ingestia.yaml at or above the dictionaries, and there is none",
        ),
    }
}
