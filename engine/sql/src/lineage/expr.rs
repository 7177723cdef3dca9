//! Traces the origins of an expression.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    Ident, Query, Visit, Visitor, WindowSpec, WindowType,
};
use ingestia_core::lineage::{Effect, masks};
use ingestia_core::suggest::code;

use super::language::Language;
use super::scope::{Column, Lookup, Relation, Scope};
use super::{Origins, Tracer, ambiguous, through};

/// Name prefixes of aggregate functions in DataFusion, PostgreSQL, MySQL and SQLite. `AGGREGATES` lists the rest.
const AGGREGATE_FAMILIES: [&str; 7] =
    ["approx_", "bool_", "covar_", "percentile_", "regr_", "stddev", "var_"];
const AGGREGATES: &str = "any_value avg bit_and bit_or bit_xor corr count every group_concat json_arrayagg \
                          json_group_array json_group_object json_objectagg max mean median min mode std sum \
                          total var variance xmlagg";
/// Keywords that parse as column names.
const NON_COLUMN_WORDS: [&str; 5] =
    ["current_role", "current_schema", "current_user", "session_user", "system_user"];

impl Tracer<'_, '_> {
    /// Traces one result column. A plain column reference keeps the expression that computed that column.
    pub(super) fn column(&mut self, expr: &Expr, name: String, scope: &Scope) -> Column {
        match expr {
            Expr::Identifier(only) => Column { name, ..self.named(&[only], scope) },
            Expr::CompoundIdentifier(parts) => Column { name, ..self.named(&Vec::from_iter(parts), scope) },
            Expr::Nested(inner) => self.column(inner, name, scope),
            _ => Column { name, origins: self.origins(expr, scope), expression: Some(expr.to_string()) },
        }
    }

    /// The origins of a value that is computed from this expression.
    pub(super) fn computed(&mut self, expr: &Expr, scope: &Scope) -> Origins {
        self.as_part(expr, scope, Effect::Transformation)
    }

    fn as_part(&mut self, expr: &Expr, scope: &Scope, effect: Effect) -> Origins {
        through(&self.origins(expr, scope), effect).collect()
    }

