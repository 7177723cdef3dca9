//! Where bytes are kept: the local disk, cloud stores and the web.

pub mod cloud;
pub mod http;
pub mod local;
pub mod location;
pub mod overlay;
pub mod retry;
