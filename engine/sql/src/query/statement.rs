//! Parses a query, and refuses every statement that does more than read.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::TableReference;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use ingestia_common::error::Result;

use super::errors::{self, convert_error};
use super::limits;

/// A parsed read-only statement.
pub enum Request {
    ShowTables,
    Select(Select),
}

/// A statement that reads. It is kept as tokens, so that the letter case of its names can be corrected.
pub struct Select(Vec<TokenWithSpan>);

impl Request {
    pub fn parse(sql: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        let tokens = tokens.map_err(|error| convert_error(ParserError::from(error).into()))?;
        limits::check_tokens(&tokens)?;
        let select = Select(with_far_times_in_micros(tokens));
        let statement = select.statement()?;
        let inner = unexplained(&statement).ok_or_else(errors::not_read_only)?;
        limits::check_nesting(inner)?;
        match inner {
            ast::Statement::Query(_) | ast::Statement::ExplainTable { .. } => Ok(Self::Select(select)),
            // Its variants, such as LIKE, are not built.
            ast::Statement::ShowTables { .. } if statement.to_string() == "SHOW TABLES" => {
                Ok(Self::ShowTables)
            }
            _ => Err(errors::not_read_only()),
        }
    }
}

impl Select {
    pub fn statement(&self) -> Result<Statement> {
        let parser = DFParserBuilder::new(self.0.clone()).build();
        let mut statements =
            parser.and_then(|mut parser| parser.parse_statements()).map_err(convert_error)?;
        match (statements.pop_front(), statements.len()) {
            (Some(statement), 0) => Ok(statement),
            (None, _) => Err(errors::bad_query("the query is empty", "try SHOW TABLES")),
            _ => Err(errors::bad_query("the query has several statements", "run them one at a time")),
        }
    }

    /// Returns the tables that the statement names, as written, excluding its own CTEs.
    pub fn tables(&self) -> Result<Vec<TableReference>> {
        let mut settled = Self(self.0.clone());
        settled.respell(&BTreeSet::new());
        let tables =
            |select: &Self| resolve_table_references(&select.statement()?, false).map_err(convert_error);
        let ((named, _), (_, own)) = (tables(self)?, tables(&settled)?);
        // In `WITH Big AS … FROM big`, `big` is the CTE, though it looks like a stored table until its case is
        // corrected.
        let respelled_own = |table: &TableReference| {
            let alike = |own: &TableReference| own.table().to_lowercase() == table.table().to_lowercase();
            table.schema().is_none() && !own.contains(table) && own.iter().any(alike)
        };
        Ok(named.into_iter().filter(|table| !respelled_own(table)).collect())
    }

    /// Makes unquoted names match in any letter case, as in Spark. DataFusion can only fold them to
    /// lower case, which hides a column such as `High`. So a word takes the spelling of the `known`
    /// name that it matches, or else of the alias, or else the one that it first had in the query.
    pub(super) fn respell(&mut self, known: &BTreeSet<String>) {
        let preferred = aliases(&self.0).into_iter().rev().chain(known.iter().cloned());
        let mut spellings: HashMap<_, _> = preferred.map(|name| (name.to_lowercase(), name)).collect();
        for token in &mut self.0 {
            if let Token::Word(word) = &mut token.token
                && !known.contains(&word.value)
            {
                let spelling =
                    spellings.entry(word.value.to_lowercase()).or_insert_with(|| word.value.clone());
                if word.quote_style.is_none() {
                    word.value.clone_from(spelling);
                }
            }
        }
    }
}

/// Rewrites `TIMESTAMP '…'` to microsecond precision for far dates. DataFusion defaults to nanoseconds, which cover
/// only 1677 to 2262.
fn with_far_times_in_micros(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut all = Vec::new();
    let mut follows_type = false;
    for token in tokens {
        let is_far = |text: &str| {
            text.get(..4)
                .and_then(|year| year.parse().ok())
                .is_some_and(|year: u16| !(1678..2262).contains(&year))
        };
        match &token.token {
            Token::Whitespace(_) => {}
            Token::SingleQuotedString(text) if follows_type && is_far(text) => {
                all.extend(
                    [Token::LParen, Token::Number("6".to_owned(), false), Token::RParen]
                        .map(TokenWithSpan::wrap),
                );
                follows_type = false;
            }
            other => follows_type = matches!(other, Token::Word(word) if word.keyword == Keyword::TIMESTAMP),
        }
        all.push(token);
    }
    all
}

/// The words that follow `AS`, apart from the types in casts.
fn aliases(tokens: &[TokenWithSpan]) -> Vec<String> {
    let tokens =
        tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
    let tokens: Vec<_> = tokens.chain([&Token::EOF]).collect();
    let alias = |three: &[&Token]| match three {
        [_, _, Token::LParen | Token::RParen] => None,
        [Token::Word(before), Token::Word(word), _] if before.keyword == Keyword::AS => {
            Some(word.value.clone())
        }
        _ => None,
    };
    tokens.windows(3).filter_map(alias).collect()
}

/// Returns the standard SQL statement, unwrapping any `EXPLAIN`. Returns `None` for DataFusion's extension statements,
/// which all write.
fn unexplained(statement: &Statement) -> Option<&ast::Statement> {
    match statement {
        Statement::Statement(inner) => Some(inner),
        Statement::Explain(explain) => unexplained(&explain.statement),
        _ => None,
    }
}
