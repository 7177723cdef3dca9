//! The progress bar of a load. It draws only when standard error is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ingestia::Progress;
use parking_lot::Mutex;

use crate::render::text::{counted, inert};

const TEMPLATE: &str =
    "{spinner:.cyan} {prefix:.bold} {wide_bar:.cyan/dim} {percent:>3}%  {msg}  {elapsed:.dim}";

/// The progress of the first table that reports any, among those being loaded. It is visible from the first rows until `clear`.
#[derive(Default)]
pub struct Bar(Mutex<Option<ProgressBar>>);

impl Bar {
    pub fn show(&self, progress: &Progress) {
        let mut slot = self.0.lock();
        let table = inert(&progress.table);
        let bar = slot.get_or_insert_with(|| start().with_prefix(table.to_string()));
        if bar.prefix() != table {
            return;
        }
        // A cluster reports its row count only at the end.
        bar.set_message(if progress.rows > 0 { counted(progress.rows, "row") } else { String::new() });
        // Workers report out of order, and the bar should never go back.
        let bytes = progress.bytes.max(bar.position());
        bar.set_length(progress.total_bytes.max(bytes));
        bar.set_position(bytes);
    }

    pub fn clear(&self) {
        if let Some(bar) = self.0.lock().take() {
            bar.finish_and_clear();
        }
    }
}

fn start() -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style.progress_chars("━╸─"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
