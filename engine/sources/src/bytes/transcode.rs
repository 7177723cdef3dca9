//! Transcodes a text file to UTF-8, according to its byte order mark or its declared encoding.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::csv::Cut;
use ingestia_core::text::encoding;

use super::Stream;
use super::window::Window;
use crate::errors::{at_line, rejection};
use crate::limits;

/// Returns a window over the UTF-8 text. A UTF-8 file is not validated here, so that an invalid byte fails only its own
/// row.
pub fn as_utf8(mut window: Window, label: Option<&str>, warnings: &mut Vec<Diagnostic>) -> Result<Window> {
    let (head, _) = window.peek(limits::HEAD)?;
    if head.starts_with(b"\xFF\xFE\0\0") || head.starts_with(b"\0\0\xFE\xFF") {
        return Err(rejection(
            Code::UnknownEncoding,
            "the file's encoding is UTF-32",
            "save it as UTF-8 or UTF-16",
        ));
    }
    let unknown =
        |label| Error::usage(Diagnostic::error(Code::InvalidValue, format!("unknown encoding `{label}`")));
    let declared = label.map(|label| encoding(label).ok_or_else(|| unknown(label))).transpose()?;
    let (encoding, bom_length) = Encoding::for_bom(head).unwrap_or((declared.unwrap_or(UTF_8), 0));
    if encoding.is_single_byte() && !head.is_ascii() && Encoding::utf8_valid_up_to(head) == head.len() {
        let message = format!("the file looks like UTF-8, but is read as {}", encoding.name());
        warnings
            .push(Diagnostic::warning(Code::DoubtfulEncoding, message).with_help("check `source.encoding`"));
    }
    window.skip(Cut { bytes: bom_length, lines: 0 });
    if encoding == UTF_8 {
        return Ok(window);
    }
    window.through(|input| {
        let input = BufReader::with_capacity(64 << 10, input);
        let decoder = encoding.new_decoder_without_bom_handling();
        Ok(Box::new(Transcoder { input, decoder: Some(decoder), text: Vec::new(), taken: 0, line: 1 }))
    })
}

struct Transcoder {
    input: BufReader<Stream>,
    /// None after the last byte.
    decoder: Option<Decoder>,
    text: Vec<u8>,
    taken: usize,
    line: u64,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.text.len() {
            let Some(decoder) = &mut self.decoder else { return Ok(0) };
            let bytes = self.input.fill_buf()?;
            let is_last = bytes.is_empty();
            self.text.resize(bytes.len() * 3 + 16, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut self.text, is_last);
            self.input.consume(read);
            self.text.truncate(written);
            self.taken = 0;
            self.line += memchr::memchr_iter(b'\n', &self.text).count() as u64;
            if let DecoderResult::Malformed(..) = result {
                let message = format!("the file has bytes that are not {}", decoder.encoding().name());
                let error =
                    rejection(Code::WrongEncoding, message, "check `source.encoding`, or get the file again");
                return Err(io::Error::other(at_line(error, self.line)));
            }
            if is_last {
                self.decoder = None;
            }
        }
        let count = (&self.text[self.taken..]).read(buffer)?;
        self.taken += count;
        Ok(count)
    }
}
