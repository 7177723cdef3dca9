//! The binder: resolves names and types, and lowers an [`Ast`] to an [`Expr`].
//!
//! The tree is bound bottom-up. Names are looked up in a [`Scope`], each subtree becomes a `TypedNode`, and `coerce`
//! inserts Spark's implicit casts. Function calls are resolved in `signatures`.

pub(super) mod access;
mod aggregate;
pub(super) mod arithmetic;
pub(super) mod coerce;
pub(super) mod logic;
mod scope;
mod typed;

pub use aggregate::bind_aggregate;
pub use scope::Scope;
pub(super) use typed::{CallSite, Type, TypedNode};

use super::ast::{Ast, Chain, Form, Infix, Prefix, too_deep};
use super::error::{ExprError, Result, Span, quote_user_text};
use super::op::Op;
use super::tree::{Expr, Node};
use super::value::Value;
use super::{parse, signatures};
use crate::types::DataType;

/// Higher than the parser's limit, because lowering adds casts and expands functions that are defined in SQL.
const MAX_HEIGHT: usize = 640;
/// Some forms repeat an argument, so a short text could otherwise grow without bound.
const MAX_NODES: usize = 600_000;

/// Binds a scalar expression to the columns of `scope`.
pub fn bind(ast: &Ast, scope: &Scope) -> Result<Expr> {
    finish(ast, scope, NameResolver::Columns(scope).bind(ast)?)
}

/// Like [`bind`], for an expression that must be boolean.
pub fn bind_condition(ast: &Ast, scope: &Scope) -> Result<Expr> {
    finish(ast, scope, logic::condition(NameResolver::Columns(scope).bind(ast)?)?)
}

fn finish(ast: &Ast, scope: &Scope, typed: TypedNode) -> Result<Expr> {
    if let Type::Interval(_) = typed.ty {
        return Err(ExprError::new("the result is an interval, which no column can hold", &ast.span)
            .with_help(
                "count days with datediff(end, start), or other units with timestampdiff(HOUR, start, end)",
            ));
    }
    Ok(expression(ast, scope, typed))
}

fn expression(ast: &Ast, scope: &Scope, typed: TypedNode) -> Expr {
    let mut spelled = ast.clone();
    scope.respell(&mut spelled);
    Expr { typed: typed.ty != Type::Unknown, root: typed.node, sql: spelled.to_string() }
}

/// Resolves the names in a tree.
enum NameResolver<'a> {
    Columns(&'a Scope),
    /// An aggregate condition, in which columns may appear only inside aggregate calls.
    Group(&'a aggregate::Group<'a>),
    /// The arguments of a function that is defined in SQL, and its call site.
    Arguments(&'a [(&'a str, TypedNode)], &'a CallSite),
}

