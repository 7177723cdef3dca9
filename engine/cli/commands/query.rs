//! `ingestia query`: runs read-only SQL and streams the rows to standard output.

use std::path::Path;

use futures::TryStreamExt;
use ingestia::{Lake, QueryResult};

use crate::args::Common;
use crate::console::Console;
use crate::exit::Failure;
use crate::render;

/// Text is aligned one page at a time, so that a large result needs little memory.
const PAGE_ROWS: usize = 10_000;

/// The arguments of `ingestia query`.
#[derive(clap::Args)]
pub struct Args {
    /// One SELECT over tables named catalog.schema.name, or SHOW TABLES, or DESCRIBE
    sql: String,
}

pub async fn run(args: &Args, common: &Common, console: &mut Console) -> Result<(), Failure> {
    let lake = Lake::open(Path::new("."), &common.load_options())?;
    let result = ingestia::query(&lake, &args.sql, &common.options()).await?;
    if console.is_json() { as_json(result, console).await } else { as_text(result, console).await }
}

async fn as_text(mut result: QueryResult, console: &mut Console) -> Result<(), Failure> {
    let schema = result.schema();
    let mut page = Vec::new();
    let mut rows = 0;
    while console.is_open()
        && let Some(batch) = result.try_next().await?
    {
        if page.len() >= PAGE_ROWS {
            console.print(&render::rows::grid(&schema, std::mem::take(&mut page)));
        }
        page.extend(render::rows::cells(&batch).map_err(Failure::internal)?);
        rows += batch.num_rows() as u64;
    }
    console.print(&render::rows::grid(&schema, page));
    console.note(&render::rows::total(rows));
    Ok(())
}

async fn as_json(mut result: QueryResult, console: &mut Console) -> Result<(), Failure> {
    let names = render::json::unique_names(&result.schema());
    console.field("columns", &names.as_slice().into());
    console.array("rows");
    let mut separator = "";
    while console.is_open()
        && let Some(batch) = result.try_next().await?
    {
        if batch.num_rows() > 0 {
            let objects = render::json::objects(&batch, &names).map_err(Failure::internal)?;
            console.items(&format!("{separator}{objects}"));
            separator = ",";
        }
    }
    Ok(())
}
