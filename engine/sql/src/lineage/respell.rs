//! Rewrites database syntax that the parser lacks into syntax that reads the same columns.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Token sequences and their replacements. `?` matches any one token. The first match wins.
const SPELLINGS: &[(&str, &str)] = &[
    ("IS NULL", "IS NULL"),
    ("IS NOT NULL", "IS NULL"),
    ("IS UNKNOWN", "IS NULL"),
    ("IS NOT UNKNOWN", "IS NULL"),
    ("IS DISTINCT FROM", "="),
    ("IS NOT DISTINCT FROM", "="),
    ("IS NOT", "="),
    ("IS", "="),
    ("ISNULL (", "ISNULL ("),
    ("ISNULL", "IS NULL"),
    ("GLOB (", "GLOB ("),
    ("GLOB", "LIKE"),
    ("SOUNDS LIKE", "LIKE"),
    ("MOD (", "MOD ("),
    ("MOD", "="),
    ("<<", "="),
    (">>", "="),
    ("BETWEEN SYMMETRIC", "BETWEEN"),
    ("( BOTH FROM", "("),
    ("( LEADING FROM", "("),
    ("( TRAILING FROM", "("),
    ("UNSIGNED BIG INT", "BIGINT"),
    ("AS MATERIALIZED (", "AS ("),
    ("AS NOT MATERIALIZED (", "AS ("),
    ("INDEXED BY ?", ""),
    ("NOT INDEXED", ""),
    ("WITH ROLLUP", ""),
    ("LOCK IN SHARE MODE", ""),
    ("USING <", ""),
    ("USING >", ""),
];

/// Applies the replacements. The result may compute different values, so its text must not be shown.
pub(super) fn respelled(tokens: &[TokenWithSpan]) -> Vec<Token> {
    let tokens =
        tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
    let tokens: Vec<_> = tokens.collect();
    let mut rest = tokens.as_slice();
    let mut plain = Vec::new();
    while let Some((&first, others)) = rest.split_first() {
        let fits = |written: &str| {
            let mut next = rest.iter().map(|token| token.to_string());
            written
                .split(' ')
                .all(|word| next.next().is_some_and(|token| word == "?" || token.eq_ignore_ascii_case(word)))
        };
        rest = match SPELLINGS.iter().find(|(written, _)| fits(written)) {
            Some((written, instead)) => {
                plain.extend(instead.split_whitespace().map(token));
                &rest[written.split(' ').count()..]
            }
            None => {
                plain.push(first.clone());
                others
            }
        };
    }
    plain
}

/// Removes PostgreSQL's ONLY from `FROM ONLY t`, which the parser would read as the table `only`.
pub(super) fn drop_only(tokens: &mut Vec<TokenWithSpan>) {
    let mut expects_table = false;
    tokens.retain(|TokenWithSpan { token, .. }| {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        let is_kept = !(expects_table && keyword == Keyword::ONLY);
        if !matches!(token, Token::Whitespace(_)) {
            expects_table = *token == Token::Comma || matches!(keyword, Keyword::FROM | Keyword::JOIN);
        }
        is_kept
    });
}

fn token(text: &str) -> Token {
    match text {
        "=" => Token::Eq,
        "(" => Token::LParen,
        word => Token::make_keyword(word),
    }
}
