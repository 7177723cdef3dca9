//! Loads dictionaries and project files from disk, and resolves the locations that they name.
//!
//! `project` loads and checks dictionaries, `settings` holds the options of the project file and profile, `connection`
//! parses database URLs, and `paths` resolves local paths.

pub mod connection;
pub mod paths;
pub mod project;
pub mod settings;
