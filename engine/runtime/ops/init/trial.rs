//! Reads the files with their drafted dictionary, so that `init` returns no draft that would fail to load.

use std::sync::Arc;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::check::{self, CheckContext, Integrity};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::document::Document;
use ingestia_core::plan::TableRef;
use ingestia_eval::Environment;
use ingestia_sources::scan::{Scan, ScanSplits};
use ingestia_sources::split::SourceFile;

/// At most this many parts of a file are read.
const MAX_PARTS: usize = 16;

/// A draft has neither an integrity dictionary nor a query.
struct NoSurroundings;

impl CheckContext for NoSurroundings {
    fn integrity(&mut self, _: &str) -> Result<Option<Arc<Integrity>>, Box<Diagnostic>> {
        Ok(None)
    }

    fn tables_read(&self, _: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>> {
        Ok(Vec::new())
    }
}

pub(super) fn check_draft(dictionary: &str, files: Vec<SourceFile>) -> Result<()> {
    let document = Document::parse("the draft", dictionary.as_bytes())
        .map_err(|diagnostic| Error::rejected(*diagnostic))?;
    let mut errors = Vec::new();
    let Some(checked) = check::check(document, &mut NoSurroundings, &mut errors) else {
        let help = "give the file a header with one name for each column, or pass --no-header";
        return Err(Error::rejected(
            Diagnostic::error(Code::NoColumns, "no dictionary can be drafted for these columns")
                .with_help(help),
        ));
    };
    let read = |file| {
        let scan = Scan::new(
            checked.plan.clone(),
            vec![file],
            Environment { now: chrono::Utc::now() },
            ScanSplits::all(1),
        )?;
        for _ in 0..MAX_PARTS {
            let Some(part) = scan.next()? else { return scan.finish().map(drop) };
            part.decode()?.try_for_each(|chunk| chunk.map(drop))?;
        }
        Ok(())
    };
    files.into_iter().try_for_each(read).map_err(|error| {
        if error.kind() != ErrorKind::Rejected {
            return error;
        }
        let refusal = Diagnostic::error(Code::NoDraft, "no one dictionary was found that loads these files")
            .with_help(
                "draft from one file that is typical, and then correct the dictionary as the message above says",
            );
        Error::new(ErrorKind::Rejected, [error.diagnostics(), &[refusal]].concat())
    })
}
