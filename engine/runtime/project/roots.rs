//! The lake's roots in their order of precedence, and a table's folder below them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_core::check::Address;
use ingestia_core::check::paths::{below_lake, check};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::dictionary::{Profile, ProjectFile};
use ingestia_core::plan::Container;
use ingestia_core::suggest::{code, hint};

use super::{LoadOptions, Step, files, paths};

const DEFAULT_ROOT: &str = "lake";

/// What a project file, or the lack of one, means for the dictionaries in a folder.
#[derive(Debug)]
pub(super) struct Roots {
    /// The project file's folder, or else the dictionaries' own.
    pub folder: PathBuf,
    pub has_project_file: bool,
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
        let project = document.map(|document| ProjectFile::read(document, found)).unwrap_or_default();
        let profile = options.profile.as_ref().and_then(|wanted| {
            let profile = project.profiles.as_ref().and_then(|profiles| profiles.get(wanted));
            if profile.is_none() && found.len() == earlier {
                found.push(unknown_profile(wanted, &project, name.as_deref()));
            }
            profile.cloned()
        });
        let outside = |lake: Option<String>| Level { roots: Profile { lake, containers: None }, file: None };
        let levels = vec![
            outside(options.lake.clone()),
            Level { roots: profile.unwrap_or_default(), file: name.clone() },
            outside(std::env::var("INGESTIA_LAKE").ok().filter(|lake| !lake.is_empty())),
            Level { roots: project.defaults(), file: name },
        ];
        let folder = project_file.and_then(Path::parent).unwrap_or(folder).to_owned();
        Arc::new(Self { folder, has_project_file: project_file.is_some(), levels })
    }

    /// A container's root as written, and the project file that says so.
    fn written(&self, container: Option<Container>) -> (&str, Option<&str>) {
        let mut roots = self
            .levels
            .iter()
            .filter_map(|level| Some((level.roots.root(container)?, level.file.as_deref())));
        roots.next().unwrap_or((DEFAULT_ROOT, None))
    }

    pub fn root(&self, container: Option<Container>) -> Step<PathBuf> {
        let (written, file) = self.written(container);
        let base = if file.is_some() { self.folder.clone() } else { paths::working_folder()? };
        check(written).and_then(|()| paths::resolve(written, &base)).map_err(|mut fault| {
            fault.message = format!("the lake cannot be used: {}", fault.message);
            fault.file = file.map(str::to_owned);
            fault
        })
    }

    pub fn folder_of(&self, address: &Address) -> Step<PathBuf> {
        let mut folder = self.root(address.container)?;
        match &address.location {
            Some(location) => folder.extend(below_lake(&paths::with_variables(location)?)?),
            None => folder.extend(address.table.parts()),
        }
        Ok(folder)
    }

    /// A table's folder as the project's files alone give it, whatever the flags and the environment.
    pub fn declared_folder_of(&self, address: &Address) -> String {
        let root = self.levels.last().and_then(|defaults| defaults.roots.root(address.container));
        let folder = paths::normal(&Path::new(root.unwrap_or(DEFAULT_ROOT)).join(below_root(address)));
        paths::slashed(&folder)
    }

    /// A table's folder, with what cannot be resolved now left as written. Good for comparing only.
    pub fn likely_folder_of(&self, address: &Address) -> PathBuf {
        self.folder_of(address).unwrap_or_else(|_| {
            let root =
                self.root(address.container).unwrap_or_else(|_| self.written(address.container).0.into());
            paths::normal(&root.join(below_root(address)))
        })
    }
}

fn below_root(address: &Address) -> String {
    address.location.clone().unwrap_or_else(|| address.table.parts().join("/"))
}

fn unknown_profile(wanted: &str, project: &ProjectFile, file: Option<&str>) -> Diagnostic {
    let fault = Diagnostic::error("unknown_profile", format!("unknown profile {}", code(wanted)));
    let names = project.profiles.iter().flatten().map(|(name, _)| name.as_str());
    match file {
        Some(file) => fault.with_help(hint(wanted, names)).in_file(file),
        None => fault.with_help(
            "profiles are declared in an ingestia.yaml at or above the dictionaries, and there is none",
        ),
    }
}
