//! The SQL dialects of the lake and of each database: their syntax, and how they compare identifiers.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::dialect::{
    Dialect, GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect,
};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use ingestia_core::redact::MASK;
use ingestia_core::url::Engine;

/// A query with one of these words may hold a password or a key.
const SECRET_HINTS: [&str; 7] = ["crypt", "dblink", "hmac", "password", "secret", "token", "://"];

/// The SQL dialect of a query.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Lake,
    Postgres,
    Mysql,
    Sqlite,
}

impl Language {
    pub fn of(engine: Engine) -> Self {
        match engine {
            Engine::Postgres => Self::Postgres,
            Engine::Mysql => Self::Mysql,
            Engine::Sqlite => Self::Sqlite,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lake => "datafusion",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
        }
    }

    pub(super) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Lake => &GenericDialect,
            Self::Postgres => dialect(Engine::Postgres),
            Self::Mysql => dialect(Engine::Mysql),
            Self::Sqlite => dialect(Engine::Sqlite),
        }
    }

    /// Normalizes an identifier as the database does. Only PostgreSQL changes an unquoted one.
    pub(super) fn fold(self, name: &Ident) -> String {
        match (self, name.quote_style) {
            (Self::Postgres, None) => name.value.to_ascii_lowercase(),
            _ => name.value.clone(),
        }
    }

    pub(super) fn parts(self, name: &ObjectName) -> Vec<String> {
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| self.fold(part)).collect()
    }

    /// Whether two normalized names of columns, aliases or CTEs are equal.
    pub(super) fn same(self, one: &str, other: &str) -> bool {
        match self {
            Self::Postgres => one == other,
            Self::Sqlite => one.eq_ignore_ascii_case(other),
            Self::Lake | Self::Mysql => {
                one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
            }
        }
    }

    /// Returns SQL that is safe to show. If it `is_sensitive` or may contain a secret, its literals are masked and its
    /// comments removed.
    pub fn redacted(self, sql: &str, is_sensitive: bool) -> String {
        let lower = sql.to_lowercase();
        if !is_sensitive && !SECRET_HINTS.iter().any(|word| lower.contains(word)) {
            return sql.to_owned();
        }
        let Ok(tokens) = Tokenizer::new(self.dialect(), sql).with_unescape(false).tokenize() else {
            return MASK.to_owned();
        };
        let mut redacted = String::new();
        let mut is_position = false;
        for token in &tokens {
            let text = token.to_string();
            let is_literal = match token {
                // SQLite reads a double-quoted name as a string if no column has that name.
                Token::Word(word) if self == Self::Sqlite => is_sensitive && word.quote_style == Some('"'),
                Token::Whitespace(_) | Token::Word(_) => false,
                Token::Number(..) => is_sensitive && !is_position,
                Token::DollarQuotedString(_) => true,
                // Every other kind of string ends in a quote, whatever its prefix.
                _ => text.ends_with(['\'', '"']),
            };
            match token {
                Token::Whitespace(Whitespace::SingleLineComment { .. }) => redacted.push('\n'),
                Token::Whitespace(Whitespace::MultiLineComment(_)) => redacted.push(' '),
                _ if is_literal => redacted += &format!("'{MASK}'"),
                _ => redacted += &text,
            }
            // The numbers in `GROUP BY 1, 2` are positions, not values.
            let continues = matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..));
            is_position = text.eq_ignore_ascii_case("by") || (is_position && continues);
        }
        redacted
    }
}

pub fn dialect(engine: Engine) -> &'static dyn Dialect {
    match engine {
        Engine::Postgres => &PostgreSqlDialect {},
        Engine::Mysql => &MySqlDialect {},
        Engine::Sqlite => &SQLiteDialect {},
    }
}
