//! Puts the library's public calls on trial over a store in memory that fails, crashes and races.
