//! Parses booleans from text.

use super::CastError;

const TRUE: [&str; 7] = ["true", "1", "t", "yes", "y", "on", "1.0"];
const FALSE: [&str; 7] = ["false", "0", "f", "no", "n", "off", "0.0"];

/// Parses one of the words in `TRUE` or `FALSE`, ignoring case and surrounding whitespace.
#[inline]
pub fn boolean(text: &str) -> Result<bool, CastError> {
    let text = text.trim();
    for (yes, no) in TRUE.into_iter().zip(FALSE) {
        if text.eq_ignore_ascii_case(yes) {
            return Ok(true);
        }
        if text.eq_ignore_ascii_case(no) {
            return Ok(false);
        }
    }
    Err(CastError::NotBoolean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_are_read() {
        assert_eq!([" Yes", "TRUE", "1", "n", "Off"].map(boolean), [true, true, true, false, false].map(Ok));
        assert_eq!(["tru", "2", "", "ja"].map(boolean), [Err(CastError::NotBoolean); 4]);
    }
}
