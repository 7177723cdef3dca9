//! Parses and quotes names, and builds statements, in each database's SQL dialect.

use std::path::PathBuf;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::url::Engine;
use ingestia_project::connection::Address;
use ingestia_project::paths::resolve;
use ingestia_sql::lineage::dialect;

pub(super) fn quoted(engine: Engine, name: &str) -> String {
    // SQLite reads an unknown double-quoted name as a string literal, so it gets backticks.
    let mark = if engine == Engine::Postgres { "\"" } else { "`" };
    format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
}

pub(super) fn quoted_name(engine: Engine, parts: &[String]) -> String {
    parts.iter().map(|part| quoted(engine, part)).collect::<Vec<_>>().join(".")
}

/// Splits a `source.table` into its parts. Only dots and quotes are special, so the text is never run as SQL.
pub fn table_name(engine: Engine, written: &str) -> Option<Vec<String>> {
    let folds =
        |part: &str| engine == Engine::Postgres && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let parts = parts(written)?.into_iter();
    Some(
        parts
            .map(
                |(part, is_quoted)| if !is_quoted && folds(&part) { part.to_ascii_lowercase() } else { part },
            )
            .collect(),
    )
}

/// Like [`table_name`], but without case folding.
pub fn exact_name(written: &str) -> Option<Vec<String>> {
    Some(parts(written)?.into_iter().map(|(part, _)| part).collect())
}

/// Returns the `source.table` text that parses back to exactly these parts.
pub fn written_name(engine: Engine, parts: &[&str]) -> String {
    let spell = |part: &&str| match table_name(engine, part) {
        Some(read) if read == [*part] => (*part).to_owned(),
        _ => quoted(Engine::Postgres, part),
    };
    parts.iter().map(spell).collect::<Vec<_>>().join(".")
}

fn parts(written: &str) -> Option<Vec<(String, bool)>> {
    let mut parts = Vec::new();
    let mut chars = written.trim().chars().peekable();
    loop {
        let mut part = String::new();
        let mark = chars.next_if(|c| "\"`".contains(*c));
        match mark {
            Some(mark) => loop {
                match chars.next()? {
                    c if c == mark && chars.next_if_eq(&mark).is_none() => break,
                    c => part.push(c),
                }
            },
            None => part.extend(std::iter::from_fn(|| chars.next_if(|c| *c != '.'))),
        }
        parts
            .push(Some((part, mark.is_some())).filter(|(part, _)| !part.is_empty() && !part.contains('\0'))?);
        match chars.next() {
            Some('.') if parts.len() < 3 => {}
            Some(_) => return None,
            None => return Some(parts),
        }
    }
}

/// Splits a query into its leading SQLite `ATTACH` statements, as pairs of schema name and file, and the one statement
/// that follows.
pub fn attachments<'a>(address: &Address, query: &'a str) -> Result<(Vec<(String, PathBuf)>, &'a str)> {
    // Text that the tokenizer rejects may still be valid in the database, which itself accepts only one statement.
    let Ok(mut tokens) = Tokenizer::new(dialect(address.engine), query).tokenize_with_location() else {
        return Ok((Vec::new(), query.trim_end_matches([';', ' ', '\n'])));
    };
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let statements: Vec<_> =
        tokens.split(|token| token.token == Token::SemiColon).filter(|words| !words.is_empty()).collect();
    let refuse = || {
        let diagnostic = Diagnostic::error(Code::InvalidQuery, "`source.query` is not one statement");
        Error::usage(
            diagnostic.with_help("write one SELECT; in SQLite, `ATTACH 'file' AS name;` may come before it"),
        )
    };
    let (select, before) = statements.split_last().ok_or_else(refuse)?;
    let attach = |words: &&[TokenWithSpan]| {
        let (name, path) = attached(words).ok_or_else(refuse)?;
        let folder = address.file.as_deref().and_then(|file| file.parent()).ok_or_else(refuse)?;
        Ok((name.to_owned(), resolve(path, folder)?))
    };
    let files = before.iter().map(attach).collect::<Result<_>>()?;
    // Cut at the surrounding semicolons to keep the comments, since MySQL executes the contents of `/*! */`.
    let semicolons = tokens.iter().filter(|token| token.token == Token::SemiColon);
    let (above, below): (Vec<_>, Vec<_>) =
        semicolons.partition(|token| token.span.start < select[0].span.start);
    let start = above.last().map_or(0, |token| offset(query, token.span.end));
    let end = below.first().map_or(query.len(), |token| offset(query, token.span.start));
    Ok((files, query[start..end].trim()))
}