    fn all_as_part<'e>(
        &mut self,
        parts: impl IntoIterator<Item = &'e Expr>,
        scope: &Scope,
        effect: Effect,
    ) -> Origins {
        parts.into_iter().flat_map(|part| self.as_part(part, scope, effect)).collect()
    }

    pub(super) fn origins(&mut self, expr: &Expr, scope: &Scope) -> Origins {
        self.steps += 1;
        match expr {
            _ if self.is_over_budget() => Origins::new(),
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                self.column(expr, String::new(), scope).origins
            }
            Expr::Nested(inner) => self.origins(inner, scope),
            Expr::CompoundFieldAccess { root, access_chain } => self.accessed(root, access_chain, scope),
            Expr::Function(call) => self.function(call, scope),
            Expr::Case { operand, conditions, else_result, .. } => {
                let tests =
                    operand.as_deref().into_iter().chain(conditions.iter().map(|when| &when.condition));
                let results = conditions.iter().map(|when| &when.result).chain(else_result.as_deref());
                let mut origins = self.all_as_part(tests, scope, Effect::Conditional);
                origins.extend(self.all_as_part(results, scope, Effect::Transformation));
                origins
            }
            Expr::Subquery(query) => self.subquery(query, scope, Some(Effect::Identity)),
            Expr::Exists { subquery, .. } => self.subquery(subquery, scope, None),
            Expr::InSubquery { expr, subquery, .. } => {
                let mut origins = self.computed(expr, scope);
                origins.extend(self.subquery(subquery, scope, Some(Effect::Transformation)));
                origins
            }
            _ => {
                let mut origins = Origins::new();
                for_each_operand(expr, &mut |operand| origins.extend(self.computed(operand, scope)));
                origins
            }
        }
    }

    /// Traces a subquery in an expression. Its filters affect only its own value, not the rows of the outer query.
    fn subquery(&mut self, query: &Query, scope: &Scope, effect: Option<Effect>) -> Origins {
        let (relation, mut dependencies) = self.isolated(|walk| walk.query(query, Some(scope)));
        let mut origins = std::mem::take(&mut dependencies.rows);
        effect.into_iter().for_each(|effect| origins.extend(through(&relation.origins(), effect)));
        self.dependencies.absorb(dependencies);
        origins
    }

    /// Resolves a dotted name: an optional table qualifier, a column, and optional struct fields.
    fn named(&mut self, written: &[&Ident], scope: &Scope) -> Column {
        let language = self.language;
        let parts: Vec<_> = written.iter().map(|part| language.fold(part)).collect();
        let mut qualified =
            (1..parts.len()).rev().filter_map(|at| Some((at, scope.table(&parts[..at], language)?)));
        let (at, found) = match qualified.next() {
            Some((at, table)) => (at, table.find(&parts[at], language)),
            None => (0, scope.find(&parts[0], language)),
        };
        let is_word = written[0].quote_style.is_none()
            && (parts[0].starts_with('@') || NON_COLUMN_WORDS.contains(&parts[0].to_lowercase().as_str()));
        let whole_row = scope.table(&parts, language).filter(|_| language == Language::Postgres && at == 0);
        let column = match (found, whole_row) {
            _ if is_word => return Column::default(),
            (Lookup::Found(column), _) | (Lookup::Presumed(column), None) => column,
            (_, Some(table)) => Column { origins: self.whole_row(table, &parts[0]), ..Column::default() },
            (Lookup::Ambiguous, None) => return self.leave_out(ambiguous(&parts[at])),
            (Lookup::Missing, None) => {
                return self
                    .leave_out(format!("no table of the query has the column {}", code(&parts.join("."))));
            }
        };
        self.named.extend(column.origins.iter().cloned());
        if at + 1 == parts.len() {
            return column;
        }
        let origins = through(&column.origins, Effect::Transformation).collect();
        Column { origins, expression: Some(parts.join(".")), ..column }
    }

    fn leave_out(&mut self, note: String) -> Column {
        self.note(note);
        Column::default()
    }

    fn whole_row(&mut self, table: &Relation, name: &str) -> Origins {
        if !table.unresolved.is_empty() {
            self.note(format!("{} may stand for a whole row, whose columns are not known", code(name)));
        }
        through(&table.origins(), Effect::Transformation).collect()
    }

    /// Traces an access chain such as `t.tags[n].name`. A name after the first subscript is a field, not a column.
    fn accessed(&mut self, root: &Expr, chain: &[AccessExpr], scope: &Scope) -> Origins {
        fn name(expr: &Expr) -> Option<&Ident> {
            if let Expr::Identifier(name) = expr { Some(name) } else { None }
        }
        let dotted =
            chain.iter().map_while(|step| if let AccessExpr::Dot(expr) = step { name(expr) } else { None });
        let found = match name(root) {
            Some(first) => self.named(&Vec::from_iter([first].into_iter().chain(dotted)), scope).origins,
            None => self.origins(root, scope),
        };
        let mut origins: Origins = through(&found, Effect::Transformation).collect();
        for step in chain.iter().filter(|step| matches!(step, AccessExpr::Subscript(_))) {
            let each = &mut |index: &Expr| origins.extend(self.computed(index, scope));
            let _ = step.visit(&mut Operands { depth: 1, each });
        }
        origins
    }

    fn function(&mut self, call: &Function, scope: &Scope) -> Origins {
        let name = self.language.parts(&call.name).pop().unwrap_or_default().to_lowercase();
        let mut origins = Origins::new();
        let mut order = Vec::new();
        let mut count = 0;
        match &call.args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => {
                origins = self.subquery(query, scope, Some(Effect::Aggregation))
            }
            FunctionArguments::List(list) => {
                (origins, count) = (self.arguments(&name, &list.args, scope), list.args.len());
                for clause in &list.clauses {
                    if let FunctionArgumentClause::OrderBy(keys) = clause {
                        order.extend(keys.iter().map(|key| &key.expr));
                    }
                }
            }
        }
        // `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)` takes its values from the ORDER BY.
        origins.extend(self.all_as_part(
            call.within_group.iter().map(|key| &key.expr),
            scope,
            Effect::Aggregation,
        ));
        let effect = if is_aggregate(&name, count) { Effect::Aggregation } else { Effect::Transformation };
        let mut origins: Origins = origins.iter().map(|origin| origin.then(effect, masks(&name))).collect();
        origins.extend(self.all_as_part(order, scope, Effect::Sort));
        origins.extend(self.all_as_part(call.filter.as_deref(), scope, Effect::Conditional));
        origins.extend(match &call.over {
            Some(WindowType::WindowSpec(window)) => self.window(window, scope),
            Some(WindowType::NamedWindow(name)) => self.named_window(name, scope),
            None => Origins::new(),
        });
        origins
    }

    pub(super) fn arguments(&mut self, function: &str, args: &[FunctionArg], scope: &Scope) -> Origins {
        // These take a unit such as DAY first, which parses as a name.
        let units = usize::from(matches!(function, "timestampadd" | "timestampdiff" | "get_format"));
        let mut origins = Origins::new();
        for (at, arg) in args.iter().enumerate().skip(units) {
            let (FunctionArg::Unnamed(arg)
            | FunctionArg::Named { arg, .. }
            | FunctionArg::ExprNamed { arg, .. }) = arg;
            let found = match arg {
                FunctionArgExpr::Expr(expr) => self.origins(expr, scope),
                FunctionArgExpr::QualifiedWildcard(name) if function != "count" => {
                    let table = scope.table(&self.language.parts(name), self.language);
                    table.map(|table| self.whole_row(table, &name.to_string())).unwrap_or_default()
                }
                _ => continue,
            };
            for &effect in Effect::of_argument(function, at, args.len()) {
                origins.extend(through(&found, effect));
            }
        }
        origins
    }

    pub(super) fn window(&mut self, window: &WindowSpec, scope: &Scope) -> Origins {
        let keys = window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.expr));
        let mut origins = self.all_as_part(keys, scope, Effect::Window);
        origins.extend(window.window_name.iter().flat_map(|name| self.named_window(name, scope)));
        origins
    }

    pub(super) fn named_window(&self, name: &Ident, scope: &Scope) -> Origins {
        let name = self.language.fold(name);
        let found = scope.windows.iter().find(|(known, _)| self.language.same(known, &name));
        found.map(|(_, origins)| origins.clone()).unwrap_or_default()
    }
}

fn is_aggregate(name: &str, arguments: usize) -> bool {
    // SQLite's `max(a, b)` is a scalar function.
    let is_scalar = matches!(name, "min" | "max") && arguments > 1;
    let is_listed = AGGREGATES.split(' ').any(|known| known == name);
    (is_listed && !is_scalar)
        || name.ends_with("_agg")
        || AGGREGATE_FAMILIES.iter().any(|start| name.starts_with(start))
}

/// Calls `each` on the direct children of an expression of any kind.
fn for_each_operand(expr: &Expr, each: &mut dyn FnMut(&Expr)) {
    let _ = expr.visit(&mut Operands { depth: 0, each });
}

struct Operands<'a> {
    depth: usize,
    each: &'a mut dyn FnMut(&Expr),
}

impl Visitor for Operands<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.depth == 1 {
            (self.each)(expr);
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
