//! Runs the library's public calls over a store in memory that fails, crashes and races.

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
