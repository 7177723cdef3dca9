//! Traces whole queries: WITH, set operations and VALUES.

use datafusion::sql::sqlparser::ast::{
    self, OrderBy, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, Values, With,
};
use ingestia_core::lineage::Effect;
use ingestia_core::suggest::code;

use super::language::Language;
use super::scope::{Column, Inputs, Lookup, Relation, Scope};
use super::{Dependencies, Tracer};

const UNMATCHED: &str = "a set operation matches columns by position, which `*` hides; list the columns";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Cte {
    pub name: String,
    pub relation: Relation,
    pub dependencies: Dependencies,
}

impl Tracer<'_, '_> {
    pub(super) fn query(&mut self, query: &Query, outer: Option<&Scope>) -> Relation {
        self.steps += 1;
        if !query.pipe_operators.is_empty() {
            self.note("the query's pipe operators are not traced".to_owned());
            return Relation::unknown();
        }
        let in_scope = self.ctes.len();
        query.with.iter().for_each(|with| self.with(with, outer));
        let relation = self.body(&query.body, query.order_by.as_ref(), outer);
        self.ctes.truncate(in_scope);
        relation
    }

    fn with(&mut self, with: &With, outer: Option<&Scope>) {
        // In SQLite every CTE sees itself and its siblings, with or without RECURSIVE.
        if !with.recursive && self.language != Language::Sqlite {
            for written in &with.cte_tables {
                let cte = self.cte(written, outer);
                self.ctes.push(cte);
            }
            return;
        }
        let first = self.ctes.len();
        for written in &with.cte_tables {
            let name = self.language.fold(&written.alias.name);
            self.ctes.push(Cte {
                name,
                relation: Relation::unknown(),
                dependencies: Dependencies::default(),
            });
        }
        // Iterate to a fixed point: each round propagates origins one step through the recursion. Keep only the last
        // round's notes, since earlier ones say only that a CTE had not been visited yet.
        let mut notes = vec![Default::default(); with.cte_tables.len()];
        let mut is_settled = false;
        while !is_settled && !self.is_over_budget() {
            is_settled = true;
            for (at, written) in with.cte_tables.iter().enumerate() {
                let mut cte = self.cte(written, outer);
                notes[at] = std::mem::take(&mut cte.dependencies.notes);
                self.steps += cte.relation.columns.len();
                is_settled &= cte == self.ctes[first + at];
                self.ctes[first + at] = cte;
            }
        }
        self.dependencies.notes.extend(notes.into_iter().flatten());
    }

    fn cte(&mut self, written: &ast::Cte, outer: Option<&Scope>) -> Cte {
        let (relation, dependencies) = self.isolated(|walk| {
            let relation = walk.query(&written.query, outer);
            walk.renamed(relation, &written.alias)
        });
        Cte { name: self.language.fold(&written.alias.name), relation, dependencies }
    }

    /// Renames a relation's columns by an alias such as `t(a, b)`.
    pub(super) fn renamed(&mut self, mut relation: Relation, alias: &TableAlias) -> Relation {
        let names: Vec<_> = alias.columns.iter().map(|column| self.language.fold(&column.name)).collect();
        if names.len() > relation.known_positions() {
            let table = code(&alias.name.value);
            self.note(format!("{table} names columns by position, which `*` hides; list the columns"));
            relation.columns.truncate(relation.known_positions());
            relation.columns.resize(names.len(), Column::default());
            relation.unresolved.iter_mut().for_each(|(before, _)| *before = names.len());
        }
        relation.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        relation
    }

    fn body(&mut self, body: &SetExpr, order: Option<&OrderBy>, outer: Option<&Scope>) -> Relation {
        let relation = match body {
            SetExpr::Select(select) => return self.select(select, order, outer),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let left = self.body(left, None, outer);
                let right = self.body(right, None, outer);
                self.combine(left, right, op, set_quantifier)
            }
            SetExpr::Table(table) => {
                let parts = table.schema_name.iter().chain(&table.table_name);
                let name: Vec<_> = parts.map(|part| self.language.fold(&part.as_str().into())).collect();
                self.table(&name)
            }
            _ => {
                self.note("a statement that writes is not traced".to_owned());
                Relation::unknown()
            }
        };
        if let Some(order) = order {
            let inputs = Inputs::one(Vec::new(), relation.clone());
            self.order_by(order, &relation, Scope::new(&inputs, outer));
        }
        relation
    }

    fn values(&mut self, values: &Values, outer: Option<&Scope>) -> Relation {
        let no_inputs = Inputs::default();
        let mut columns = Vec::<Column>::new();
        for (at, value) in values.rows.iter().flat_map(|row| row.content.iter().enumerate()) {
            if at == columns.len() {
                let name = match self.language {
                    Language::Mysql => format!("column_{at}"),
                    _ => format!("column{}", at + 1),
                };
                columns.push(Column { name, ..Column::default() });
            }
            columns[at].origins.extend(self.origins(value, &Scope::new(&no_inputs, outer)));
        }
        Relation::listed(columns)
    }

    fn combine(
        &mut self,
        left: Relation,
        right: Relation,
        op: &SetOperator,
        how: &SetQuantifier,
    ) -> Relation {
        // All but UNION ALL compare whole rows.
        let effect = if *op == SetOperator::Union { Effect::GroupBy } else { Effect::Filter };
        if *op != SetOperator::Union || !matches!(how, SetQuantifier::All | SetQuantifier::AllByName) {
            [&left, &right].into_iter().for_each(|side| self.add_row_origins(&side.origins(), effect));
        }
        match (op, how) {
            (SetOperator::Except | SetOperator::Minus, _) => left,
            (_, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName) => {
                self.by_name(left, right)
            }
            _ => self.by_position(left, right),
        }
    }

    fn by_position(&mut self, mut left: Relation, right: Relation) -> Relation {
        if !left.unresolved.is_empty() || !right.unresolved.is_empty() {
            self.note(UNMATCHED.to_owned());
        }
        let known_positions = left.known_positions().min(right.known_positions());
        left.columns
            .iter_mut()
            .zip(right.columns)
            .take(known_positions)
            .for_each(|(left, right)| join(left, right));
        left
    }

    fn by_name(&mut self, mut left: Relation, right: Relation) -> Relation {
        if !left.unresolved.is_empty() || !right.unresolved.is_empty() {
            self.note(UNMATCHED.to_owned());
        }
        for column in &mut left.columns {
            if let Lookup::Found(other) = right.find(&column.name, self.language) {
                join(column, other);
            }
        }
        let is_new = |column: &Column| !matches!(left.find(&column.name, self.language), Lookup::Found(_));
        let added: Vec<_> = right.columns.into_iter().filter(is_new).collect();
        left.columns.extend(added);
        left
    }
}

fn join(column: &mut Column, other: Column) {
    column.origins.extend(other.origins);
    column.expression = column.expression.take().or(other.expression);
}
