//! Plans row rules as checks. Each type of rule compiles to one Spark SQL condition.

use super::checks::CheckBuilder;
use super::integrity::IntegrityRef;
use super::{literals, template};
use crate::diagnostic::Code;
use crate::dictionary::{Dictionary, Params, Rule, RuleType, Text};
use crate::document::{Cursor, ScalarKind};
use crate::expr::{Format, quote_name, quote_text};
use crate::plan::Test;
use crate::suggest::{code, hint, list};
use crate::types::DataType;

/// A rule's generated SQL, its requirement in plain words, and the param that an error in the SQL points at.
struct RuleSql<'a> {
    sql: String,
    wants: String,
    blame: Cursor<'a>,
}

/// The column that a rule's params name.
pub(super) struct RuleColumn {
    pub name: String,
    pub sql: String,
    pub data_type: DataType,
}

impl CheckBuilder<'_> {
    pub fn add_rules(&mut self, dictionary: &Dictionary, at: Cursor, shared: &IntegrityRef) {
        for (name, rule) in dictionary.quality_rules.iter().flatten() {
            self.add(name, at.get(name), |checks| checks.rule(rule, at.get(name), shared));
        }
    }

    fn rule(&mut self, rule: &Rule, at: Cursor, shared: &IntegrityRef) -> Option<Test> {
        let kind = rule.kind?;
        if matches!(kind, RuleType::RowCount | RuleType::Freshness | RuleType::Aggregate) {
            return self.whole(kind, rule, at);
        }
        if kind == RuleType::Expression {
            super::checks::check_keys(at, &["expr"], &["params"], self.diagnostics);
            let expr = self.condition(rule.expr.as_ref()?, at.get("expr"))?;
            return Some(Test::Rule { wants: format!("{expr} must be true"), expr });
        }
        super::checks::check_keys(at, &["params"], &["expr"], self.diagnostics);
        let written = self.write(kind, rule.params.as_ref()?, at.get("params"), shared)?;
        Some(Test::Rule { expr: self.generated(&written.sql, written.blame)?, wants: written.wants })
    }

    fn write<'a>(
        &mut self,
        kind: RuleType,
        params: &Params,
        at: Cursor<'a>,
        shared: &IntegrityRef,
    ) -> Option<RuleSql<'a>> {
        // One param of each inner list is required.
        let accepted: &[&[&str]] = match kind {
            RuleType::NotNull => &[&["column", "columns"]],
            RuleType::InList => &[&["column"], &["values"]],
            RuleType::Regex => &[&["column"], &["pattern"]],
            RuleType::Range | RuleType::Length => &[&["column"], &["min", "max"]],
            RuleType::Format => &[&["column"], &["is"]],
            _ => return self.custom(params, at, shared),
        };
        self.check_params(at, accepted);
        if kind == RuleType::NotNull {
            return self.not_null(params, at);
        }
        let column = self.subject(params.column.as_ref()?, at.get("column"))?;
        match kind {
            RuleType::InList => self.in_list(&column, params.values.as_ref()?, at.get("values")),
            RuleType::Regex => params.pattern.as_ref().map(|pattern| RuleSql {
                sql: format!("{} RLIKE {}", column.sql, quote_text(pattern)),
                wants: format!("{} must match {}", column.name, &**pattern),
                blame: at.get("pattern"),
            }),
            RuleType::Format => self.format(&column, params.is.as_ref()?, at),
            RuleType::Length => self.length(&column, params, at),
            _ => self.range(&column, params, at),
        }
    }

    pub(super) fn check_params(&mut self, at: Cursor, accepted: &[&[&str]]) {
        let known = accepted.concat();
        let unknown: Vec<_> = at.entries().filter(|(name, _)| !known.contains(name)).collect();
        for (name, at) in &unknown {
            let diagnostic =
                at.name().error(Code::UnknownKey, format!("this type of rule has no param {}", code(name)));
            self.diagnostics.push(diagnostic.with_help(hint(name, known.iter().copied())));
        }
        for choice in accepted
            .iter()
            .filter(|choice| unknown.is_empty() && !choice.iter().any(|name| at.get(name).is_given()))
        {
            let message = format!("`params` lacks {}", list(choice.iter().copied().map(code), "or"));
            let help = format!("this type of rule takes {}", list(known.iter().copied().map(code), "and"));
            self.diagnostics.push(at.name().error(Code::MissingKey, message).with_help(help));
        }
    }

    pub(super) fn subject(&mut self, name: &str, at: Cursor) -> Option<RuleColumn> {
        let column = &self.columns.all[self.columns.find(name, &at.place(), self.diagnostics)?];
        let name = column.planned.name.clone();
        Some(RuleColumn { sql: quote_name(&name), name, data_type: column.data_type.clone()? })
    }

    fn not_null<'a>(&mut self, params: &Params, at: Cursor<'a>) -> Option<RuleSql<'a>> {
        let one = params.column.iter().map(|name| (name, at.get("column")));
        let many = params
            .columns
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, name)| (name, at.get("columns").item(index)));
        let columns: Vec<_> = one.chain(many).map(|(name, at)| self.subject(name, at)).collect();
        let columns: Vec<_> =
            columns.into_iter().collect::<Option<_>>().filter(|all: &Vec<_>| !all.is_empty())?;
        let tests: Vec<_> = columns.iter().map(|column| format!("{} IS NOT NULL", column.sql)).collect();
        let wants =
            format!("{} must not be NULL", list(columns.into_iter().map(|column| column.name), "and"));
        Some(RuleSql { sql: all_of(&tests), wants, blame: at })
    }

    fn in_list<'a>(&mut self, column: &RuleColumn, values: &[Text], at: Cursor<'a>) -> Option<RuleSql<'a>> {
        let mut literals = Vec::new();
        let mut shown = Vec::new();
        for (index, value) in values.iter().enumerate() {
            // A NULL in SQL's `IN` list would let every value pass.
            if at.item(index).is_given() {
                literals.push(self.literal(value, column, at.item(index)));
                shown.push(value.0.clone());
            } else {
                let diagnostic =
                    at.item(index).warning(Code::NoEffect, "NULL passes this rule without being listed");
                self.diagnostics.push(diagnostic.with_help("remove it, or put it in quotes if it is text"));
            }
        }
        let literals: Vec<_> = literals.into_iter().collect::<Option<_>>()?;
        let sql = format!("{} IN ({})", column.sql, literals.join(", "));
        Some(RuleSql { sql, wants: format!("{} must be {}", column.name, list(shown, "or")), blame: at })
    }

    fn format<'a>(&mut self, column: &RuleColumn, name: &str, at: Cursor<'a>) -> Option<RuleSql<'a>> {
        if name.parse::<Format>().is_err() {
            let diagnostic = at.get("is").error(Code::InvalidValue, format!("unknown format {}", code(name)));
            self.diagnostics.push(diagnostic.with_help(hint(name, Format::ALL.map(Format::name))));
            return None;
        }
        let sql = format!("is_format({}, {})", column.sql, quote_text(name));
        Some(RuleSql {
            sql,
            wants: format!("{} must be a valid {name}", column.name),
            blame: at.get("column"),
        })
    }

    fn length<'a>(&mut self, column: &RuleColumn, params: &Params, at: Cursor<'a>) -> Option<RuleSql<'a>> {
        for (key, bound) in [("min", &params.min), ("max", &params.max)] {
            if bound.as_ref().is_some_and(|bound| bound.parse::<u32>().is_err()) {
                let diagnostic = at.get(key).error(Code::InvalidValue, format!("`{key}` is not a length"));
                self.diagnostics.push(diagnostic.with_help("expected a whole number, 0 or more"));
                return None;
            }
        }
        let function = if matches!(column.data_type, DataType::Array(_) | DataType::Map(..)) {
            "size"
        } else {
            "length"
        };
        let name = format!("the length of {}", column.name);
        let sql = format!("{function}({})", column.sql);
        self.range(&RuleColumn { name, sql, data_type: DataType::BigInt }, params, at)
    }

    fn range<'a>(&mut self, column: &RuleColumn, params: &Params, at: Cursor<'a>) -> Option<RuleSql<'a>> {
        let mut tests = Vec::new();
        for (key, bound, sign) in [("min", &params.min, ">="), ("max", &params.max, "<=")] {
            let Some(bound) = bound else { continue };
            if column.data_type == DataType::String && at.get(key).scalar()?.0 == ScalarKind::Number {
                let message =
                    format!("{} is a string, and as text `9` is greater than `10`", code(&column.name));
                let diagnostic = at.get(key).error(Code::InvalidRule, message);
                self.diagnostics.push(
                    diagnostic.with_help(
                        "give the column a numeric type, or put the bound in quotes to compare text",
                    ),
                );
                return None;
            }
            tests.push(
                self.literal(bound, column, at.get(key))
                    .map(|bound| format!("{} {sign} {bound}", column.sql)),
            );
        }
        let tests: Vec<_> = tests.into_iter().collect::<Option<_>>()?;
        let bounds = self.bounds(params, &column.data_type, at)?;
        Some(RuleSql { sql: all_of(&tests), wants: format!("{} must be {bounds}", column.name), blame: at })
    }

    /// Describes `min` and `max` in words, and reports them if they are reversed.
    pub(super) fn bounds(&mut self, params: &Params, data_type: &DataType, at: Cursor) -> Option<String> {
        Some(match (params.min.as_deref(), params.max.as_deref()) {
            (Some(min), Some(max)) if literals::reversed(min, max, data_type) => {
                let diagnostic =
                    at.get("min").error(Code::InvalidRule, "`min` is greater than `max`, so no value passes");
                self.diagnostics.push(diagnostic.with_help("swap them"));
                return None;
            }
            (Some(min), Some(max)) if min == max => min.to_owned(),
            (Some(min), Some(max)) => format!("between {min} and {max}"),
            (Some(min), None) => format!("at least {min}"),
            (None, max) => format!("at most {}", max?),
        })
    }

    fn literal(&mut self, text: &str, column: &RuleColumn, at: Cursor) -> Option<String> {
        let refuse = |expected| {
            let message = format!(
                "{} cannot be compared with {}, of type {}",
                code(text),
                code(&column.name),
                column.data_type
            );
            self.diagnostics
                .push(at.error(Code::InvalidRule, message).with_help(format!("expected {expected}")));
        };
        literals::typed(text, &column.data_type).map_err(refuse).ok()
    }

    fn custom<'a>(&mut self, params: &Params, at: Cursor<'a>, shared: &IntegrityRef) -> Option<RuleSql<'a>> {
        let Some(name) = &params.rule else {
            let diagnostic = at.name().error(Code::MissingKey, "`params` lacks `rule`");
            self.diagnostics.extend(
                (!at.get("rule").is_invalid())
                    .then(|| diagnostic.with_help("name a template of the integrity dictionary")),
            );
            return None;
        };
        let unknown =
            at.get("rule").error(Code::UnknownTemplate, format!("unknown rule template {}", code(name)));
        let integrity = match shared {
            IntegrityRef::Some(integrity) => integrity,
            IntegrityRef::Broken => return None,
            IntegrityRef::None => {
                self.diagnostics.push(
                    unknown.with_help("name the integrity dictionary that has it in `table.integrity`"),
                );
                return None;
            }
        };
        let templates = integrity.at().get("rule_templates");
        if !templates.get(name).is_given() && !templates.is_invalid() {
            self.diagnostics.push(unknown.with_help(hint(name, templates.entries().map(|(name, _)| name))));
        }
        let template = integrity.written.rule_templates.as_ref()?.get(&**name)?;
        let text = template.expr.as_ref().filter(|text| template::syntax_error(text, at).is_none())?;
        let sql = template::fill(text, at, self.columns, self.diagnostics)?;
        let filled = || {
            format!("{} must be true", crate::expr::parse(&sql).map_or(sql.clone(), |ast| ast.to_string()))
        };
        Some(RuleSql {
            wants: template.description.as_deref().map_or_else(filled, str::to_owned),
            sql,
            blame: at.get("rule"),
        })
    }
}

/// Joins conditions with AND as a balanced tree, so that a long list does not nest deeply.
fn all_of(tests: &[String]) -> String {
    if tests.len() <= 8 {
        return tests.join(" AND ");
    }
    let (left, right) = tests.split_at(tests.len() / 2);
    format!("({}) AND ({})", all_of(left), all_of(right))
}
