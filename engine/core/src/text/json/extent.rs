//! Finds the end of a JSON value in a stream of bytes.

use super::escape::plain_length;
use super::is_space;

/// An incremental scanner for the end of one value. It tracks only quotes and brackets. The rest is validated later, on
/// any thread.
#[derive(Debug, Default)]
pub struct Extent {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Extent {
    /// Returns how many of `bytes` complete the value, or `None` if more input is needed. The first byte ever fed must
    /// be the value's first byte.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string && !self.escaped {
                at += plain_length(&bytes[at..]);
            }
            let byte = *bytes.get(at)?;
            at += 1;
            match (self.in_string, byte) {
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (true, _) => {}
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') if self.depth > 0 => self.depth -= 1,
                (false, _) if self.depth > 0 => {}
                (false, _) if is_space(byte) || matches!(byte, b',' | b'}' | b']') => return Some(at - 1),
                (false, _) => continue,
            }
            if self.depth == 0 && !self.in_string {
                return Some(at);
            }
        }
    }
}
