//! Upkeep that changes no row: `optimize` and `vacuum`.

mod optimize;
mod statistics;
mod vacuum;

use ingestia_core::outcome::Status;

pub use self::optimize::optimize;
pub(crate) use self::optimize::{auto_compact, copy_rows, stored_layout};
pub(crate) use self::vacuum::is_table_file;
pub use self::vacuum::vacuum;
use crate::options::Options;
use crate::outcome::Upkeep;

impl Upkeep {
    fn new(table: String, version: Option<u64>, options: &Options) -> Self {
        let (status, dry_run) = (Status::Unchanged, options.dry_run);
        Self { table, status, version, dry_run, files_removed: Vec::new(), bytes_removed: 0, files_added: 0 }
    }

    fn remove(&mut self, path: String, bytes: u64) {
        self.status = Status::Applied;
        self.files_removed.push(path);
        self.bytes_removed += bytes;
    }
}
