//! Log lines on standard error.

use std::io::{self, IsTerminal, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::args::Common;

/// Installs the log subscriber. Other crates' events are dropped, as they may quote data or credentials. Ballista is
/// the exception, because it sees neither.
pub fn start(common: &Common) {
    let level = match common.verbose {
        0 if common.quiet => LevelFilter::ERROR,
        0 => LevelFilter::WARN,
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    // Each step of a run is a span, and is logged with its time when it ends.
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false)
        .with_writer(|| RedactingWriter);
    let lines = if io::stderr().is_terminal() { lines } else { lines.with_ansi(false) };
    let ballista = if common.verbose > 1 { LevelFilter::INFO } else { LevelFilter::OFF };
    let targets = Targets::new().with_target("ingestia", level).with_target("ballista", ballista);
    tracing_subscriber::registry().with(lines).with(targets).init();
    // Decoders panic on some corrupt files. Every panic is caught and reported as an error. Only its location is
    // logged, because its message may contain data.
    std::panic::set_hook(Box::new(|panic| {
        tracing::info!(at = panic.location().map(tracing::field::display), "caught a panic")
    }));
}

/// A writer to standard error that redacts secrets. Each log event arrives in a single write.
struct RedactingWriter;

impl Write for RedactingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(ingestia_core::redact::text(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
