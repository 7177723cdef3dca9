//! The functions on text.

use super::Entry;
use super::Rule::{Is, Native, Sql, Try, With};
use crate::expr::bind::coerce::{self, cast};
use crate::expr::bind::{CallSite, Type, TypedNode, logic};
use crate::expr::error::Result;
use crate::expr::op::Op::{self, Bytes, Regex, Text};
use crate::expr::op::{Bytes as B, Nested, Regex as R, Text as T};
use crate::expr::value::Printf;
use crate::types::DataType;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Entry] = &[
    ("upper|ucase(text: string) -> string", Is(Text(T::Upper)), "In capitals."),
    ("lower|lcase(text: string) -> string", Is(Text(T::Lower)), "In small letters."),
    ("initcap(text: string) -> string", Is(Text(T::InitCap)), "A capital after each space, and small letters elsewhere."),
    ("length|len|char_length|character_length(text: string) -> int", Is(Text(T::Length)), "The number of characters."),
    ("length|len|char_length|character_length(bytes: binary) -> int", Is(Bytes(B::Length)), "The number of bytes."),
    ("octet_length(text: string) -> int", Sql("length(binary(text))"), "The number of bytes in UTF-8."),
    ("octet_length(bytes: binary) -> int", Is(Bytes(B::Length)), "The number of bytes."),
    ("bit_length(value: any) -> int", Sql("octet_length(value) * 8"), "The number of bits."),
    ("btrim(text: string, characters: string = ' ') -> string", Is(Text(T::Trim)), "Without those characters at either end."),
    ("trim(text: string) -> string", Sql("btrim(text)"), "Without spaces at either end. Tabs and line breaks stay."),
    ("trim(characters: string, text: string) -> string", Sql("btrim(text, characters)"),
     "As `trim(BOTH characters FROM text)`."),
    ("ltrim(text: string) -> string", Sql("ltrim(' ', text)"), "Without spaces at the start."),
    ("ltrim(characters: string, text: string) -> string", Is(Text(T::TrimStart)), "As `trim(LEADING characters FROM text)`."),
    ("rtrim(text: string) -> string", Sql("rtrim(' ', text)"), "Without spaces at the end."),
    ("rtrim(characters: string, text: string) -> string", Is(Text(T::TrimEnd)), "As `trim(TRAILING characters FROM text)`."),
    ("substring|substr(text: string, start: int, length: int = 2147483647) -> string", Is(Text(T::Substring)),
     "Counts from 1, or from the end when negative. Or `substring(text FROM start FOR length)`."),
    ("substring|substr(bytes: binary, start: int, length: int = 2147483647) -> binary", Is(Bytes(B::Substring)),
     "The same, in bytes."),
    ("left(text: letters, length: int) -> string", Sql("substring(text, 1, length)"), "The first characters."),
    ("right(text: string, length: int) -> string", Sql("substring(text, -if(length < 0, 0, length), length)"),
     "The last characters."),
    ("overlay(text: letters, new: string, start: int, length: int = -1) -> string",
     Sql("substring(text, 1, start - 1) || new || substring(text, start + if(length < 0, length(new), length))"),
     "Writes `new` over a part. Or `overlay(text PLACING new FROM start FOR length)`."),
    ("lpad(text: letters, length: int, pad: string = ' ') -> string", Is(Text(T::PadStart)),
     "Padded at the start, or cut, to that length."),
    ("rpad(text: letters, length: int, pad: string = ' ') -> string", Is(Text(T::PadEnd)),
     "Padded at the end, or cut, to that length."),
    ("concat(values: any...) -> string, binary or an array", With(concat), "Joined, as by `||`."),
    ("concat_ws(separator: string, values: any...) -> string", With(concat_with),
     "Texts and arrays of texts, joined. NULLs are left out."),
    ("replace(text: string, old: string, new: string = '') -> string", Is(Text(T::Replace)), "With every `old` replaced."),
    ("translate(text: string, old: string, new: string) -> string", Is(Text(T::Translate)),
     "Replaces each character of `old` by the one at its place in `new`, or drops it."),
    ("reverse(text: letters) -> string", Is(Text(T::Reverse)), "Backwards."),
    ("repeat(text: string, times: int) -> string", Is(Text(T::Repeat)), "Repeated."),
    ("space(count: int) -> string", Sql("repeat(' ', count)"), "That many spaces."),
    ("locate|position(part: string, text: string, start: int = 1) -> int", With(locate),
     "Where `part` is, from 1, or 0. Or `position(part IN text)`."),
    ("instr(text: string, part: string) -> int", Sql("locate(part, text)"), "Where `part` is, from 1, or 0."),
    ("startswith(text: string, part: string) -> boolean", Is(Text(T::StartsWith)), "Whether it starts with `part`."),
    ("endswith(text: string, part: string) -> boolean", Is(Text(T::EndsWith)), "Whether it ends with `part`."),
    ("contains(text: string, part: string) -> boolean", Is(Text(T::Contains)), "Whether it holds `part`."),
    ("like(text: string, wildcards: string) -> boolean", With(|site, args| like(site, args, false)), "As `LIKE`."),
    ("ilike(text: string, wildcards: string) -> boolean", With(|site, args| like(site, args, true)), "As `ILIKE`."),
    ("split_part(text: string, separator: string, place: int) -> string", Is(Text(T::SplitPart)),
     "One part, from 1 or from the end; empty when there is none. Raises at 0."),
    ("substring_index(text: string, separator: string, count: int) -> string", Is(Text(T::SubstringIndex)),
     "The first parts, or the last when negative."),
    ("find_in_set(part: string, list: string) -> int", Sql("int(array_position(split(list, ','), part))"),
     "The place of `part` in a list with commas, or 0."),
    ("elt(place: int, first: string, others: string...) -> string", With(nth), "The text at that place, from 1."),
    ("ascii(text: string) -> int", Is(Text(T::Ascii)), "The code point of the first character."),
    ("char|chr(code: bigint) -> string", Is(Text(T::Char)), "The character of that code, modulo 256."),
    ("mask(text: string, upper: string = 'X', lower: string = 'x', digit: string = 'n', other: string = NULL) -> string",
     Is(Text(T::Mask)), "Replaces each kind of character. A NULL keeps that kind."),
    ("levenshtein(a: string, b: string) -> int", Is(Text(T::Levenshtein)), "The edit distance."),
    ("levenshtein(a: string, b: string, most: int) -> int", Sql("if(levenshtein(a, b) > most, -1, levenshtein(a, b))"),
     "-1 when it is above `most`."),
    ("soundex(text: string) -> string", Native, "The Soundex code."),
    ("luhn_check(digits: string) -> boolean", Native, "Whether the last digit is a right Luhn check digit."),
    ("format_string|printf(format: string, values: any...) -> string", With(printf),
     "Java's `%s`, `%d`, `%x` and `%f`, with a width, a precision and the flags `-`, `0`, `+` and `,`."),
    ("is_format(text: string, format: string) -> boolean", With(is_format),
     "The test of the `format` rule, as in `is_format(contact, 'email')`."),
];

