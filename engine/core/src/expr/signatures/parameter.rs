//! Parameter types, and the coercion of arguments to them.

use crate::expr::bind::coerce::{cast, is_implicit};
use crate::expr::bind::{Type, TypedNode};
use crate::expr::error::{ExprError, Result, quote_user_text};
use crate::expr::regex::JavaRegex;
use crate::pattern::{Pattern, PatternError, Zone};
use crate::types::DataType;

/// What a parameter accepts: a type name, or one of the pseudo-types in [`WORDS`].
#[derive(Clone, Copy)]
pub(super) struct ParameterKind(pub &'static str);

/// The pseudo-types, each with its description for the reference.
pub(super) const WORDS: [(&str, &str); 11] = [
    ("any", "Any type."),
    ("letters", "As `string`, but not binary, which Spark would treat as bytes."),
    ("number", "Any kind of number, which keeps its type. Text becomes a double."),
    ("integer", "An int or a narrower integer, but not a bigint."),
    ("array", "Any array."),
    ("map", "Any map."),
    ("regex", "A Java regular expression."),
    ("pattern", "A date pattern to read."),
    ("layout", "A date pattern to write."),
    ("zone", "A time zone, such as `'Europe/Paris'` or `'+01:00'`."),
    ("charset", "`'UTF-8'`, `'US-ASCII'`, `'ISO-8859-1'`, `'UTF-16'`, `'UTF-16BE'` or `'UTF-16LE'`."),
];

impl ParameterKind {
    /// Returns the type that an argument of type `ty` is coerced to, or `None` if it is not accepted.
    pub fn target(self, ty: &Type) -> Option<Type> {
        let kept = |fits: bool| (fits || *ty == Type::Unknown).then(|| ty.clone());
        let target_type = match self.0 {
            "any" => return kept(true),
            "array" => return kept(matches!(ty, Type::Data(DataType::Array(_)))),
            "map" => return kept(matches!(ty, Type::Data(DataType::Map(..)))),
            "number" if *ty == Type::Null || ty.is_text() => DataType::Double,
            "number" => return kept(ty.is(DataType::is_number)),
            "integer" if ty.is(|own| own.is_number() && (!own.is_integer() || *own == DataType::BigInt)) => {
                return None;
            }
            "integer" => DataType::Int,
            "letters" if *ty == Type::Data(DataType::Binary) => return None,
            "letters" | "regex" | "pattern" | "layout" | "zone" | "charset" => DataType::String,
            name => name.parse().ok()?,
        };
        is_implicit(ty, &target_type).then_some(Type::Data(target_type))
    }

    pub fn needs_cast(self, arg: &TypedNode) -> Result<bool> {
        match self.target(&arg.ty) {
            // A source column is text more often than not.
            Some(target) if arg.is_unknown() => Ok(!target.is_text()),
            Some(target) => Ok(target != arg.ty),
            None => Err(arg.error(format!("expected {}, found {}", self.0, arg.ty))),
        }
    }

    pub fn coerce(self, arg: TypedNode) -> Result<TypedNode> {
        if let Some(text) = arg.constant_text() {
            self.check(text, &arg)?;
        }
        Ok(match self.target(&arg.ty) {
            Some(Type::Data(target_type)) => cast(arg, &target_type),
            _ => arg,
        })
    }

    /// Validates a constant argument at bind time, because an invalid one would fail every row.
    fn check(self, text: &str, arg: &TypedNode) -> Result<()> {
        let placed = |error: PatternError| ExprError { help: error.help, ..arg.error(error.message) };
        match self.0 {
            "pattern" => Pattern::for_parsing(text).map(drop).map_err(placed),
            "layout" => Pattern::for_formatting(text).map(drop).map_err(placed),
            "regex" => JavaRegex::new(text).map(drop).map_err(|cause| {
                let help =
                    "in quotes a backslash is written twice, as in '\\\\d', or once after an r, as in r'\\d'";
                arg.error(format!("bad regular expression: {cause}")).with_help(help)
            }),
            "zone" if Zone::parse(text).is_none() => Err(arg
                .error(format!("unknown time zone {}", quote_user_text(text)))
                .with_help("write it like 'Europe/Paris' or '+01:00'")
                .or_suggest(text, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()))),
            "charset" if crate::expr::value::Charset::named(text).is_none() => Err(arg
                .error(format!("unknown character set {}", quote_user_text(text)))
                .with_help("use 'UTF-8'")),
            _ => Ok(()),
        }
    }
}
