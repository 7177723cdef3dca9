//! Colours, number formats, and the escaping that keeps data from controlling a terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
pub use ingestia_core::report::describe::clipped_values;
pub use ingestia_core::words::{clipped, counted, inert, inert_json, number, place, share};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}
