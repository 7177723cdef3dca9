//! Limits on a query's size. DataFusion walks a query recursively, and would overflow the stack on a larger one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use ingestia_common::error::{Error, Result};

use super::errors;

const MAX_TOKENS: usize = 20_000;
/// Each operator of a chain such as `a + b + c` is one level.
const MAX_DEPTH: usize = 256;
/// Each table in a `FROM`, and each of these words, is one more level of the plan.
const PARTS: [Keyword; 5] =
    [Keyword::EXPLAIN, Keyword::SELECT, Keyword::UNION, Keyword::INTERSECT, Keyword::EXCEPT];
const MAX_PARTS: usize = 256;

/// Limits the number of tokens and of SELECTs. Commas and literals are not counted, since list items do not nest.
pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let flat = |token: &Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    let part = |token: &Token| matches!(token, Token::Word(word) if PARTS.contains(&word.keyword));
    if tokens.iter().filter(|token| !flat(&token.token)).count() > MAX_TOKENS {
        return Err(too_large(MAX_TOKENS, "names and operators"));
    }
    if tokens.iter().filter(|token| part(&token.token)).count() > MAX_PARTS {
        return Err(too_large(MAX_PARTS, "SELECTs and set operations"));
    }
    Ok(())
}

/// Limits the depth of expressions and the number of tables.
pub fn check_nesting(statement: &ast::Statement) -> Result<()> {
    statement.visit(&mut NestingCounter::default()).break_value().map_or(Ok(()), Err)
}

fn too_large(most: usize, what: &str) -> Error {
    let message = format!("the query has more than {most} {what}");
    errors::bad_query(message, "split it, or write a long chain of ORs as IN (…)")
}

/// A visitor that counts expression depth and tables.
#[derive(Default)]
pub struct NestingCounter {
    depth: usize,
    tables: usize,
}

impl Visitor for NestingCounter {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        count(&mut self.depth, MAX_DEPTH, "operators in one chain")
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &ast::TableFactor) -> ControlFlow<Error> {
        count(&mut self.tables, MAX_PARTS, "tables")
    }
}

fn count(counter: &mut usize, most: usize, what: &str) -> ControlFlow<Error> {
    *counter += 1;
    if *counter > most { ControlFlow::Break(too_large(most, what)) } else { ControlFlow::Continue(()) }
}
