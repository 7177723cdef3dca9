//! The functions that hash and encode.

use super::Entry;
use super::Rule::{Is, Sql, Try, With};
use crate::expr::bind::{CallSite, TypedNode, access, logic};
use crate::expr::error::Result;
use crate::expr::op::Bytes as B;
use crate::expr::op::Op::Bytes;
use crate::types::DataType;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("md5(bytes: binary) -> string", Is(Bytes(B::Md5)), "The MD5 hash, in hex."),
    ("sha1|sha(bytes: binary) -> string", Is(Bytes(B::Sha1)), "The SHA-1 hash, in hex."),
    ("sha2(bytes: binary, bits: int) -> string", Is(Bytes(B::Sha2)), "The SHA-2 hash of 224, 256, 384 or 512 bits, in hex."),
    ("crc32(bytes: binary) -> bigint", Is(Bytes(B::Crc32)), "The CRC-32 checksum."),
    ("hash(first: any, others: any...) -> int", With(|site, args| hash(site, B::Murmur3, DataType::Int, args)),
     "Spark's Murmur3 hash. NULLs are passed over."),
    ("xxhash64(first: any, others: any...) -> bigint", With(|site, args| hash(site, B::XxHash64, DataType::BigInt, args)),
     "Spark's 64-bit xxHash. NULLs are passed over."),
    ("hex(number: bigint) -> string", Sql("conv(number, 10, 16)"), "The number in hex."),
    ("hex(bytes: binary) -> string", Is(Bytes(B::Hex)), "Two hex digits a byte."),
    ("hex(text: string) -> string", Sql("hex(binary(text))"), "Its UTF-8 bytes in hex."),
    ("unhex(digits: string) -> binary", Is(Bytes(B::Unhex)), "The bytes, or NULL if it is not hex."),
    ("bin(number: bigint) -> string", Sql("conv(number, 10, 2)"), "The number in binary digits."),
    ("conv(digits: string, old: int, new: int) -> string", Is(Bytes(B::Radix)), "From one base to another, as 64 bits."),
    ("base64(bytes: binary) -> string", Is(Bytes(B::Base64)), "In Base64, with a line break after each 76 characters."),
    ("unbase64(text: string) -> binary", Is(Bytes(B::Unbase64)), "The bytes. Other characters are passed over."),
    ("to_binary(text: string, format: string = 'hex') -> binary", With(to_binary),
     "Reads `'hex'`, `'base64'` or `'utf-8'`. Raises on text that is not."),
    ("try_to_binary(text: string, format: string = 'hex') -> binary", Try("to_binary"), "NULL where `to_binary` raises."),
    ("encode(text: string, charset: charset) -> binary", Is(Bytes(B::Encode)), "Raises on a character outside the set."),
    ("decode(bytes: binary, charset: charset) -> string", Is(Bytes(B::Decode)), "Raises on bytes outside the set."),
];

fn to_binary(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [text, format] = site.exactly(args)?;
    let definition = match format.required_text("the format")?.to_lowercase().as_str() {
        "hex" => "if(text RLIKE '[^0-9a-fA-F]', raise_error(''), unhex(text))",
        "base64" => r"if(text RLIKE r'[^A-Za-z0-9+/=\s]', raise_error(''), unbase64(text))",
        "utf-8" | "utf8" => "binary(text)",
        _ => return Err(format.error("unknown format").with_help("use 'hex', 'base64' or 'utf-8'")),
    };
    site.sql(definition, &[("text", text)])
}

fn hash(site: &CallSite, kind: B, result: DataType, args: Vec<TypedNode>) -> Result<TypedNode> {
    for arg in &args {
        access::storable(arg)?;
        logic::orderable(arg)
            .map_err(|_| arg.error("maps cannot be hashed").with_help("hash their values"))?;
    }
    Ok(site.node(Bytes(kind), args, result))
}
