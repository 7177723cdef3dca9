//! Parses URLs as Java's `URI` does: nothing is normalised, and relative URLs are accepted.

use crate::call::{RowResult, Stop};

fn escapes_are_whole(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

pub fn decoded(text: &str) -> RowResult<String> {
    if !escapes_are_whole(text) {
        return Err(Stop::Raise("a % is not followed by two hex digits"));
    }
    Ok(percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned())
}

fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

pub fn part<'a>(url: &'a str, part: &str) -> RowResult<&'a str> {
    const BROKEN: Stop = Stop::Raise("the text is not a URL");
    let (rest, fragment) = cut(url, '#');
    let is_illegal = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
    if url.contains(is_illegal) || !escapes_are_whole(url) || fragment.is_some_and(|text| text.contains('#'))
    {
        return Err(BROKEN);
    }
    let (scheme, rest) = match cut(rest, ':') {
        (scheme, Some(after)) if !scheme.contains(['/', '?']) => {
            let plain = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            if plain && !matches!(after, "" | "//") { (Some(scheme), after) } else { return Err(BROKEN) }
        }
        _ => (None, rest),
    };
    let (authority, file) = rest
        .strip_prefix("//")
        .map_or(("", rest), |rest| rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())));
    let (path, query) = cut(file, '?');
    let found = match part {
        "PROTOCOL" => scheme,
        "REF" => fragment,
        // An opaque URI, such as mailto:someone, has no further parts.
        _ if scheme.is_some() && !rest.starts_with('/') => None,
        "AUTHORITY" => Some(authority).filter(|authority| !authority.is_empty()),
        "USERINFO" => server(authority).and_then(|(user, _)| user),
        "HOST" => server(authority).map(|(_, host)| host),
        "FILE" => Some(file),
        "PATH" => Some(path),
        "QUERY" => query,
        _ => None,
    };
    found.ok_or(Stop::Null)
}

/// The user and the host, if the authority names a server.
fn server(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, address) =
        authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
    let host = match address.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => address,
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let named = host.strip_suffix('.').unwrap_or(host).split('.').all(is_label);
    (named || (host.starts_with('[') && host.ends_with(']'))).then_some((user, host))
}

pub fn parameter<'a>(url: &'a str, part_name: &str, key: &str) -> RowResult<&'a str> {
    let query = if part_name == "QUERY" { part(url, part_name)? } else { return Err(Stop::Null) };
    query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).ok_or(Stop::Null)
}
