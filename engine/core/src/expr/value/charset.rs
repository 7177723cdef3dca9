//! The character sets of `encode` and `decode`.

/// A character set, with Java's encoding and decoding behaviour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    /// One byte per character, up to the given code.
    Narrow(u8),
    /// With `marked`, a byte order mark is written, and obeyed when read.
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        let known = [
            ("UTF-8", Self::Utf8),
            ("US-ASCII", Self::Narrow(0x7f)),
            ("ISO-8859-1", Self::Narrow(0xff)),
            ("UTF-16", Self::Utf16 { big_endian: true, marked: true }),
            ("UTF-16BE", Self::Utf16 { big_endian: true, marked: false }),
            ("UTF-16LE", Self::Utf16 { big_endian: false, marked: false }),
        ];
        known.into_iter().find(|(known, _)| name.eq_ignore_ascii_case(known)).map(|(_, charset)| charset)
    }

    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Narrow(last) => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|code| *code <= last)).collect()
            }
            Self::Utf16 { big_endian, marked } => {
                let units =
                    (marked && !text.is_empty()).then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Utf8 => String::from_utf8(bytes.into()).ok(),
            Self::Narrow(last) => {
                bytes.iter().map(|code| (*code <= last).then_some(char::from(*code))).collect()
            }
            Self::Utf16 { big_endian, marked } => {
                let (big_endian, bytes) = match bytes {
                    [first @ 0xfe, 0xff, rest @ ..] | [first @ 0xff, 0xfe, rest @ ..] if marked => {
                        (*first == 0xfe, rest)
                    }
                    _ => (big_endian, bytes),
                };
                let (pairs, []) = bytes.as_chunks() else { return None };
                let units = pairs.iter().copied().map(if big_endian {
                    u16::from_be_bytes
                } else {
                    u16::from_le_bytes
                });
                char::decode_utf16(units).collect::<Result<_, _>>().ok()
            }
        }
    }
}
