//! The functions on bytes: digests and encodings.

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use ingestia_common::error::Result;
use ingestia_core::expr::op::Bytes;
use ingestia_core::expr::value::{Charset, hex, unhex};
use sha2::Digest;

use super::hash::{self, Algorithm};
use super::text::span;
use crate::call::{Call, OVERFLOW, RowResult, Stop, check_growth};

pub(super) fn run<'a>(function: Bytes, call: &mut Call<'a>) -> Result<ArrayRef> {
    const UNMAPPED: Stop = Stop::Raise("the value is outside the character set");
    let charset = |name: &str| Charset::named(name).ok_or(Stop::Raise("the character set is unknown"));
    match function {
        Bytes::Length => call.map(|bytes: &[u8]| Ok(bytes.len() as i64)),
        Bytes::Substring => {
            call.map3(|bytes: &'a [u8], start, length| Ok(&bytes[span(bytes.len(), start, length)]))
        }
        Bytes::Concat => {
            let parts = call.read_all::<&[u8]>()?;
            call.each(|row| {
                let parts: Vec<_> = parts.iter().map(|part| part(row)).collect();
                let lengths = || parts.iter().map(|part| part.len());
                check_growth(lengths().max().unwrap_or(0), lengths().sum()).map(|()| parts.concat())
            })
        }
        Bytes::Md5 => call.map(|bytes: &[u8]| Ok(hex(&md5::Md5::digest(bytes)))),
        Bytes::Sha1 => call.map(|bytes: &[u8]| Ok(hex(&sha1::Sha1::digest(bytes)))),
        Bytes::Sha2 => call.map2(sha2),
        Bytes::Crc32 => call.map(|bytes: &[u8]| Ok(i64::from(crc32fast::hash(bytes)))),
        Bytes::Murmur3 => hash::run(Algorithm::Murmur3, call),
        Bytes::XxHash64 => hash::run(Algorithm::XxHash64, call),
        Bytes::Hex => {
            call.map(|bytes: &[u8]| check_growth(0, bytes.len() * 2).map(|()| hex(bytes).to_uppercase()))
        }
        Bytes::Unhex => call.map(|digits: &str| unhex(digits).ok_or(Stop::Null)),
        Bytes::Base64 => call.map(base64),
        Bytes::Unbase64 => call.map(unbase64),
        Bytes::Encode => call.map2(|text: &str, name: &str| {
            charset(name)?
                .encode(text)
                .ok_or(UNMAPPED)
                .and_then(|bytes| check_growth(text.len(), bytes.len()).map(|()| bytes))
        }),
        Bytes::Decode => call.map2(|bytes: &[u8], name: &str| charset(name)?.decode(bytes).ok_or(UNMAPPED)),
        Bytes::Radix => call.map3(radix),
    }
}

fn sha2(bytes: &[u8], bits: i64) -> RowResult<String> {
    Ok(match bits {
        224 => hex(&sha2::Sha224::digest(bytes)),
        0 | 256 => hex(&sha2::Sha256::digest(bytes)),
        384 => hex(&sha2::Sha384::digest(bytes)),
        512 => hex(&sha2::Sha512::digest(bytes)),
        _ => return Err(Stop::Null),
    })
}

/// Encodes as MIME Base64, in which 57 bytes make a line of 76 characters.
fn base64(bytes: &[u8]) -> RowResult<String> {
    check_growth(0, bytes.len() / 3 * 4)?;
    Ok(bytes.chunks(57).map(|line| STANDARD.encode(line)).collect::<Vec<_>>().join("\r\n"))
}

fn unbase64(text: &str) -> RowResult<Vec<u8>> {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const LENIENT: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, CONFIG);
    let digits: Vec<u8> =
        text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).collect();
    LENIENT.decode(digits).map_err(|_| Stop::Raise("the text is not Base64"))
}

/// `conv`: parses up to the first invalid digit as an unsigned 64-bit number. A negative target base makes it signed.
fn radix(text: &str, from: i64, to: i64) -> RowResult<String> {
    let text = text.trim_matches(' ');
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.abs()) {
        return Err(Stop::Null);
    }
    let mut digits = text.strip_prefix('-').unwrap_or(text).chars().map_while(|c| c.to_digit(from as u32));
    let size = digits.try_fold(0_u64, |size, digit| size.checked_mul(from as u64)?.checked_add(digit.into()));
    let negative = text.starts_with('-');
    let size = size.ok_or(OVERFLOW)?;
    let (sign, mut rest) = match (to < 0, size as i64) {
        (true, signed) => (negative || signed < 0, signed.unsigned_abs()),
        (false, ..0) if negative => (false, u64::MAX),
        (false, _) => (false, if negative { size.wrapping_neg() } else { size }),
    };
    let mut written = Vec::new();
    while written.is_empty() || rest > 0 {
        written.extend(char::from_digit((rest % to.unsigned_abs()) as u32, 36));
        rest /= to.unsigned_abs();
    }
    written.extend(sign.then_some('-'));
    Ok(written.iter().rev().map(char::to_ascii_uppercase).collect())
}
