//! Puts the library's public calls on trial over a store in memory that fails, crashes and races.

mod faults;
mod model;
mod simulation;
mod store;
mod syncs;
mod tap;
mod world;

pub(super) use self::syncs::{Step, note};
pub(super) use self::world::store_of_this_runtime;
