//! Reads delimited text: cut at record ends in order, then split and converted on any thread.

mod decode;
mod top;

use std::sync::Arc;

use ingestia_core::text::csv::{Cut, Dialect, cut, cut_before_last};

use super::bytes::Window;
use super::header::Header;
use super::held::Form;
use super::reader::{Decode, Opened, Reader, Request};
use crate::Result;

/// What is known once the header is found.
struct Layout {
    request: Request,
    dialect: Dialect,
    header: Header,
}

struct CsvReader {
    window: Window,
    layout: Arc<Layout>,
}

pub(super) fn open(mut window: Window, tabs_first: bool, request: &Request) -> Result<Opened> {
    let Some((dialect, mut header)) = top::read(&mut window, tabs_first, request)? else {
        return Ok(Opened::empty());
    };
    let (extra, warnings) = (std::mem::take(&mut header.extra), Vec::from_iter(header.warning.take()));
    let form = Form::default().with_header(&header, request);
    let layout = Arc::new(Layout { request: request.clone(), dialect, header });
    Ok(Opened { warnings, form, ..Opened::new(CsvReader { window, layout }, extra) })
}

impl Reader for CsvReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let Layout { request, dialect, .. } = &*self.layout;
        let footer = usize::try_from(request.wanted.options.skip_footer).unwrap_or(usize::MAX);
        let piece = self.window.piece(request.part_size, |bytes, is_all| match (footer, is_all) {
            (0, true) => Some(Cut { bytes: bytes.len(), lines: 0 }),
            (0, false) => cut(bytes, dialect),
            // The last records seen are held back until more follow them.
            _ => cut_before_last(bytes, dialect, footer, is_all),
        })?;
        if piece.is_none() && footer > 0 {
            decode::check_footer(&mut self.window, dialect)?;
        }
        let layout = self.layout.clone();
        Ok(piece.map(|piece| Box::new(move || decode::rows(piece, layout)) as Decode))
    }

    fn window(&mut self) -> Option<&mut Window> {
        Some(&mut self.window)
    }
}