/// Returns the paths of [`attachments`] as written, with variables unexpanded.
pub fn attached_paths(query: &str) -> Vec<String> {
    let mut tokens =
        Tokenizer::new(dialect(Engine::Sqlite), query).tokenize_with_location().unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    statements.filter_map(|words| Some(attached(words)?.1.to_owned())).collect()
}

fn attached(words: &[TokenWithSpan]) -> Option<(&str, &str)> {
    let is = |word: &Token, keyword| matches!(word, Token::Word(word) if word.keyword == keyword);
    let words: Vec<_> = words.iter().map(|word| &word.token).collect();
    match words[..] {
        [verb, ref noun @ .., Token::SingleQuotedString(path), link, Token::Word(name)]
            if is(verb, Keyword::ATTACH)
                && is(link, Keyword::AS)
                && noun.iter().all(|noun| is(noun, Keyword::DATABASE)) =>
        {
            Some((&name.value, path))
        }
        _ => None,
    }
}

fn offset(text: &str, location: Location) -> usize {
    let line: usize = text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
    line + text[line..].chars().take(location.column as usize - 1).map(char::len_utf8).sum::<usize>()
}

/// Builds the statement for MySQL or SQLite. Also returns the position of each projected field in the result.
pub(super) fn statement(
    engine: Engine,
    request: &super::ReadRequest,
    condition: Option<String>,
) -> (String, Vec<usize>) {
    match (request.select, condition) {
        // Run the query unchanged. As a subquery it could lose its order, or fail on duplicate column names.
        (super::Select::Query(query), None) => (query.clone(), request.projected.to_vec()),
        (select, condition) => {
            let names = request
                .projected()
                .map(|field| quoted(engine, &field.name))
                .chain(request.projected.is_empty().then(|| "1".to_owned()));
            let condition = condition.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
            let sql = format!(
                "SELECT {} FROM {}{condition}",
                names.collect::<Vec<_>>().join(", "),
                select.source()
            );
            (sql, (0..request.projected.len()).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_written_so_that_it_reads_back() {
        let mut random = fastrand::Rng::with_seed(5);
        for engine in [Engine::Postgres, Engine::Mysql, Engine::Sqlite].repeat(500) {
            let mut name = || {
                String::from_iter(
                    (0..random.usize(1..5))
                        .map(|_| random.choice("aZé. \"`;".chars().collect::<Vec<_>>()).unwrap()),
                )
            };
            let parts = [name(), name()];
            assert_eq!(table_name(engine, &written_name(engine, &[&parts[0], &parts[1]])).unwrap(), parts);
        }
        assert_eq!(table_name(Engine::Postgres, r#"Sales."Order""#).unwrap(), ["sales", "Order"]);
        assert_eq!(
            ["a.", "\"a", "\"a\"b", "a.b.c.d"].map(|name| table_name(Engine::Mysql, name)),
            [const { None }; 4]
        );
    }

    #[test]
    fn a_query_is_one_statement_after_its_attachments() {
        let address = Address {
            engine: Engine::Sqlite,
            host: String::new(),
            port: 0,
            database: None,
            file: Some("/d/a.db".into()),
        };
        let (files, select) =
            attachments(&address, "ATTACH DATABASE 'b.db' AS o;\n select 'é;' -- a\n from o.t; -- b")
                .unwrap();
        assert_eq!(
            (files, select),
            (vec![("o".to_owned(), "/d/b.db".into())], "select 'é;' -- a\n from o.t")
        );
        assert!(attachments(&address, "select 1; drop table t").is_err());
    }
}
