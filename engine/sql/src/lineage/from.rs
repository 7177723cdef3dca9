//! Traces a FROM clause: tables, CTEs, subqueries, table functions and joins.

use datafusion::sql::sqlparser::ast::{
    FunctionArg, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins,
};
use ingestia_core::lineage::Effect;

use super::language::Language;
use super::scope::{Column, Inputs, Lookup, Relation, Scope};
use super::{Origins, Tracer, ambiguous};

/// The side whose rows a join keeps, which determines the value of a USING column.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
    Either,
    Both,
}

impl Tracer<'_, '_> {
    /// Traces a table and its joins. `beside` has the earlier tables of the same FROM, which only lateral items may
    /// refer to.
    pub(super) fn joined(
        &mut self,
        tables: &TableWithJoins,
        beside: Option<&Scope>,
        outer: Option<&Scope>,
    ) -> Inputs {
        let mut left = self.factor(&tables.relation, beside, outer);
        for join in &tables.joins {
            let right = self.factor(&join.relation, Some(&Scope::new(&left, beside)), outer);
            self.join(&mut left, right, &join.join_operator, outer);
        }
        left
    }

    fn join(&mut self, left: &mut Inputs, mut right: Inputs, operator: &JoinOperator, outer: Option<&Scope>) {
        use JoinOperator as J;
        let (constraint, side) = match operator {
            J::Left(on)
            | J::LeftOuter(on)
            | J::Semi(on)
            | J::LeftSemi(on)
            | J::Anti(on)
            | J::LeftAnti(on) => (on, Side::Left),
            J::Right(on) | J::RightOuter(on) | J::RightSemi(on) | J::RightAnti(on) => (on, Side::Right),
            J::FullOuter(on) => (on, Side::Both),
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) | J::StraightJoin(on) => (on, Side::Either),
            _ => (&JoinConstraint::None, Side::Either),
        };
        let shared = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().filter_map(|name| self.language.parts(name).pop()).collect()
            }
            JoinConstraint::Natural => self.in_common(&left.all, &right.all),
            _ => Vec::new(),
        };
        let merged = shared.iter().map(|name| self.using(name, [&mut left.all, &mut right.all], side));
        let mut all = Relation::listed(merged);
        // A semi or anti join returns the columns of one side only.
        match operator {
            J::Semi(_) | J::LeftSemi(_) | J::Anti(_) | J::LeftAnti(_) => all.append(left.all.clone()),
            J::RightSemi(_) | J::RightAnti(_) => all.append(right.all.clone()),
            _ => [&left.all, &right.all].into_iter().for_each(|side| all.append(side.clone())),
        }
        left.append(right);
        if let JoinConstraint::On(condition) = constraint {
            let origins = self.origins(condition, &Scope::new(left, outer));
            self.add_row_origins(&origins, Effect::Join);
        }
        left.all = all;
    }

    fn in_common(&mut self, left: &Relation, right: &Relation) -> Vec<String> {
        if !left.unresolved.is_empty() || !right.unresolved.is_empty() {
            self.note("the columns of a NATURAL JOIN are not known; write it with USING".to_owned());
        }
        let is_shared = |name: &&String| matches!(right.find(name, self.language), Lookup::Found(_));
        left.columns.iter().map(|column| &column.name).filter(is_shared).cloned().collect()
    }

    /// Removes a USING column from both sides, and returns the merged column.
    fn using(&mut self, name: &str, sides: [&mut Relation; 2], side: Side) -> Column {
        let [mut left, right] = sides.map(|relation| {
            let found = relation.find(name, self.language);
            relation.remove(name, self.language);
            match found {
                Lookup::Found(column) | Lookup::Presumed(column) => column,
                Lookup::Ambiguous | Lookup::Missing => {
                    self.note(ambiguous(name));
                    Column { name: name.to_owned(), ..Column::default() }
                }
            }
        });
        [&left, &right].into_iter().for_each(|column| self.add_row_origins(&column.origins, Effect::Join));
        match side {
            Side::Left | Side::Either => left,
            Side::Right => right,
            Side::Both => {
                left.origins.extend(right.origins);
                left
            }
        }
    }

    fn factor(&mut self, factor: &TableFactor, beside: Option<&Scope>, outer: Option<&Scope>) -> Inputs {
        let no_inputs = Inputs::default();
        let lateral = Scope::new(&no_inputs, beside);
        match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let name = self.language.parts(name);
                let relation = self.table(&name);
                self.aliased(relation, name, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let relation = self.query(subquery, if *lateral { beside } else { outer });
                self.aliased(relation, Vec::new(), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let inputs = self.joined(table_with_joins, beside, outer);
                if alias.is_some() { self.aliased(inputs.all, Vec::new(), alias) } else { inputs }
            }
            TableFactor::Table { name, alias, args: Some(args), .. } => {
                self.call(name, &args.args, alias, &lateral)
            }
            TableFactor::Function { name, args, alias, .. } => self.call(name, args, alias, &lateral),
            TableFactor::UNNEST { alias, array_exprs, .. } => {
                let each: Vec<_> = array_exprs.iter().map(|array| self.computed(array, &lateral)).collect();
                self.function_rows(vec!["unnest".to_owned()], &each, alias)
            }
            TableFactor::TableFunction { expr, alias }
            | TableFactor::JsonTable { json_expr: expr, alias, .. } => {
                let origins = self.computed(expr, &lateral);
                self.function_rows(Vec::new(), &[origins], alias)
            }
            _ => {
                self.note("a PIVOT, an XMLTABLE or the like is not traced".to_owned());
                Inputs::one(Vec::new(), Relation::unknown())
            }
        }
    }

    /// Resolves a name to a CTE, or else to a physical table.
    pub(super) fn table(&mut self, name: &[String]) -> Relation {
        let is_meant = |own: &str| matches!(name, [only] if self.language.same(only, own));
        if let Some(cte) = self.ctes.iter().rev().find(|cte| is_meant(&cte.name)) {
            // Count the columns as steps: a chain of CTEs that each select `*` twice from the previous one grows
            // exponentially.
            self.steps += cte.relation.columns.len() + cte.relation.unresolved.len();
            self.dependencies.absorb(cte.dependencies.clone());
            return if self.is_over_budget() { Relation::unknown() } else { cte.relation.clone() };
        }
        if self.language == Language::Mysql && is_meant("dual") {
            return Relation::default();
        }
        match (self.tables)(name) {
            Ok(known) => {
                self.dependencies.tables.insert(known.id.clone());
                Relation::of(known)
            }
            Err(note) => {
                self.note(note);
                Relation::unknown()
            }
        }
    }

    fn aliased(&mut self, relation: Relation, name: Vec<String>, alias: &Option<TableAlias>) -> Inputs {
        match alias {
            Some(alias) => Inputs::one(vec![self.language.fold(&alias.name)], self.renamed(relation, alias)),
            None => Inputs::one(name, relation),
        }
    }

    fn call(
        &mut self,
        name: &ObjectName,
        args: &[FunctionArg],
        alias: &Option<TableAlias>,
        scope: &Scope,
    ) -> Inputs {
        let name = self.language.parts(name);
        let origins = self.arguments("", args, scope);
        let function = name.last().map(|name| name.to_lowercase()).unwrap_or_default();
        if !["generate_", "json", "range", "regexp_", "string_to_"]
            .iter()
            .any(|own| function.starts_with(own))
        {
            self.note(format!("what the function `{function}` reads by itself is not traced"));
        }
        self.function_rows(name, &[origins], alias)
    }

    /// The rows of a table function. `each` has the origins of each column, or one set for them all.
    fn function_rows(&mut self, name: Vec<String>, each: &[Origins], alias: &Option<TableAlias>) -> Inputs {
        let all: Origins = each.iter().flatten().cloned().collect();
        let Some(alias) = alias else { return Inputs::one(name, Relation::derived_from(all)) };
        let name = self.language.fold(&alias.name);
        let column = |(at, name): (usize, String)| Column {
            name,
            origins: each.get(at).unwrap_or(&all).clone(),
            expression: None,
        };
        let names = alias.columns.iter().map(|column| self.language.fold(&column.name));
        let mut relation = Relation::listed(names.enumerate().map(column));
        if alias.columns.is_empty() {
            // PostgreSQL names the one column of a function after its alias.
            relation.columns.extend((self.language == Language::Postgres).then(|| column((0, name.clone()))));
            relation.append(Relation::derived_from(all));
        }
        Inputs::one(vec![name], relation)
    }
}