#[rustfmt::skip]
pub(super) static SEARCHES: &[Entry] = &[
    ("rlike|regexp|regexp_like(text: string, regex: regex) -> boolean", Is(Regex(R::Matches)),
     "Whether it matches anywhere, as `RLIKE`."),
    ("regexp_replace(text: string, regex: regex, new: string, start: int = 1) -> string", Is(Regex(R::Replace)),
     "Replaces every match. In `new`, `$1` is the first group."),
    ("regexp_extract(text: string, regex: regex, group: int = 1) -> string", Is(Regex(R::Extract)),
     "A group of the first match, or the empty string. Group 0 is the whole match."),
    ("regexp_extract_all(text: string, regex: regex, group: int = 1) -> array<string>", Is(Regex(R::ExtractAll)),
     "A group of every match."),
    ("regexp_substr(text: string, regex: regex) -> string", Sql("nullif(regexp_extract(text, regex, 0), '')"),
     "The first match, or NULL."),
    ("regexp_count(text: string, regex: regex) -> int", Sql("size(regexp_extract_all(text, regex, 0))"),
     "The number of matches."),
    ("regexp_instr(text: string, regex: regex, ignored: int = 0) -> int", Is(Regex(R::Position)), "Where the first match is, from 1, or 0."),
    ("split(text: string, regex: regex, limit: int = -1) -> array<string>", Is(Regex(R::Split)),
     "The parts between matches; at most `limit` when that is positive."),
    ("get_json_object(json: string, path: string) -> string", Is(Op::JsonPath),
     "The value at a path such as `$.items[0].id`, `$['a b']` or `$.items[*].id`. NULL for broken JSON."),
    ("parse_url(url: string, part: string) -> string", Is(Text(T::UrlPart)),
     "Its PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF. Raises on a character that no URL may have."),
    ("parse_url(url: string, part: string, key: string) -> string", Is(Text(T::UrlPart)), "With QUERY, the value of one key."),
    ("try_parse_url(url: string, part: string, key: string...) -> string", Try("parse_url"), "NULL where `parse_url` raises."),
    ("url_encode(text: string) -> string", Native, "Encoded as an HTML form does it."),
    ("url_decode(text: string) -> string", Is(Text(T::UrlDecode)), "Decoded. Raises on a broken `%`."),
    ("try_url_decode(text: string) -> string", Try("url_decode"), "NULL where `url_decode` raises."),
];

