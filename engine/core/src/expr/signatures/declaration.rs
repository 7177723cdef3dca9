//! Parses a declaration such as `substring|substr(text: string, start: int, length: int = 1) -> string`.

use super::Entry;
use super::parameter::ParameterKind;
use crate::expr::bind::{CallSite, TypedNode};
use crate::expr::error::Result;

/// One overload of a function, parsed from its entry in the function table.
#[derive(Clone)]
pub(in crate::expr) struct Signature {
    pub(super) entry: &'static Entry,
    names: &'static str,
    pub(super) parameters: Vec<Parameter>,
    /// The return type, or a description of one that depends on the arguments. With [`super::Rule::Is`], a description
    /// means the type of the first argument.
    pub(super) result: &'static str,
}

#[derive(Clone)]
pub(super) struct Parameter {
    pub name: &'static str,
    kind: ParameterKind,
    /// The default value, as SQL.
    default: Option<&'static str>,
    /// Written `kind...`: the last parameter, given any number of times.
    repeats: bool,
}

impl Signature {
    pub(super) fn read(entry: &'static Entry) -> Self {
        let (call, result) = entry.0.rsplit_once(") -> ").unwrap_or_default();
        let (names, parameters) = call.split_once('(').unwrap_or_default();
        let parameter = |text: &'static str| {
            let (name, rest) = text.split_once(": ")?;
            let (kind, default) =
                rest.split_once(" = ").map_or((rest, None), |(kind, sql)| (kind, Some(sql)));
            Some(Parameter {
                name,
                kind: ParameterKind(kind.trim_end_matches('.')),
                default,
                repeats: kind.ends_with("..."),
            })
        };
        Self { entry, names, parameters: parameters.split(", ").filter_map(parameter).collect(), result }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split('|')
    }

    /// The first name. Any others are aliases.
    pub(super) fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub(super) fn usage(&self, name: &str) -> String {
        let (call, _) = self.entry.0.rsplit_once(" -> ").unwrap_or_default();
        format!("{name}{}", &call[self.names.len()..])
    }

    pub(super) fn takes(&self, count: usize) -> bool {
        let required = self.parameters.iter().filter(|one| one.default.is_none() && !one.repeats).count();
        count >= required && (count <= self.parameters.len() || self.parameters.iter().any(|one| one.repeats))
    }

    fn kinds(&self) -> impl Iterator<Item = ParameterKind> {
        self.parameters
            .iter()
            .chain(self.parameters.last().into_iter().cycle())
            .map(|parameter| parameter.kind)
    }

    /// Returns the number of arguments that need a cast, or an error if one cannot be cast.
    pub(super) fn casts(&self, args: &[TypedNode]) -> Result<usize> {
        self.kinds().zip(args).map(|(kind, arg)| kind.needs_cast(arg).map(usize::from)).sum()
    }

    /// Fills in the defaults and casts the arguments.
    pub(super) fn coerce(&self, site: &CallSite, mut args: Vec<TypedNode>) -> Result<Vec<TypedNode>> {
        for default in self.parameters.iter().skip(args.len()).filter_map(|parameter| parameter.default) {
            args.push(site.sql(default, &[])?);
        }
        self.kinds().zip(args).map(|(kind, arg)| kind.coerce(arg)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::bind::Type;
    use crate::expr::signatures::{GROUPS, reads_clock};
    use crate::expr::{Scope, bind, parse};

    #[test]
    fn every_declaration_is_read_whole() {
        for entry in GROUPS.iter().flat_map(|(_, entries)| *entries) {
            let signature = Signature::read(entry);
            assert!(!signature.names.is_empty() && !signature.result.is_empty(), "{}", entry.0);
            assert_eq!(signature.parameters.len(), entry.0.matches(": ").count(), "{}", entry.0);
            for parameter in &signature.parameters {
                let known = parameter.kind.target(&Type::Null).is_some();
                assert!(known || ["array", "map"].contains(&parameter.kind.0), "{}", entry.0);
            }
        }
    }

    #[test]
    fn the_clock_is_known_before_binding() {
        let signatures = GROUPS.iter().flat_map(|(_, entries)| *entries).map(Signature::read);
        for name in signatures.filter(|one| one.takes(0)).flat_map(|one| one.names()) {
            let bound = bind(&parse(&format!("{name}()")).unwrap(), &Scope::new());
            assert_eq!(bound.is_ok_and(|expr| expr.reads_clock()), reads_clock(name), "{name}");
        }
    }
}
