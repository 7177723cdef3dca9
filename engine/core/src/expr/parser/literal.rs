//! Parses literals, and gives each the type that Spark gives it.

use super::Parser;
use crate::expr::ast::Form;
use crate::expr::error::{ExprError, Result, quote_user_text};
use crate::expr::interval::Interval;
use crate::expr::lexer::Token;
use crate::expr::op::TimeUnit;
use crate::expr::value::{Value, parse_decimal};
use crate::types::DataType;

impl Parser<'_> {
    pub(super) fn literal(&mut self) -> Result<Option<Form>> {
        if let Some(text) = self.string() {
            return Ok(Some(Form::Literal(Value::Text(text), DataType::String)));
        }
        let before_text = matches!(self.peek(1), Token::Text { .. });
        let form = match self.peek(0) {
            Token::Number { .. } | Token::Symbol("-") => return self.number().map(Some),
            Token::Bytes(bytes) => Form::Literal(Value::Bytes(bytes.clone()), DataType::Binary),
            Token::Word(word) => match word.to_ascii_uppercase().as_str() {
                "NULL" => Form::Null,
                word @ ("TRUE" | "FALSE") => Form::Literal(Value::Boolean(word == "TRUE"), DataType::Boolean),
                "DATE" | "TIMESTAMP" | "TIMESTAMP_LTZ" | "TIMESTAMP_NTZ" if before_text => {
                    return self.time().map(Some);
                }
                "INTERVAL" if before_text || self.amount_and_unit(1).is_some() => {
                    return self.interval().map(Some);
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        self.advance();
        Ok(Some(form))
    }

    /// Parses a string literal. Spark concatenates adjacent ones.
    pub(super) fn string(&mut self) -> Option<String> {
        let mut joined = None;
        while let Token::Text { value, .. } = self.peek(0) {
            joined.get_or_insert_with(String::new).push_str(value);
            self.advance();
        }
        joined
    }

    fn number(&mut self) -> Result<Form> {
        let start = self.span().start;
        let sign = if self.eat("-") { "-" } else { "" };
        let Token::Number { digits, suffix } = *self.peek(0) else { return Err(self.expected("a number")) };
        self.advance();
        let (value, data_type) = number(&format!("{sign}{digits}"), &suffix.to_ascii_uppercase())
            .ok_or_else(|| {
                let span = self.since(start);
                ExprError::new(
                    format!("{} does not fit its type", quote_user_text(&self.text[span.clone()])),
                    &span,
                )
                .with_help(
                    "an exact number has at most 38 digits; one with an exponent, as in 1e40, is a double",
                )
            })?;
        Ok(Form::Literal(value, data_type))
    }

    fn time(&mut self) -> Result<Form> {
        let start = self.span().start;
        let data_type = self.data_type(0)?;
        let text = self.string().unwrap_or_default();
        let value = Value::from_text(&text, &data_type).ok_or_else(|| {
            ExprError::new(format!("{} is not a {data_type}", quote_user_text(&text)), &self.since(start))
                .with_help("write DATE '2024-01-31' or TIMESTAMP '2024-01-31 13:45:00'")
        })?;
        Ok(Form::Literal(value, data_type))
    }

    /// Looks for an amount and its unit `ahead` tokens past the cursor. Also returns the number of tokens that they
    /// take.
    fn amount_and_unit(&self, ahead: usize) -> Option<((String, TimeUnit), usize)> {
        let sign = ["-", "+"].into_iter().find(|sign| self.peek_is(ahead, sign)).unwrap_or("");
        let amount = match self.peek(ahead + sign.len()) {
            Token::Number { digits, suffix: "" } => format!("{sign}{digits}"),
            Token::Text { value, .. } if sign.is_empty() => value.clone(),
            _ => return None,
        };
        let Token::Word(word) = self.peek(ahead + sign.len() + 1) else { return None };
        Some(((amount, interval_unit(word)?), sign.len() + 2))
    }

    fn interval(&mut self) -> Result<Form> {
        let start = self.span().start;
        self.advance();
        let mut parts = Vec::new();
        while let Some((part, width)) = self.amount_and_unit(0) {
            parts.push(part);
            self.at += width;
        }
        let interval = match parts.as_slice() {
            [] => self.string().and_then(|text| Interval::from_units(&units_in(&text)?)),
            [(text, first)] if self.eat("TO") => interval_unit(&self.name("a unit")?)
                .and_then(|last| Interval::from_fields(text, *first, last)),
            _ => Interval::from_units(&parts),
        };
        interval.map(|(count, kind)| Form::Interval(count, kind)).ok_or_else(|| {
            ExprError::new("this is not an interval", &self.since(start)).with_help(
                "write INTERVAL 90 MINUTES or INTERVAL '1 02:30' DAY TO MINUTE; \
                 add months and days as two intervals",
            )
        })
    }
}

fn interval_unit(word: &str) -> Option<TimeUnit> {
    TimeUnit::named(word.strip_suffix(['s', 'S']).unwrap_or(word)).filter(|unit| *unit != TimeUnit::Quarter)
}

/// Splits a string such as `'1 day 2 hours'` into amounts and units.
fn units_in(text: &str) -> Option<Vec<(String, TimeUnit)>> {
    let words: Vec<_> =
        text.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval")).collect();
    words.chunks(2).map(|pair| Some((pair[0].to_owned(), interval_unit(pair.get(1)?)?))).collect()
}

fn number(text: &str, suffix: &str) -> Option<(Value, DataType)> {
    let typed = |data_type| Some((Value::from_text(text, &data_type)?, data_type));
    let finite = |(value, _): &(Value, DataType)| matches!(value, Value::Float(float) if float.is_finite());
    match suffix {
        "Y" => typed(DataType::TinyInt),
        "S" => typed(DataType::SmallInt),
        "L" => typed(DataType::BigInt),
        "F" => typed(DataType::Float).filter(finite),
        "BD" => decimal(text),
        _ if suffix == "D" || text.contains(['e', 'E']) => typed(DataType::Double).filter(finite),
        _ => typed(DataType::Int).or_else(|| typed(DataType::BigInt)).or_else(|| decimal(text)),
    }
}

fn decimal(text: &str) -> Option<(Value, DataType)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = u8::try_from((places as i64 - i64::from(exponent.parse::<i32>().ok()?)).max(0)).ok()?;
    let unscaled = parse_decimal(text, scale)?;
    let precision = Value::digits(unscaled).max(scale);
    (precision <= DataType::MAX_PRECISION)
        .then_some((Value::Decimal(unscaled), DataType::Decimal { precision, scale }))
}
