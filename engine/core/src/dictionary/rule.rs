//! Rules, constraints and rule templates as they are written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;
use crate::plan::Severity;

/// A test of each incoming row, or of all of them together. It names target columns and sees their typed values.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "rule")]
pub(crate) struct Rule {
    /// The kind of rule.
    #[serde(rename = "type")]
    #[schemars(required)]
    pub kind: Option<RuleType>,
    /// For type `expression`: a Spark SQL condition that is true for a good row. For type `aggregate`: one
    /// on all accepted rows, such as `sum(debit) = sum(credit)`. NULL passes.
    pub expr: Option<Text>,
    /// The parameters of the other types of rule.
    pub params: Option<Params>,
    /// Exists only for the JSON Schema. `flatten` would lose the exact text of numbers, so these keys are read
    /// separately.
    #[serde(skip)]
    #[schemars(!skip, flatten)]
    _common: Common,
}

/// The keys that rules and constraints share.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Common {
    /// What happens to a row that fails. Default: ERROR.
    pub severity: Option<Severity>,
    /// A Spark SQL condition that picks the rows to which this applies.
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    /// How many rows of one file may fail before the run is rejected: a count, or a percentage such as `0.5%`.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub max_failures: Option<Text>,
    /// Set to false to switch this off. Default: true.
    pub active: Option<bool>,
    /// Why this must hold, for those who read the report.
    pub description: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RuleType {
    /// `expr` is true.
    Expression,
    /// `params: {column}` or `{columns}`: none is NULL.
    NotNull,
    /// `params: {column, values}`: the value is one of these.
    InList,
    /// `params: {column, pattern}`: the pattern matches somewhere in the value, as with RLIKE.
    Regex,
    /// `params: {column, min, max}`: the value is within these bounds, of which one may be left out.
    Range,
    /// `params: {column, min, max}`: the value's length is within these bounds.
    Length,
    /// `params: {column, is}`: the value is an email address, a UUID, a URL and so on.
    Format,
    /// `params: {rule, …}`: a template of the integrity dictionary, filled in with the other params.
    Custom,
    /// `params: {min, max}`: the run accepts this many rows. ERROR or WARN.
    RowCount,
    /// `params: {column, max_age}`: the run's newest value is at most this old. ERROR or WARN.
    Freshness,
    /// `expr`, a condition on aggregates of the run's accepted rows, is true. ERROR or WARN.
    Aggregate,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(extend("additionalProperties" = {
    "description": "A value for a placeholder of a rule template.",
    "type": ["string", "number", "boolean", "array", "null"],
    "items": {"type": ["string", "number", "boolean"]},
}))]
pub(crate) struct Params {
    /// The target column to test.
    pub column: Option<Text>,
    /// For `not_null`: the target columns to test.
    #[schemars(length(min = 1))]
    pub columns: Option<Vec<Text>>,
    /// For `in_list`: the allowed values.
    #[schemars(length(min = 1), extend("items" = {"type": ["string", "number", "boolean", "null"]}))]
    pub values: Option<Vec<Text>>,
    /// For `regex`: a Java regular expression. Anchor it with `^` and `$` to test the whole value.
    pub pattern: Option<Text>,
    /// For `range`, `length` and `row_count`: the lowest allowed value.
    pub min: Option<Text>,
    /// For `range`, `length` and `row_count`: the highest allowed value.
    pub max: Option<Text>,
    /// For `freshness`: how old the newest value may be, by the run's clock.
    #[schemars(extend("examples" = ["90 minutes", "36h", "2 days", "1 month"]))]
    pub max_age: Option<Text>,
    /// For `format`: what the value must be.
    #[schemars(extend("examples" = crate::expr::Format::ALL.map(crate::expr::Format::name)))]
    pub is: Option<Text>,
    /// For `custom`: the name of a template in the integrity dictionary.
    pub rule: Option<Text>,
}

/// A condition on the table as a whole, which covers both incoming and stored rows.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "constraint")]
pub(crate) struct Constraint {
    /// The kind of constraint.
    #[serde(rename = "type")]
    #[schemars(required)]
    pub kind: Option<ConstraintType>,
    /// For `primary_key`, `unique` and `foreign_key`: the target columns.
    #[schemars(length(min = 1))]
    pub columns: Option<Vec<Text>>,
    /// For `foreign_key`: the table and columns that must hold the values.
    pub reference: Option<Reference>,
    /// For `check`: a Spark SQL condition that is true for a good row. NULL passes.
    pub check_expr: Option<Text>,
    /// In an integrity dictionary only: the tables that this applies to, as `name`, `schema.name` or
    /// `catalog.schema.name`. Default: all that name the file.
    #[schemars(length(min = 1))]
    pub tables: Option<Vec<Text>>,
    /// As in [`Rule`].
    #[serde(skip)]
    #[schemars(!skip, flatten)]
    _common: Common,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConstraintType {
    /// `columns` identify a row, and are never NULL.
    PrimaryKey,
    /// No two rows have the same `columns`. A row with a NULL in them passes.
    Unique,
    /// `columns` match a row of the `reference`. A row with a NULL in them passes.
    ForeignKey,
    /// `check_expr` is true, for stored rows too.
    Check,
    /// The source has no column that is undeclared and unused. ERROR or WARN.
    Structure,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Reference {
    /// The referenced table's catalog. Default: this table's.
    pub catalog: Option<Text>,
    /// The referenced table's schema. Default: this table's.
    pub schema: Option<Text>,
    /// The referenced table's name.
    #[schemars(required)]
    pub table: Option<Text>,
    /// Its columns, in the order of the constraint's own.
    #[schemars(required, length(min = 1))]
    pub columns: Option<Vec<Text>>,
}

/// An expression that rules of type `custom` fill in.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Template {
    /// A Spark SQL condition with `{placeholders}`. Each takes the param of that name, as a column's name
    /// or a literal.
    #[schemars(required)]
    pub expr: Option<Text>,
    /// Describes a valid row, for rules that have no description of their own.
    pub description: Option<Text>,
}
