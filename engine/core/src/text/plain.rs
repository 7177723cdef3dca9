//! The fast path for parsing plain numbers such as `-12.50`.

/// A parsed plain number. Its text has at most 18 characters after the minus sign: digits, and at most one dot, which
/// is not last.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct PlainNumber {
    pub digits: i64,
    pub decimals: usize,
}

#[inline(always)]
pub(super) fn plain(text: &[u8]) -> Option<PlainNumber> {
    let negative = *text.first()? == b'-';
    let text = &text[usize::from(negative)..];
    let unsigned = if text.len() <= 8 { parse_swar(text) } else { parse_bytewise(text) }?;
    Some(PlainNumber { digits: if negative { -unsigned.digits } else { unsigned.digits }, ..unsigned })
}

/// Parses up to eight bytes at once in a `u64` (SWAR). A loop's exit would be mispredicted whenever the length changes.
#[inline(always)]
fn parse_swar(text: &[u8]) -> Option<PlainNumber> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let length = text.len();
    let bytes = match (text.first_chunk(), text.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4))
        }
        _ => {
            let at = |at: usize| u64::from(text[at]) << (8 * at);
            u64::from(*text.first()?) | at(length / 2) | at(length - 1)
        }
    };
    // Each byte becomes its digit's value, and the word is padded with leading zeros.
    let mut word = (bytes ^ (ONES * u64::from(b'0'))) << (8 * (8 - length));
    let others = (word.wrapping_add(ONES * 0x76) | word) & (ONES << 7);
    let mut decimals = 0;
    if others != 0 {
        let unit = others >> 7;
        let place = others.trailing_zeros() as usize / 8;
        if others & (others - 1) != 0 || place == 7 || (word >> (8 * place)) as u8 != b'.' ^ b'0' {
            return None;
        }
        word = (word & !((unit << 8) - 1)) | (word & (unit - 1)) << 8;
        decimals = 7 - place;
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some(PlainNumber { digits: (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, decimals })
}

fn parse_bytewise(text: &[u8]) -> Option<PlainNumber> {
    if text.is_empty() || text.len() > 18 {
        return None;
    }
    let mut digits = 0;
    let mut decimals = 0;
    for (at, &byte) in text.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit < 10 {
            digits = digits * 10 + i64::from(digit);
        } else if byte == b'.' && decimals == 0 && at + 1 < text.len() {
            decimals = text.len() - at - 1;
        } else {
            return None;
        }
    }
    Some(PlainNumber { digits, decimals })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_reads_as_its_bytes_do() {
        let mut random = fastrand::Rng::with_seed(7);
        let bytes = b"01234567890123456789../:-\0\xB5\xFF";
        for _ in 0..50_000 {
            let text: Vec<_> = (0..random.usize(..=8)).map(|_| bytes[random.usize(..bytes.len())]).collect();
            assert_eq!(parse_swar(&text), parse_bytewise(&text), "{text:?}");
        }
    }
}
