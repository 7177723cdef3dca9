//! Puts the library's public calls on trial over a store in memory that fails, crashes and races.

mod erasure;
mod faults;
mod journal;
mod layers;
mod model;
mod races;
mod simulation;
mod site;
mod store;
mod syncs;
mod tap;
mod world;

pub(super) use self::site::store_of_this_runtime;
pub(super) use self::syncs::{Step, note};
