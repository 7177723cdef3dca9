//! How the SQL of the lake and of each database differ: in syntax, and in what makes two names the same.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::dialect::{
    Dialect, GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect,
};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use ingestia_core::check::database::Engine;
use ingestia_core::redact::MASK;

/// A query with one of these words may hold a password or a key.
const SECRETIVE: [&str; 7] = ["crypt", "dblink", "hmac", "password", "secret", "token", "://"];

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

    /// A name as the database takes it. Only PostgreSQL changes one that has no quotes.
    pub(super) fn fold(self, name: &Ident) -> String {
        match (self, name.quote_style) {
            (Self::Postgres, None) => name.value.to_ascii_lowercase(),
            _ => name.value.clone(),
        }
    }

    pub(super) fn parts(self, name: &ObjectName) -> Vec<String> {
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| self.fold(part)).collect()
    }

    /// Whether two folded names of columns, aliases or CTEs are one.
    pub(super) fn same(self, one: &str, other: &str) -> bool {
        match self {
            Self::Postgres => one == other,
            Self::Sqlite => one.eq_ignore_ascii_case(other),
            Self::Lake | Self::Mysql => {
                one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
            }
        }
    }

    /// SQL as it may be shown: without its literals and comments, if it is `delicate` or may hold a secret.
    pub fn shown(self, sql: &str, delicate: bool) -> String {
        let lower = sql.to_lowercase();
        if !delicate && !SECRETIVE.iter().any(|word| lower.contains(word)) {
            return sql.to_owned();
        }
        let Ok(tokens) = Tokenizer::new(self.dialect(), sql).with_unescape(false).tokenize() else {
            return MASK.to_owned();
        };
        let (mut shown, mut is_position) = (String::new(), false);
        for token in &tokens {
            let text = token.to_string();
            let is_literal = match token {
                // SQLite takes it for a string if no column has that name.
                Token::Word(word) if self == Self::Sqlite => delicate && word.quote_style == Some('"'),
                Token::Whitespace(_) | Token::Word(_) => false,
                Token::Number(..) => delicate && !is_position,
                Token::DollarQuotedString(_) => true,
                // Every other kind of string ends in a quote, whatever its prefix.
                _ => text.ends_with(['\'', '"']),
            };
            match token {
                Token::Whitespace(Whitespace::SingleLineComment { .. }) => shown.push('\n'),
                Token::Whitespace(Whitespace::MultiLineComment(_)) => shown.push(' '),
                _ if is_literal => shown += &format!("'{MASK}'"),
                _ => shown += &text,
            }
            // The numbers of `GROUP BY 1, 2` are no values.
            let continues = matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..));
            is_position = text.eq_ignore_ascii_case("by") || (is_position && continues);
        }
        shown
    }
}

pub fn dialect(engine: Engine) -> &'static dyn Dialect {
    match engine {
        Engine::Postgres => &PostgreSqlDialect {},
        Engine::Mysql => &MySqlDialect {},
        Engine::Sqlite => &SQLiteDialect {},
    }
}
