//! Bounds on a query's size. DataFusion walks it recursively, and would run out of stack past them.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use ingestia_common::error::{Error, Result};

use super::fault;

const MOST_TOKENS: usize = 20_000;
/// Each operator of a chain such as `a + b + c` is one level.
const MOST_DEPTH: usize = 256;
/// Each table in a `FROM`, and each of these words, is one more level of the plan.
const PARTS: [Keyword; 5] =
    [Keyword::EXPLAIN, Keyword::SELECT, Keyword::UNION, Keyword::INTERSECT, Keyword::EXCEPT];
const MOST_PARTS: usize = 256;

/// A list's items do not nest, so commas and literals are not counted.
pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let flat = |token: &Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    let part = |token: &Token| matches!(token, Token::Word(word) if PARTS.contains(&word.keyword));
    if tokens.iter().filter(|token| !flat(&token.token)).count() > MOST_TOKENS {
        return Err(too_large(MOST_TOKENS, "names and operators"));
    }
    if tokens.iter().filter(|token| part(&token.token)).count() > MOST_PARTS {
        return Err(too_large(MOST_PARTS, "SELECTs and set operations"));
    }
    Ok(())
}

pub fn check_nesting(statement: &ast::Statement) -> Result<()> {
    statement.visit(&mut Gauge::default()).break_value().map_or(Ok(()), Err)
}

fn too_large(most: usize, what: &str) -> Error {
    let message = format!("the query has more than {most} {what}");
    fault::refused(message, "split it, or write a long chain of ORs as IN (…)")
}

#[derive(Default)]
pub struct Gauge {
    depth: usize,
    tables: usize,
}

impl Visitor for Gauge {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        count(&mut self.depth, MOST_DEPTH, "operators in one chain")
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &ast::TableFactor) -> ControlFlow<Error> {
        count(&mut self.tables, MOST_PARTS, "tables")
    }
}

fn count(counter: &mut usize, most: usize, what: &str) -> ControlFlow<Error> {
    *counter += 1;
    if *counter > most { ControlFlow::Break(too_large(most, what)) } else { ControlFlow::Continue(()) }
}
