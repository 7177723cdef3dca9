//! Reads a stored table with delta-rs, independently of the engine's own reader.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use deltalake::DeltaTable;
use deltalake::delta_datafusion::{DeltaCdfTableProvider, create_session};
use tokio::runtime::Runtime;
use url::Url;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn version(folder: &Path) -> Option<u64> {
    RUNTIME.block_on(open(folder))?.version()
}

/// A table that does not exist has no rows.
pub fn select(folder: &Path, columns: &str) -> Vec<String> {
    let batches = RUNTIME.block_on(async {
        let Some(table) = open(folder).await else { return Vec::new() };
        let session = create_session().into_inner();
        session.register_table("t", table.table_provider().await.unwrap()).unwrap();
        session.sql(&format!("SELECT {columns} FROM t")).await.unwrap().collect().await.unwrap()
    });
    let mut rows: Vec<_> = batches.iter().flat_map(lines).collect();
    rows.sort();
    rows
}

/// The rows that result from replaying the whole change data feed, formatted as in `select`.
pub fn replay_feed(folder: &Path, columns: &str) -> Vec<String> {
    let sql = format!(
        "SELECT _change_type IN ('insert', 'update_postimage') AS comes, {columns} FROM feed ORDER BY _commit_version, comes"
    );
    let batches = RUNTIME.block_on(async {
        let feed = open(folder).await.unwrap().scan_cdf().with_starting_version(0);
        let session = create_session().into_inner();
        session.register_table("feed", Arc::new(DeltaCdfTableProvider::try_new(feed).unwrap())).unwrap();
        session.sql(&sql).await.unwrap().collect().await.unwrap()
    });
    let mut rows: Vec<String> = Vec::new();
    for change in batches.iter().flat_map(lines) {
        match change.split_once(" | ").unwrap() {
            ("true", row) => rows.push(row.to_owned()),
            (_, row) => _ = rows.swap_remove(rows.iter().position(|known| known == row).expect(row)),
        }
    }
    rows.sort();
    rows
}

async fn open(folder: &Path) -> Option<DeltaTable> {
    let mut log = folder.join("_delta_log").read_dir().ok()?.flatten();
    log.find(|entry| entry.path().extension().is_some_and(|ending| ending == "json"))?;
    Some(deltalake::open_table(Url::from_directory_path(folder).unwrap()).await.unwrap())
}

fn lines(batch: &RecordBatch) -> impl Iterator<Item = String> {
    let cells = |row| batch.columns().iter().map(|column| cell(column, row)).collect::<Vec<_>>();
    (0..batch.num_rows()).map(move |row| cells(row).join(" | "))
}

/// Formats a cell. Ambiguous text is quoted as a Rust string.
fn cell(column: &dyn Array, row: usize) -> String {
    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return "NULL".to_owned();
    }
    let text = array_value_to_string(column, row).unwrap();
    let unclear = text.is_empty() || text == "NULL" || text.trim() != text || text.contains(char::is_control);
    if unclear { format!("{text:?}") } else { text }
}
