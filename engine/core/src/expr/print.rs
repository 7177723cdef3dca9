//! Prints an expression as canonical SQL, which parses back to the same tree.

use std::fmt::{self, Formatter, Write};

use super::ast::{Ast, Chain, Form, Precedence, Prefix, Test};
use super::value::{Value, date_text, decimal_text, double_text, float_text, timestamp_text};
use crate::types::{DataType, backticked, quote_field};

/// The words that the parser would not take as a column's name everywhere.
const RESERVED: [&str; 24] = [
    "all",
    "and",
    "any",
    "both",
    "case",
    "current_date",
    "current_timestamp",
    "distinct",
    "else",
    "end",
    "false",
    "from",
    "in",
    "interval",
    "is",
    "leading",
    "not",
    "null",
    "or",
    "select",
    "then",
    "trailing",
    "true",
    "when",
];

/// Returns a column name as SQL, in backticks if it needs them.
pub fn quote_name(name: &str) -> String {
    if RESERVED.iter().any(|word| name.eq_ignore_ascii_case(word)) {
        backticked(name)
    } else {
        quote_field(name)
    }
}

/// Returns `text` as a SQL string literal, with every control character escaped.
pub fn quote_text(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if c.is_control() => quoted.push_str(&format!("\\u{:04X}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted.replace("${", r"$\u007B") + "'"
}

pub(super) fn literal(value: &Value, data_type: &DataType) -> String {
    match (value, data_type) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Boolean(value), _) => value.to_string(),
        (Value::Text(text), _) => quote_text(text),
        (Value::Bytes(bytes), _) => format!("X'{}'", super::value::hex(bytes).to_uppercase()),
        (Value::Float(value), DataType::Float) => format!("{}F", float_text(*value as f32)),
        (Value::Float(value), _) => format!("{}D", double_text(*value)),
        (Value::Decimal(value), DataType::Decimal { scale: scale @ 1.., .. }) => decimal_text(*value, *scale),
        (Value::Decimal(value), _) => format!("{value}BD"),
        (Value::Integer(value), DataType::TinyInt) => format!("{value}Y"),
        (Value::Integer(value), DataType::SmallInt) => format!("{value}S"),
        (Value::Integer(value), DataType::BigInt) if i32::try_from(*value).is_ok() => format!("{value}L"),
        (Value::Integer(days), DataType::Date) => {
            format!("DATE '{}'", date_text(*days as i32).unwrap_or_default())
        }
        (Value::Integer(micros), DataType::Timestamp | DataType::TimestampNtz) => {
            format!(
                "{} '{}'",
                data_type.to_string().to_uppercase(),
                timestamp_text(*micros).unwrap_or_default()
            )
        }
        (Value::Integer(value), _) => value.to_string(),
    }
}

impl fmt::Display for Ast {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let args = self.args.as_slice();
        match &self.form {
            Form::Null | Form::Literal(..) | Form::Interval(..) | Form::Name(_) | Form::NameOrText(_) => {
                f.write_str(&leaf(&self.form))
            }
            Form::Field(_)
            | Form::Index
            | Form::Row
            | Form::Call(_)
            | Form::UnitCall { .. }
            | Form::Cast { .. } => bracketed(f, &self.form, args),
            Form::Aggregate { name, distinct, filtered } => aggregate(f, name, *distinct, *filtered, args),
            Form::Prefix(prefix) => prefixed(f, *prefix, args),
            Form::Infix(infix) => joined(f, infix.symbol(), self.form.precedence(), args),
            Form::Chain(Chain::And) => joined(f, "AND", Precedence::And, args),
            Form::Chain(Chain::Or) => joined(f, "OR", Precedence::Or, args),
            Form::Chain(Chain::Concat) => joined(f, "||", Precedence::Sum, args),
            Form::Test { test, negated } => tested(f, *test, *negated, args),
            Form::Case { operand, otherwise } => case(f, *operand, *otherwise, args),
        }
    }
}

fn leaf(form: &Form) -> String {
    match form {
        Form::Literal(value, data_type) => literal(value, data_type),
        Form::Interval(count, kind) => kind.literal(*count),
        Form::Name(name) => quote_name(name),
        Form::NameOrText(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        _ => "NULL".to_owned(),
    }
}

fn operand(f: &mut Formatter<'_>, ast: &Ast, parenthesised: bool) -> fmt::Result {
    if parenthesised { write!(f, "({ast})") } else { fmt::Display::fmt(ast, f) }
}

fn list(f: &mut Formatter<'_>, args: &[Ast]) -> fmt::Result {
    for (index, arg) in args.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        fmt::Display::fmt(arg, f)?;
    }
    f.write_char(')')
}

fn is_number(ast: &Ast) -> bool {
    matches!(&ast.form, Form::Literal(_, data_type) if data_type.is_number())
}

