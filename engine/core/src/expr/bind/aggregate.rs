//! Types the aggregate functions as Spark does, and lowers each to a few measures.

use std::cell::RefCell;

use super::coerce::{self, cast};
use super::{CallSite, NameResolver, Scope, Type, TypedNode, expression, finish, logic};
use crate::expr::aggregate::{self, Aggregate, AggregateCall, Fold, Function, Measure};
use crate::expr::ast::Ast;
use crate::expr::error::{ExprError, Result};
use crate::expr::op::{Arithmetic, Math, Op};
use crate::expr::tree::Expr;
use crate::expr::value::Value;
use crate::types::DataType::{self, BigInt, Double};

/// Binds a condition from [`parse_aggregate`](crate::expr::parse_aggregate).
pub fn bind_aggregate(ast: &Ast, scope: &Scope) -> Result<Aggregate> {
    let group = Group { scope, measures: RefCell::default(), calls: RefCell::default() };
    let condition = finish(ast, scope, logic::condition(NameResolver::Group(&group).bind(ast)?)?)?;
    let measures = group.measures.into_inner();
    let calls = group.calls.into_inner();
    if calls.is_empty() {
        return Err(ExprError::new("the condition has no aggregate function", &ast.span)
            .with_help("say what to measure, as in `sum(amount) > 0`"));
    }
    Ok(Aggregate { measures, calls, condition })
}

/// Collects the measures and calls of one condition while it is bound.
pub(super) struct Group<'a> {
    scope: &'a Scope,
    measures: RefCell<Vec<Measure>>,
    calls: RefCell<Vec<AggregateCall>>,
}

/// One call that is being lowered.
struct Lowering<'a> {
    group: &'a Group<'a>,
    ast: &'a Ast,
    site: CallSite,
    distinct: bool,
    filter: Option<Expr>,
}

impl Group<'_> {
    pub fn call(&self, ast: &Ast, name: &str, distinct: bool, filtered: bool) -> Result<TypedNode> {
        let site = CallSite { span: ast.span.clone(), lenient: false };
        let (parameters, function) =
            aggregate::function(name).ok_or_else(|| site.error("unknown function"))?;
        let (written, filter) = ast.args.split_at(ast.args.len() - usize::from(filtered));
        let (takes, in_words) =
            if function == Function::Percentile { (2, "two arguments") } else { (1, "one argument") };
        if function != Function::Count && written.len() != takes {
            return Err(site
                .error(format!("`{name}` takes {in_words}"))
                .with_help(format!("write {name}({parameters})")));
        }
        let args: Vec<_> =
            written.iter().map(|arg| NameResolver::Columns(self.scope).bind(arg)).collect::<Result<_>>()?;
        let filter = filter.first().map(|filter| super::bind_condition(filter, self.scope)).transpose()?;
        let revealing = args.iter().filter(|_| !matches!(function, Function::Count | Function::CountIf));
        let reveals = revealing.flat_map(|arg| expression(ast, self.scope, arg.clone()).inputs()).collect();
        let result = if args.iter().any(TypedNode::is_unknown) {
            site.unresolved(args, None)
        } else {
            Lowering { group: self, ast, site, distinct, filter }.lower(function, args)?
        };
        let interval = if let Type::Interval(kind) = result.ty { Some(kind) } else { None };
        let call = AggregateCall { value: expression(ast, self.scope, result.clone()), reveals, interval };
        index_in(&self.calls, call);
        Ok(result)
    }
}

