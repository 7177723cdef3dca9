//! The operations that every expression is lowered to. The binder has already cast their arguments to the required
//! types.

use super::format::Format;
use super::value::Value;

/// The operation of one node of a bound expression.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Input {
        slot: usize,
        name: String,
    },
    Literal(Value),
    Secret(String),
    Now,
    /// Depends on a column of unknown type, and cannot run.
    Unresolved,
    Cast,
    /// Reinterprets the same bits as another type: a date as days, a timestamp as microseconds, or the reverse.
    Retype,
    /// Raises an error for the row.
    Raise,
    And,
    Or,
    Not,
    IsNull,
    /// Pairs of condition and value, then the value for all other rows.
    Case,
    Coalesce,
    Compare(Comparison),
    /// Whether the first argument is among the others, which are constant.
    In,
    Greatest,
    Least,
    Math(Math),
    Text(Text),
    Bytes(Bytes),
    Regex(Regex),
    Time(Time),
    Nested(Nested),
    /// The function of this name in the evaluator's table of native functions.
    Native(&'static str),
    JsonPath,
}

/// A comparison operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `<=>`: NULL equals NULL, and nothing else.
    Same,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Same => "<=>",
        }
    }
}

/// A function on numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Math {
    Arithmetic(Arithmetic),
    Negate,
    Abs,
    /// Rounds to the given number of decimal places.
    Round(Rounding, i32),
    Bits(Bits),
    Real(Real),
    Power,
    Logarithm,
    Atan2,
    Hypot,
    Factorial,
    IsNan,
    WidthBucket,
}

/// An arithmetic operator. Decimal operands keep their own types. Other operands are cast to a common type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
    PositiveRemainder,
}

/// A rounding mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

/// A bitwise operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bits {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

/// A function from double to double.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Real {
    Sqrt,
    Cbrt,
    Exp,
    Expm1,
    Ln,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Degrees,
    Radians,
    Sign,
    Rint,
    Ceil,
    Floor,
}

/// A function on strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Text {
    Upper,
    Lower,
    InitCap,
    Length,
    Trim,
    TrimStart,
    TrimEnd,
    Substring,
    PadStart,
    PadEnd,
    Concat,
    ConcatWith,
    Replace,
    Reverse,
    Repeat,
    Locate,
    StartsWith,
    EndsWith,
    Contains,
    SplitPart,
    SubstringIndex,
    Translate,
    Ascii,
    Char,
    Mask,
    Levenshtein,
    FormatNumber,
    FormatString,
    ToNumber,
    UrlDecode,
    UrlPart,
    FromNumber,
    IsFormat(Format),
}

/// A function on binary values, a hash or an encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bytes {
    Length,
    Substring,
    Concat,
    Md5,
    Sha1,
    Sha2,
    Crc32,
    Murmur3,
    XxHash64,
    Hex,
    Unhex,
    Base64,
    Unbase64,
    Encode,
    Decode,
    Radix,
}

/// A pattern-matching function. The first argument is the text, and the second is the pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Regex {
    Like { escape: char },
    Matches,
    Replace,
    Extract,
    ExtractAll,
    Position,
    Split,
}

/// A function on dates and timestamps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Time {
    Part(DatePart),
    /// The arguments are an amount of the unit and a timestamp.
    Add(TimeUnit),
    Difference(TimeUnit),
    /// The arguments are the name of a unit and a timestamp.
    Truncate,
    TruncateDate,
    NextDay,
    MonthsBetween,
    MakeDate,
    MakeTimestamp,
    Format,
    Parse,
    FromUtc,
    ToUtc,
}

/// A field that can be extracted from a date.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    Day,
    DayOfYear,
    /// Monday is 0.
    Weekday,
    Week,
    YearOfWeek,
}

/// A function on arrays, maps and structs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    Array,
    Map,
    Struct,
    Field(usize),
    /// An array element by 0-based index.
    Index,
    /// An array element by 1-based index, counted from the end if negative.
    Element,
    Lookup,
    Size,
    Keys,
    Values,
    Contains,
    Position,
    Join,
    Concat,
    Flatten,
    Slice,
    Reverse,
    Sort,
    Distinct,
    Remove,
    Intersect,
    Except,
    Compact,
}

/// A unit of time. The variants are ordered from coarsest to finest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

impl TimeUnit {
    /// Each unit with its name and size, in the order of the variants.
    const ALL: [(Self, &'static str, i64); 10] = [
        (Self::Year, "YEAR", 12),
        (Self::Quarter, "QUARTER", 3),
        (Self::Month, "MONTH", 1),
        (Self::Week, "WEEK", 604_800_000_000),
        (Self::Day, "DAY", 86_400_000_000),
        (Self::Hour, "HOUR", 3_600_000_000),
        (Self::Minute, "MINUTE", 60_000_000),
        (Self::Second, "SECOND", 1_000_000),
        (Self::Millisecond, "MILLISECOND", 1_000),
        (Self::Microsecond, "MICROSECOND", 1),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known, _)| name.eq_ignore_ascii_case(known)).map(|(unit, ..)| *unit)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn counts_months(self) -> bool {
        self <= Self::Month
    }

    /// The unit's size: in months if it [counts months](Self::counts_months), otherwise in microseconds.
    pub const fn size(self) -> i64 {
        Self::ALL[self as usize].2
    }
}
