//! The spellings of true and false.

use super::Misfit;

const TRUE: [&str; 7] = ["true", "1", "t", "yes", "y", "on", "1.0"];
const FALSE: [&str; 7] = ["false", "0", "f", "no", "n", "off", "0.0"];

#[inline]
pub fn boolean(text: &str) -> Result<bool, Misfit> {
    let text = text.trim();
    for (yes, no) in TRUE.into_iter().zip(FALSE) {
        if text.eq_ignore_ascii_case(yes) {
            return Ok(true);
        }
        if text.eq_ignore_ascii_case(no) {
            return Ok(false);
        }
    }
    Err(Misfit::NotBoolean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_are_read() {
        assert_eq!([" Yes", "TRUE", "1", "n", "Off"].map(boolean), [true, true, true, false, false].map(Ok));
        assert_eq!(["tru", "2", "", "ja"].map(boolean), [Err(Misfit::NotBoolean); 4]);
    }
}