impl Lowering<'_> {
    fn lower(&self, function: Function, args: Vec<TypedNode>) -> Result<TypedNode> {
        let site = &self.site;
        let first = args.first().cloned();
        let Some(value) = first.filter(|_| function != Function::Count) else {
            args.iter().filter(|_| self.distinct).try_for_each(logic::orderable)?;
            return Ok(self.measure(Fold::Count, args, BigInt));
        };
        Ok(match function {
            Function::Count | Function::CountIf => {
                let if_true = site.sql("nullif(c, false)", &[("c", logic::condition(value)?)])?;
                self.measure(Fold::Count, vec![if_true], BigInt)
            }
            Function::Sum => self.sum(value)?,
            Function::Average => self.average(value)?,
            Function::Extreme { fold, of_conditions } => {
                let value = if of_conditions { logic::condition(value)? } else { value };
                logic::orderable(&value)?;
                let ty = value.ty.clone();
                let input_type = value.node.data_type.clone();
                TypedNode { ty, ..self.measure(fold, vec![value], input_type) }
            }
            Function::Spread(definition) => {
                let value = cast(number(value)?, &Double);
                let spread = self.measure(Fold::Spread, vec![value.clone()], Double);
                site.sql(definition, &[("spread", spread), ("n", self.count(&value))])?
            }
            Function::Median | Function::Percentile => {
                let fraction = args.get(1).map_or(Ok(0.5), fraction)?;
                self.measure(Fold::Percentile(fraction), vec![cast(number(value)?, &Double)], Double)
            }
        })
    }

    fn sum(&self, value: TypedNode) -> Result<TypedNode> {
        if let Type::Interval(kind) = value.ty {
            return Ok(coerce::convert(self.sum(value.count())?, &Type::Interval(kind)));
        }
        let value = number(value)?;
        let (input_type, total) = match value.node.data_type {
            DataType::Decimal { precision, scale } => {
                (decimal(precision, scale), decimal(precision + 10, scale))
            }
            ref integer if integer.is_integer() => (BigInt, BigInt),
            _ => (Double, Double),
        };
        Ok(self.measure(Fold::Sum, vec![cast(value, &input_type)], total))
    }

    fn average(&self, value: TypedNode) -> Result<TypedNode> {
        let site = &self.site;
        let value = if matches!(value.ty, Type::Interval(_)) { value } else { number(value)? };
        let rows = site.sql("nullif(n, 0)", &[("n", self.count(&value))])?;
        let total = match value.ty.data() {
            Some(&DataType::Decimal { precision, scale }) => {
                let divide = Op::Math(Math::Arithmetic(Arithmetic::Divide));
                let rows = cast(rows, &decimal(20, 0));
                return Ok(site.node(divide, [self.sum(value)?, rows], decimal(precision + 4, scale + 4)));
            }
            // The mean of bigints does not overflow where their sum would.
            Some(integer) if integer.is_integer() => cast(self.sum(cast(value, &decimal(28, 0)))?, &Double),
            _ => self.sum(value)?,
        };
        site.sql("total / n", &[("total", total), ("n", rows)])
    }

    fn count(&self, value: &TypedNode) -> TypedNode {
        self.measure(Fold::Count, vec![value.clone()], BigInt)
    }

    /// Registers a measure, and returns the node that reads its result.
    fn measure(&self, fold: Fold, args: Vec<TypedNode>, data_type: DataType) -> TypedNode {
        let args = args.into_iter().map(|arg| expression(self.ast, self.group.scope, arg)).collect();
        let distinct = self.distinct;
        let filter = self.filter.clone();
        let slot = index_in(
            &self.group.measures,
            Measure { fold, args, distinct, filter, data_type: data_type.clone() },
        );
        self.site.node(Op::Input { slot, name: String::new() }, [], data_type)
    }
}

/// Returns the index of `item` in `list`, appending the item if it is absent.
fn index_in<T: PartialEq>(list: &RefCell<Vec<T>>, item: T) -> usize {
    let mut list = list.borrow_mut();
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Text and NULL are read as doubles.
fn number(value: TypedNode) -> Result<TypedNode> {
    match &value.ty {
        ty if ty.is(DataType::is_number) => Ok(value),
        ty if ty.is_text() || *ty == Type::Null => Ok(cast(value, &Double)),
        other => Err(value.error(format!("this function takes a number, but this is {other}")).with_help(
            "convert it with CAST or a function such as datediff, or count conditions with count_if",
        )),
    }
}

fn fraction(written: &TypedNode) -> Result<f64> {
    match cast(written.clone(), &Double).node.literal() {
        Some(&Value::Float(fraction)) if (0.0..=1.0).contains(&fraction) => Ok(fraction),
        _ => {
            Err(written.error("the share must be a number from 0 to 1").with_help("write it out, as in 0.95"))
        }
    }
}

fn decimal(precision: u8, scale: u8) -> DataType {
    DataType::Decimal {
        precision: precision.min(DataType::MAX_PRECISION),
        scale: scale.min(DataType::MAX_PRECISION),
    }
}
