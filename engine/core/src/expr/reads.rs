//! Expression analysis for column lineage: how each column affects the result, and the SQL with its literals masked.

use super::Value;
use super::ast::{Ast, Form};
use super::effect::{Effect, masks};
use crate::redact::MASK;
use crate::types::DataType;

/// One reference to a column, with its effect on the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ColumnRead<'a> {
    pub name: &'a str,
    pub effect: Effect,
    pub masked: bool,
}

/// Functions whose later arguments are sizes and positions, never values of a column.
const SIZED: [&str; 6] = ["left", "right", "round", "sha2", "substr", "substring"];

impl Ast {
    /// Returns every column reference, in order.
    pub fn reads(&self) -> Vec<ColumnRead<'_>> {
        if let Form::Name(name) = &self.form {
            return vec![ColumnRead { name, effect: Effect::Identity, masked: false }];
        }
        let hides = matches!(&self.form, Form::Call(name) if masks(name));
        let mut reads = Vec::new();
        for (at, arg) in self.args.iter().enumerate() {
            for read in arg.reads() {
                let through = |&next| ColumnRead {
                    effect: read.effect.then(next),
                    masked: read.masked || hides,
                    ..read
                };
                for read in self.effects_of(at).iter().map(through) {
                    if !reads.contains(&read) {
                        reads.push(read);
                    }
                }
            }
        }
        reads
    }

    fn effects_of(&self, at: usize) -> &'static [Effect] {
        match self.form {
            Form::Call(ref name) => Effect::of_argument(name, at, self.args.len()),
            Form::Case { operand, otherwise } => {
                let is_else = otherwise && at + 1 == self.args.len();
                let is_then = at.checked_sub(usize::from(operand)).is_some_and(|position| position % 2 == 1);
                if is_else || is_then { &[Effect::Transformation] } else { &[Effect::Conditional] }
            }
            _ => &[Effect::Transformation],
        }
    }

    /// Returns a copy with the literals masked. A literal next to a sensitive column may be one of its values, or a
    /// salt.
    pub fn without_literals(&self) -> Self {
        let mut ast = self.clone();
        ast.hide_literals();
        ast
    }

    fn hide_literals(&mut self) {
        match &self.form {
            Form::Literal(Value::Boolean(_), _) => {}
            Form::Literal(..) => self.form = Form::Literal(Value::Text(MASK.to_owned()), DataType::String),
            Form::Call(name) if name == "secret" => {}
            Form::Call(name) if SIZED.contains(&name.as_str()) => {
                self.args.iter_mut().take(1).for_each(Self::hide_literals);
            }
            _ => self.args.iter_mut().for_each(Self::hide_literals),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::expr::parse;

    #[test]
    fn a_name_gives_its_value_or_only_chooses_one() {
        for (sql, expected) in [
            ("a", "a copy"),
            ("a + b.c", "a computed, b computed"),
            ("CASE a WHEN b THEN c ELSE d END", "a condition, b condition, c computed, d computed"),
            ("CASE WHEN a > 0 THEN b END", "a condition, b computed"),
            ("upper(if(a, b, 'x'))", "a condition, b computed"),
            ("coalesce(a, b)", "a computed, a condition, b computed"),
            ("md5(trim(a)) || b", "a computed masked, b computed"),
        ] {
            let ast = parse(sql).unwrap();
            let describe = |read: super::ColumnRead| {
                format!("{} {}{}", read.name, read.effect, if read.masked { " masked" } else { "" })
            };
            assert_eq!(
                ast.reads().into_iter().map(describe).collect::<Vec<_>>().join(", "),
                expected,
                "{sql}"
            );
        }
    }

    #[test]
    fn only_sizes_and_the_names_of_secrets_are_left() {
        let ast = parse("if(pin = 1234, sha2(concat('salt', secret('KEY'), pin), 256), NULL)").unwrap();
        let expected = "if(pin = '***', sha2(concat('***', secret('KEY'), pin), 256), NULL)";
        assert_eq!(ast.without_literals().to_string(), expected);
    }
}
