//! The syntax tree of an expression, before binding.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::error::{ExprError, Result, Span};
use super::interval::Interval;
use super::op::{Comparison, TimeUnit};
use super::signatures;
use super::value::Value;
use crate::types::DataType;

/// How deeply operators and calls may nest. A chain of AND, OR or `||` counts once.
pub(super) const MAX_HEIGHT: usize = 200;

/// An expression as written, its names not yet resolved. It prints as canonical SQL.
#[derive(Debug, Clone)]
pub struct Ast {
    pub(super) form: Form,
    pub(super) args: Vec<Ast>,
    pub(super) span: Span,
    height: usize,
}

/// The kind of an [`Ast`] node. The operands are in `Ast::args`.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Form {
    Null,
    Literal(Value, DataType),
    Interval(i64, Interval),
    Name(String),
    /// A double-quoted token in a stored CHECK constraint: a column to delta-rs, but a string to Spark.
    NameOrText(String),
    Field(String),
    Index,
    /// `(a, b)`, which is compared by position.
    Row,
    /// The name is in lower case.
    Call(String),
    /// An aggregate call. `count(*)` has no argument, and a FILTER condition is the last argument.
    Aggregate {
        name: String,
        distinct: bool,
        filtered: bool,
    },
    /// `timestampadd(DAY, …)` or `timestampdiff(DAY, …)`.
    UnitCall {
        difference: bool,
        unit: TimeUnit,
    },
    Cast {
        to: DataType,
        lenient: bool,
    },
    Prefix(Prefix),
    Infix(Infix),
    /// Two or more arguments.
    Chain(Chain),
    Test {
        test: Test,
        negated: bool,
    },
    /// Arguments: the operand if any, then pairs of WHEN and THEN, then ELSE if any.
    Case {
        operand: bool,
        otherwise: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Prefix {
    Not,
    Plus,
    Minus,
    Invert,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Infix {
    Compare(Comparison),
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

impl Infix {
    pub(super) const ARITHMETIC: [Self; 12] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::IntegerDivide,
        Self::Remainder,
        Self::BitAnd,
        Self::BitOr,
        Self::BitXor,
        Self::ShiftLeft,
        Self::ShiftRight,
        Self::ShiftRightUnsigned,
    ];

    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Compare(comparison) => comparison.symbol(),
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegerDivide => "DIV",
            Self::Remainder => "%",
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::ShiftRightUnsigned => ">>>",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Chain {
    And,
    Or,
    Concat,
}

/// A predicate on the first argument.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Test {
    Null,
    Is(bool),
    Unknown,
    DistinctFrom,
    Between,
    In,
    Regex,
    /// With `among`, ANY (as OR) or ALL (as AND) of a list of patterns.
    Like {
        fold_case: bool,
        escape: char,
        among: Option<Chain>,
    },
}

/// Operator precedence, from lowest to highest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Any,
    Or,
    And,
    Not,
    Test,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Atom,
}

impl Form {
    pub(super) fn precedence(&self) -> Precedence {
        match self {
            Self::Chain(Chain::Or) => Precedence::Or,
            Self::Chain(Chain::And) => Precedence::And,
            Self::Prefix(Prefix::Not) => Precedence::Not,
            Self::Test { .. } => Precedence::Test,
            Self::Infix(Infix::Compare(_)) => Precedence::Compare,
            Self::Infix(Infix::BitOr) => Precedence::BitOr,
            Self::Infix(Infix::BitXor) => Precedence::BitXor,
            Self::Infix(Infix::BitAnd) => Precedence::BitAnd,
            Self::Infix(Infix::ShiftLeft | Infix::ShiftRight | Infix::ShiftRightUnsigned) => {
                Precedence::Shift
            }
            Self::Infix(Infix::Add | Infix::Subtract) | Self::Chain(Chain::Concat) => Precedence::Sum,
            Self::Infix(_) => Precedence::Product,
            Self::Prefix(_) => Precedence::Sign,
            _ => Precedence::Atom,
        }
    }
}

impl Ast {
    /// Every column name as written, in order, with repeats. In `a.b` the name is `a`.
    pub fn names(&self) -> Vec<(&str, Span)> {
        self.walk()
            .filter_map(|ast| match &ast.form {
                Form::Name(name) => Some((name.as_str(), ast.span.clone())),
                _ => None,
            })
            .collect()
    }

    pub fn reads_clock(&self) -> bool {
        self.walk().any(|ast| matches!(&ast.form, Form::Call(name) if ast.args.is_empty() && signatures::reads_clock(name)))
    }

    pub fn reads_secret(&self) -> bool {
        self.walk().any(|ast| matches!(&ast.form, Form::Call(name) if name == "secret"))
    }

    /// Replaces each secret with its name as a literal, and adds the name to `names`.
    pub fn replace_secrets_with_names(&mut self, names: &mut BTreeSet<String>) {
        match &self.form {
            Form::Call(name) if name == "secret" && self.args.len() == 1 => {
                *self = self.args.remove(0);
                if let Form::Literal(Value::Text(name), _) = &self.form {
                    names.insert(name.clone());
                }
            }
            _ => self.args.iter_mut().for_each(|arg| arg.replace_secrets_with_names(names)),
        }
    }

    pub(super) fn leaf(form: Form, span: Span) -> Self {
        Self { form, args: Vec::new(), span, height: 1 }
    }

    pub(super) fn new(form: Form, args: Vec<Self>, span: Span) -> Result<Self> {
        let mut ast = Self::leaf(form, span);
        args.into_iter().try_for_each(|arg| ast.push(arg))?;
        Ok(ast)
    }

    pub(super) fn push(&mut self, arg: Self) -> Result<()> {
        self.height = self.height.max(arg.height + 1);
        self.span.end = self.span.end.max(arg.span.end);
        self.args.push(arg);
        if self.height > MAX_HEIGHT { Err(too_deep(&self.span)) } else { Ok(()) }
    }

    pub(super) fn without_args(&self) -> Self {
        Self { height: self.height, ..Self::leaf(self.form.clone(), self.span.clone()) }
    }

    pub(super) fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|ast| pending.extend(ast.args.iter().rev())))
    }
}

pub(super) fn too_deep(span: &Span) -> ExprError {
    ExprError::new(format!("the expression nests more than {MAX_HEIGHT} levels deep"), span)
        .with_help("compute a part of it in a column of its own")
}

/// Equality ignores source spans.
impl PartialEq for Ast {
    fn eq(&self, other: &Self) -> bool {
        self.form == other.form && self.args == other.args
    }
}

impl Serialize for Ast {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
