//! The positions of the columns in a quarantine table.

pub const ROW: usize = 0;
pub const VIOLATIONS: usize = 1;
pub const MESSAGES: usize = 2;
pub const FILE: usize = 3;
pub const LINE: usize = 4;
pub const BATCH: usize = 5;
pub const RUN: usize = 6;
pub const CLOCK: usize = 7;
pub const STATUS: usize = 8;
