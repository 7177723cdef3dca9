//! The table of scalar functions, which drives binding, error messages and the function reference.
//!
//! Each `Entry` has a declaration, which is parsed into a `Signature`, and a `Rule` that lowers a call. `call` picks
//! the overload, coerces the arguments and applies the rule.

mod collections;
mod conditions;
mod declaration;
mod hashes;
mod numbers;
mod parameter;
mod reference;
mod refused;
mod texts;
mod times;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use reference::reference;
pub(super) use refused::unknown;

use self::declaration::Signature;
use super::bind::{CallSite, TypedNode};
use super::error::{Result, Span};
use super::op::Op;
use crate::types::DataType;

/// A declaration in the syntax of [`Signature::read`], the rule that lowers a call, and the description for the
/// reference. Entries with the same name are overloads.
type Entry = (&'static str, Rule, &'static str);

/// How a call is lowered to operations.
enum Rule {
    /// One operation on the coerced arguments, which returns the declared type.
    Is(Op),
    /// The kernel of the same name in `ingestia-eval`'s `native.rs`, which returns the declared type.
    Native,
    /// A definition in SQL, in which the parameters' names stand for the coerced arguments.
    Sql(&'static str),
    /// The named function, returning NULL instead of raising an error.
    Try(&'static str),
    /// A custom binder, for a result whose type depends on the arguments.
    With(fn(&CallSite, Vec<TypedNode>) -> Result<TypedNode>),
}

static GROUPS: [(&str, &[Entry]); 7] = [
    ("NULL and conditions", conditions::FUNCTIONS),
    ("Text", texts::FUNCTIONS),
    ("Regular expressions and JSON", texts::SEARCHES),
    ("Hashes and encodings", hashes::FUNCTIONS),
    ("Numbers", numbers::FUNCTIONS),
    ("Dates and times", times::FUNCTIONS),
    ("Arrays, maps and structs", collections::FUNCTIONS),
];

static BY_NAME: LazyLock<HashMap<&str, Vec<Signature>>> = LazyLock::new(|| {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for signature in GROUPS.iter().flat_map(|(_, entries)| *entries).map(Signature::read) {
        for name in signature.names() {
            by_name.entry(name).or_default().push(signature.clone());
        }
    }
    by_name
});

/// The functions that a query over the lake may call too: those on text, JSON and bytes, and `div`.
pub fn query_functions() -> impl Iterator<Item = &'static str> {
    let entries = [texts::FUNCTIONS, texts::SEARCHES, hashes::FUNCTIONS].into_iter().flatten();
    entries.flat_map(|entry| Signature::read(entry).names()).chain(["div"])
}

/// The names of the functions that need a native kernel.
pub fn native_functions() -> impl Iterator<Item = &'static str> {
    let entries = GROUPS.iter().flat_map(|(_, entries)| *entries);
    entries.filter(|entry| matches!(entry.1, Rule::Native)).map(|entry| Signature::read(entry).name())
}

pub(super) fn reads_clock(name: &str) -> bool {
    times::CLOCKS.contains(&name)
}

pub(super) fn overloads(name: &str, span: &Span) -> Result<&'static [Signature]> {
    BY_NAME.get(name).map(Vec::as_slice).ok_or_else(|| unknown(name, span))
}

/// Binds a call to the overload that needs the fewest casts. The first one wins a tie.
pub(super) fn call(site: &CallSite, name: &str, args: Vec<TypedNode>) -> Result<TypedNode> {
    let all = overloads(name, &site.span)?;
    let usage =
        || format!("write {}", all.iter().map(|one| one.usage(name)).collect::<Vec<_>>().join(" or "));
    let counted: Vec<_> = all.iter().filter(|one| one.takes(args.len())).collect();
    let fitting: Vec<_> = counted.iter().filter_map(|one| Some((one.casts(&args).ok()?, *one))).collect();
    let Some((_, chosen)) = fitting.iter().min_by_key(|(casts, _)| *casts) else {
        let type_error = counted.first().and_then(|one| one.casts(&args).err());
        let count = format!(
            "`{name}` does not take {} argument{}",
            args.len(),
            if args.len() == 1 { "" } else { "s" }
        );
        return Err(type_error.unwrap_or_else(|| site.error(count)).with_help(usage()));
    };
    let undecided =
        args.iter().any(TypedNode::is_unknown) && fitting.iter().any(|(_, one)| one.result != chosen.result);
    let args = chosen.coerce(site, args)?;
    if undecided { Ok(site.unresolved(args, None)) } else { chosen.lower(site, args) }
}

impl Signature {
    fn lower(&self, site: &CallSite, args: Vec<TypedNode>) -> Result<TypedNode> {
        let declared: Option<DataType> = self.result.parse().ok();
        match &self.entry.1 {
            Rule::Sql(definition) => {
                let arguments: Vec<_> =
                    self.parameters.iter().map(|parameter| parameter.name).zip(args).collect();
                site.sql(definition, &arguments)
            }
            Rule::Try(name) => call(&CallSite { lenient: true, ..site.clone() }, name, args),
            _ if args.iter().any(TypedNode::is_unknown) => Ok(site.unresolved(args, declared)),
            Rule::With(rule) => rule(site, args),
            Rule::Is(op) => Ok(single_op(site, op.clone(), args, declared)),
            Rule::Native => Ok(single_op(site, Op::Native(self.name()), args, declared)),
        }
    }
}

/// A call of one operation. Without a declared type, it returns that of its first argument.
fn single_op(site: &CallSite, op: Op, args: Vec<TypedNode>, declared: Option<DataType>) -> TypedNode {
    let result = declared.or_else(|| args.first().map(|first| first.node.data_type.clone()));
    site.node(op, args, result.unwrap_or(DataType::String))
}
