//! Listing, exporting, replaying and discarding held rows.