impl NameResolver<'_> {
    fn bind(&self, ast: &Ast) -> Result<TypedNode> {
        match (&ast.form, self) {
            (Form::Call(name), _) => _ = signatures::overloads(name, &ast.span)?,
            (Form::Aggregate { name, distinct, filtered }, Self::Group(group)) => {
                return group.call(ast, name, *distinct, *filtered);
            }
            _ => {}
        }
        let mut args = Vec::with_capacity(ast.args.len());
        let mut size = 0;
        for arg in &ast.args {
            args.push(self.bind(arg)?);
            size += args.last().map_or(0, |arg| arg.node.size);
            within_limit(size, &ast.span)?;
        }
        self.combine(ast, args)
    }

    fn combine(&self, ast: &Ast, args: Vec<TypedNode>) -> Result<TypedNode> {
        let site = match self {
            Self::Columns(_) | Self::Group(_) => CallSite { span: ast.span.clone(), lenient: false },
            Self::Arguments(_, site) => (*site).clone(),
        };
        let typed = match &ast.form {
            Form::Null => site.null(),
            Form::Literal(value, data_type) => site.literal(value.clone(), data_type.clone()),
            Form::Interval(count, kind) => {
                site.literal(Value::Integer(*count), kind.storage()).into_interval(*kind)
            }
            Form::Name(name) => self.lookup(name, &site)?,
            Form::NameOrText(text) => self.lookup(text, &site).unwrap_or_else(|_| site.text(text)),
            Form::Call(name) => signatures::call(&site, name, args)?,
            Form::Aggregate { .. } => {
                let error = site.error("an aggregate function cannot be inside another");
                return Err(
                    error.with_help("group the rows in a table that reads this one with `source.query`")
                );
            }
            Form::Cast { to, lenient } => {
                let [value] = site.exactly(args)?;
                coerce::explicit(&CallSite { lenient: site.lenient || *lenient, ..site.clone() }, value, to)?
            }
            Form::Prefix(Prefix::Not) => logic::connect(&site, Op::Not, args)?,
            Form::Chain(Chain::And) => logic::connect(&site, Op::And, args)?,
            Form::Chain(Chain::Or) => logic::connect(&site, Op::Or, args)?,
            Form::Chain(Chain::Concat) => signatures::call(&site, "concat", args)?,
            Form::Infix(Infix::Compare(comparison)) => logic::compare(&site, Op::Compare(*comparison), args)?,
            Form::Test { test, negated } => logic::test(&site, *test, *negated, args)?,
            Form::Case { operand, otherwise } => logic::case(&site, *operand, *otherwise, args)?,
            _ if args.iter().any(TypedNode::is_unknown) => site.unresolved(args, None),
            Form::Field(name) => access::field(&site, name, args)?,
            Form::Index => access::index(&site, args)?,
            Form::Row => access::row(&site, args)?,
            Form::UnitCall { difference, unit } => arithmetic::in_units(&site, *difference, *unit, args)?,
            Form::Prefix(prefix) => arithmetic::prefix(&site, *prefix, args)?,
            Form::Infix(infix) => arithmetic::infix(&site, *infix, args)?,
        };
        within_limit(typed.node.size, &site.span)?;
        if typed.node.height > MAX_HEIGHT { Err(too_deep(&site.span)) } else { Ok(typed) }
    }

    fn lookup(&self, name: &str, site: &CallSite) -> Result<TypedNode> {
        match self {
            Self::Columns(scope) => scope.lookup(name, site),
            Self::Group(_) => Err(site
                .error(format!(
                    "{} has a value in each row, so it must be inside an aggregate function",
                    quote_user_text(name)
                ))
                .with_help(
                    "use one such as sum, min or max, or a rule of type `expression` to test each row",
                )),
            Self::Arguments(arguments, _) => {
                let found = arguments.iter().find(|(known, _)| *known == name);
                found
                    .map(|(_, typed)| typed.clone())
                    .ok_or_else(|| site.error(format!("`{name}` is missing")))
            }
        }
    }
}

impl CallSite {
    /// Binds a definition in SQL whose names stand for `arguments`.
    pub fn sql(&self, definition: &str, arguments: &[(&str, TypedNode)]) -> Result<TypedNode> {
        let typed = NameResolver::Arguments(arguments, self).bind(&parse(definition)?)?;
        Ok(TypedNode { span: self.span.clone(), ..typed })
    }

    /// Builds a placeholder for an operation that cannot be typed yet. `result` is its type, if that is known.
    pub fn unresolved(&self, args: Vec<TypedNode>, result: Option<DataType>) -> TypedNode {
        let ty = result.clone().map_or(Type::Unknown, Type::Data);
        let args = args.into_iter().map(|arg| arg.node).collect();
        TypedNode {
            node: Node::new(Op::Unresolved, args, result.unwrap_or(DataType::String)),
            ty,
            span: self.span.clone(),
        }
    }
}

pub(super) fn within_limit(nodes: usize, span: &Span) -> Result<()> {
    if nodes <= MAX_NODES {
        return Ok(());
    }
    Err(ExprError::new("the expression is too large", span)
        .with_help("compute a part of it in a column of its own"))
}