fn as_text(value: TypedNode) -> Result<TypedNode> {
    if coerce::is_implicit(&value.ty, &DataType::String) {
        return Ok(cast(value, &DataType::String));
    }
    Err(value.error(format!("expected string, found {}", value.ty)).with_help("convert it with CAST"))
}

fn concat(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    if args.iter().any(|arg| matches!(arg.ty, Type::Data(DataType::Array(_)))) {
        return coerce::unified(site, Op::Nested(Nested::Concat), args);
    }
    if !args.is_empty() && args.iter().all(|arg| arg.ty == Type::Data(DataType::Binary)) {
        return Ok(site.node(Bytes(B::Concat), args, DataType::Binary));
    }
    Ok(site.node(
        Text(T::Concat),
        args.into_iter().map(as_text).collect::<Result<Vec<_>>>()?,
        DataType::String,
    ))
}

fn concat_with(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let texts = DataType::Array(Box::new(DataType::String));
    let part = |arg: TypedNode| match arg.ty.data() {
        Some(DataType::Array(item)) if !item.is_nested() => Ok(cast(arg, &texts)),
        _ => as_text(arg),
    };
    Ok(site.node(
        Text(T::ConcatWith),
        args.into_iter().map(part).collect::<Result<Vec<_>>>()?,
        DataType::String,
    ))
}

/// A NULL start gives 0, whatever the texts are.
fn locate(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [part, text, start] = site.exactly(args)?;
    let found = site.node(Text(T::Locate), [part, text, start.clone()], DataType::Int);
    site.sql("if(start IS NULL, 0, found)", &[("start", start), ("found", found)])
}

fn like(site: &CallSite, args: Vec<TypedNode>, fold_case: bool) -> Result<TypedNode> {
    let [text, pattern] = site.exactly(args)?;
    logic::like(site, text, pattern, fold_case, '\\')
}

fn nth(site: &CallSite, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let place = args.remove(0);
    site.sql("texts[bigint(place) - 1]", &[("texts", super::call(site, "array", args)?), ("place", place)])
}

fn printf(site: &CallSite, mut args: Vec<TypedNode>) -> Result<TypedNode> {
    let format = args.remove(0);
    let help = "it takes %s, %d, %x and %f, with a width and precision as in %08.2f";
    let printf = Printf::new(format.required_text("the format")?);
    let printf = printf.ok_or_else(|| format.error("this format is not available").with_help(help))?;
    let mut values = vec![format];
    let mut args = args.into_iter();
    for conversion in printf.conversions() {
        let value = args.next().ok_or_else(|| site.error("the format wants more arguments"))?;
        let fits = |test: fn(&DataType) -> bool| value.ty.is(test);
        values.push(match conversion {
            's' if !fits(|own| own.is_time() || *own == DataType::Binary) => as_text(value)?,
            'd' | 'x' | 'X' if fits(DataType::is_integer) => value,
            'f' if fits(DataType::is_float) => cast(value, &DataType::Double),

            _ => {
                return Err(value
                    .error(format!("%{conversion} does not take {}", value.ty))
                    .with_help("cast it"));
            }
        });
    }
    Ok(site.node(Text(T::FormatString), values, DataType::String))
}

fn is_format(site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
    let [text, name] = site.exactly(args)?;
    let format = name.required_text("the format")?.parse();
    let format = format.map_err(|formats: String| name.error("unknown format").with_help(formats))?;
    Ok(site.node(Text(T::IsFormat(format)), [text], DataType::Boolean))
}