fn bracketed(f: &mut Formatter<'_>, form: &Form, args: &[Ast]) -> fmt::Result {
    match (form, args) {
        (Form::Field(name), [parent]) => {
            operand(f, parent, parent.form.precedence() < Precedence::Atom || is_number(parent))?;
            write!(f, ".{}", quote_field(name))
        }
        (Form::Index, [parent, index]) => {
            operand(f, parent, parent.form.precedence() < Precedence::Atom)?;
            write!(f, "[{index}]")
        }
        (Form::Cast { to, lenient }, [value]) => {
            write!(f, "{}({value} AS {to})", if *lenient { "TRY_CAST" } else { "CAST" })
        }
        // After `position(` a bare IN belongs to the call.
        (Form::Call(name), [first, rest @ ..])
            if name == "position" && first.form.precedence() <= Precedence::Test =>
        {
            write!(f, "position(({first}){}", if rest.is_empty() { "" } else { ", " })?;
            list(f, rest)
        }
        (Form::Call(name), _) => write!(f, "{name}(").and_then(|()| list(f, args)),
        (Form::UnitCall { difference, unit }, _) => {
            write!(f, "timestamp{}({}, ", if *difference { "diff" } else { "add" }, unit.name())?;
            list(f, args)
        }
        _ => f.write_char('(').and_then(|()| list(f, args)),
    }
}

fn aggregate(f: &mut Formatter<'_>, name: &str, distinct: bool, filtered: bool, args: &[Ast]) -> fmt::Result {
    let (args, filter) = args.split_at(args.len() - usize::from(filtered));
    write!(
        f,
        "{name}({}{}",
        if distinct { "DISTINCT " } else { "" },
        if args.is_empty() { "*" } else { "" }
    )?;
    list(f, args)?;
    filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {filter})"))
}

fn prefixed(f: &mut Formatter<'_>, prefix: Prefix, args: &[Ast]) -> fmt::Result {
    f.write_str(match prefix {
        Prefix::Not => "NOT ",
        Prefix::Plus => "+",
        Prefix::Minus => "-",
        Prefix::Invert => "~",
    })?;
    args.iter()
        .try_for_each(|arg| operand(f, arg, arg.form.precedence() < Precedence::Atom || is_number(arg)))
}

fn joined(f: &mut Formatter<'_>, symbol: &str, precedence: Precedence, args: &[Ast]) -> fmt::Result {
    for (index, arg) in args.iter().enumerate() {
        if index > 0 {
            write!(f, " {symbol} ")?;
        }
        let own = arg.form.precedence();
        operand(
            f,
            arg,
            own < precedence || (own == precedence && (index > 0 || precedence == Precedence::Compare)),
        )?;
    }
    Ok(())
}

fn tested(f: &mut Formatter<'_>, test: Test, negated: bool, args: &[Ast]) -> fmt::Result {
    let side =
        |f: &mut Formatter<'_>, ast: &Ast| operand(f, ast, ast.form.precedence() <= Precedence::Compare);
    let Some((subject, rest)) = args.split_first() else { return Ok(()) };
    let not = if negated { "NOT " } else { "" };
    side(f, subject)?;
    match test {
        Test::Null => write!(f, " IS {not}NULL"),
        Test::Unknown => write!(f, " IS {not}UNKNOWN"),
        Test::Is(truth) => write!(f, " IS {not}{}", if truth { "TRUE" } else { "FALSE" }),
        Test::DistinctFrom => write!(f, " IS {not}DISTINCT FROM "),
        Test::Between => write!(f, " {not}BETWEEN "),
        Test::Regex => write!(f, " {not}RLIKE "),
        Test::In => write!(f, " {not}IN "),
        Test::Like { fold_case, .. } => write!(f, " {not}{}LIKE ", if fold_case { "I" } else { "" }),
    }?;
    let opening = match test {
        Test::In => "(",
        Test::Like { among: Some(Chain::And), .. } => "ALL (",
        Test::Like { among: Some(_), .. } => "ANY (",
        _ => "",
    };
    if !opening.is_empty() {
        return f.write_str(opening).and_then(|()| list(f, rest));
    }
    for (index, arg) in rest.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { " AND " })?;
        side(f, arg)?;
    }
    match test {
        Test::Like { escape, .. } if escape != '\\' => {
            write!(f, " ESCAPE {}", quote_text(&escape.to_string()))
        }
        _ => Ok(()),
    }
}

fn case(f: &mut Formatter<'_>, operand: bool, otherwise: bool, args: &[Ast]) -> fmt::Result {
    f.write_str("CASE ")?;
    for (index, arg) in args.iter().enumerate() {
        f.write_str(match index.checked_sub(usize::from(operand)) {
            None => "",
            Some(_) if otherwise && index + 1 == args.len() => "ELSE ",
            Some(position) if position % 2 == 0 => "WHEN ",
            Some(_) => "THEN ",
        })?;
        write!(f, "{arg} ")?;
    }
    f.write_str("END")
}
