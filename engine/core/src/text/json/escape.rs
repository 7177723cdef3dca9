//! Scans and unescapes the contents of JSON strings.

/// Returns the number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let (words, tail) = bytes.as_chunks::<8>();
    for (n, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = (below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5C), 1) | below(word, 0x20))
            & (ONES << 7);
        if found != 0 {
            return n * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

/// Decodes the escape at the start of `bytes`. Returns its UTF-16 code unit and its length.
pub(super) fn read(bytes: &[u8]) -> Option<(u16, usize)> {
    let byte = match bytes.strip_prefix(b"\\")? {
        [byte @ (b'"' | b'\\' | b'/'), ..] => *byte,
        [b'n', ..] => b'\n',
        [b'r', ..] => b'\r',
        [b't', ..] => b'\t',
        [b'b', ..] => 0x08,
        [b'f', ..] => 0x0C,
        [b'u', digits @ ..] => {
            let digit = |unit: u16, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
            return Some((digits.get(..4)?.iter().try_fold(0, digit)?, 6));
        }
        _ => return None,
    };
    Some((u16::from(byte), 2))
}

/// Unescapes a string. Returns `None` for an invalid escape or a lone surrogate.
pub fn unescape(mut escaped: &str) -> Option<String> {
    let mut text = String::with_capacity(escaped.len());
    while let Some(at) = escaped.find('\\') {
        text.push_str(&escaped[..at]);
        escaped = &escaped[at..];
        let before = escaped.len();
        let units = std::iter::from_fn(|| {
            let (unit, length) = read(escaped.as_bytes())?;
            escaped = &escaped[length..];
            Some(unit)
        });
        for decoded in char::decode_utf16(units) {
            text.push(decoded.ok()?);
        }
        if escaped.len() == before {
            return None;
        }
    }
    text.push_str(escaped);
    Some(text)
}
