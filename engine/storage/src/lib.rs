//! Access to the local disk, cloud object stores and HTTP servers.
//!
//! A `Location` says where a table or source is. `local` and `cloud` provide the object store for a location, and
//! `overlay` redirects the writes of a dry run. `http` is the client for JSON APIs.

pub mod cloud;
pub mod http;
pub mod local;
pub mod location;
pub mod overlay;
pub mod retry;
