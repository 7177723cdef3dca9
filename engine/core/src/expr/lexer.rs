//! Splits text into tokens, and reads Spark's string escapes.

use super::error::{ExprError, Result, Span, quote_user_text};

/// The longest expression, in bytes.
const MAX_LENGTH: usize = 1 << 20;

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 34] = [
    "<=>", ">>>", "<=", ">=", "<>", "!=", "==", "!<", "!>", "||", "::", "<<", ">>", "->", "=>", "(", ")",
    "[", "]", ",", ".", ":", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Backticked(String),
    Text {
        value: String,
        quote: char,
    },
    /// The digits, and the letters after them that give the type.
    Number {
        digits: &'a str,
        suffix: &'a str,
    },
    Bytes(Vec<u8>),
    Symbol(&'static str),
    End,
}

/// Tokenizes `text`. The last token is always [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Span)>> {
    if text.len() > MAX_LENGTH {
        let error = ExprError::new("the expression is longer than 1 MiB", &(0..0));
        return Err(error.with_help("put a long list of values in a table, and use a foreign key"));
    }
    let mut lexer = Lexer { text, at: 0 };
    let mut tokens: Vec<(Token<'_>, Span)> = Vec::new();
    loop {
        lexer.skip_blanks()?;
        let start = lexer.at;
        let Some(first) = lexer.rest().chars().next() else {
            tokens.push((Token::End, start..start));
            return Ok(tokens);
        };
        let token = lexer.token(first)?;
        if matches!(token, Token::Text { .. }) && holds_variable(&text[start..lexer.at]) {
            return Err(ExprError::new(
                "Spark takes `${…}` out of a text, as one of its variables",
                &(start..lexer.at),
            )
            .with_help(
                "read the environment with secret('NAME'), and name a group by its number, as in $1",
            ));
        }
        tokens.push((token, start..lexer.at));
    }
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

fn holds_variable(text: &str) -> bool {
    text.split(char::is_whitespace)
        .any(|word| word.split_once("${").is_some_and(|(_, rest)| rest.contains('}')))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !predicate(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        self.at += if found { prefix.len() } else { 0 };
        found
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.take_while(char::is_whitespace);
            let start = self.at;
            if self.eat("--") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if self.eat("/*") {
                let unclosed = || ExprError::new("this comment is never closed", &(start..start + 2));
                self.at += self.rest().find("*/").ok_or_else(unclosed)? + 2;
            } else {
                return Ok(());
            }
        }
    }

    fn token(&mut self, first: char) -> Result<Token<'a>> {
        let start = self.at;
        let second = self.rest().chars().nth(1);
        match (first, second) {
            ('`', _) => self.quoted(Escapes::Doubled).map(Token::Backticked),
            (quote @ ('\'' | '"'), _) => Ok(Token::Text { value: self.quoted(Escapes::All)?, quote }),
            ('r' | 'R', Some('\'' | '"')) => {
                self.at += 1;
                Ok(Token::Text { value: self.quoted(Escapes::None)?, quote: '\'' })
            }
            ('x' | 'X', Some('\'' | '"')) => {
                self.at += 1;
                let bytes = super::value::unhex(&self.quoted(Escapes::None)?);
                let error = || ExprError::new("a binary literal holds only hex digits", &(start..self.at));
                bytes.map(Token::Bytes).ok_or_else(error)
            }
            ('0'..='9', _) | ('.', Some('0'..='9')) => self.number(),
            _ if is_word(first) => Ok(Token::Word(self.take_while(is_word))),
            _ => match SYMBOLS.into_iter().chain(["="]).find(|symbol| self.eat(symbol)) {
                Some(symbol) => Ok(Token::Symbol(symbol)),
                None => Err(unexpected_character(first, start)),
            },
        }
    }

    fn number(&mut self) -> Result<Token<'a>> {
        let start = self.at;
        self.take_while(|c| c.is_ascii_digit());
        if self.eat(".") {
            self.take_while(|c| c.is_ascii_digit());
        }
        let mantissa_end = self.at;
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            if self.take_while(|c| c.is_ascii_digit()).is_empty() {
                self.at = mantissa_end;
            }
        }
        let digits = &self.text[start..self.at];
        let suffix = self.take_while(is_word);
        let whole = &self.text[start..self.at];
        if ["", "l", "s", "y", "d", "f", "bd"].iter().any(|known| suffix.eq_ignore_ascii_case(known)) {
            Ok(Token::Number { digits, suffix })
        } else if whole.chars().all(is_word) {
            // Spark lets a name such as `2024_total` start with digits.
            Ok(Token::Word(whole))
        } else {
            Err(ExprError::new(format!("{} is not a number", quote_user_text(whole)), &(start..self.at)))
        }
    }

    fn quoted(&mut self, escapes: Escapes) -> Result<String> {
        let start = self.at;
        let quote = self.next_char();
        let mut value = String::new();
        while let Some(c) = self.next_char() {
            if Some(c) == quote {
                if escapes == Escapes::None || !self.rest().starts_with(c) {
                    return Ok(value);
                }
                self.at += 1;
                value.push(c);
            } else if c == '\\' && escapes == Escapes::All {
                self.escape(&mut value);
            } else {
                value.push(c);
            }
        }
        Err(ExprError::new("this quote is never closed", &(start..self.at))
            .with_help("inside text, write a quote as \\' and a backslash as \\\\"))
    }

    /// Reads the escape after a backslash. Spark drops the backslash of an unknown escape.
    fn escape(&mut self, value: &mut String) {
        if let Some(c) = self.numbered_character() {
            return value.push(c);
        }
        match self.next_char() {
            Some('0') => value.push('\0'),
            Some('b') => value.push('\u{8}'),
            Some('n') => value.push('\n'),
            Some('r') => value.push('\r'),
            Some('t') => value.push('\t'),
            Some('Z') => value.push('\u{1a}'),
            Some(wildcard @ ('%' | '_')) => value.extend(['\\', wildcard]),
            other => value.extend(other),
        }
    }

    fn numbered_character(&mut self) -> Option<char> {
        let mut code = self.code("u", 4, 16).or_else(|| self.code("U", 8, 16));
        if code.is_none() && self.rest().starts_with(['0', '1']) {
            code = self.code("", 3, 8);
        }
        if let Some(high @ 0xD800..=0xDBFF) = code {
            let before = self.at;
            match self.code("\\u", 4, 16) {
                Some(low @ 0xDC00..=0xDFFF) => code = Some(0x10000 + ((high - 0xD800) << 10) + low - 0xDC00),
                _ => self.at = before,
            }
        }
        // Java writes half a surrogate pair as a question mark.
        code.map(|code| char::from_u32(code).unwrap_or('?'))
    }

    fn code(&mut self, prefix: &str, width: usize, radix: u32) -> Option<u32> {
        let digits = self.rest().strip_prefix(prefix)?.get(..width)?;
        let code = digits.chars().try_fold(0, |code, c| Some(code * radix + c.to_digit(radix)?))?;
        self.at += prefix.len() + width;
        Some(code)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    /// Only the quote itself, written twice.
    Doubled,
    All,
}

fn unexpected_character(c: char, at: usize) -> ExprError {
    let error =
        ExprError::new(format!("unexpected {}", quote_user_text(&c.to_string())), &(at..at + c.len_utf8()));
    error.with_help(match c {
        ';' => "write one expression, not statements",
        '‘' | '’' | '“' | '”' => "put text in straight quotes, as in 'text'",
        _ => "put text in 'quotes', and a name with unusual characters in `backticks`",
    })
}
