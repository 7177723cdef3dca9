//! Dictionaries and project files on disk, and the places that they name.

pub mod connection;
pub mod paths;
pub mod project;
pub mod settings;
