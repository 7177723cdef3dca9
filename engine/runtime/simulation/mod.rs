//! Deterministic simulation tests: they run the library's public calls over an in-memory object store that fails,
//! crashes and interleaves writers.
//!
//! A `TestProject` (`site`) runs commands through a `FaultyStore` (`store`), whose `FaultInjector` decides the result
//! of each storage call. `faults` and `erasure` inject a fault at each call of one command in turn. `seeded` runs
//! random histories (`races` and `layers`) and compares the tables with reference models. `syncs` checks the order of
//! fsyncs on the real disk.

mod erasure;
mod fault_injector;
mod faults;
mod journal;
mod layers;
mod model;
mod races;
mod seeded;
mod site;
mod store;
mod syncs;
mod test_lake;
