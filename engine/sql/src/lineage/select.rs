//! Traces one SELECT: its projection, and the clauses that filter, group and sort its rows.

use datafusion::sql::sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, NamedWindowExpr, OrderBy, OrderByKind, Select,
    SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use ingestia_core::lineage::Effect;

use super::language::Language;
use super::scope::{Column, Inputs, Relation, Results, Scope};
use super::{Origins, Tracer};

impl Tracer<'_, '_> {
    pub(super) fn select(
        &mut self,
        select: &Select,
        order: Option<&OrderBy>,
        outer: Option<&Scope>,
    ) -> Relation {
        let mut inputs = Inputs::default();
        for tables in &select.from {
            let next = self.joined(tables, Some(&Scope::new(&inputs, outer)), outer);
            inputs.append(next);
        }
        let windows = self.windows(select, &Scope::new(&inputs, outer));
        let scope = Scope { windows: &windows, ..Scope::new(&inputs, outer) };
        let mut results = Relation::default();
        for item in &select.projection {
            let columns = self.item(item, &scope);
            results.append(columns);
        }
        let late = scope.seeing(Results::Second(&results));
        let last = scope.seeing(Results::Last(&results));
        for (filter, scope) in [(&select.selection, &last), (&select.having, &late), (&select.qualify, &late)]
        {
            if let Some(filter) = filter {
                let origins = self.origins(filter, scope);
                self.add_row_origins(&origins, Effect::Filter);
            }
        }
        match &select.group_by {
            GroupByExpr::Expressions(keys, _) => self.keys(keys, &results, &late, Effect::GroupBy),
            GroupByExpr::All(_) => {
                let mut keys = results.origins();
                keys.retain(|origin| origin.effect < Effect::Aggregation);
                self.add_row_origins(&keys, Effect::GroupBy);
            }
        }
        match &select.distinct {
            Some(Distinct::On(keys)) => {
                self.keys(keys, &results, &scope.seeing(Results::First(&results)), Effect::GroupBy)
            }
            Some(Distinct::Distinct) => self.add_row_origins(&results.origins(), Effect::GroupBy),
            _ => {}
        }
        order.into_iter().for_each(|order| self.order_by(order, &results, scope));
        results
    }

    /// The origins of each named window's keys.
    fn windows(&mut self, select: &Select, scope: &Scope) -> Vec<(String, Origins)> {
        let mut windows = Vec::new();
        for definition in &select.named_window {
            let scope = Scope { windows: &windows, ..*scope };
            let origins = match &definition.1 {
                NamedWindowExpr::WindowSpec(window) => self.window(window, &scope),
                NamedWindowExpr::NamedWindow(name) => self.named_window(name, &scope),
            };
            windows.push((self.language.fold(&definition.0), origins));
        }
        windows
    }

    pub(super) fn order_by(&mut self, order: &OrderBy, results: &Relation, scope: Scope) {
        match &order.kind {
            OrderByKind::All(_) => self.add_row_origins(&results.origins(), Effect::Sort),
            OrderByKind::Expressions(keys) => {
                let keys = keys.iter().map(|key| &key.expr);
                self.keys(keys, results, &scope.seeing(Results::First(results)), Effect::Sort);
            }
        }
    }

    /// Traces the keys of a GROUP BY or an ORDER BY, where a number is the position of a result column.
    fn keys<'e>(
        &mut self,
        keys: impl IntoIterator<Item = &'e Expr>,
        results: &Relation,
        scope: &Scope,
        effect: Effect,
    ) {
        for key in keys {
            let position = matches!(key, Expr::Value(_)).then(|| key.to_string().parse::<usize>().ok());
            let origins = match position.flatten() {
                Some(position) if (1..=results.known_positions()).contains(&position) => {
                    results.columns[position - 1].origins.clone()
                }
                _ => self.origins(key, scope),
            };
            self.add_row_origins(&origins, effect);
        }
    }

    fn item(&mut self, item: &SelectItem, scope: &Scope) -> Relation {
        match item {
            SelectItem::UnnamedExpr(expr) => {
                Relation::listed([self.column(expr, self.default_name(expr), scope)])
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                Relation::listed([self.column(expr, self.language.fold(alias), scope)])
            }
            SelectItem::ExprWithAliases { expr, aliases } => Relation::listed(
                aliases.iter().map(|alias| self.column(expr, self.language.fold(alias), scope)),
            ),
            SelectItem::Wildcard(options) => self.expand_wildcard(scope.inputs.all.clone(), options, scope),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let table = scope.table(&self.language.parts(name), self.language);
                self.expand_wildcard(table.cloned().unwrap_or_else(Relation::unknown), options, scope)
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), _) => {
                Relation::derived_from(self.computed(expr, scope))
            }
        }
    }

    /// The name of a result that has no alias.
    fn default_name(&self, expr: &Expr) -> String {
        let last = match (expr, self.language) {
            (Expr::Identifier(name), _) => Some(name),
            (Expr::CompoundIdentifier(parts), _) => parts.last(),
            (Expr::Nested(inner), _)
            | (Expr::Cast { expr: inner, .. }, Language::Postgres | Language::Lake) => {
                return self.default_name(inner);
            }
            (Expr::Function(call), Language::Postgres) => call.name.0.last().and_then(|part| part.as_ident()),
            _ => None,
        };
        last.map_or_else(|| expr.to_string(), |name| self.language.fold(name))
    }

    /// The columns of a `*`, after its EXCEPT, EXCLUDE and REPLACE.
    fn expand_wildcard(
        &mut self,
        mut all: Relation,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Relation {
        let language = self.language;
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
            None => &[],
        };
        let excepted = options.opt_except.iter();
        let excepted =
            excepted.flat_map(|except| except.additional_elements.iter().chain([&except.first_element]));
        let excluded = excluded.iter().filter_map(|name| language.parts(name).pop());
        excluded.chain(excepted.map(|name| language.fold(name))).for_each(|name| all.remove(&name, language));
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let column = self.column(&item.expr, language.fold(&item.column_name), scope);
            match all.columns.iter_mut().find(|known| language.same(&known.name, &column.name)) {
                Some(known) => *known = Column { name: known.name.clone(), ..column },
                None => all.columns.push(column),
            }
        }
        all
    }
}
