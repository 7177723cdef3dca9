//! Finds where a JSON value ends, in bytes that arrive piece by piece.

use super::escape::plain_length;
use super::is_space;

/// Follows only quotes and brackets. What lies between them is checked later, on any thread.
#[derive(Debug, Default)]
pub struct Extent {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Extent {
    /// How many of these bytes finish the value, whose first byte was the first one fed. None: more are needed.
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
